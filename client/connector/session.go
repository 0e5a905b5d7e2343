package connector

import (
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector/pathmap"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

type sessionState int

const (
	sessionDetached sessionState = iota // Resumed on the next connection.
	sessionResuming
	sessionAttached
	sessionInactive // Closed, or its resume failed. Resumed only when the editor uses it.
)

// session is a session that the editor has opened or is opening.
type session struct {
	id    string
	paths pathmap.Map
	// mcpServers is the editor's list, which each resume repeats.
	mcpServers jsontext.Value
	state      sessionState

	// position follows the last event that the editor has received. It is unknown until the session is open.
	position reconnect.Position
	// lastDuplicateID is the last event that the editor received before the log was replayed from its start.
	lastDuplicateID uint64

	// openingCall is the editor's session/new, session/load or session/resume while it is
	// in flight. The session's messages are held in both directions until its response,
	// so that a disconnect during a history replay causes no duplicate.
	openingCall *call
	heldFrames  []*jsonrpc.Frame
}

func (s *session) isOpening() bool { return s.openingCall != nil }

func (s *session) holdFrame(frame *jsonrpc.Frame) { s.heldFrames = append(s.heldFrames, frame.Clone()) }

func (s *session) takeHeldFrames() (frames []*jsonrpc.Frame) {
	frames, s.heldFrames = s.heldFrames, nil
	return frames
}

func (s *session) markDetached() {
	if s.openingCall, s.heldFrames = nil, nil; s.state != sessionInactive {
		s.state = sessionDetached
	}
}

// markClosedRemotely has no effect during a resume, whose response decides the state.
func (s *session) markClosedRemotely() {
	if s.state == sessionAttached {
		s.state = sessionInactive
	}
}

// applyResync reports whether the editor has missed events. After an epoch
// reset it has not: the crash lost only the tail of the log.
func (s *session) applyResync(resync wire.Resync) (hasGap bool) {
	s.position.ApplyResync(resync)
	if resync.Reason != wire.ResyncEpochReset {
		return true
	}
	s.lastDuplicateID = max(s.lastDuplicateID, resync.LastDeliveredID)
	return false
}

func (s *session) isReplayingDuplicates() bool {
	return s.lastDuplicateID > 0 && s.position.Cursor().LastEventID <= s.lastDuplicateID
}
