// Package binding connects a session to its counterpart in the agent process.
// It creates or restores that counterpart on demand, and serializes the
// operations that change it.
package binding

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// Shared holds the dependencies that all bindings share.
type Shared struct {
	// Connect returns the connection to a running agent.
	Connect func(context.Context) (*agent.Conn, error)
	Router  *agent.Router
	Closer  *Closer
	// Dir is the working directory of every session.
	Dir string
	// AllowClientMCP passes the MCP servers that clients name to the agent.
	AllowClientMCP bool
	// CallTimeout limits each operation. Zero means no limit.
	CallTimeout time.Duration
}

// StoredSession is what the daemon has stored about the agent's session.
type StoredSession struct {
	// AgentID is empty if the session has never been created in an agent.
	AgentID string
	// Setup holds the client's params of session/new.
	Setup wire.Object
	// HasTurns is true if the agent may have stored a transcript under AgentID.
	HasTurns bool
}

// Started describes a session that an agent has just started or restored.
type Started struct {
	AgentID string
	State   wire.SessionState
	// EarlyFrames are the notifications that preceded the agent's response.
	EarlyFrames []jsonrpc.Frame
	// ReplacementCause is not nil if the agent could not restore the session, and has started an empty session instead.
	ReplacementCause error
}

// Owner is the session that a Binding belongs to.
type Owner interface {
	agent.Receiver
	// GetStoredSessionLocked fails if the session must not be given to an agent.
	GetStoredSessionLocked() (StoredSession, error)
	// CheckAgentTranscript returns why the agent must not restore the session from its own files, or nil.
	CheckAgentTranscript() error
	// HandleBindLocked is called when an agent has started or restored the session.
	HandleBindLocked(Started)
	// FinishRestore runs after HandleBindLocked and before any other operation. An error undoes the binding.
	// isNew is true if no agent has had the session before.
	FinishRestore(ctx context.Context, session agent.Session, isNew bool) error
}

// Binding is a session's link to the agent. The methods whose names end in Locked
// require the session's lock. The others acquire it, and do not hold it while they wait.
type Binding struct {
	shared    Shared
	sessionID string
	owner     Owner
	logger    *slog.Logger
	// operationSlot is held during a restore or a settings change. A channel grants it in FIFO order.
	operationSlot chan struct{}
	// failedResumeCount counts consecutive restores in which the agent exited or timed out. operationSlot guards it.
	failedResumeCount int

	lock    sync.Locker
	current agent.Session // Zero while no agent has the session.
}

// New returns a Binding with no agent. lock is the session's lock.
func New(shared Shared, sessionID string, lock sync.Locker, owner Owner, logger *slog.Logger) *Binding {
	return &Binding{shared: shared, sessionID: sessionID, lock: lock, owner: owner, logger: logger, operationSlot: make(chan struct{}, 1)}
}

// RunExclusive runs operation after all earlier operations have finished. It needs no agent.
func (b *Binding) RunExclusive(ctx context.Context, operation func() error) error {
	select {
	case b.operationSlot <- struct{}{}:
		defer func() { <-b.operationSlot }()
		return operation()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// RunInAgent is RunExclusive for an operation that needs a running agent to have the session.
func (b *Binding) RunInAgent(ctx context.Context, operation func(context.Context, agent.Session) error) error {
	return b.RunExclusive(ctx, func() error {
		conn, err := b.shared.Connect(ctx)
		if err != nil {
			return err
		}
		// Ignore cancellation of ctx, so that a change that the agent applied is always logged.
		ctx, cancel := agent.WithCallTimeout(context.WithoutCancel(ctx), b.shared.CallTimeout)
		defer cancel()

		b.lock.Lock()
		session := b.current
		stored, err := b.owner.GetStoredSessionLocked()
		b.lock.Unlock()
		if err == nil && session.Conn != conn {
			session, err = b.restoreSession(ctx, conn, stored)
		}
		if err != nil {
			return err
		}
		return operation(ctx, session)
	})
}

// Connect returns the session in a running agent, for a request that later operations need not wait for.
func (b *Binding) Connect(ctx context.Context) (session agent.Session, err error) {
	err = b.RunInAgent(ctx, func(_ context.Context, current agent.Session) error {
		session = current
		return nil
	})
	return session, err
}

// GetSessionLocked returns the session in the agent, or the zero value.
// isReady is true if the agent is alive and no operation is in progress.
func (b *Binding) GetSessionLocked() (session agent.Session, isReady bool) {
	return b.current, b.IsBoundLocked() && len(b.operationSlot) == 0 && b.current.Conn.IsAlive()
}

// IsBoundLocked reports whether an agent has the session.
func (b *Binding) IsBoundLocked() bool { return b.current.Conn != nil }

// IsRestorableLocked reports false if the agent has the session and could not restore it after UnbindLocked.
func (b *Binding) IsRestorableLocked() bool {
	return !b.IsBoundLocked() || len(listRestoreMethods(b.current.Conn)) > 0
}

// DetachLocked stops receiving the agent's messages, without closing the session in the agent.
func (b *Binding) DetachLocked() {
	b.shared.Router.Unbind(b.current.ID, b.owner)
	b.current = agent.Session{}
}

// UnbindLocked detaches the session, and closes it in the agent in the background.
// The returned channel is nil or is closed when that has finished.
func (b *Binding) UnbindLocked() (done <-chan struct{}) {
	if !b.IsBoundLocked() {
		return nil
	}
	session := b.current
	b.DetachLocked()
	return b.shared.Closer.startClose(b.sessionID, session)
}
