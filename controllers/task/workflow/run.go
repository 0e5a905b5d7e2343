package workflow

import (
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
)

// A turn is polled, not streamed. A stream would cost the operator CPU for each event.
var pollBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Cap: 2 * time.Second, Steps: math.MaxInt}

// Progress describes the step that is in progress.
type Progress struct {
	// Reason is a reason of the condition Ready. It is empty until the workflow reaches an unfinished step.
	Reason  string
	Attempt int32
	// Detail is why the previous attempt failed, or why the workspace must be retained.
	Detail string
}

// Run runs the workflow until it has a result. The result is meaningless if ctx is done.
func Run(ctx context.Context, spec *Spec, locate Locator, report func(Progress)) *Result {
	r := &runner{spec: spec, report: report, step: planFirstStep(spec)}
	// Any other presence would count as a client that can answer the agent's questions, which stalls an unattended turn.
	r.daemon = &daemon{locate: locate, presence: wire.PresencePassive, onUnreachable: func() { r.reportProgress(v1alpha1.ReasonWaitingForWorkspace) }}
	defer r.daemon.closeClient()
	for {
		next, result, err := r.runStep(ctx)
		if err != nil {
			result = describeStepError(r.step, err)
		}
		if result != nil {
			result.Attempt, result.Summary, result.Usage = r.step.attempt, r.summary, readUsage(ctx, r.daemon)
			return result
		}
		r.step = next
	}
}

// runner executes the steps of one workflow.
type runner struct {
	spec   *Spec
	daemon *daemon
	report func(Progress)

	step    step
	summary string
}

func (r *runner) reportProgress(reason string) {
	r.report(Progress{Reason: reason, Attempt: r.step.attempt, Detail: r.step.retryCause})
}

// runStep returns the next step, the workflow's result, or an error.
func (r *runner) runStep(ctx context.Context) (next step, result *Result, err error) {
	switch r.step.kind {
	case stepTurn:
		outcome, err := r.runTurn(ctx)
		if len(outcome.lastMessage) > 0 {
			r.summary = string(outcome.lastMessage)
		}
		next, result = planAfterTurn(r.spec, r.step, outcome)
		return next, result, err
	case stepCheck:
		outcome, err := r.runCheck(ctx)
		next, result = planAfterCheck(r.spec, r.step, outcome)
		return next, result, err
	default:
		push, err := r.runPush(ctx)
		if wire.HasCode(err, wire.CodeCheckoutChanged) {
			return r.step.getNextCheckRun(), nil, nil
		}
		return step{}, describePush(push), err
	}
}

func (r *runner) runTurn(ctx context.Context) (turnOutcome, error) {
	params := client.Text(r.spec.SessionID, r.step.prompt)
	params.Meta.Qwen.PromptID = r.step.getPromptID()
	for {
		accepted, err := r.submitPrompt(ctx, params)
		if err != nil {
			return turnOutcome{}, err
		}
		if accepted.Outcome != nil {
			outcome := turnOutcome{end: *accepted.Outcome, turnLog: turnLog{turn: r.step, cursor: accepted.Cursor}}
			if err = outcome.readNewEvents(ctx, r.daemon, r.spec.SessionID); err == nil && outcome.end.StopReason == wire.StopEndTurn {
				err = r.waitForBackgroundWork(ctx, &outcome)
			}
			return outcome, err
		}
		_, err = r.pollSession(ctx, func(session wire.SessionSummary) bool {
			return slices.Contains(session.ActivePromptIDs, accepted.PromptID)
		})
		if err != nil {
			return turnOutcome{}, err
		}
	}
}

// submitPrompt starts or joins a turn. It also joins a turn whose prompt has another text, as an earlier release may have sent.
func (r *runner) submitPrompt(ctx context.Context, params wire.PromptParams) (wire.PromptAccepted, error) {
	accepted, err := r.daemon.callOperation(ctx, wire.Prompt, params)
	if wire.HasCode(err, wire.CodeIdempotencyKeyConflict) {
		if existing := wire.AsError(err).Details["existingTurn"]; existing != nil {
			err = wire.Unmarshal(wire.MustMarshal(existing), &accepted)
		}
	}
	return accepted, err
}

// pollSession reports the session's progress while isBusy, and returns its first other state.
func (r *runner) pollSession(ctx context.Context, isBusy func(wire.SessionSummary) bool) (wire.SessionSummary, error) {
	for backoff := pollBackoff; ; {
		session, err := r.daemon.callOperation(ctx, wire.GetSessionStatus, wire.SessionRef{SessionID: r.spec.SessionID})
		if err != nil || !isBusy(session) {
			return session, err
		}
		if session.PendingInteractionCount > 0 {
			r.reportProgress(v1alpha1.ReasonWaitingForApproval)
		} else {
			r.reportProgress(v1alpha1.ReasonTurnRunning)
		}
		if err := sleep(ctx, backoff.Step()); err != nil {
			return session, err
		}
	}
}

// waitUntilIdle waits for the turns that developers have added to the session.
func (r *runner) waitUntilIdle(ctx context.Context) error {
	_, err := r.pollSession(ctx, hasActivePrompt)
	return err
}

func hasActivePrompt(session wire.SessionSummary) bool { return session.HasActivePrompt }

func (r *runner) runCheck(ctx context.Context) (outcome checkOutcome, err error) {
	hasStarted, err := r.hasCheckStarted(ctx, r.step)
	if err == nil && !hasStarted {
		err = r.waitUntilIdle(ctx)
	}
	if err == nil {
		params := wire.RunCommandParams{CommandID: r.step.getCommandID(r.spec), Command: r.spec.Check, RecordTrees: true}
		outcome.Command, err = r.daemon.runCommand(ctx, params, func() { r.reportProgress(v1alpha1.ReasonCheckRunning) })
	}
	if err == nil && hasStarted && outcome.State == wire.CommandSucceeded {
		outcome.isSuperseded, err = r.hasCheckStarted(ctx, r.step.getNextCheckRun())
	}
	return outcome, err
}

func (r *runner) hasCheckStarted(ctx context.Context, check step) (bool, error) {
	_, err := r.daemon.callOperation(ctx, wire.GetCommand, wire.GetCommandParams{CommandID: check.getCommandID(r.spec)})
	if wire.HasCode(err, wire.CodeCommandNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (r *runner) runPush(ctx context.Context) (wire.PushResult, error) {
	if err := r.waitUntilIdle(ctx); err != nil {
		return wire.PushResult{}, err
	}
	r.reportProgress(v1alpha1.ReasonPushing)
	push, err := r.daemon.callOperation(ctx, wire.Push, wire.PushParams{Branch: r.spec.Branch, Message: buildCommitMessage(r.spec), ExpectedTree: r.step.checkedTree})
	if err != nil || push.Outcome != wire.PushNoChanges || len(push.Warnings) > 0 {
		return push, err
	}
	// The agent may have left its work on another branch, in a stash or in a linked worktree.
	status, err := r.daemon.callOperation(ctx, wire.GetPushStatus, wire.None{})
	if status.HasUnpushedWork {
		push.Warnings = []string{status.Reason}
	}
	return push, err
}

// readUsage returns nil if the daemon does not report the usage, which must not fail a task.
func readUsage(ctx context.Context, d *daemon) (usage *wire.TokenUsage) {
	_ = d.tryOnce(ctx, func(ctx context.Context, c *client.Client) error {
		report, err := c.GetUsage(ctx, wire.UsageParams{})
		if err == nil {
			usage = &report.Total
		}
		return err
	})
	return usage
}
