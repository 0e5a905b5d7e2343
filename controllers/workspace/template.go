package workspace

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/repository"
)

// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenworkspacetemplates,verbs=get;list;watch

// checkTemplate returns a cause if the workspace's template does not exist, or cannot be combined with its spec.
func checkTemplate(s *scope) *condition.Cause {
	if s.desired.IsTemplateMissing() {
		return condition.NewTemplateMissing(s.key.Namespace, s.desired.Spec.TemplateRef)
	}
	if err := s.desired.ValidateInheritance(); err != nil {
		return condition.NewStalled(v1alpha1.ReasonInvalidSpec, "%v.", err)
	}
	return nil
}

// keepChildren replaces applyChildren while the template is missing. The desired spec is incomplete
// then, and applying it could drop egress rules, remove a route or release a volume.
// Only the token and the workspace's own request to retain its volume are applied.
func keepChildren(ctx context.Context, s *scope, token tokenState, results *stepResults) childResults {
	results.recordStep(nil, disownRetainedClaim(ctx, s))
	claim, err := s.children.Get[corev1.PersistentVolumeClaim](ctx, resources.GetClaimName(s.key.Name, &s.workspace.Spec))
	results.recordStep(nil, err)
	service, err := s.children.Get[corev1.Service](ctx, s.key.Name)
	hasService := service != nil && metav1.IsControlledBy(service, s.workspace)
	if hasService && token.known {
		err = client.IgnoreNotFound(s.children.Patch(ctx, service, func() {
			metav1.SetMetaDataAnnotation(&service.ObjectMeta, v1alpha1.AnnotationTokenHash, token.hash)
		}))
	}
	results.recordStep(nil, err)
	return childResults{claim: claim, hasService: hasService}
}

// describeWithheldCredential returns nil unless git.url is outside the allowedURLPrefixes of the template's credential.
func describeWithheldCredential(desired *resources.Workspace) *condition.Cause {
	if !desired.IsGitCredentialWithheld() {
		return nil
	}
	return condition.New(v1alpha1.ReasonURLNotAllowed, "%s is accessed without the git credential of template %q, because it is not under git.allowedURLPrefixes.",
		repository.FormatURL(desired.Spec.Git.URL), desired.Spec.TemplateRef.Name)
}
