package acp

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

const (
	// minIdleTimeout is the minimum time that an HTTP connection is kept with no open request.
	minIdleTimeout = 30 * time.Minute
	// maxDeletedIDs is the number of deleted connection ids that are barred from reuse.
	maxDeletedIDs = 1024
)

var errUnknownConnection = wire.Errorf(wire.CodeConnectionNotFound, "unknown connection: initialize again")

type registryOptions struct {
	// maxConnections limits the connections in use of each role, so that viewers cannot displace developers; zero means no limit.
	maxConnections int
	// sessionGrace is how long a turn continues with no subscriber; zero means indefinitely.
	sessionGrace time.Duration
	// onClientGone is called when the last connection of clientID is removed.
	onClientGone func(clientID string)
}

// registry holds the connections by id, and expires or evicts the idle ones.
type registry struct {
	registryOptions
	openSockets sync.WaitGroup

	mu         sync.Mutex
	isClosed   bool
	entries    map[string]*registryEntry
	deletedIDs []string
}

type registryEntry struct {
	conn *connection
	// clientID and receivesBroadcasts are zero until the connection is initialized.
	clientID           string
	receivesBroadcasts bool
	refCount           int
	lastUsed           time.Time
	expiryTimer        *time.Timer
}

func newRegistry(options registryOptions) *registry {
	return &registry{registryOptions: options, entries: map[string]*registryEntry{}}
}

// addConnection registers c, which is in use until release or, for a WebSocket, removeSocket.
func (r *registry) addConnection(c *connection) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addLocked(c)
}

func (r *registry) addLocked(c *connection) error {
	if r.isClosed {
		return agent.ErrStopped
	}
	if limit := r.maxConnections; limit > 0 && len(r.entries) >= limit && !r.evictIfFullLocked(c.owner.Role) {
		return wire.Errorf(wire.CodeConnectionLimit, "%d connections are in use, which is the limit (--max-connections)", limit).With("limit", limit)
	}
	r.entries[c.id] = &registryEntry{conn: c, refCount: 1}
	if c.isSocket {
		r.openSockets.Add(1)
	} else {
		r.markInitializedLocked(c)
	}
	return nil
}

// markInitialized records the params that a WebSocket negotiated after it was added.
func (r *registry) markInitialized(c *connection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.markInitializedLocked(c)
}

func (r *registry) markInitializedLocked(c *connection) {
	if entry := r.entries[c.id]; entry != nil {
		entry.clientID, entry.receivesBroadcasts = c.params.ClientID, c.dialect.getDeliveryRules().receivesBroadcasts && !c.owner.IsReadOnly()
	}
}

// findConnection returns the registered connection with the given id, or nil.
func (r *registry) findConnection(id string) *connection {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry := r.entries[id]; entry != nil {
		return entry.conn
	}
	return nil
}

// acquireConnection returns the HTTP connection with the given id, which is in use until
// release. If id is not registered, restore may rebuild the connection, or return nil.
func (r *registry) acquireConnection(id string, restore func() *connection) (*connection, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.entries[id]
	if entry != nil && !entry.conn.isSocket {
		entry.refCount++
		return entry.conn, nil
	}
	if entry != nil || slices.Contains(r.deletedIDs, id) {
		return nil, errUnknownConnection
	}
	c := restore()
	if c == nil {
		return nil, errUnknownConnection
	}
	return c, r.addLocked(c)
}

func (r *registry) releaseConnection(c *connection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.entries[c.id]
	if entry == nil || entry.conn != c {
		return
	}
	entry.refCount--
	entry.lastUsed = time.Now()
	if entry.expiryTimer == nil {
		entry.expiryTimer = time.AfterFunc(r.getIdleTimeout(), func() { r.expireIfIdle(entry) })
	}
}

func (r *registry) getIdleTimeout() time.Duration { return max(minIdleTimeout, r.sessionGrace) }

func (r *registry) expireIfIdle(entry *registryEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	remaining := max(0, r.getIdleTimeout()-time.Since(entry.lastUsed))
	waitsIndefinitely := r.sessionGrace == 0 && entry.conn.feeds.hasUnansweredPrompt()
	switch {
	case r.entries[entry.conn.id] != entry:
	case entry.refCount > 0 || remaining > 0 || waitsIndefinitely:
		entry.expiryTimer.Reset(cmp.Or(remaining, r.getIdleTimeout()))
	default:
		r.removeLocked(entry, errUnknownConnection)
	}
}

// evictIfFullLocked reports whether role may add a connection. At the limit it removes the role's least recently
// used idle connection, preferably one with no unanswered prompt, because some clients never delete their connections.
func (r *registry) evictIfFullLocked(role wire.Role) (hasCapacity bool) {
	byAge := slices.SortedFunc(maps.Values(r.entries), func(x, y *registryEntry) int { return x.lastUsed.Compare(y.lastUsed) })
	if byAge = slices.DeleteFunc(byAge, func(entry *registryEntry) bool { return entry.conn.owner.Role != role }); len(byAge) < r.maxConnections {
		return true
	}
	idle := slices.DeleteFunc(byAge, func(entry *registryEntry) bool { return entry.refCount > 0 })
	if len(idle) == 0 {
		return false
	}
	index := slices.IndexFunc(idle, func(entry *registryEntry) bool { return !entry.conn.feeds.hasUnansweredPrompt() })
	r.removeLocked(idle[max(index, 0)], errUnknownConnection)
	return true
}

// removeConnection ends a connection and keeps acquire from restoring it. Its turns continue.
func (r *registry) removeConnection(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry := r.entries[id]; entry != nil {
		r.removeLocked(entry, errUnknownConnection)
	}
	if _, isRestorable := parseConnectionID(id); isRestorable {
		r.deletedIDs = append(r.deletedIDs[max(0, len(r.deletedIDs)+1-maxDeletedIDs):], id)
	}
}

// removeSocket removes a WebSocket connection whose handler is returning.
func (r *registry) removeSocket(c *connection) {
	r.removeConnection(c.id)
	r.openSockets.Done()
}

func (r *registry) removeLocked(entry *registryEntry, cause error) {
	delete(r.entries, entry.conn.id)
	entry.conn.cancel(cause)
	if entry.expiryTimer != nil {
		entry.expiryTimer.Stop()
	}
	for _, other := range r.entries {
		if other.clientID == entry.clientID {
			return // The client has already reconnected.
		}
	}
	r.onClientGone(entry.clientID)
}

func (r *registry) close() {
	r.mu.Lock()
	r.isClosed = true
	for _, entry := range r.entries {
		r.removeLocked(entry, agent.ErrStopped)
	}
	r.mu.Unlock()
	r.openSockets.Wait()
}

func (r *registry) countConnections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.entries)
}

// broadcastFrame sends frame, an agent notification that belongs to no session, to each
// developer's connection whose dialect receives those and whose backlog is not full.
func (r *registry) broadcastFrame(frame []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.entries {
		if entry.receivesBroadcasts && entry.conn.backlog.checkLimits(r.sumBacklogBytesLocked) == nil {
			entry.conn.feeds.control.enqueueFrame(frame)
		}
	}
}

func (r *registry) sumBacklogBytes() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sumBacklogBytesLocked()
}

func (r *registry) sumBacklogBytesLocked() (total int64) {
	for _, entry := range r.entries {
		total += entry.conn.backlog.bytes.Load()
	}
	return total
}
