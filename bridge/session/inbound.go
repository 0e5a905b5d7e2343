package session

import (
	"context"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/background"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/binding"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// inbound implements binding.Owner, and keeps those methods out of the Session's API.
type inbound struct {
	requestHandler
	notifications notificationHandler
	s             *Session
}

// newInbound returns the receiver of the agent's messages for s, whose parts must exist.
func newInbound(s *Session) inbound {
	return inbound{
		s: s,
		requestHandler: requestHandler{
			lock: &s.mu, adapter: s.config.Adapter, journal: s.Journal, binding: s.binding, turns: s.turns,
			permissions: s.permissions, stalls: s.stalls, tasks: s.config.Tasks, serveInWorkspace: s.config.ServeRequest,
		},
		notifications: notificationHandler{
			adapter: s.config.Adapter, journal: s.Journal, turns: s.turns, settings: s.Settings,
			metadata: s.Metadata, background: s.background, modelContext: s.modelContext, stalls: s.stalls, onUsage: s.config.OnUsage,
		},
	}
}

// HandleNotifications implements agent.Receiver.
func (in *inbound) HandleNotifications(frames []jsonrpc.Frame) {
	in.s.mu.Lock()
	defer in.s.mu.Unlock()
	if in.s.binding.IsBoundLocked() { // Otherwise the session was closed after the frames were routed.
		in.notifications.logNotificationsLocked(frames)
	}
}

// HandleExit implements agent.Receiver.
func (in *inbound) HandleExit(conn *agent.Conn, cause error) {
	s := in.s
	s.mu.Lock()
	defer s.mu.Unlock()
	if current, _ := s.binding.GetSessionLocked(); current.Conn != conn {
		return
	}
	s.binding.UnbindLocked()
	background.ReportEnded(s.Journal, s.background.Reset(), "The agent exited")
	s.permissions.CancelAll()
	s.turns.HandleAgentExit(cause)
}

// GetStoredSessionLocked implements binding.Owner.
func (in *inbound) GetStoredSessionLocked() (binding.StoredSession, error) {
	record := in.s.Metadata.Record()
	if record.Closed && in.s.reopenCount == 0 {
		return binding.StoredSession{}, NewNotFoundError(record.ID)
	}
	return binding.StoredSession{AgentID: record.AgentID, Setup: record.Setup, HasTurns: in.s.Journal.State.HasEndedTurns()}, nil
}

// CheckAgentTranscript implements binding.Owner.
func (in *inbound) CheckAgentTranscript() error { return in.s.modelContext.CheckAgentTranscript() }

// HandleBindLocked implements binding.Owner.
func (in *inbound) HandleBindLocked(started binding.Started) {
	in.s.Settings.Reset(started.State)
	in.s.modelContext.HandleBindLocked(started.AgentID, started.ReplacementCause)
	in.notifications.logNotificationsLocked(started.EarlyFrames)
}

// FinishRestore implements binding.Owner.
func (in *inbound) FinishRestore(ctx context.Context, target agent.Session, isNew bool) error {
	s := in.s
	if !isNew { // A new session is saved once, when its first client joins.
		defer s.Metadata.Save()
	}
	startMode, err := s.Settings.ApplyDefaultMode(ctx, target, s.Metadata.Record().StartMode)
	if err != nil {
		return err
	}
	s.Metadata.Update(func(record *catalog.Record) bool {
		isChanged := record.StartMode != startMode
		record.StartMode = startMode
		return isChanged
	})
	return s.Settings.Reapply(ctx, target, func(cause error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.endAllWorkLocked(turn.NewFailure(cause))
	})
}
