// Package turn runs a session's prompts one at a time, and logs the start and
// the end of each turn.
//
// A turn has no goroutine of its own. The agent's response ends it on the
// goroutine that logged its last update, so the end cannot overtake an update.
// Only a session that must be restored, or a Step, needs another goroutine.
package turn

import (
	"context"
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strconv"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

const maxDeadlineMs = int64(365 * 24 * time.Hour / time.Millisecond)

// commandPattern matches a slash command, and not a prompt that starts with a path.
var commandPattern = regexp.MustCompile(`^\s*/[^\s/]+(\s|$)`)

// Waiter describes a caller that waits for the end of its turn, as ACP clients do.
// Such a turn is cancelled when its session has had no subscriber for Limits.GracePeriod.
type Waiter struct {
	// Delegate answers the agent's requests to its client. It may be nil.
	Delegate Delegate
	// Disconnected, if not nil, is closed when the caller can no longer receive the reply.
	// An identical prompt without an idempotency key is then a retry, and joins the turn,
	// if it also sets Disconnected or has no Waiter (the caller's fallback to REST).
	Disconnected <-chan struct{}
}

// phase is a state in a turn's life. A turn only moves to a later phase.
type phase int

const (
	phaseQueued    phase = iota
	phasePreparing       // The session is being restored in the agent, or Before steps or a Command are running.
	phaseSent            // The agent has the prompt.
	phaseEnded
)

// Turn is a prompt from its acceptance to its end. After Queue.Submit, the queue's lock guards it.
type Turn struct {
	id                string
	hasIdempotencyKey bool // The client chose id.
	sender            wire.Caller
	content           content // Released when the prompt is sent.
	digest            string  // Empty if no prompt is ever compared with this turn.
	isCommand         bool
	deadline          time.Duration // The client's limit, or zero.
	waiter            *Waiter
	lease             *delegateLease // Nil until a request is forwarded to waiter.Delegate.

	phase     phase
	wasQueued bool // It had to wait for another turn.
	// outcome, once set, is the turn's end, regardless of the agent's response.
	outcome *wire.TurnEnd
	// abort cancels the preparation, or discards the agent's response.
	abort         context.CancelFunc
	deadlineTimer syncutil.GuardedTimer
	cancelTimer   syncutil.GuardedTimer
}

// New validates a prompt from sender. waiter may be nil.
func New(params *wire.PromptParams, sender wire.Caller, waiter *Waiter, reservation memlimit.Reservation) (*Turn, error) {
	t := &Turn{id: params.Meta.Qwen.PromptID, sender: sender, waiter: waiter, abort: func() {}}
	if deadlineMs := params.DeadlineMs; deadlineMs != nil {
		if *deadlineMs <= 0 || *deadlineMs > maxDeadlineMs {
			return nil, wire.Errorf(wire.CodeInvalidDeadline, "deadlineMs must be from 1 to %d", maxDeadlineMs).With("field", "deadlineMs")
		}
		t.deadline = time.Duration(*deadlineMs) * time.Millisecond
	}
	var err error
	if t.content, err = parseContent(params, reservation); err != nil {
		return nil, err
	}
	t.hasIdempotencyKey, t.isCommand = t.id != "", commandPattern.MatchString(t.content.text)
	if t.hasIdempotencyKey || t.canRetry() {
		t.digest = t.content.computeDigest()
	}
	return t, wire.ValidateID("invalid_prompt_id", "a prompt's idempotency key", t.id)
}

// Text returns the start of the prompt's text. It must be called before Queue.Submit.
func (t *Turn) Text() string { return t.content.text }

// canRetry reports whether the turn's caller repeats a prompt whose reply it has lost. A standard ACP client does not.
func (t *Turn) canRetry() bool { return t.waiter == nil || t.waiter.Disconnected != nil }

// isAbandoned reports whether the turn has no idempotency key and its waiter has disconnected.
func (t *Turn) isAbandoned() bool {
	if t.waiter == nil || t.hasIdempotencyKey {
		return false
	}
	select {
	case <-t.waiter.Disconnected:
		return true
	default:
		return false
	}
}

// getLoggedDigest returns the digest with which a later prompt with the same idempotency key is compared.
func (t *Turn) getLoggedDigest() string {
	if !t.hasIdempotencyKey {
		return ""
	}
	return t.digest
}

func (t *Turn) newEvent(eventType wire.EventType, payload any) wire.Event {
	return journal.NewEvent(eventType, payload, t.id, t.sender.ClientID)
}

// buildStartEvents returns turn_started and the echo of the prompt.
func (t *Turn) buildStartEvents(sessionID string) []wire.Event {
	var events []wire.Event
	if t.wasQueued {
		events = append(events, t.newEvent(wire.EventPendingPromptStarted, wire.PendingPrompt{SessionID: sessionID, PromptID: t.id, Text: t.content.text, Actor: t.sender.Actor}))
	}
	started := wire.TurnStarted{SessionID: sessionID, PromptID: t.id, Source: wire.SourcePrompt, PromptDigest: t.getLoggedDigest(), Actor: t.sender.Actor}
	if t.isCommand {
		started.Source = wire.SourceCommand
	}
	events = append(events, t.newEvent(wire.EventTurnStarted, started))
	for _, block := range t.content.blocks {
		echo := slices.Concat([]byte(`{"sessionId":"`+sessionID+`","update":{"sessionUpdate":"`+wire.UpdateUserChunk+`","content":`),
			block, []byte(`,"_meta":{"source":"bridge-echo"}}}`))
		events = append(events, wire.Event{Type: wire.EventSessionUpdate, PromptID: t.id, Originator: t.sender.ClientID, Data: echo})
	}
	return events
}

// buildTrailingEvents returns the events that follow the turn's end event.
func (t *Turn) buildTrailingEvents(sessionID string) []wire.Event {
	if !t.wasQueued {
		return nil
	}
	state := "completed"
	if t.phase == phaseQueued {
		state = "removed"
	}
	return []wire.Event{t.newEvent(wire.EventPendingPromptCompleted, wire.PendingPrompt{SessionID: sessionID, PromptID: t.id, State: state, Actor: t.sender.Actor})}
}

// setOutcome fixes the turn's end, unless it is already fixed, and stops waiting for a disconnected delegate.
func (t *Turn) setOutcome(end wire.TurnEnd) {
	if t.outcome == nil {
		t.outcome = &end
	}
	if t.lease != nil {
		t.lease.endTurn()
	}
}

// releaseResources stops the turn's timers, its preparation and its pending request.
func (t *Turn) releaseResources() {
	t.content.releaseMemory()
	t.deadlineTimer.Stop()
	t.cancelTimer.Stop()
	t.abort()
}

// parseResponse converts the agent's response to session/prompt.
func parseResponse(result jsontext.Value, err error) wire.TurnEnd {
	if err != nil {
		return NewFailure(err)
	}
	response := struct {
		StopReason string      `json:"stopReason"`
		Unknown    wire.Object `json:",embed"`
	}{StopReason: wire.StopEndTurn}
	if wire.Unmarshal(result, &response) != nil || len(response.Unknown) == 0 {
		result = nil
	}
	return wire.TurnEnd{StopReason: response.StopReason, Result: result.Clone()}
}

// NewFailure returns the end of a turn that failed with err.
func NewFailure(err error) wire.TurnEnd {
	wireError := wire.AsError(err)
	if rpcCode := agent.GetRPCCode(err); rpcCode != 0 {
		return wire.TurnEnd{Code: strconv.Itoa(rpcCode), Message: wireError.Message}
	}
	return wire.TurnEnd{Code: wireError.Code, Message: wireError.Message}
}
