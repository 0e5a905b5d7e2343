package resources

import (
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// SetBudgetAnnotation makes the annotations of a pod state the workspace's budget.
// It keeps the current value while the template, which may set the budget, is missing.
func (w *Workspace) SetBudgetAnnotation(annotations map[string]string) {
	switch tokens := dereference(w.Spec.Budget.TokensPerDay); {
	case w.IsTemplateMissing():
	case tokens > 0:
		annotations[v1alpha1.AnnotationBudget] = strconv.FormatInt(tokens, 10)
	default:
		delete(annotations, v1alpha1.AnnotationBudget)
	}
}
