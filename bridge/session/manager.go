package session

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/activity"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/binding"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// shutdownQueryTimeout limits how long Close waits for the agent to list the background commands of all sessions.
const shutdownQueryTimeout = time.Second

// Store holds the sessions' records. *catalog.Catalog implements it.
type Store interface {
	// Read returns an error that wraps fs.ErrNotExist for an unknown id.
	Read(id string) (catalog.Record, error)
	Write(catalog.Record) error
	Remove(id string) error
}

// Config holds the dependencies and limits of a Manager and its sessions.
type Config struct {
	Store Store
	// OpenLog opens or creates a session's log, and applies its events to state.
	OpenLog  func(id string, state eventlog.State) (journal.Log, error)
	Adapter  agent.Adapter
	Binding  binding.Shared
	Activity *activity.Tracker
	// ServeRequest answers a request of the agent in the workspace. It may block.
	ServeRequest func(context.Context, *jsonrpc.Frame) (any, error)
	// Audit may be nil.
	Audit *audit.Log
	// OnUsage, if set, receives each of the agent's usage reports, under the session's lock.
	OnUsage func(sessionID, promptID string, usage wire.TokenUsage)
	// ListTerminalCommands returns the commands of the ACP terminals that are running for a session.
	ListTerminalCommands func(agentSessionID string) []string
	Hooks                []turn.Hooks
	Tasks                *syncutil.TaskGroup
	Logger               *slog.Logger

	// MaxSessions limits the sessions that the agent holds. Zero means no limit.
	MaxSessions int
	// IdleTimeout unloads a session that is not used. Zero means never.
	IdleTimeout       time.Duration
	TurnLimits        turn.Limits
	PermissionPolicy  permission.Policy
	PermissionTimeout time.Duration
	// TurnIdleTimeout fails a turn that makes no progress. Zero means never.
	TurnIdleTimeout time.Duration
	// DefaultMode is the approval mode of a session in which no client has selected a mode.
	DefaultMode string
	// MaxRebuildBytes limits the conversation that is sent to the model when its context is rebuilt.
	MaxRebuildBytes int
}

// Manager loads sessions on demand and evicts idle sessions. Its methods may be called concurrently.
type Manager struct {
	config      Config
	cache       cache[*Session]
	counters    journal.Counters
	subscribers syncutil.Counter
}

// NewManager returns a Manager with no session in memory.
func NewManager(config Config) *Manager {
	return &Manager{config: config, cache: cache[*Session]{
		maxSessions: config.MaxSessions, idleTimeout: config.IdleTimeout, logger: config.Logger, entries: map[string]*entry[*Session]{},
	}}
}

// Acquire returns a session, open or closed, and keeps it in memory until release is called.
func (m *Manager) Acquire(ctx context.Context, id string) (s *Session, release func(), err error) {
	e, err := m.acquireEntry(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	return e.session, func() { m.cache.releaseEntry(e) }, nil
}

// AcquireJournal returns a session's log, and keeps it open until release is called.
// Like a subscriber, the caller does not keep the session from being evicted from the agent.
func (m *Manager) AcquireJournal(ctx context.Context, id string) (log *journal.Journal, release func(), err error) {
	e, err := m.acquireEntry(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	return e.session.Journal, m.cache.convertToSubscriber(e), nil
}

// Run runs operation on an open session, for a caller that the session accepts.
func (m *Manager) Run[R any](ctx context.Context, id string, operation func(*Session) (*R, error)) (*R, error) {
	e, err := m.acquireEntry(ctx, id)
	if err != nil {
		return nil, err
	}
	defer m.cache.releaseEntry(e)
	if err := e.session.admitCaller(wire.CallerFrom(ctx)); err != nil {
		return nil, err
	}
	return operation(e.session)
}

func (m *Manager) acquireEntry(ctx context.Context, id string) (*entry[*Session], error) {
	return m.cache.acquireEntry(ctx, id, func(reserveSlot func() error) (*Session, error) {
		record, err := m.config.Store.Read(id)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, NewNotFoundError(id)
		} else if err != nil {
			return nil, err
		}
		return m.openSession(record, reserveSlot)
	})
}

func (m *Manager) openSession(record catalog.Record, reserveSlot func() error) (*Session, error) {
	if err := reserveSlot(); err != nil {
		return nil, err
	}
	state := new(journal.State)
	log, err := m.config.OpenLog(record.ID, state)
	if err != nil {
		return nil, err
	}
	return newSession(&m.config, record, &journal.Journal{
		Log: log, SessionID: record.ID, State: state, Counters: &m.counters, Logger: m.config.Logger.With("session", record.ID),
	}), nil
}

// Create creates the session id in the agent, and then calls join. If either fails, nothing of the session remains.
func (m *Manager) Create(ctx context.Context, id string, params *wire.CreateSessionParams, join func(*Session) (*wire.Session, error)) (*wire.Session, error) {
	setup := wire.Object{}
	maps.Copy(setup, params.Unknown)
	if params.Meta != nil {
		setup["_meta"] = wire.MustMarshal(params.Meta)
	}
	setup, err := addMCPServers(setup, params.MCPServers, m.config.Binding.AllowClientMCP)
	if err != nil {
		return nil, err
	}
	e, err := m.acquireNewEntry(ctx, catalog.NewRecord(id, setup))
	if err != nil {
		return nil, err
	}
	var joined *wire.Session
	if _, err = e.session.Connect(ctx); err == nil {
		joined, err = join(e.session)
	}
	if err != nil {
		e.session.Metadata.Discard()
		_ = e.session.Close(context.WithoutCancel(ctx), wire.ClosedByClient, wire.Caller{}) // It fails only if its context is cancelled.
		m.cache.releaseEntry(e)
		return nil, errors.Join(err, m.config.Store.Remove(id))
	}
	m.cache.releaseEntry(e)
	joined.LastEventID = 0 // The client also reads what the agent sent before its response.
	return joined, nil
}

// acquireNewEntry is acquireEntry for a session that must not exist yet.
func (m *Manager) acquireNewEntry(ctx context.Context, record catalog.Record) (*entry[*Session], error) {
	errConflict := wire.Errorf(wire.CodeSessionIDConflict, "session %s exists already", record.ID).With("sessionId", record.ID)
	isCreated := false
	e, err := m.cache.acquireEntry(ctx, record.ID, func(reserveSlot func() error) (*Session, error) {
		if _, err := m.config.Store.Read(record.ID); err == nil {
			return nil, errConflict
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		isCreated = true
		return m.openSession(record, reserveSlot)
	})
	if err == nil && !isCreated {
		m.cache.releaseEntry(e)
		return nil, errConflict
	}
	return e, err
}

// Subscribe starts to read a session's log. It needs no agent.
func (m *Manager) Subscribe(ctx context.Context, id string, options SubscribeOptions) (*Subscription, error) {
	e, err := m.acquireEntry(ctx, id)
	if err != nil {
		return nil, err
	}
	sub, err := newSubscription(e.session, wire.CallerFrom(ctx), options)
	if err != nil {
		m.cache.releaseEntry(e)
		return nil, err
	}
	m.subscribers.Add(1)
	release := m.cache.convertToSubscriber(e)
	sub.onClose = func() {
		release()
		m.subscribers.Add(-1)
	}
	return sub, nil
}

// ListLoaded returns the sessions that are in memory. Any of them may be unloaded at any time.
func (m *Manager) ListLoaded() []*Session { return m.cache.listLoaded() }

// FindLoaded returns the session id if it is in memory. The session may be unloaded at any time.
func (m *Manager) FindLoaded(id string) (s *Session, found bool) { return m.cache.findLoaded(id) }

// Stats holds the totals of all sessions.
type Stats struct {
	Sessions, Subscribers, PendingPermissions, BackgroundCommands int
	Events, TurnsCompleted, TurnsFailed                           uint64
}

// GetStats takes no session's lock, so a session that waits for the disk does not delay it.
func (m *Manager) GetStats() Stats {
	stats := Stats{
		Subscribers: m.subscribers.Count(), Events: m.counters.Events.Load(),
		TurnsCompleted: m.counters.TurnsCompleted.Load(), TurnsFailed: m.counters.TurnsFailed.Load(),
	}
	for _, s := range m.ListLoaded() {
		stats.Sessions++
		stats.PendingPermissions += s.permissions.Count()
		stats.BackgroundCommands += s.background.Count()
	}
	return stats
}

// Close fails all open turns, and closes every session's files. Subscribers can still read the last events.
func (m *Manager) Close() (err error) {
	sessions := m.cache.close()
	ctx, cancel := context.WithTimeout(context.Background(), shutdownQueryTimeout)
	defer cancel()
	for _, s := range sessions {
		s.shutDown(ctx)
	}
	for _, s := range sessions {
		err = errors.Join(err, s.closeFiles())
	}
	return err
}

// WaitForSubscribers returns when every subscription is closed or ctx is cancelled.
func (m *Manager) WaitForSubscribers(ctx context.Context) { m.subscribers.Wait(ctx) }
