// Package metadata holds a loaded session's catalog record, and saves its changes.
package metadata

import (
	"context"
	"slices"
	"sync"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

const (
	// maxClientIDs is how many issued client ids a session accepts.
	maxClientIDs = 256
	// saveRetryInterval is the delay between attempts to save a record, for example on a full disk.
	saveRetryInterval = 2 * time.Second
)

// Config holds the dependencies of a Metadata.
type Config struct {
	// Write stores a record durably.
	Write   func(catalog.Record) error
	Journal *journal.Journal
	Tasks   *syncutil.TaskGroup
}

// Metadata is a session's record. Its methods may be called concurrently, and only Save does I/O.
type Metadata struct {
	config Config

	// saveMu orders the writes of this record. It is held across fsync, which mu never is.
	saveMu sync.Mutex

	mu             sync.Mutex
	record         catalog.Record
	isDirty        bool
	hasSaveFailed  bool
	isSaveQueued   bool
	isRetryPending bool
	isDiscarded    bool
}

// New returns the Metadata of record.
func New(record catalog.Record, config Config) *Metadata {
	return &Metadata{config: config, record: record}
}

// Record returns a copy of the record. Its slices and maps are read-only.
func (m *Metadata) Record() catalog.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.record
}

// IsClosed reports whether the session is closed.
func (m *Metadata) IsClosed() bool { return m.Record().Closed }

// Update changes the record in memory. change must replace slices and maps
// instead of modifying them, and reports whether the record needs to be saved.
func (m *Metadata) Update(change func(*catalog.Record) (isChanged bool)) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	previousAgentID := m.record.AgentID
	isChanged := change(&m.record)
	if previousAgentID != "" && previousAgentID != m.record.AgentID && !slices.Contains(m.record.PreviousAgentIDs, previousAgentID) {
		m.record.PreviousAgentIDs = append(slices.Clip(m.record.PreviousAgentIDs), previousAgentID)
	}
	m.isDirty = m.isDirty || isChanged
	return isChanged
}

// Save writes the record if it has changed. If the write fails, the session
// continues from memory and one background task retries.
func (m *Metadata) Save() {
	m.saveMu.Lock()
	defer m.saveMu.Unlock()
	m.mu.Lock()
	record, needsWrite := m.record, m.isDirty && !m.isDiscarded
	m.isDirty, m.isSaveQueued = false, false
	m.mu.Unlock()
	if !needsWrite {
		return
	}
	err := m.config.Write(record)

	m.mu.Lock()
	isFirstFailure, needsRetry := err != nil && !m.hasSaveFailed, err != nil && !m.isRetryPending
	m.hasSaveFailed, m.isDirty, m.isRetryPending = err != nil, m.isDirty || err != nil, m.isRetryPending || needsRetry
	m.mu.Unlock()
	if isFirstFailure {
		m.config.Journal.Logger.Error("Could not save the session's record", "error", err)
	}
	if needsRetry {
		m.config.Tasks.Go(m.retrySave)
	}
}

// SaveInBackground is Save for callers that must not wait for the disk.
// At most one such save waits behind the write in progress.
func (m *Metadata) SaveInBackground() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isSaveQueued {
		m.isSaveQueued = true
		m.config.Tasks.Go(func(context.Context) { m.Save() })
	}
}

func (m *Metadata) retrySave(ctx context.Context) {
	if !syncutil.Sleep(ctx, saveRetryInterval) {
		return
	}
	m.mu.Lock()
	m.isRetryPending = false
	m.mu.Unlock()
	m.Save()
}

// HasSaveFailed reports whether the record has changes that could not be written.
func (m *Metadata) HasSaveFailed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hasSaveFailed
}

// Discard waits for a write in progress, and disables Save.
func (m *Metadata) Discard() {
	m.saveMu.Lock()
	defer m.saveMu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isDiscarded, m.hasSaveFailed = true, false
}

// IsDiscarded reports whether Discard was called.
func (m *Metadata) IsDiscarded() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.isDiscarded
}

// IsKnownClient reports whether caller has a client id that the session accepts. The session does not store a viewer's id.
func (m *Metadata) IsKnownClient(caller wire.Caller) bool {
	return caller.ClientID != "" && (caller.SelfNamed || caller.IsReadOnly() || slices.Contains(m.Record().Clients, caller.ClientID))
}

// SelectClientID returns the id that caller uses from now on, which is its current id if the session accepts that.
func (m *Metadata) SelectClientID(caller wire.Caller) string {
	if m.IsKnownClient(caller) {
		return caller.ClientID
	}
	return "client_" + uuid.New().String() + access.ComputeOwnerSuffix(caller.Identity)
}

// IssueClientID adds the result of SelectClientID to the record, and returns it.
func (m *Metadata) IssueClientID(caller wire.Caller) string {
	clientID := m.SelectClientID(caller)
	m.Update(func(record *catalog.Record) bool {
		if slices.Contains(record.Clients, clientID) {
			return false
		}
		record.Clients = journal.AppendBounded(slices.Clip(record.Clients), clientID, maxClientIDs)
		return true
	})
	return clientID
}

// RevokeClientID removes an id that IssueClientID returned.
func (m *Metadata) RevokeClientID(clientID string) {
	m.Update(func(record *catalog.Record) bool {
		index := slices.Index(record.Clients, clientID)
		if index >= 0 {
			record.Clients = slices.Concat(record.Clients[:index], record.Clients[index+1:])
		}
		return index >= 0
	})
}
