// Package workflow runs a task's turns, checks and push through a daemon's public API.
//
// The daemon stores the outcome of each turn and check under an idempotency key
// that depends only on the task and the attempt. So the operator stores no
// position: after a restart it runs the workflow from its first step, and each
// step that has already run joins its turn or returns its recorded outcome.
//
// The push names the git tree on which the check passed, so the daemon rejects it
// after any change of the checkout, whoever made it. The check then runs again.
//
// The transitions between steps are pure functions, in plan.go.
package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// maxCheckRuns limits the runs of one attempt's check, which may itself be what kills the pod or changes the checkout.
const maxCheckRuns = 3

// Spec is the input of a workflow.
type Spec struct {
	// TaskName is NAMESPACE/NAME.
	TaskName string
	// SessionID is unique to the task.
	SessionID             string
	Prompt, Check, Branch string
	MaxAttempts           int32
}

// Result is how a workflow ended. Its texts come from the pod, and are neither redacted nor fully truncated.
type Result struct {
	Succeeded bool
	// Reason and Message describe the condition Ready.
	Reason, Message string
	// Attempt is the last attempt, or 0 if that is unknown.
	Attempt int32

	Commit, PullRequestURL string
	Summary, CheckOutput   string
	// Usage is nil if the daemon did not report it.
	Usage *wire.TokenUsage
}

// NewFailure returns a Result with a formatted message.
func NewFailure(reason, format string, args ...any) *Result {
	return &Result{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

type stepKind int

const (
	stepTurn stepKind = iota
	stepCheck
	stepPush
)

// step is one idempotent operation on the daemon.
type step struct {
	kind    stepKind
	attempt int32
	// prompt is the text of a stepTurn.
	prompt string
	// retryCause is why the previous attempt failed.
	retryCause string
	// checkRun counts the runs of a stepCheck from 1.
	checkRun int
	// unstableRunCount counts the directly preceding runs of a stepCheck during which the checkout changed.
	unstableRunCount int
	// checkedTree is the tree on which run checkRun has passed, for a stepPush of a task that has a check.
	checkedTree string
}

func (s step) getPromptID() string { return fmt.Sprint(promptIDPrefix, s.attempt) }

const promptIDPrefix = "task-attempt-"

// getCommandID includes the session's id, because command ids are unique on a volume, not in a session.
func (s step) getCommandID(spec *Spec) string {
	return fmt.Sprintf("task-%s-check-%d-%d", spec.SessionID, s.attempt, s.checkRun)
}

func (s step) getNextCheckRun() step {
	return step{kind: stepCheck, attempt: s.attempt, checkRun: s.checkRun + 1}
}

func planFirstStep(spec *Spec) step { return step{kind: stepTurn, attempt: 1, prompt: spec.Prompt} }

// turnOutcome is the outcome of a stepTurn.
type turnOutcome struct {
	end wire.TurnEnd
	turnLog
}

// interruptionCodes and interruptionStopReasons end a turn whose work can be continued.
var (
	interruptionCodes = []string{
		wire.CodeDaemonRestarted, wire.CodeDaemonShutdown, wire.CodeAgentDied, wire.CodeAgentUnavailable, wire.CodeAgentTimeout, wire.CodeTurnIdleTimeout,
	}
	interruptionStopReasons = []string{"max_tokens", "max_turn_requests"}
)

// planAfterTurn returns the step that follows the turn, or the workflow's result.
func planAfterTurn(spec *Spec, turn step, outcome turnOutcome) (step, *Result) {
	end := outcome.end
	cause := cmp.Or(end.Message, end.Code, "the stop reason is "+end.StopReason)
	switch {
	case slices.Contains(interruptionCodes, end.Code), slices.Contains(interruptionStopReasons, end.StopReason):
		if turn.attempt >= spec.MaxAttempts {
			return step{}, NewFailure(v1alpha1.ReasonTurnFailed, "The turn of the last attempt was interrupted: %s", cause)
		}
		prompt := continuationPrompt
		if !outcome.hasAgentOutput { // The agent may not have received the turn's prompt.
			prompt = turn.prompt
		}
		return step{kind: stepTurn, attempt: turn.attempt + 1, prompt: prompt, retryCause: "the previous turn was interrupted"}, nil
	case end.Code == wire.CodeBudgetExceeded:
		return step{}, NewFailure(v1alpha1.ReasonBudgetExceeded, "%s", cause)
	case outcome.hasExpiredPermission:
		return step{}, NewFailure(v1alpha1.ReasonTimedOut, "No developer answered a permission request within sessions.permissionTimeout.")
	case end.StopReason == wire.StopCancelled:
		return step{}, NewFailure(v1alpha1.ReasonCancelled, "A developer cancelled the turn. The workspace has the agent's work.")
	case end.StopReason != wire.StopEndTurn:
		return step{}, NewFailure(v1alpha1.ReasonTurnFailed, "The turn failed: %s", cause)
	case outcome.hasFinalRejection:
		return step{}, NewFailure(v1alpha1.ReasonCancelled, "A developer rejected a permission request, which ended the turn. The workspace has the agent's work.")
	case spec.Check == "":
		return step{kind: stepPush, attempt: turn.attempt}, nil
	}
	return step{kind: stepCheck, attempt: turn.attempt, checkRun: 1}, nil
}

// checkOutcome is the outcome of a stepCheck.
type checkOutcome struct {
	wire.Command
	// isSuperseded is true if the check passed, but an earlier leader has started its next run.
	isSuperseded bool
}

// planAfterCheck returns the step that follows the check, or the workflow's result.
func planAfterCheck(spec *Spec, check step, outcome checkOutcome) (step, *Result) {
	if outcome.State == wire.CommandSucceeded && outcome.StartTree != outcome.EndTree {
		next := check.getNextCheckRun()
		if next.unstableRunCount = check.unstableRunCount + 1; next.unstableRunCount < maxCheckRuns {
			return next, nil
		}
		outcome.State, outcome.Error = wire.CommandFailed, unstableCheckoutError
	}
	switch {
	case outcome.isSuperseded, outcome.State == wire.CommandInterrupted && check.checkRun < maxCheckRuns:
		return check.getNextCheckRun(), nil
	case outcome.State == wire.CommandSucceeded:
		return step{kind: stepPush, attempt: check.attempt, checkRun: check.checkRun, checkedTree: outcome.EndTree}, nil
	case outcome.State == wire.CommandCancelled:
		return step{}, NewFailure(v1alpha1.ReasonCancelled, "A developer cancelled the check. The workspace has the agent's work.")
	case check.attempt >= spec.MaxAttempts:
		result := NewFailure(v1alpha1.ReasonCheckFailed, "The check failed in attempt %d of %d, so the task pushed nothing: %s", check.attempt, spec.MaxAttempts, outcome.Error)
		result.CheckOutput = outcome.Output
		return step{}, result
	}
	return step{kind: stepTurn, attempt: check.attempt + 1, prompt: buildRepairPrompt(spec.Check, outcome.Command), retryCause: "the check failed"}, nil
}

// describePush returns the result of a workflow whose push succeeded.
func describePush(push wire.PushResult) *Result {
	if push.Outcome == wire.PushNoChanges && len(push.Warnings) == 0 {
		return &Result{Succeeded: true, Reason: v1alpha1.ReasonNoChanges, Message: "The agent changed nothing, so no branch was pushed."}
	}
	result := &Result{
		Succeeded: true, Reason: v1alpha1.ReasonPushed, Message: fmt.Sprintf("Pushed commit %s to branch %q.", push.Commit, push.Branch),
		Commit: push.Commit, PullRequestURL: push.PullRequestURL,
	}
	if len(push.Warnings) > 0 { // The branch lacks changes that the check has tested.
		result.Succeeded, result.Reason = false, v1alpha1.ReasonPushFailed
		result.Message = "Some changes remain in the workspace: " + strings.Join(push.Warnings, "; ")
	}
	return result
}

// describeStepError returns the result for an error of the daemon that retries did not fix.
func describeStepError(failed step, err error) *Result {
	switch {
	case wire.HasCode(err, wire.CodeSessionClosed), wire.HasCode(err, wire.CodeSessionNotFound):
		return NewFailure(v1alpha1.ReasonCancelled, "The task's session was closed or deleted.")
	case wire.HasCode(err, wire.CodeBranchConflict):
		return NewFailure(v1alpha1.ReasonBranchConflict, "%v", err)
	case failed.kind == stepPush:
		return NewFailure(v1alpha1.ReasonPushFailed, "%v", err)
	case failed.kind == stepCheck:
		return NewFailure(v1alpha1.ReasonCheckFailed, "The check cannot run: %v", err)
	}
	return NewFailure(v1alpha1.ReasonTurnFailed, "The turn cannot start: %v", err)
}
