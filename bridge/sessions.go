package bridge

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"
	"uuid"

	"golang.org/x/sync/semaphore"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/metadata"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/checkpoint"
)

// SessionOperations creates, joins, reads, closes and deletes sessions.
type SessionOperations struct {
	checkpoints  *checkpoint.Manager
	options      *Options
	manager      *session.Manager
	storage      *storage
	workspace    *workspace.Workspace
	connectAgent func(context.Context) (*agent.Conn, error)
	// sharedSessionSlot serializes the callers that join the shared session, so that only one creates it.
	sharedSessionSlot *semaphore.Weighted
}

// absolutePathPattern matches the start of an absolute path on any operating system.
var absolutePathPattern = regexp.MustCompile(`^([/\\]|[A-Za-z]:[/\\])`)

// validateCwd accepts any absolute path on the client's machine. Every session runs in the workspace directory.
func validateCwd(cwd string) error {
	if cwd != "" && !absolutePathPattern.MatchString(cwd) {
		return wire.Errorf(wire.CodeInvalidParams, "cwd must be an absolute path, not %.200q", cwd).With("field", "cwd")
	}
	return nil
}

// Create creates a session, or joins the shared session.
func (o *SessionOperations) Create(ctx context.Context, params *wire.CreateSessionParams) (*wire.Session, error) {
	if err := validateCwd(params.Cwd); err != nil {
		return nil, err
	}
	if params.Scope != "" && params.Scope != wire.ScopeSingle && params.Scope != wire.ScopeThread {
		return nil, wire.Errorf(wire.CodeInvalidSessionScope, `sessionScope must be "single" or "thread", not %.40q`, params.Scope)
	}
	id := params.SessionID
	if encodedID, found := params.Meta[wire.MetaSessionID]; found && id == "" && wire.Unmarshal(encodedID, &id) != nil {
		id = string(encodedID)
	}
	if id != "" && !catalog.IsSessionID(id) {
		return nil, wire.Errorf(wire.CodeInvalidSessionID, "sessionId must be a UUID, not %.64q", id)
	}
	if id == "" && params.Scope != wire.ScopeThread {
		return o.joinSharedSession(ctx, params)
	}
	return o.createSession(ctx, strings.ToLower(cmp.Or(id, uuid.New().String())), params)
}

func (o *SessionOperations) createSession(ctx context.Context, id string, params *wire.CreateSessionParams) (*wire.Session, error) {
	return o.manager.Create(ctx, id, params, func(s *session.Session) (*wire.Session, error) {
		if params.ApprovalMode == "" {
			if err := o.applyPersistedMode(ctx, s); err != nil {
				return nil, err
			}
		}
		return s.Join(ctx, session.JoinOptions{Mode: params.ApprovalMode, Model: params.ModelID})
	})
}

// applyPersistedMode applies the mode that was persisted for new sessions, if the agent has that mode.
func (o *SessionOperations) applyPersistedMode(ctx context.Context, s *session.Session) error {
	mode := o.workspace.ReadPersistedApprovalMode()
	if mode == "" {
		return nil
	}
	_, err := s.Settings.SetMode(ctx, mode, nil)
	if wire.HasCode(err, wire.CodeInvalidApprovalMode) || agent.GetRPCCode(err) != 0 {
		s.Journal.Logger.Warn("The agent rejected the persisted approval mode", "mode", mode, "error", err)
		return nil
	}
	return err
}

func (o *SessionOperations) joinSharedSession(ctx context.Context, params *wire.CreateSessionParams) (*wire.Session, error) {
	if err := o.sharedSessionSlot.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer o.sharedSessionSlot.Release(1)
	anonymousCtx := wire.WithCaller(ctx, wire.Caller{}) // The session has not issued the caller's id yet.
	joined, err := o.manager.Run(anonymousCtx, o.storage.catalog.ReadSharedSessionID(), func(s *session.Session) (*wire.Session, error) {
		if _, err := s.Connect(ctx); err != nil {
			return nil, err
		}
		return s.Join(ctx, session.JoinOptions{Mode: params.ApprovalMode, Model: params.ModelID})
	})
	if err == nil {
		joined.Attached = true
	}
	// A shared session whose record is unreadable is replaced, so that it blocks no client.
	if !wire.HasCode(err, wire.CodeSessionNotFound) && !wire.HasCode(err, wire.CodeSessionNotRestorable) {
		return joined, err
	}
	if joined, err = o.createSession(ctx, uuid.New().String(), params); err != nil {
		return nil, err
	}
	if err := o.storage.catalog.WriteSharedSessionID(joined.SessionID); err != nil {
		o.options.Logger.Error("Could not save the id of the shared session", "error", err)
	}
	return joined, nil
}

// Resume joins a session, and reopens it if it is closed. See session.Session.Resume.
func (o *SessionOperations) Resume(ctx context.Context, params *wire.RestoreParams) (*wire.Session, error) {
	if err := validateCwd(params.Cwd); err != nil {
		return nil, err
	}
	s, release, err := o.manager.Acquire(ctx, params.SessionID)
	if err != nil {
		return nil, err
	}
	defer release()
	return s.Resume(ctx, params)
}

// Close cancels a session's turns and closes it for all clients. Its history is kept.
func (o *SessionOperations) Close(ctx context.Context, params *wire.SessionRef) (*wire.None, error) {
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.None, error) {
		return &wire.None{}, s.Close(ctx, wire.ClosedByClient, wire.CallerFrom(ctx))
	})
}

// Detach removes the caller from a session. It also succeeds for an unknown session or client.
func (o *SessionOperations) Detach(ctx context.Context, params *wire.SessionRef) (*wire.None, error) {
	s, release, err := o.manager.Acquire(ctx, params.SessionID)
	if wire.HasCode(err, wire.CodeSessionNotFound) {
		return &wire.None{}, nil
	} else if err != nil {
		return nil, err
	}
	defer release()
	s.Detach(wire.CallerFrom(ctx).ClientID)
	return &wire.None{}, nil
}

// RemoveClient notifies the sessions in memory that a client's connection has closed. The client's turns continue.
func (o *SessionOperations) RemoveClient(clientID string) {
	for _, s := range o.manager.ListLoaded() {
		s.MarkDisconnected(clientID)
	}
}

// RecordHeartbeat keeps a session in memory, and the caller present in it.
func (o *SessionOperations) RecordHeartbeat(ctx context.Context, params *wire.SessionRef) (*wire.HeartbeatResult, error) {
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.HeartbeatResult, error) {
		return &wire.HeartbeatResult{SessionID: s.ID(), ClientID: wire.CallerFrom(ctx).ClientID, LastSeenAt: time.Now().UnixMilli()}, nil
	})
}

// UpdateMetadata renames a session. It needs no agent.
func (o *SessionOperations) UpdateMetadata(ctx context.Context, params *wire.MetadataParams) (*wire.SessionMetadata, error) {
	title := strings.TrimSpace(*params.DisplayName)
	if err := metadata.ValidateTitle(title); err != nil {
		return nil, err
	}
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.SessionMetadata, error) {
		s.Metadata.SetManualTitle(title, wire.CallerFrom(ctx).ClientID)
		return &wire.SessionMetadata{SessionID: s.ID(), DisplayName: title}, nil
	})
}

// Subscribe starts to read a session's log. It needs no agent.
func (o *SessionOperations) Subscribe(ctx context.Context, sessionID string, options session.SubscribeOptions) (*session.Subscription, error) {
	return o.manager.Subscribe(ctx, sessionID, options)
}

// GetHeadCursor returns the cursor after an open session's last event.
func (o *SessionOperations) GetHeadCursor(ctx context.Context, sessionID string) (*wire.Cursor, error) {
	return o.manager.Run(ctx, sessionID, func(s *session.Session) (*wire.Cursor, error) { return new(s.Journal.Head()), nil })
}
