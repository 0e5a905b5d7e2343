package task

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/task/workflow"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// maxTextBytes limits each text in a status that comes from the pod.
const maxTextBytes = 2 << 10

// computeStatus returns the status after d. secrets are redacted in the texts of d.result.
func computeStatus(o observation, d decision, secrets []string) *v1alpha1.QwenTaskStatus {
	status := o.task.Status.DeepCopy()
	status.ObservedGeneration, status.Branch = o.task.Generation, o.task.GetBranch()
	if o.workspace != nil {
		status.WorkspaceName = o.workspace.Name
	}
	conditions := condition.Setter{Conditions: &status.Conditions, Generation: o.task.Generation}
	conditions.UpdateGenerations()
	conditions.SetOrRemove(v1alpha1.ConditionRetained, d.retention)

	switch p := d.progress; {
	case d.result != nil:
		setResult(status, conditions, o, d.result, secrets)
	case p != nil:
		status.Phase, status.Attempt = p.phase, max(status.Attempt, p.attempt)
		if p.phase != v1alpha1.TaskPending {
			status.SessionID = getSessionID(o.task)
		}
		conditions.Set(v1alpha1.ConditionReady, false, p.cause)
		conditions.Set(v1alpha1.ConditionReconciling, true, p.cause)
	}
	return status
}

func setResult(status *v1alpha1.QwenTaskStatus, conditions condition.Setter, o observation, result *workflow.Result, secrets []string) {
	sanitize := func(text string) string {
		return strings.TrimSpace(redact.Text(workflow.RemoveControls(text), secrets...))
	}
	status.Attempt, status.CompletionTime = max(status.Attempt, result.Attempt), new(metav1.NewTime(o.now))
	status.Commit, status.PullRequestURL = workflow.KeepHead(result.Commit, maxTextBytes), workflow.KeepHead(sanitize(result.PullRequestURL), maxTextBytes)
	status.Summary, status.CheckOutput = workflow.KeepHead(sanitize(result.Summary), maxTextBytes), workflow.KeepTail(sanitize(result.CheckOutput), maxTextBytes)
	if result.Usage != nil {
		status.Usage = new(v1alpha1.TaskUsage(*result.Usage))
	}

	cause := condition.New(result.Reason, "%s", sanitize(result.Message))
	status.Phase = v1alpha1.TaskSucceeded
	if !result.Succeeded {
		status.Phase = v1alpha1.TaskFailed
		cause.Message += describeWithheldCredential(o.workspace, result.Reason)
		conditions.Set(v1alpha1.ConditionStalled, true, cause)
	}
	conditions.Set(v1alpha1.ConditionReady, result.Succeeded, cause)
	conditions.SetOrRemove(v1alpha1.ConditionReconciling, nil)
}

// describeWithheldCredential returns the likely cause of a failed clone or push, or "". workspace may be nil.
func describeWithheldCredential(workspace *v1alpha1.QwenWorkspace, failureReason string) string {
	if workspace == nil || failureReason != v1alpha1.ReasonCloneFailed && failureReason != v1alpha1.ReasonPushFailed {
		return ""
	}
	if withheld := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionGitCredentialWithheld); withheld != nil {
		return "\n" + withheld.Message
	}
	return ""
}

// transition is an Event of a task.
type transition struct{ eventType, reason, message string }

// findTransition returns the Event for a change of status, or nil. The steps within an attempt have none.
func findTransition(previous, current *v1alpha1.QwenTaskStatus) *transition {
	ready := getCondition(current, v1alpha1.ConditionReady)
	switch retained := getCondition(current, v1alpha1.ConditionRetained); {
	case retained.Reason != "" && retained.Reason != getCondition(previous, v1alpha1.ConditionRetained).Reason:
		return &transition{corev1.EventTypeWarning, v1alpha1.ConditionRetained, retained.Message}
	case current.Phase == v1alpha1.TaskFailed && previous.Phase != current.Phase:
		return &transition{corev1.EventTypeWarning, ready.Reason, ready.Message}
	case current.Phase != previous.Phase && (current.Phase == v1alpha1.TaskSucceeded || current.Phase == v1alpha1.TaskWaitingForApproval):
		return &transition{corev1.EventTypeNormal, ready.Reason, ready.Message}
	case current.Attempt > previous.Attempt:
		return &transition{corev1.EventTypeNormal, v1alpha1.ReasonAttemptStarted, ready.Message}
	}
	return nil
}

// getCondition returns the zero value if status has no condition of conditionType.
func getCondition(status *v1alpha1.QwenTaskStatus, conditionType string) *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(status.Conditions, conditionType), &metav1.Condition{})
}
