package client

import (
	"cmp"
	"net/http"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// streamState records what a subscriber has received, so that a resumed stream
// adds no duplicate. Only getCursor is safe for concurrent use.
type streamState struct {
	// epoch is the epoch of the current stream.
	epoch string
	// A resumed stream always ends a replay, but the subscriber gets that marker only if it expects one.
	expectsReplayComplete, expectsSnapshot bool
	sessionEnded                           bool
	// pendingPermissions holds the ids of delivered requests, which each new stream repeats.
	pendingPermissions map[string]bool

	mu       sync.Mutex
	position reconnect.Position
}

func newStreamState(options SubscribeOptions) *streamState {
	s := &streamState{expectsReplayComplete: options.Cursor != nil, expectsSnapshot: options.Snapshot, pendingPermissions: map[string]bool{}}
	if options.Cursor != nil {
		s.position.SetCursor(*options.Cursor)
	}
	return s
}

func (s *streamState) getCursor() wire.Cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position.Cursor()
}

// getResumeOptions returns the options for the next stream.
func (s *streamState) getResumeOptions() SubscribeOptions {
	options := SubscribeOptions{Snapshot: s.expectsSnapshot}
	if s.position.IsKnown() {
		options.Cursor = new(s.position.Cursor())
	}
	return options
}

// recordStreamStart records a stream that was opened with requestedCursor, which may be nil.
func (s *streamState) recordStreamStart(requestedCursor *wire.Cursor, stream *eventStream) {
	s.epoch = stream.epoch
	if start := cmp.Or(requestedCursor, stream.start); start != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.position.SetCursor(wire.Cursor{LastEventID: start.LastEventID, Epoch: cmp.Or(start.Epoch, stream.epoch)})
	}
}

// recordEvent advances the position past event, and reports whether to deliver it.
func (s *streamState) recordEvent(event wire.Event) (deliver bool, err error) {
	switch event.Type {
	case wire.EventStreamError:
		return false, parseStreamError(event)
	case "client_evicted": // Sent by `qwen serve`.
		return false, errSlowSubscriber
	case wire.EventReplayComplete:
		deliver, s.expectsReplayComplete = s.expectsReplayComplete, false
		return deliver, nil
	case wire.EventPermissionRequest:
		requestID := jsonedit.String(event.Data, "requestId")
		if event.ID == 0 && s.pendingPermissions[requestID] {
			return false, nil
		}
		s.pendingPermissions[requestID] = true
	case wire.EventPermissionResolved:
		delete(s.pendingPermissions, jsonedit.String(event.Data, "requestId"))
	case wire.EventSessionSnapshot:
		s.expectsSnapshot = false
	case wire.EventResyncRequired:
		if err := s.recordResync(event); err != nil {
			return false, err
		}
	}
	if event.ID != 0 {
		s.sessionEnded = event.Type == wire.EventSessionClosed || event.Type == "session_died"
		s.mu.Lock()
		defer s.mu.Unlock()
		s.position.AdvanceTo(wire.Cursor{LastEventID: event.ID, Epoch: s.epoch})
	}
	return true, nil
}

func (s *streamState) recordResync(event wire.Event) error {
	var resync wire.Resync
	if err := decodePayload(event.Data, &resync); err != nil {
		return err
	}
	s.expectsReplayComplete, resync.Epoch = true, s.epoch
	s.mu.Lock()
	defer s.mu.Unlock()
	s.position.ApplyResync(resync)
	return nil
}

func parseStreamError(event wire.Event) error {
	var payload wire.StreamError
	if err := decodePayload(event.Data, &payload); err != nil {
		return err
	}
	err := wire.Errorf(payload.ErrorKind, "%s", payload.Error).WithStatus(http.StatusInternalServerError)
	if payload.ErrorKind == wire.CodeDaemonShutdown || payload.ErrorKind == wire.CodeUnauthorized {
		return transport.NewClosedError(err)
	}
	return err
}
