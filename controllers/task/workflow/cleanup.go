package workflow

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	cancelTimeout = 30 * time.Second
	// maxSessionPage is the largest page of sessions. The most recently used sessions come first.
	maxSessionPage = 100
)

// Cancel cancels the workflow's turn or check, but no turn of a developer, and returns
// the workspace's usage or nil. attempt is the last attempt that the task's status reports.
func Cancel(ctx context.Context, spec *Spec, locate Locator, attempt int32) *wire.TokenUsage {
	if _, _, err := locate(ctx); errors.Is(err, ErrNoDaemon) {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, cancelTimeout)
	defer stop()
	d := &daemon{locate: locate}
	defer d.closeClient()
	// The status may lag one attempt behind the daemon.
	if err := errors.Join(cancelTurns(ctx, d, spec, attempt), cancelChecks(ctx, d, spec, attempt), cancelChecks(ctx, d, spec, attempt+1)); err != nil {
		logr.FromContextOrDiscard(ctx).Info("Cannot cancel the task's turn or check", "error", describeForLog(err))
	}
	return readUsage(ctx, d)
}

// cancelTurns cancels the task's turn and the agent's own. It stops background subagents too, unless a developer's turn is open.
func cancelTurns(ctx context.Context, d *daemon, spec *Spec, attempt int32) error {
	ref := wire.SessionRef{SessionID: spec.SessionID}
	session, err := d.callOperation(ctx, wire.GetSessionStatus, ref)
	log, hasDeveloperTurn := turnLog{turn: step{attempt: attempt}}, false
	for _, promptID := range session.ActivePromptIDs {
		if !strings.HasPrefix(promptID, promptIDPrefix) {
			if err = errors.Join(err, log.readNewEvents(ctx, d, spec.SessionID)); promptID != log.agentTurnID {
				hasDeveloperTurn = true
				continue
			}
		}
		_, cancelErr := d.callOperation(ctx, wire.Cancel, wire.CancelParams{SessionID: spec.SessionID, PromptID: promptID})
		err = errors.Join(err, cancelErr)
	}
	if err != nil || hasDeveloperTurn {
		return err
	}
	subagents, err := listSubagents(ctx, d, spec.SessionID)
	if slices.ContainsFunc(subagents, subagent.isRunning) { // A cancel does not reach them.
		_, err = d.callOperation(ctx, wire.CloseSession, ref)
	}
	return err
}

func cancelChecks(ctx context.Context, d *daemon, spec *Spec, attempt int32) error {
	for check := (step{attempt: attempt, checkRun: 1}); ; check = check.getNextCheckRun() {
		_, err := d.callOperation(ctx, wire.CancelCommand, wire.CommandRef{CommandID: check.getCommandID(spec)})
		if wire.HasCode(err, wire.CodeCommandNotFound) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// WaitUntilDisposable returns once deleting the workspace would lose no work, or ctx is done.
// Until then it reports the cause at each interval, without keeping the workspace awake.
func WaitUntilDisposable(ctx context.Context, locate Locator, interval time.Duration, report func(Progress)) {
	d := &daemon{locate: locate, presence: wire.PresencePassive}
	defer d.closeClient()
	for {
		obstacle, err := findUnpushedWork(ctx, d)
		if err != nil {
			obstacle = Progress{Reason: v1alpha1.ReasonUnpushedWork, Detail: "the checkout cannot be inspected (" + describeForLog(err) + ")"}
		}
		if obstacle == (Progress{}) || ctx.Err() != nil {
			return
		}
		if report(obstacle); sleep(ctx, interval) != nil {
			return
		}
	}
}

// findUnpushedWork checks the turns first, so that the changes of a turn that ends meanwhile are found.
func findUnpushedWork(ctx context.Context, d *daemon) (Progress, error) {
	list, err := d.callOperation(ctx, wire.ListSessions, wire.ListSessionsParams{Size: maxSessionPage})
	if err != nil {
		return Progress{}, err
	}
	status, err := d.callOperation(ctx, wire.GetPushStatus, wire.None{})
	switch {
	case status.HasUnpushedWork:
		return Progress{Reason: v1alpha1.ReasonUnpushedWork, Detail: status.Reason}, nil
	case slices.ContainsFunc(list.Sessions, hasActivePrompt):
		return Progress{Reason: v1alpha1.ReasonTurnRunning, Detail: "a turn is running"}, nil
	}
	return Progress{}, err
}
