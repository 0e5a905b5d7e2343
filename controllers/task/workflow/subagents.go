package workflow

import (
	"context"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// subagentPollInterval exceeds the delay between a background subagent's end and the turn that the agent starts for its result.
const subagentPollInterval = 2 * time.Second

// subagentInterruption is the outcome of a turn whose background subagent was lost with the agent's process.
var subagentInterruption = wire.TurnEnd{Code: wire.CodeAgentDied, Message: "the agent stopped while a background subagent was running"}

// subagent is an entry of wire.GetSessionTasks.
type subagent struct {
	Kind   string `json:"kind"`
	Status string `json:"status"`
	// StartTime is in Unix milliseconds of the pod's clock.
	StartTime int64 `json:"startTime"`
}

func (s subagent) isRunning() bool { return s.Status == "running" }

// listSubagents returns the session's subagents and workflows. It omits background commands, because a server never exits.
func listSubagents(ctx context.Context, d *daemon, sessionID string) (subagents []subagent, err error) {
	report, err := d.callOperation(ctx, wire.GetSessionTasks, wire.SessionRef{SessionID: sessionID})
	if wire.HasCode(err, wire.CodeNotSupported) {
		return nil, nil
	}
	_ = wire.Unmarshal(report["tasks"], &subagents) // A report without tasks means that there is none.
	return slices.DeleteFunc(subagents, func(s subagent) bool { return s.Kind != "agent" && s.Kind != "workflow" }), err
}

// waitForBackgroundWork waits for the subagents that outlive a successful turn, and for the
// turns that the agent starts for their results. If those do not finish, it replaces outcome.end.
func (r *runner) waitForBackgroundWork(ctx context.Context, outcome *turnOutcome) error {
	// A workflow that is run again must take the same path, which the step that has followed the turn shows.
	if hasStarted, err := r.hasCheckStarted(ctx, step{attempt: r.step.attempt, checkRun: 1}); hasStarted || err != nil {
		return err
	}
	if outcome.hasNextAttempt {
		outcome.end = subagentInterruption
		return nil
	}
	subagents, err := r.waitForSubagents(ctx)
	if err == nil {
		err = outcome.readNewEvents(ctx, r.daemon, r.spec.SessionID)
	}
	if outcome.agentTurnFailure != nil {
		outcome.end = *outcome.agentTurnFailure
	} else if slices.ContainsFunc(subagents, func(s subagent) bool { return s.Status == "paused" && s.StartTime >= outcome.startTime }) {
		outcome.end = subagentInterruption // A restored session lists the subagents that were running as paused.
	}
	return err
}

// waitForSubagents returns the session's subagents once neither a turn nor a subagent has run for subagentPollInterval.
func (r *runner) waitForSubagents(ctx context.Context) ([]subagent, error) {
	var idleUpdateTime time.Time // The session's UpdatedAt at the previous poll, if no subagent was running then.
	for {
		session, err := r.pollSession(ctx, hasActivePrompt)
		if err != nil {
			return nil, err
		}
		subagents, err := listSubagents(ctx, r.daemon, r.spec.SessionID)
		switch {
		case err != nil || len(subagents) == 0:
			return nil, err
		case slices.ContainsFunc(subagents, subagent.isRunning):
			idleUpdateTime = time.Time{}
			r.reportProgress(v1alpha1.ReasonTurnRunning)
		case session.UpdatedAt.Equal(idleUpdateTime):
			return subagents, nil
		default:
			idleUpdateTime = session.UpdatedAt
		}
		if err := sleep(ctx, subagentPollInterval); err != nil {
			return nil, err
		}
	}
}
