package connector

import (
	"cmp"
	"encoding/json/jsontext"
	"log/slog"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector/pathmap"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// sessionManager opens the editor's sessions, and resumes them after a disconnect.
type sessionManager struct {
	calls     *callTable
	upstream  *upstream
	forwarder *forwarder
	logger    *slog.Logger

	sessions map[string]*session
}

// getSession returns nil if the editor has not opened id.
func (m *sessionManager) getSession(id string) *session { return m.sessions[id] }

// prepareOpen registers the session of the editor's session/new, session/load or session/resume.
func (m *sessionManager) prepareOpen(c *call, paths pathmap.Map) {
	if c.method == wire.CreateSession.Method {
		// A retry with the same id cannot create a second session.
		c.sessionID = cmp.Or(jsonedit.String(c.params, "_meta", wire.MetaSessionID), uuid.New().String())
		c.params = jsonedit.Set(c.params, wire.AppendString(nil, c.sessionID), "_meta", wire.MetaSessionID)
	}
	s := m.sessions[c.sessionID]
	if s == nil {
		s = &session{id: c.sessionID}
		m.sessions[s.id] = s
	}
	s.paths, s.mcpServers = paths, jsonedit.Get(c.params, "mcpServers")
	c.opensSession = true
	c.onComplete = func(failed bool) {
		if failed {
			m.rollBackOpen(s, c)
		}
	}
}

// completeOpen writes the result of the call that opens s, and the frames that were held for it.
func (m *sessionManager) completeOpen(s *session, c *call, result jsontext.Value) {
	s.state, s.openingCall = sessionAttached, nil
	if c.method != wire.CreateSession.Method {
		m.forwarder.flushHeldFrames(s) // ACP sends a history before the response.
	}
	m.calls.completeCall(c, response{result: m.forwarder.consumeCursor(s, result)})
	m.forwarder.flushHeldFrames(s)
}

// rollBackOpen reverts prepareOpen after c failed.
func (m *sessionManager) rollBackOpen(s *session, c *call) {
	if s.openingCall == c {
		s.openingCall = nil
		m.forwarder.flushHeldFrames(s)
	}
	if !s.position.IsKnown() && !m.calls.hasCall(func(other *call) bool { return other.opensSession && other.sessionID == s.id }) {
		delete(m.sessions, s.id)
	}
}

// recoverCreate completes a session/new whose earlier attempt created s and lost its response.
func (m *sessionManager) recoverCreate(s *session, c *call) {
	m.sendResume(s, wire.Cursor{}, true, func(result jsontext.Value, err error) {
		switch {
		case err == nil:
			m.completeOpen(s, c, jsonedit.Set(result, wire.AppendString(nil, s.id), "sessionId"))
		case wire.HasCode(err, wire.CodeSessionNotFound):
			c.sent, s.openingCall = false, nil // The earlier attempt was still in progress and was rolled back.
		default:
			m.calls.failCall(c, err)
		}
	})
}

// admitCall reports whether c can be sent now. If its session is not attached, it starts the resume.
func (m *sessionManager) admitCall(c *call) bool {
	s := m.sessions[c.sessionID]
	if s == nil {
		return true
	}
	if s.state == sessionInactive && !m.calls.hasCall(func(other *call) bool { return isEditorRequest(other) && other.sessionID == s.id }) {
		m.calls.removeCall(c) // A cancel or a notification must not reopen a session.
		return false
	}
	if s.position.IsKnown() && (s.state == sessionDetached || s.state == sessionInactive) {
		m.resumeSession(s)
	}
	if s.position.IsKnown() && s.state != sessionAttached || s.isOpening() {
		return false
	}
	if c.opensSession {
		s.openingCall = c
	}
	return true
}

// resumeNextIdleSession resumes the sessions that have no pending call one at a
// time, because an editor may have more sessions than the daemon can load at once.
func (m *sessionManager) resumeNextIdleSession() {
	var next *session
	for _, s := range m.sessions {
		if s.state == sessionResuming {
			return
		}
		if s.state == sessionDetached && s.position.IsKnown() {
			next = s
		}
	}
	if next != nil {
		m.resumeSession(next)
	}
}

// resumeSession makes the daemon replay the events that the editor has missed.
// Only a request of the editor reopens a closed session; a reconnect does not.
func (m *sessionManager) resumeSession(s *session) {
	reopen := s.state == sessionInactive
	s.state = sessionResuming
	m.sendResume(s, s.position.Cursor(), reopen, func(result jsontext.Value, err error) {
		switch {
		case err == nil:
			s.state, s.lastDuplicateID = sessionAttached, 0
			m.forwarder.consumeCursor(s, result)
		case transport.IsTransient(err):
			m.upstream.requestDisconnect(err)
		case wire.HasCode(err, wire.CodeSessionNotFound) && !reopen:
			s.state = sessionInactive
		default:
			m.logger.Warn("Failed to resume a session", "session", s.id, "cause", err)
			s.state = sessionInactive
			m.calls.failMatchingCalls(func(c *call) bool { return c.sessionID == s.id }, err)
		}
	})
}

func (m *sessionManager) sendResume(s *session, cursor wire.Cursor, reopen bool, handleResponse func(jsontext.Value, error)) {
	restore := wire.RestoreParams{SessionID: s.id, Cwd: m.upstream.daemon.WorkspaceCwd}
	restore.Meta.Qwen.Cursor, restore.Meta.Qwen.Reopen = &cursor, reopen
	params := wire.MustMarshal(restore)
	if s.mcpServers != nil {
		params = jsonedit.Set(params, s.mcpServers, "mcpServers")
	}
	m.calls.sendInternalRequest(s.id, wire.ResumeSession.Method, params, handleResponse)
}

// requeueToReopen handles session_not_found for a session that another client closed
// before the event arrived. It reports whether c will be resent after a resume.
func (m *sessionManager) requeueToReopen(c *call) bool {
	s := m.sessions[c.sessionID]
	if s == nil || !s.position.IsKnown() || c.reopenedSession || c.opensSession || c.method == wire.CloseSession.Method {
		return false
	}
	c.sent, c.reopenedSession = false, true
	s.markClosedRemotely()
	return true
}

// prepareClose makes the success of the editor's session/close deactivate its session.
func (m *sessionManager) prepareClose(c *call) {
	c.onComplete = func(failed bool) {
		if s := m.sessions[c.sessionID]; s != nil && !failed {
			s.state = sessionInactive
		}
	}
}

// prepareDelete makes the success of the editor's session/delete unregister its session.
// The call does not wait for a resume, which would fail for a damaged session.
func (m *sessionManager) prepareDelete(c *call) {
	sessionID := c.sessionID
	c.sessionID = ""
	c.onComplete = func(failed bool) {
		if !failed {
			delete(m.sessions, sessionID)
		}
	}
}

func (m *sessionManager) markAllDetached() {
	for _, s := range m.sessions {
		s.markDetached()
	}
}
