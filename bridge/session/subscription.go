package session

import (
	"errors"
	"io"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/settings"
)

// MaxSubscribers limits a session's subscriptions of each role.
const MaxSubscribers = 64

// SubscribeOptions selects where a subscription starts.
type SubscribeOptions struct {
	// After is nil for live events only. Pending permission requests that are
	// not replayed are delivered as control frames, before the live events.
	After *wire.Cursor
	// Snapshot adds the session's settings after the replay.
	Snapshot bool
}

// Subscription is one reader's position in a session's log. It returns the
// logged events in order, interleaved with control frames: state_resync_required
// before any gap, replay_complete after the events that preceded the subscription,
// and stream_error if it ends early. It is for one goroutine, and keeps the
// session in memory until Close.
type Subscription struct {
	session       *Session
	cursor        journal.Cursor
	position      wire.Cursor
	needsSnapshot bool
	closeStream   func() // Requires the session's lock.
	onClose       func()

	controlFrames  []wire.Event // Due before any event.
	bufferedEvents []wire.Event // Live events that were read together with the end of the replay.
	// The replay consists of the events after replayStartID, up to replayEndID.
	isReplaying                bool
	replayStartID, replayEndID uint64
	replayedCount              int

	mayBeClosed bool // The session has been closed, and may have been reopened since.
	hasEnded    bool
}

func newSubscription(s *Session, caller wire.Caller, options SubscribeOptions) (*Subscription, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, last := s.Journal.Bounds()
	isClosed := s.Metadata.IsClosed()
	sub := &Subscription{session: s, position: s.Journal.GetCursorAfter(last), needsSnapshot: options.Snapshot, mayBeClosed: isClosed}
	if options.After != nil {
		sub.startReplay(*options.After, first, last)
	} else {
		sub.controlFrames = s.permissions.ListControlFrames(last)
		sub.addSnapshotLocked()
	}
	if isClosed && sub.position.LastEventID == last {
		return nil, NewNotFoundError(s.ID())
	}
	if s.presence.CountStreamsOfRole(caller.Identity) >= MaxSubscribers {
		return nil, wire.Errorf(wire.CodeSubscriberLimit, "the session has %d subscribers, which is the limit", MaxSubscribers).With("limit", MaxSubscribers)
	}
	sub.cursor = s.Journal.NewCursor(sub.position.LastEventID)
	if isClosed || !s.Metadata.IsKnownClient(caller) {
		caller.ClientID = ""
	}
	sub.closeStream = s.presence.OpenStream(caller)
	s.turns.SetHasSubscribers(s.presence.StreamCount() > 0)
	return sub, nil
}

// startReplay positions the subscription at after, in a log that holds the events from first to last.
func (sub *Subscription) startReplay(after wire.Cursor, first, last uint64) {
	sub.isReplaying, sub.replayEndID = true, last
	sub.replayStartID, sub.position.LastEventID = after.LastEventID, after.LastEventID
	switch {
	case after.Epoch != "" && after.Epoch != sub.position.Epoch:
		sub.requireResync(wire.ResyncEpochReset, "epoch_mismatch", first)
	case after.LastEventID > last:
		sub.requireResync(wire.ResyncEpochReset, "", first)
	case after.LastEventID+1 < first:
		sub.requireResync(wire.ResyncEvicted, "", first)
	}
}

// requireResync queues state_resync_required, and continues at the event nextID.
func (sub *Subscription) requireResync(reason, detail string, nextID uint64) {
	sub.addControlFrame(wire.EventResyncRequired, wire.Resync{
		SessionID: sub.session.ID(), Reason: reason, Detail: detail,
		LastDeliveredID: sub.position.LastEventID, EarliestAvailableID: nextID, Epoch: sub.position.Epoch,
	})
	sub.position.LastEventID, sub.replayStartID = nextID-1, nextID-1
}

func (sub *Subscription) addControlFrame(eventType wire.EventType, payload any) {
	sub.controlFrames = append(sub.controlFrames, wire.NewEvent(eventType, payload))
}

// Read returns the next frames without waiting, or none if there are none yet. They
// are read-only, and valid until the next call. After the last frame it returns io.EOF.
func (sub *Subscription) Read() ([]wire.Event, error) {
	for {
		if frames := sub.controlFrames; len(frames) > 0 {
			sub.controlFrames = nil
			return frames, nil
		}
		if sub.isReplaying && sub.position.LastEventID >= sub.replayEndID {
			sub.endReplay()
			continue
		}
		if sub.hasEnded {
			return nil, io.EOF
		}
		events, err := sub.readEvents()
		gap, isGap := errors.AsType[*eventlog.GapError](err)
		switch {
		case isGap:
			sub.requireResync(wire.ResyncEvicted, "", gap.NextID)
		case err != nil:
			sub.endWithError(err)
		case len(events) == 0 && sub.isAtEndOfClosedSession():
			sub.hasEnded = true
		default:
			return events, nil
		}
	}
}

func (sub *Subscription) readEvents() (events []wire.Event, err error) {
	if events, sub.bufferedEvents = sub.bufferedEvents, nil; len(events) == 0 {
		if events, err = sub.cursor.Read(); len(events) == 0 {
			return nil, err
		}
	}
	if sub.isReplaying {
		count := min(uint64(len(events)), sub.replayEndID-sub.position.LastEventID)
		events, sub.bufferedEvents, sub.replayedCount = events[:count], events[count:], sub.replayedCount+int(count)
	}
	last := &events[len(events)-1]
	sub.position.LastEventID, sub.mayBeClosed = last.ID, sub.mayBeClosed || last.Type == wire.EventSessionClosed
	return events, nil
}

func (sub *Subscription) isAtEndOfClosedSession() bool {
	if !sub.mayBeClosed {
		return false
	}
	s := sub.session
	s.mu.Lock()
	defer s.mu.Unlock()
	sub.mayBeClosed = s.Metadata.IsClosed()
	return sub.mayBeClosed && sub.position.LastEventID == sub.Head()
}

func (sub *Subscription) endReplay() {
	s := sub.session
	complete := wire.ReplayComplete{SessionID: s.ID(), ReplayedCount: sub.replayedCount}
	if sub.replayedCount > 0 {
		complete.LastReplayedEventID, complete.LastEventID = sub.position.LastEventID, sub.position.LastEventID
	}
	sub.isReplaying = false
	sub.addControlFrame(wire.EventReplayComplete, complete)
	s.mu.Lock()
	defer s.mu.Unlock()
	sub.addSnapshotLocked()
	// The cursor that a resume returns can be past a request that its client has never received.
	sub.controlFrames = append(sub.controlFrames, s.permissions.ListControlFrames(sub.replayStartID)...)
}

func (sub *Subscription) addSnapshotLocked() {
	if !sub.needsSnapshot {
		return
	}
	s := sub.session
	selection := s.Journal.State.Selection()
	snapshot := wire.SessionSnapshot{
		SessionID: s.ID(), CurrentApprovalMode: selection.Mode, CurrentModelID: selection.Model, RecordingDegraded: s.Journal.IsDegraded(),
	}
	if s.binding.IsBoundLocked() {
		snapshot.CurrentApprovalMode, snapshot.CurrentModelID = settings.GetModeAndModel(s.Settings.State())
	}
	sub.addControlFrame(wire.EventSessionSnapshot, snapshot)
}

func (sub *Subscription) endWithError(err error) {
	if errors.Is(err, eventlog.ErrClosed) {
		err = agent.ErrStopped
	}
	cause := wire.AsError(err)
	sub.addControlFrame(wire.EventStreamError, wire.StreamError{SessionID: sub.session.ID(), Error: cause.Message, ErrorKind: cause.Code})
	sub.hasEnded, sub.isReplaying = true, false
}

// Ready is signalled when there may be more to read. Wait on it only after an empty Read.
func (sub *Subscription) Ready() <-chan struct{} { return sub.cursor.Ready() }

// Position returns the cursor after the last event that Read has returned.
func (sub *Subscription) Position() wire.Cursor { return sub.position }

// Head returns the id of the last event in the log.
func (sub *Subscription) Head() uint64 { return sub.session.Journal.Head().LastEventID }

// GetTurnEnd returns a turn's end and the id of that event. end is nil while the turn is open.
func (sub *Subscription) GetTurnEnd(promptID string) (end *wire.TurnEnd, eventID uint64, err error) {
	entry, found := sub.session.Journal.State.FindTurn(promptID)
	if !found {
		return nil, 0, wire.Errorf(wire.CodePromptNotFound, "the session has no recent prompt %q", promptID)
	}
	return entry.End, entry.EndEventID, nil
}

// ListPendingPermissions returns, as control frames, the pending permission requests that were logged up to lastEventID.
func (sub *Subscription) ListPendingPermissions(lastEventID uint64) (frames []wire.Event) {
	sub.session.UsePermissions(func(set *permission.Set) { frames = set.ListControlFrames(lastEventID) })
	return frames
}

// IsPermissionPending reports whether the permission request that was logged as eventID is pending.
func (sub *Subscription) IsPermissionPending(eventID uint64) (isPending bool) {
	sub.session.UsePermissions(func(set *permission.Set) { isPending = set.IsEventPending(eventID) })
	return isPending
}

// Close ends the subscription.
func (sub *Subscription) Close() {
	s := sub.session
	sub.cursor.Close()
	s.mu.Lock()
	sub.closeStream()
	s.turns.SetHasSubscribers(s.presence.StreamCount() > 0)
	s.mu.Unlock()
	sub.onClose()
}
