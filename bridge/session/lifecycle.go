package session

import (
	"context"
	"encoding/json/jsontext"
	"maps"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/background"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// maxSetupBytes limits a session's setup, which stays in memory and is written with every change of its record.
const maxSetupBytes = 256 << 10

// JoinOptions holds the settings that a joining client requests. An empty field changes nothing.
type JoinOptions struct {
	Mode, Model string
	// isReopening reopens a closed session once the settings have been applied.
	isReopening bool
}

// Join applies options, and makes the caller a client of the open session.
func (s *Session) Join(ctx context.Context, options JoinOptions) (*wire.Session, error) {
	joined := new(wire.Session)
	if options.Mode != "" {
		if _, err := s.Settings.SetMode(ctx, options.Mode, nil); err != nil {
			return nil, err
		}
	}
	if options.Model != "" {
		_, err := s.Settings.SetModel(ctx, options.Model)
		joined.ModelApplied = new(err == nil)
	}
	defer s.Metadata.Save()
	s.mu.Lock()
	defer s.mu.Unlock()
	if options.isReopening && !s.Metadata.IsDiscarded() {
		s.Metadata.Update(func(record *catalog.Record) bool {
			record.Closed = false
			return true
		})
	} else if s.Metadata.IsClosed() {
		return nil, NewNotFoundError(s.ID())
	}
	caller := wire.CallerFrom(ctx)
	joined.ClientID = s.Metadata.IssueClientID(caller)
	caller.ClientID = joined.ClientID
	s.presence.RecordCall(caller)
	s.fillSessionInfoLocked(joined)
	return joined, nil
}

// fillSessionInfoLocked fills in the members of joined that are the same for every caller.
func (s *Session) fillSessionInfoLocked(joined *wire.Session) {
	joined.SessionID, joined.WorkspaceCwd, joined.CreatedAt = s.ID(), s.config.Binding.Dir, s.Metadata.Record().CreatedAt
	// Read the cursor first, so that a concurrent settings change is in the state or after the cursor.
	joined.Cursor = s.Journal.Head()
	joined.State, joined.HasActivePrompt = s.Settings.State(), s.turns.IsActive()
}

// Resume restores the session in the agent and joins it. If it succeeds it reopens a closed session,
// unless the caller is only reconnecting: that fails with wire.CodeSessionNotFound and the detail "closed".
func (s *Session) Resume(ctx context.Context, params *wire.RestoreParams) (*wire.Session, error) {
	if caller := wire.CallerFrom(ctx); caller.IsReadOnly() {
		return s.resumeAsViewer(caller, params)
	}
	s.mu.Lock()
	record, wasBound := s.Metadata.Record(), s.binding.IsBoundLocked()
	setup, err := addMCPServers(record.Setup, params.MCPServers, s.config.Binding.AllowClientMCP)
	if request := params.Meta.Qwen; record.Closed && request.Cursor != nil && !request.Reopen {
		err = NewNotFoundError(s.ID()).With("closed", true)
	}
	if err != nil {
		s.mu.Unlock()
		return nil, err
	}
	s.Metadata.Update(func(record *catalog.Record) bool {
		record.Setup = setup
		return false // The setup is saved with the next change.
	})
	if record.Closed {
		s.reopenCount++
		defer s.finishReopen()
	}
	s.mu.Unlock()

	if _, err := s.Connect(ctx); err != nil {
		return nil, err
	}
	joined, err := s.Join(ctx, JoinOptions{Mode: params.ApprovalMode, isReopening: record.Closed})
	if err == nil {
		joined.Attached = wasBound
	}
	return joined, err
}

// finishReopen removes the session from the agent again if every attempt to reopen it has failed.
func (s *Session) finishReopen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reopenCount--; s.reopenCount == 0 && s.Metadata.IsClosed() {
		s.endAllWorkLocked(wire.TurnEnd{StopReason: wire.StopCancelled})
		s.binding.UnbindLocked()
	}
}

// addMCPServers returns a copy of setup with a client's MCP servers, if isAllowed.
func addMCPServers(setup wire.Object, servers []jsontext.Value, isAllowed bool) (wire.Object, error) {
	result := wire.Object{}
	maps.Copy(result, setup)
	if isAllowed && servers != nil {
		result["mcpServers"] = wire.MustMarshal(servers)
	}
	size := 0
	for name, value := range result {
		size += len(name) + len(value)
	}
	if size > maxSetupBytes {
		return nil, wire.Errorf(wire.CodeBodyTooLarge,
			"a session's mcpServers, _meta and other params for the agent may hold %d KiB at most", maxSetupBytes>>10).With("limit", maxSetupBytes)
	}
	return result, nil
}

// Close cancels the session's turns and closes it for all clients. Its history is kept.
// reason and caller are logged in session_closed.
func (s *Session) Close(ctx context.Context, reason string, caller wire.Caller) error {
	var closedInAgent <-chan struct{}
	err := s.binding.RunExclusive(ctx, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.endAllWorkLocked(wire.TurnEnd{StopReason: wire.StopCancelled})
		if s.Metadata.Update(markClosed) {
			payload := wire.SessionNotice{SessionID: s.ID(), Reason: reason, ClosedBy: caller.ClientID, Actor: caller.Actor}
			s.Journal.Append(journal.NewEvent(wire.EventSessionClosed, payload, "", caller.ClientID))
		}
		s.presence.Clear()
		closedInAgent = s.binding.UnbindLocked()
		return nil
	})
	s.Metadata.Save()
	_ = syncutil.WaitForClose(ctx, closedInAgent) // The session is closed even if the caller stops waiting.
	return err
}

func markClosed(record *catalog.Record) (wasOpen bool) {
	wasOpen = !record.Closed
	record.Closed, record.Clients = true, nil
	return wasOpen
}

// endAllWorkLocked ends every turn and permission request without waiting for the agent.
func (s *Session) endAllWorkLocked(end wire.TurnEnd) {
	s.background.Reset()
	if !s.turns.IsActive() && s.permissions.Count() > 0 {
		outbound{s.binding, s.permissions, s.modelContext}.Cancel()
	}
	s.turns.EndAll(end)
}

// shutDown fails the session's turns because the daemon is stopping. ctx limits the query for its background commands.
func (s *Session) shutDown(ctx context.Context) {
	s.mu.Lock()
	target, _ := s.binding.GetSessionLocked()
	s.mu.Unlock()
	s.background.Refresh(ctx, target)
	terminals := s.config.ListTerminalCommands(target.ID)

	s.mu.Lock()
	defer s.mu.Unlock()
	background.ReportEnded(s.Journal, append(s.background.Reset(), terminals...), "The workspace stopped")
	s.endAllWorkLocked(turn.NewFailure(agent.ErrStopped))
	s.binding.DetachLocked()
}

// isClosed implements cachedSession.
func (s *Session) isClosed() bool { return s.Metadata.IsClosed() }

// tryUnbind implements cachedSession.
func (s *Session) tryUnbind() bool {
	// This call takes a lock that all sessions share, so it comes before s.mu.
	if len(s.config.ListTerminalCommands(s.Metadata.Record().AgentID)) > 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	hasWork := s.turns.IsActive() || s.permissions.Count() > 0 || s.background.Count() > 0
	hasUnsavedData := s.Metadata.HasSaveFailed() || s.Journal.IsDegraded()
	wouldLoseContext := s.Journal.State.HasEndedTurns() && !s.binding.IsRestorableLocked()
	if hasWork || hasUnsavedData || wouldLoseContext {
		return false
	}
	s.binding.UnbindLocked()
	return true
}

// closeFiles implements cachedSession.
func (s *Session) closeFiles() error {
	s.mu.Lock()
	s.presence.Clear()
	s.mu.Unlock()
	s.Metadata.Save()
	return s.Journal.Close()
}
