package binding

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"maps"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// maxFailedResumes is how many times in a row the agent may exit or time out during
// a restore before the session's transcript is assumed to be the cause.
const maxFailedResumes = 2

// restoreSession gives the session to an agent process that does not have it.
func (b *Binding) restoreSession(ctx context.Context, conn *agent.Conn, stored StoredSession) (agent.Session, error) {
	if err := b.shared.Closer.waitForClose(ctx, b.sessionID); err != nil {
		return agent.Session{}, err
	}
	defer b.shared.Router.BeginStart(stored.AgentID)()

	session := agent.Session{Conn: conn, ID: stored.AgentID}
	var result jsontext.Value
	var replacementCause, err error
	if stored.AgentID != "" {
		result, replacementCause, err = b.resumeSession(ctx, session, stored.Setup)
	}
	if stored.AgentID == "" || replacementCause != nil {
		session, result, err = b.createSession(ctx, conn, stored)
	}
	if err != nil {
		return agent.Session{}, err
	}
	b.failedResumeCount = 0
	b.bindSession(session, result, replacementCause)
	if err := b.owner.FinishRestore(ctx, session, stored.AgentID == ""); err != nil {
		b.lock.Lock()
		defer b.lock.Unlock()
		b.UnbindLocked()
		return agent.Session{}, err
	}
	return session, nil
}

// listRestoreMethods returns the agent's methods for restoring a session, in order of preference.
func listRestoreMethods(conn *agent.Conn) (methods []string) {
	if conn.HasSessionCapability("resume") {
		methods = append(methods, wire.ResumeSession.Method)
	}
	if conn.Info.AgentCapabilities.LoadSession {
		methods = append(methods, wire.LoadSession.Method)
	}
	return methods
}

// resumeSession makes the agent restore session from the agent's own transcript.
// replacementCause is why that is impossible. err is a failure that a later attempt may not have.
func (b *Binding) resumeSession(ctx context.Context, session agent.Session, setup wire.Object) (result jsontext.Value, replacementCause, err error) {
	if b.failedResumeCount >= maxFailedResumes {
		return nil, errors.New("it exits or times out when it loads the session"), nil
	}
	if cause := b.owner.CheckAgentTranscript(); cause != nil {
		return nil, cause, nil
	}
	if err := session.Conn.Adapter.PrepareRestore(session.ID); err != nil {
		b.logger.Warn("Could not prepare the agent's transcript of the session", "error", err)
	}
	params := session.BuildParams(b.buildSetupParams(setup))
	delete(params, "_meta") // It applies only to session/new.
	replacementCause = errors.New("it supports neither session/resume nor session/load")
	for _, method := range listRestoreMethods(session.Conn) {
		result, err := session.Conn.CallWithCleanup(ctx, method, params, func(jsontext.Value) { b.closeOrphan(session) })
		if wire.HasCode(err, wire.CodeAgentDied) || wire.HasCode(err, wire.CodeAgentTimeout) {
			b.failedResumeCount++
		}
		if rpcCode := agent.GetRPCCode(err); rpcCode == 0 || rpcCode == wire.RPCAuthRequired {
			return result, nil, err
		}
		replacementCause = err
	}
	return nil, replacementCause, nil
}

func (b *Binding) createSession(ctx context.Context, conn *agent.Conn, stored StoredSession) (agent.Session, jsontext.Value, error) {
	// If the agent uses the daemon's id, its notifications are logged without being rewritten.
	requestedID := b.sessionID
	if stored.HasTurns {
		requestedID = uuid.New().String()
	}
	meta := wire.Object{}
	_ = wire.Unmarshal(stored.Setup["_meta"], &meta) // Most clients send no _meta.
	maps.Copy(meta, conn.Adapter.BuildNewSessionMeta(requestedID))
	params := b.buildSetupParams(stored.Setup)
	params["_meta"] = meta
	result, err := conn.CallWithCleanup(ctx, wire.CreateSession.Method, params, func(lateResult jsontext.Value) {
		b.closeOrphan(agent.Session{Conn: conn, ID: parseSessionID(lateResult)})
	})
	if err != nil {
		return agent.Session{}, nil, conn.Adapter.ExplainNewSessionError(conn, err)
	}
	session := agent.Session{Conn: conn, ID: parseSessionID(result)}
	if session.ID == "" {
		return agent.Session{}, nil, wire.Errorf(wire.CodeAgentError, "the agent's response to session/new has no sessionId")
	}
	return session, result, nil
}

func parseSessionID(result jsontext.Value) string {
	var created wire.SessionRef
	_ = wire.Unmarshal(result, &created) // A malformed result has no id.
	return created.SessionID
}

// closeOrphan closes a session that the agent opened after the request had timed out.
func (b *Binding) closeOrphan(session agent.Session) {
	if session.ID != "" && !b.shared.Router.IsInUse(session.ID) {
		b.shared.Closer.startClose(b.sessionID, session)
	}
}

func (b *Binding) buildSetupParams(setup wire.Object) map[string]any {
	params := map[string]any{}
	for name, value := range setup {
		params[name] = value
	}
	params["cwd"] = b.shared.Dir
	if !b.shared.AllowClientMCP || params["mcpServers"] == nil {
		params["mcpServers"] = []any{}
	}
	return params
}

// bindSession records that the agent has session. result is its response to session/new, resume or load.
func (b *Binding) bindSession(session agent.Session, result jsontext.Value, replacementCause error) {
	var state wire.SessionState
	if err := wire.Unmarshal(result, &state); err != nil {
		b.logger.Warn("Could not parse the agent's models, modes and options", "error", err)
	}
	delete(state.Unknown, "sessionId")

	// Holding the lock keeps later notifications from overtaking the buffered notifications.
	b.lock.Lock()
	defer b.lock.Unlock()
	b.current = session
	b.owner.HandleBindLocked(Started{
		AgentID: session.ID, State: state, EarlyFrames: b.shared.Router.Bind(session.ID, b.owner), ReplacementCause: replacementCause,
	})
}
