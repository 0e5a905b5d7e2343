package turn

import (
	"cmp"
	"slices"
	"sync"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// Admission counts the turns of all sessions. *activity.Tracker implements it.
type Admission interface {
	// AdmitTurn counts a turn until EndTurn. It may reject a turn that has not started.
	AdmitTurn(hasStarted bool) error
	EndTurn()
}

// Limits bounds a queue. Zero means no limit.
type Limits struct {
	// MaxPendingPrompts limits the running and queued prompts together.
	MaxPendingPrompts int
	// PromptDeadline limits the time from a prompt's acceptance to its end.
	PromptDeadline time.Duration
	// GracePeriod is how long turns with a Waiter continue while the session has no subscriber.
	GracePeriod time.Duration
	// CancelTimeout is how long the agent may take to end a cancelled turn.
	CancelTimeout time.Duration
}

// Config holds the dependencies of a Queue.
type Config struct {
	Limits
	// Lock guards the Queue. Timer callbacks and the agent's responses acquire it.
	Lock      sync.Locker
	Journal   *journal.Journal
	Agent     Agent
	Admission Admission
	Hooks     []Hooks
	Tasks     *syncutil.TaskGroup
}

// Queue holds a session's open turns. Every method requires Config.Lock.
type Queue struct {
	config  Config
	runner  runner
	retries retryMatcher

	turns []*Turn // The running turn, then the queued turns.
	// agentTurn is the turn that the agent started without a prompt. A session has at most one.
	agentTurn struct{ promptID, agentTurnID string }

	// finishingTurnCount is the number of ended turns whose After steps are running.
	finishingTurnCount int

	hasSubscribers bool
	graceTimer     syncutil.GuardedTimer
}

// ErrDaemonRestarted ends a turn that was open when a previous daemon process was killed.
var ErrDaemonRestarted = wire.Errorf(wire.CodeDaemonRestarted, "the daemon stopped before the turn ended; the prompt was not run again")

// NewQueue returns an empty Queue, after failing the turns that a previous daemon process left open in the log.
func NewQueue(config Config) *Queue {
	q := &Queue{config: config}
	q.runner = runner{config: &q.config, failTurn: q.Fail, onFinished: func(t *Turn) {
		q.removeTurn(t)
		q.startNextTurn()
	}}
	for _, entry := range config.Journal.State.ListOpenTurns() {
		config.Journal.AppendTurnEnd(entry.ID, "", NewFailure(ErrDaemonRestarted))
	}
	return q
}

// Submit queues t, or joins the turn that t repeats. It does not wait for the agent.
func (q *Queue) Submit(t *Turn) (*wire.PromptAccepted, error) {
	log := q.config.Journal
	if !t.hasIdempotencyKey {
		t.id = q.retries.findOriginal(t, q.turns)
	}
	if t.id == "" {
		t.id = uuid.New().String()
	} else if entry, found := log.State.FindTurn(t.id); found {
		joined := &wire.PromptAccepted{PromptID: t.id, Cursor: log.GetCursorAfter(entry.PrecedingEventID), Joined: true, Outcome: entry.End}
		if entry.PromptDigest != "" && entry.PromptDigest != t.digest {
			return nil, wire.Errorf(wire.CodeIdempotencyKeyConflict,
				"the idempotency key %q belongs to a prompt with different content: use a new key for each prompt", t.id).With("promptId", t.id).With("existingTurn", joined)
		}
		q.transferWaiter(t)
		return joined, nil
	}
	if err := q.admitTurn(t); err != nil {
		return nil, err
	}
	accepted := &wire.PromptAccepted{PromptID: t.id, Cursor: log.Head()}
	deadline := q.config.PromptDeadline
	if t.deadline != 0 && (deadline == 0 || t.deadline < deadline) {
		deadline = t.deadline
	}
	t.deadlineTimer.Start(q.config.Lock, deadline, func() {
		q.runner.interruptTurn(t, NewFailure(wire.Errorf(wire.CodePromptDeadline, "the turn passed its deadline of %v", deadline)))
	})
	if t.wasQueued = len(q.turns) > 0 || q.finishingTurnCount > 0; t.wasQueued {
		log.Append(t.newEvent(wire.EventPendingPromptAdded, wire.PendingPrompt{
			SessionID: log.SessionID, PromptID: t.id, Text: t.content.text, QueuedAt: time.Now().UnixMilli(), PromptDigest: t.getLoggedDigest(),
			Actor: t.sender.Actor,
		}))
	}
	q.turns = append(q.turns, t)
	q.startNextTurn()
	return accepted, nil
}

func (q *Queue) admitTurn(t *Turn) error {
	if count, limit := len(q.turns), q.config.MaxPendingPrompts; limit > 0 && count >= limit {
		return wire.Errorf(wire.CodePromptQueueFull,
			"the session has %d running or queued prompts, which is the limit: wait for a turn to end, or cancel a prompt", count).
			With("sessionId", q.config.Journal.SessionID).With("limit", limit).With("pendingCount", count)
	}
	if err := t.content.reserveMemory(); err != nil {
		return err
	}
	err := q.config.Admission.AdmitTurn(false)
	if err != nil {
		t.content.releaseMemory()
	}
	return err
}

// transferWaiter reassigns an open turn to the waiter that has reconnected and sent retry.
func (q *Queue) transferWaiter(retry *Turn) {
	for _, t := range q.turns {
		if t.id == retry.id && t.waiter != nil && t.sender.Actor == retry.sender.Actor && (t.sender.ClientID == retry.sender.ClientID || t.isAbandoned()) {
			t.waiter, t.sender = retry.waiter, retry.sender
			t.transferLease()
		}
	}
	q.updateGraceTimer()
}

// Cancel cancels the turn promptID or, if promptID is empty, the running turn. The other queued prompts still run.
func (q *Queue) Cancel(promptID string, caller wire.Caller) {
	if id := q.agentTurn.promptID; id != "" && (promptID == "" || promptID == id) {
		q.runner.cancelInAgent(id)
		q.endAgentTurn(wire.TurnEnd{StopReason: wire.StopCancelled})
	}
	if index := slices.IndexFunc(q.turns, func(t *Turn) bool { return promptID == "" || promptID == t.id }); index >= 0 {
		q.cancelTurn(q.turns[index], "", caller)
	}
}

func (q *Queue) cancelTurn(t *Turn, reason string, caller wire.Caller) {
	if t.outcome == nil {
		log := q.config.Journal
		notice := wire.SessionNotice{SessionID: log.SessionID, Reason: reason, Actor: caller.Actor}
		log.Append(journal.NewEvent(wire.EventPromptCancelled, notice, t.id, caller.ClientID))
		q.runner.interruptTurn(t, wire.TurnEnd{StopReason: wire.StopCancelled})
	}
}

// Fail interrupts the running turn promptID, which then ends with cause.
func (q *Queue) Fail(promptID string, cause error) {
	if promptID == q.agentTurn.promptID {
		q.runner.cancelInAgent(promptID)
		q.endAgentTurn(NewFailure(cause))
	} else if len(q.turns) > 0 && q.turns[0].id == promptID {
		q.runner.interruptTurn(q.turns[0], NewFailure(cause))
	}
}

// EndAll ends every turn with end, without waiting for the agent.
func (q *Queue) EndAll(end wire.TurnEnd) {
	if q.IsActive() {
		q.runner.cancelInAgent(q.CurrentPromptID())
	}
	for len(q.turns) > 0 {
		t := q.turns[0]
		t.setOutcome(end)
		t.releaseResources()
		q.removeTurn(t)
	}
	q.endAgentTurn(end)
	q.updateGraceTimer()
}

// HandleAgentExit fails the turn that the agent was running, and the prompts that were queued behind that turn.
func (q *Queue) HandleAgentExit(cause error) {
	if len(q.turns) > 0 && q.turns[0].phase < phaseSent {
		q.endAgentTurn(NewFailure(cause)) // The prompt has not been sent, so the next agent process runs it.
	} else {
		q.EndAll(NewFailure(cause))
	}
}

// StartAgentTurn opens a turn that the agent starts without a prompt. It fails
// if the agent has requested the turn first (hasStarted is false) and the daemon is stopping.
func (q *Queue) StartAgentTurn(signal agent.Signal, hasStarted bool) error {
	if err := q.config.Admission.AdmitTurn(hasStarted); err != nil {
		return err
	}
	q.endAgentTurn(wire.TurnEnd{StopReason: wire.StopEndTurn})
	log, promptID := q.config.Journal, uuid.New().String()
	q.agentTurn.promptID, q.agentTurn.agentTurnID = promptID, signal.TurnID
	log.Append(journal.NewEvent(wire.EventTurnStarted, wire.TurnStarted{SessionID: log.SessionID, PromptID: promptID, Source: wire.SourceAgent}, promptID, ""))
	hookList(q.config.Hooks).runOnStart(q.runner.buildInfo(promptID, wire.Actor{}))
	return nil
}

// HandleAgentTurnEnd ends the turn that StartAgentTurn opened, unless signal names another turn.
func (q *Queue) HandleAgentTurnEnd(signal agent.Signal) {
	if openID := q.agentTurn.agentTurnID; signal.TurnID == "" || openID == "" || signal.TurnID == openID {
		q.endAgentTurn(wire.TurnEnd{StopReason: cmp.Or(signal.StopReason, wire.StopEndTurn)})
	}
}

func (q *Queue) endAgentTurn(end wire.TurnEnd) {
	if promptID := q.agentTurn.promptID; promptID != "" {
		q.agentTurn.promptID, q.agentTurn.agentTurnID = "", ""
		q.logTurnEnd(promptID, wire.Caller{}, end)
	}
}

// SetHasSubscribers records whether any client is reading the session's events.
func (q *Queue) SetHasSubscribers(hasSubscribers bool) {
	q.hasSubscribers = hasSubscribers
	q.updateGraceTimer()
}

// IsActive reports whether any turn is running or queued.
func (q *Queue) IsActive() bool { return len(q.turns) > 0 || q.agentTurn.promptID != "" }

// CurrentPromptID returns the id of the turn that the agent's updates belong to, or "".
func (q *Queue) CurrentPromptID() string {
	if len(q.turns) > 0 && q.turns[0].phase == phaseSent {
		return q.turns[0].id
	}
	return q.agentTurn.promptID
}

// ListPromptIDs returns the ids of the open turns: the running turns, then the queued turns.
func (q *Queue) ListPromptIDs() (ids []string) {
	if q.agentTurn.promptID != "" {
		ids = append(ids, q.agentTurn.promptID)
	}
	for _, t := range q.turns {
		ids = append(ids, t.id)
	}
	return ids
}

// RunningPrompt describes the prompt at the head of a Queue.
type RunningPrompt struct {
	Sender    wire.Caller
	IsCommand bool
	// IsEnding is true if the turn has been interrupted or has its outcome.
	IsEnding bool
}

// DescribeRunningPrompt returns the zero value if no prompt is running.
func (q *Queue) DescribeRunningPrompt() RunningPrompt {
	if len(q.turns) == 0 {
		return RunningPrompt{}
	}
	t := q.turns[0]
	return RunningPrompt{Sender: t.sender, IsCommand: t.isCommand, IsEnding: t.outcome != nil}
}

func (q *Queue) startNextTurn() {
	if len(q.turns) > 0 && q.turns[0].phase == phaseQueued && q.finishingTurnCount == 0 {
		q.runner.startTurn(q.turns[0])
	}
	q.updateGraceTimer()
}

// removeTurn logs the end of t, whose outcome is set.
func (q *Queue) removeTurn(t *Turn) {
	trailingEvents := t.buildTrailingEvents(q.config.Journal.SessionID)
	t.phase = phaseEnded
	q.retries.recordEndedTurn(t)
	q.turns = slices.DeleteFunc(q.turns, func(other *Turn) bool { return other == t })
	q.logTurnEnd(t.id, t.sender, *t.outcome, trailingEvents...)
}

func (q *Queue) logTurnEnd(promptID string, sender wire.Caller, end wire.TurnEnd, trailingEvents ...wire.Event) {
	end.Actor = sender.Actor
	info := q.runner.buildInfo(promptID, sender.Actor)
	hookList(q.config.Hooks).runOnEnd(info, &end)
	q.config.Journal.AppendTurnEnd(promptID, sender.ClientID, end, trailingEvents...)
	if q.runner.startAfterSteps(info, q.handleAfterStepsDone) {
		q.finishingTurnCount++
	} else {
		q.config.Admission.EndTurn()
	}
}

func (q *Queue) handleAfterStepsDone() {
	q.finishingTurnCount--
	q.config.Admission.EndTurn()
	q.startNextTurn()
}

// updateGraceTimer runs the grace timer while a turn has a Waiter and the session has no subscriber.
func (q *Queue) updateGraceTimer() {
	hasWaiter := func(t *Turn) bool { return t.waiter != nil }
	if q.hasSubscribers || !slices.ContainsFunc(q.turns, hasWaiter) {
		q.graceTimer.Stop()
		return
	}
	q.graceTimer.Start(q.config.Lock, q.config.GracePeriod, func() {
		// Cancel in reverse order, so that no queued turn starts only to be cancelled.
		for _, t := range slices.Backward(slices.Clone(q.turns)) {
			if hasWaiter(t) {
				q.cancelTurn(t, "grace_expired", wire.Caller{})
			}
		}
	})
}
