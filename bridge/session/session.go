package session

import (
	"context"
	"slices"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/background"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/binding"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/metadata"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/modelcontext"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/presence"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/settings"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/stall"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
)

// Session is a session in memory. Its methods may be called concurrently.
type Session struct {
	config *Config

	// These parts do their own locking.
	Journal    *journal.Journal
	Metadata   *metadata.Metadata
	Settings   *settings.Settings
	background *background.Monitor

	// mu guards the following parts, so that their events are logged in a consistent order.
	mu           sync.Mutex
	binding      *binding.Binding
	turns        *turn.Queue
	permissions  *permission.Set
	presence     *presence.Tracker
	modelContext *modelcontext.Keeper
	stalls       *stall.Detector
	// reopenCount is the number of Resume calls that are reopening the closed session.
	reopenCount int
}

// newSession composes a session from its record and its open log.
func newSession(config *Config, record catalog.Record, log *journal.Journal) *Session {
	s := &Session{config: config, Journal: log}
	s.Metadata = metadata.New(record, metadata.Config{Write: config.Store.Write, Journal: log, Tasks: config.Tasks})
	s.Settings = settings.New(settings.Config{
		Journal: log, Adapter: config.Adapter, DefaultMode: config.DefaultMode, Audit: config.Audit,
		RunInAgent: func(ctx context.Context, operation func(context.Context, settings.Caller) error) error {
			return s.binding.RunInAgent(ctx, func(ctx context.Context, target agent.Session) error { return operation(ctx, target) })
		},
	})
	s.background = background.NewMonitor(background.Config{
		List: config.Adapter.ListBackgroundCommands, OnActivity: config.Activity.Touch,
		CallTimeout: config.Binding.CallTimeout, Tasks: config.Tasks,
	})
	s.presence = presence.NewTracker(&s.mu, func() { s.permissions.Recount() })
	s.permissions = permission.NewSet(permission.Config{
		Lock: &s.mu, Journal: log, Presence: s.presence, Policy: config.PermissionPolicy, Timeout: config.PermissionTimeout,
	})
	fromAgent := new(inbound) // Set below, when all parts exist.
	s.binding = binding.New(config.Binding, record.ID, &s.mu, fromAgent, log.Logger)
	s.modelContext = modelcontext.NewKeeper(modelcontext.Config{
		Journal: log, Metadata: s.Metadata, Adapter: config.Adapter, MaxHistoryBytes: config.MaxRebuildBytes, CallTimeout: config.Binding.CallTimeout,
		Hooks: config.Hooks,
	})
	toAgent := outbound{s.binding, s.permissions, s.modelContext}
	s.stalls = stall.NewDetector(stall.Config{
		Lock: &s.mu, Journal: log, Tasks: config.Tasks,
		ProbeInterval: config.Binding.CallTimeout, Probe: toAgent.ProbeLiveness,
		IdleTimeout: config.TurnIdleTimeout, FailTurn: func(promptID string, cause error) { s.turns.Fail(promptID, cause) },
	})
	ownHooks := turn.Hooks{OnStart: s.handleTurnStartLocked, OnEnd: s.handleTurnEndLocked}
	s.turns = turn.NewQueue(turn.Config{
		Limits: config.TurnLimits, Lock: &s.mu, Journal: log, Admission: config.Activity, Tasks: config.Tasks,
		Agent: toAgent,
		Hooks: slices.Concat([]turn.Hooks{ownHooks}, config.Hooks, []turn.Hooks{newListingHooks(s.Metadata, config.Tasks)}),
	})
	*fromAgent = newInbound(s)
	if record.IsDerived {
		// The record is migrated only once, so a shutdown must not interrupt the read.
		if err := s.modelContext.MigrateClearedContext(context.Background()); err != nil {
			log.Logger.Warn("Could not search the event log for a /clear", "error", err)
		}
	}
	saveRecoveredRecord(s.Metadata, log)
	return s
}

func (s *Session) handleTurnStartLocked(info turn.Info) {
	s.stalls.StartTurn(info.PromptID)
	s.modelContext.HandleTurnStartLocked(info)
}

func (s *Session) handleTurnEndLocked(info turn.Info, end *wire.TurnEnd) {
	s.permissions.CancelForTurn(info.PromptID)
	s.stalls.EndTurn(info.PromptID)
	if s.modelContext.HandleTurnEndLocked(info.PromptID, end) {
		s.background.Reset()
		s.binding.UnbindLocked()
	} else if conn := info.Agent.Conn; conn != nil && conn.HasExtensions() {
		s.background.HandleTurnEnd(info.Agent)
	}
}

// ID returns the id by which clients refer to the session.
func (s *Session) ID() string { return s.Journal.SessionID }

// NewNotFoundError returns the error for a session that does not exist or is closed.
func NewNotFoundError(id string) *wire.Error {
	return wire.Errorf(wire.CodeSessionNotFound, "no open session has the id %.64q", id).With("sessionId", id)
}

// admitCaller rejects a call to a closed session, or with a client id that the session has not issued.
// A viewer cannot reopen a session, and so may read a closed session.
func (s *Session) admitCaller(caller wire.Caller) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case caller.IsReadOnly():
	case s.Metadata.IsClosed():
		return NewNotFoundError(s.ID())
	case caller.ClientID == "" || s.Metadata.IsKnownClient(caller):
		s.presence.RecordCall(caller)
	default:
		return wire.Errorf(wire.CodeInvalidClientID, "the session has not issued the client id %q: resume the session to get an id", caller.ClientID).
			With("sessionId", s.ID()).With("clientId", caller.ClientID)
	}
	return nil
}

// Submit queues a turn, or joins the turn that it repeats. It does not wait for the agent.
func (s *Session) Submit(t *turn.Turn) (*wire.PromptAccepted, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Metadata.IsClosed() {
		return nil, NewNotFoundError(s.ID())
	}
	text := t.Text()
	accepted, err := s.turns.Submit(t)
	if err == nil && !accepted.Joined {
		s.Metadata.SetPreviewIfEmpty(text)
	}
	return accepted, err
}

// Cancel cancels the turn promptID or, if promptID is empty, the running turn.
func (s *Session) Cancel(promptID string, caller wire.Caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turns.Cancel(promptID, caller)
}

// UsePermissions calls use with the session's lock held. use must not block.
func (s *Session) UsePermissions(use func(*permission.Set)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.permissions)
}

// Connect returns the session in a running agent, and restores it there if necessary.
func (s *Session) Connect(ctx context.Context) (agent.Session, error) { return s.binding.Connect(ctx) }

// Detach revokes a client's id and ends its presence.
func (s *Session) Detach(clientID string) {
	defer s.Metadata.Save()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Metadata.RevokeClientID(clientID)
	s.presence.Remove(clientID)
}

// MarkDisconnected records that a client's connection has closed. The client's turns continue.
func (s *Session) MarkDisconnected(clientID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.presence.MarkDisconnected(clientID)
}

// PublishEvent logs an event that belongs to no turn, unless the session is closed.
func (s *Session) PublishEvent(event wire.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Metadata.IsClosed() {
		s.Journal.Append(event)
	}
}

// PublishNotice logs notice in the running turn. If there is none, it logs notice
// outside any turn, unless requiresTurn is true or the session is closed.
func (s *Session) PublishNotice(notice wire.Notice, requiresTurn bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if promptID := s.turns.CurrentPromptID(); promptID != "" || !requiresTurn && !s.Metadata.IsClosed() {
		s.Journal.AppendNotice(promptID, notice)
	}
}

// AddLiveStatus fills in the members of summary that are not stored in the session's record.
func (s *Session) AddLiveStatus(summary *wire.SessionSummary, caller wire.Caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	summary.ClientCount, summary.HasActivePrompt = s.presence.CountConnected(), s.turns.IsActive()
	summary.ActivePromptIDs = s.turns.ListPromptIDs()
	summary.PendingInteractions = s.permissions.ListInteractions(caller, s.config.Adapter.ParseQuestions)
	summary.PendingInteractionCount = len(summary.PendingInteractions)
	for _, interaction := range summary.PendingInteractions {
		if interaction.Kind == wire.InteractionQuestion {
			summary.IsWaitingForUserQuestion = true
		} else {
			summary.IsWaitingForPermission = true
		}
	}
	if end := s.Journal.State.GetLastTurnEnd(); end != nil && end.Code != "" && !summary.HasActivePrompt {
		summary.HasTurnError, summary.TurnError = true, end
	}
}
