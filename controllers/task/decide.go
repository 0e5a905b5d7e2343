package task

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/task/workflow"
)

const (
	// pushGracePeriod extends the timeout of a task whose push has started, since a push cannot be cancelled.
	pushGracePeriod      = 2 * time.Minute
	templatePollInterval = 2 * time.Second
)

// observation is the state of a task at one instant.
type observation struct {
	now  time.Time
	task *v1alpha1.QwenTask
	// workspace is nil if the task has no workspace.
	workspace *v1alpha1.QwenWorkspace
	// template is nil if the workspace has no template, or the template is missing.
	template *v1alpha1.QwenWorkspaceTemplate
	job      jobState
	// stallTimeout is Options.StallTimeout.
	stallTimeout time.Duration
}

// action is a write that the reconciler makes, other than to the task's status.
type action int

const (
	actionNone action = iota
	actionCreateWorkspace
	actionWakeWorkspace
	actionDeleteTask
)

// decision is the result of decideNextStep. It sets at most one of result, progress and retention.
type decision struct {
	action action
	// job is the job that must be running.
	job          jobKind
	requeueAfter time.Duration

	// result finishes the task.
	result *workflow.Result
	// progress is the state of an unfinished task. Nil keeps the state in the status.
	progress *progress
	// retention is why an expired task is kept.
	retention *condition.Cause
}

type progress struct {
	phase   v1alpha1.TaskPhase
	attempt int32
	cause   *condition.Cause
}

// decideNextStep returns the next step of a task. It is a pure function.
func decideNextStep(o observation) decision {
	if o.task.Status.Phase.IsFinished() {
		return decideExpiry(o)
	}
	if o.job.result != nil {
		return decision{result: o.job.result}
	}
	deadline, hasDeadline := getDeadline(o)
	if hasDeadline && !o.now.Before(deadline) {
		if o.task.Status.SessionID != "" && o.workspace != nil {
			return decision{job: jobCancel}
		}
		return decision{result: newTimeoutFailure(o.task)}
	}
	var d decision
	if o.workspace == nil {
		d = decideWithoutWorkspace(o)
	} else {
		d = decideWithWorkspace(o)
	}
	if remaining := deadline.Sub(o.now); hasDeadline && d.result == nil {
		d.requeueAfter = min(cmp.Or(d.requeueAfter, remaining), remaining)
	}
	return d
}

func getDeadline(o observation) (deadline time.Time, hasDeadline bool) {
	timeout := o.task.Spec.Timeout
	if timeout == nil || timeout.Duration == 0 {
		return time.Time{}, false
	}
	deadline = o.task.CreationTimestamp.Add(timeout.Duration)
	if o.job.progress.Reason == v1alpha1.ReasonPushing {
		deadline = deadline.Add(pushGracePeriod)
	}
	return deadline, true
}

func newTimeoutFailure(task *v1alpha1.QwenTask) *workflow.Result {
	message := fmt.Sprintf("The task exceeded its timeout of %s.", task.Spec.Timeout.Duration)
	if ready := meta.FindStatusCondition(task.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		message += " Its last state: " + ready.Message
	}
	return workflow.NewFailure(v1alpha1.ReasonTimedOut, "%s", message)
}

func decideWithoutWorkspace(o observation) decision {
	spec := &o.task.Spec.Workspace
	switch {
	case o.task.Status.WorkspaceName != "":
		return decision{result: workflow.NewFailure(v1alpha1.ReasonWorkspaceDeleted, "Workspace %q was deleted before the task finished.", o.task.Status.WorkspaceName)}
	case spec.TemplateRef != nil && o.template == nil:
		cause := condition.NewTemplateMissing(o.task.Namespace, spec.TemplateRef)
		if o.now.Sub(o.task.CreationTimestamp.Time) >= o.stallTimeout {
			return decision{result: workflow.NewFailure(cause.Reason, "%s", cause.Message)}
		}
		return decision{progress: &progress{phase: v1alpha1.TaskPending, cause: cause}, requeueAfter: templatePollInterval}
	case !hasRepository(spec) && (o.template == nil || !hasRepository(&o.template.Spec)):
		return decision{result: workflow.NewFailure(v1alpha1.ReasonRepositoryMissing, "The task has no repository: neither workspace.git.url nor its template sets one.")}
	}
	return decision{action: actionCreateWorkspace, progress: describeWorkspaceWait(o.task, nil)}
}

func hasRepository(spec *v1alpha1.QwenWorkspaceSpec) bool {
	return spec.Git != nil && spec.Git.URL != ""
}

func decideWithWorkspace(o observation) (d decision) {
	workspace := &o.workspace.Status
	// A quota is a queue for tasks, so it is no failure.
	stalled := meta.FindStatusCondition(workspace.Conditions, v1alpha1.ConditionStalled)
	if workspace.Phase == v1alpha1.PhaseFailed && stalled != nil && stalled.Reason != v1alpha1.ReasonQuotaExceeded {
		if d.requeueAfter = stalled.LastTransitionTime.Add(o.stallTimeout).Sub(o.now); d.requeueAfter <= 0 {
			return decision{result: workflow.NewFailure(stalled.Reason, "%s", stalled.Message)}
		}
	}
	if workspace.Phase == v1alpha1.PhaseSleeping {
		d.action = actionWakeWorkspace
	}

	setup := meta.FindStatusCondition(workspace.Conditions, v1alpha1.ConditionSetupComplete)
	switch {
	case o.task.Status.SessionID != "":
		d.job, d.progress = jobRun, describeProgress(o, o.job.progress)
	case setup != nil && setup.Reason == v1alpha1.ReasonSetupFailed:
		return decision{result: workflow.NewFailure(setup.Reason, "%s", setup.Message)}
	case o.job.kind == jobPrepare && o.job.isDone:
		// The prompt is sent only after the status has recorded the session.
		d.progress = describeProgress(o, workflow.Progress{Reason: v1alpha1.ReasonTurnRunning, Attempt: 1})
	case workspace.Phase == v1alpha1.PhaseRunning && (setup == nil || setup.Status == metav1.ConditionTrue):
		d.job = jobPrepare
	default:
		d.progress = describeWorkspaceWait(o.task, o.workspace)
	}
	return d
}

// describeWorkspaceWait repeats the cause that workspace, which may be nil, reports for not being ready.
func describeWorkspaceWait(task *v1alpha1.QwenTask, workspace *v1alpha1.QwenWorkspace) *progress {
	p := &progress{phase: v1alpha1.TaskPending, cause: condition.New(v1alpha1.ReasonWaitingForWorkspace, "Waiting for the workspace to be ready.")}
	if task.Status.SessionID != "" {
		p.phase = v1alpha1.TaskRunning
	}
	if workspace == nil {
		return p
	}
	ready := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionReady)
	if ready != nil && ready.Status == metav1.ConditionFalse && ready.Reason != v1alpha1.ReasonStarting {
		p.cause = condition.New(ready.Reason, "%s", ready.Message)
	}
	return p
}

// describeProgress returns nil until the workflow has reported a step.
func describeProgress(o observation, step workflow.Progress) *progress {
	p := &progress{phase: v1alpha1.TaskRunning, attempt: step.Attempt}
	switch step.Reason {
	case v1alpha1.ReasonTurnRunning:
		p.cause = condition.New(step.Reason, "The agent is working on attempt %d of %d.", step.Attempt, o.task.Spec.MaxAttempts)
		if step.Detail != "" {
			p.cause.Message = fmt.Sprintf("The agent is working on attempt %d of %d, because %s.", step.Attempt, o.task.Spec.MaxAttempts, step.Detail)
		}
	case v1alpha1.ReasonWaitingForApproval:
		p.phase, p.cause = v1alpha1.TaskWaitingForApproval, condition.New(step.Reason,
			"The agent is waiting for a developer's answer. Run `kubectl qwen attach -n %s %s %s`.", o.task.Namespace, o.workspace.Name, o.task.Status.SessionID)
	case v1alpha1.ReasonCheckRunning:
		p.cause = condition.New(step.Reason, "The check of attempt %d is running.", step.Attempt)
	case v1alpha1.ReasonPushing:
		p.cause = condition.New(step.Reason, "Pushing to branch %q.", o.task.GetBranch())
	case v1alpha1.ReasonWaitingForWorkspace:
		return describeWorkspaceWait(o.task, o.workspace)
	default:
		return nil
	}
	return p
}

// decideExpiry deletes a finished task after its TTL, once the daemon has confirmed that no work would be lost.
func decideExpiry(o observation) decision {
	ttl, status := o.task.Spec.TTLAfterFinished, &o.task.Status
	if ttl == nil || status.CompletionTime == nil {
		return decision{}
	}
	if remaining := status.CompletionTime.Add(ttl.Duration).Sub(o.now); remaining > 0 {
		return decision{requeueAfter: remaining}
	}
	if o.workspace == nil || !hasRun(o.workspace) {
		return decision{action: actionDeleteTask}
	}

	var d decision
	if retained := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionRetained); retained != nil {
		d.retention = condition.New(retained.Reason, "%s", retained.Message)
	}
	// Only a user's wake can change that result, so such a task causes no write.
	hasUnpushedWork := d.retention != nil && d.retention.Reason == v1alpha1.ReasonUnpushedWork
	switch phase := o.workspace.Status.Phase; {
	case phase == v1alpha1.PhaseRunning && o.job.kind == jobInspect && o.job.isDone:
		return decision{action: actionDeleteTask}
	case phase == v1alpha1.PhaseRunning:
		d.job = jobInspect
		if obstacle := o.job.progress; o.job.kind == jobInspect && obstacle.Reason != "" {
			d.retention = condition.New(obstacle.Reason, "The task is kept past its ttlAfterFinished, because %s. Push the work, or delete the task.", obstacle.Detail)
		}
	case hasUnpushedWork:
	case phase == v1alpha1.PhaseSleeping:
		d.action = actionWakeWorkspace
	case phase == v1alpha1.PhaseFailed, phase == v1alpha1.PhaseSuspended:
		d.retention = condition.New(v1alpha1.ReasonWaitingForWorkspace,
			"The task is kept past its ttlAfterFinished, because its workspace is in phase %s and cannot be inspected for unpushed work.", phase)
	}
	return d
}
