// Package presence tracks which clients are connected to a session, and the voters that they belong to.
package presence

import (
	"slices"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

const (
	// Timeout is how long a client with no open stream stays present after its last call or
	// stream. It is long enough for a reconnect, so that a network failure does not change a quorum.
	Timeout = 20 * time.Second
	// maxClients limits the present clients that have no open stream.
	maxClients = 256
)

// Tracker is the set of a session's present clients. A client is present while
// it has an open stream, and for Timeout after its last call or stream. A client may
// omit its id when it opens a stream, so each anonymous stream counts for one of the
// clients that have never opened a stream under their id, the latest caller first.
// That concerns the workspace token only: a named user is present with or without a client id.
// A viewer is never present.
//
// Every method requires the lock that was passed to NewTracker.
type Tracker struct {
	lock        sync.Locker
	onDeparture func()

	clients              []*client // In order of arrival.
	streamCount          int       // Includes anonymousStreamCount.
	anonymousStreamCount int
	viewerStreamCount    int
	expiryTimer          syncutil.GuardedTimer
}

// Voter identifies the holder of one vote: a named user with all of their clients, or one client of the workspace token.
type Voter struct {
	actor    wire.Actor
	clientID string
}

// GetVoter returns the voter that caller belongs to.
func GetVoter(caller wire.Caller) Voter {
	if caller.IsNamed() {
		return Voter{actor: caller.Actor}
	}
	return Voter{clientID: caller.ClientID}
}

type client struct {
	// id is empty for a named user's calls and streams without a client id.
	id              string
	voter           Voter
	streamCount     int
	hasOpenedStream bool
	// lastSeen is lastCall, or the later time until which the client had a stream.
	lastCall, lastSeen time.Time
	// isDisconnected is true from the close of the client's /acp connection until its next call or stream.
	isDisconnected bool
}

// NewTracker returns an empty Tracker. It calls onDeparture, with lock held, after a client has stopped being present.
func NewTracker(lock sync.Locker, onDeparture func()) *Tracker {
	return &Tracker{lock: lock, onDeparture: onDeparture}
}

// RecordCall marks caller as present, unless it is a viewer or anonymous.
func (t *Tracker) RecordCall(caller wire.Caller) {
	if !caller.IsReadOnly() && !isAnonymous(caller) {
		t.touchClient(caller)
	}
}

func isAnonymous(caller wire.Caller) bool { return GetVoter(caller) == Voter{} }

// OpenStream counts an event stream until closeStream is called, with the lock held.
func (t *Tracker) OpenStream(caller wire.Caller) (closeStream func()) {
	if caller.IsReadOnly() {
		t.viewerStreamCount++
		return func() { t.viewerStreamCount-- }
	}
	t.streamCount++
	if isAnonymous(caller) {
		t.anonymousStreamCount++
		return func() {
			t.refreshAnonymousStreamOwners()
			t.streamCount--
			t.anonymousStreamCount--
		}
	}
	c := t.touchClient(caller)
	c.streamCount, c.hasOpenedStream = c.streamCount+1, true
	return func() {
		t.streamCount--
		c.streamCount--
		c.lastSeen = time.Now()
		t.scheduleExpiry()
	}
}

// MarkDisconnected records that a client's connection has closed. The client stays present for Timeout.
func (t *Tracker) MarkDisconnected(clientID string) {
	if c := t.findClient(clientID); c != nil {
		c.isDisconnected = true
	}
}

// Remove ends a client's presence immediately.
func (t *Tracker) Remove(clientID string) {
	t.removeClients(func(c *client) bool { return c.hasID(clientID) })
}

// Clear removes all clients.
func (t *Tracker) Clear() {
	t.clients = nil
	t.expiryTimer.Stop()
}

// ListVoters returns the voters of the present clients, including those that may be reconnecting.
func (t *Tracker) ListVoters() (voters []Voter) {
	for _, c := range t.clients {
		if !slices.Contains(voters, c.voter) {
			voters = append(voters, c.voter)
		}
	}
	return voters
}

// IsConnected reports whether a client is present and its connection is not known to be closed.
func (t *Tracker) IsConnected(clientID string) bool {
	c := t.findClient(clientID)
	return c != nil && c.isConnected()
}

// CountConnected returns the number of connected clients. A named user's calls
// without a client id count as a client only if that user has no other.
func (t *Tracker) CountConnected() (count int) {
	for _, c := range t.clients {
		isSibling := func(other *client) bool { return other != c && other.voter == c.voter && other.isConnected() }
		if c.isConnected() && (c.id != "" || !slices.ContainsFunc(t.clients, isSibling)) {
			count++
		}
	}
	return count
}

// StreamCount returns the number of open streams, without those of viewers.
func (t *Tracker) StreamCount() int { return t.streamCount }

// CountStreamsOfRole returns the number of open streams with the role of identity.
func (t *Tracker) CountStreamsOfRole(identity wire.Identity) int {
	if identity.IsReadOnly() {
		return t.viewerStreamCount
	}
	return t.streamCount
}

func (c *client) hasID(clientID string) bool { return clientID != "" && c.id == clientID }

func (c *client) isConnected() bool { return c.streamCount > 0 || !c.isDisconnected }

func (t *Tracker) findClient(clientID string) *client {
	if index := slices.IndexFunc(t.clients, func(c *client) bool { return c.hasID(clientID) }); index >= 0 {
		return t.clients[index]
	}
	return nil
}

func (t *Tracker) touchClient(caller wire.Caller) *client {
	c := &client{id: caller.ClientID, voter: GetVoter(caller)}
	if index := slices.IndexFunc(t.clients, func(other *client) bool { return other.id == c.id && other.voter == c.voter }); index >= 0 {
		c = t.clients[index]
	} else {
		if len(t.clients) >= maxClients {
			t.dropOldestClient()
		}
		t.clients = append(t.clients, c)
	}
	now := time.Now()
	c.lastCall, c.lastSeen, c.isDisconnected = now, now, false
	t.expiryTimer.Start(t.lock, Timeout, t.expireClients) // A running timer is due earlier.
	return c
}

func (t *Tracker) dropOldestClient() {
	if index := slices.IndexFunc(t.clients, func(c *client) bool { return c.streamCount == 0 }); index >= 0 {
		t.clients = slices.Delete(t.clients, index, index+1)
	}
}

// refreshAnonymousStreamOwners resets the timeout of the clients that the anonymous streams count for.
func (t *Tracker) refreshAnonymousStreamOwners() {
	candidates := slices.DeleteFunc(slices.Clone(t.clients), func(c *client) bool { return c.hasOpenedStream || c.isDisconnected || c.voter.actor.IsNamed() })
	slices.SortStableFunc(candidates, func(a, b *client) int { return b.lastCall.Compare(a.lastCall) })
	for _, c := range candidates[:min(len(candidates), t.anonymousStreamCount)] {
		c.lastSeen = time.Now()
	}
}

func (t *Tracker) expireClients() {
	t.refreshAnonymousStreamOwners()
	t.removeClients(func(c *client) bool { return c.streamCount == 0 && time.Since(c.lastSeen) >= Timeout })
	t.scheduleExpiry()
}

// scheduleExpiry runs expireClients when the next client without a stream times out.
func (t *Tracker) scheduleExpiry() {
	var earliest time.Time
	for _, c := range t.clients {
		if c.streamCount == 0 && (earliest.IsZero() || c.lastSeen.Before(earliest)) {
			earliest = c.lastSeen
		}
	}
	if !earliest.IsZero() {
		t.expiryTimer.Start(t.lock, max(time.Nanosecond, Timeout-time.Since(earliest)), t.expireClients)
	}
}

func (t *Tracker) removeClients(matches func(*client) bool) {
	previousCount := len(t.clients)
	if t.clients = slices.DeleteFunc(t.clients, matches); len(t.clients) < previousCount {
		t.onDeparture()
	}
}
