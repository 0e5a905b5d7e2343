package session

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// MaxDetachedSessions is how many idle sessions may keep their subscribers beyond Config.MaxSessions.
const MaxDetachedSessions = 256

// cachedSession is what the cache needs of a Session.
type cachedSession interface {
	isClosed() bool
	// tryUnbind removes the session from the agent, unless that would lose work or data.
	tryUnbind() bool
	// closeFiles flushes and closes the session's files, which may take long.
	closeFiles() error
}

// cache keeps sessions in memory, and evicts the least recently used.
//
// A session in use occupies one of maxSessions slots. An evicted session that
// has subscribers is only detached: it leaves the agent and its slot, and stays
// in memory, because editors stay subscribed to every session that they have opened.
//
// mu is never held during I/O or a call to a session. An entry that needs
// either is put into a transition, which only the users of that entry wait for.
type cache[S cachedSession] struct {
	maxSessions int           // Zero means no limit.
	idleTimeout time.Duration // Zero means never.
	logger      *slog.Logger
	transitions syncutil.Counter

	mu       sync.Mutex
	entries  map[string]*entry[S]
	isClosed bool
}

// entry is a session's state in the cache. cache.mu guards all fields but session, which is set once.
type entry[S cachedSession] struct {
	id       string
	session  S
	isLoaded bool
	hasSlot  bool
	// transitionDone is non-nil while the session is being loaded, given a slot or evicted.
	transitionDone chan struct{}

	operationCount, subscriberCount int
	lastUsed                        time.Time
	idleTimer                       syncutil.GuardedTimer
}

// loadFunc opens a session. It calls reserveSlot once it knows that the session can be opened.
type loadFunc[S cachedSession] func(reserveSlot func() error) (S, error)

// acquireEntry returns a session's entry, which keeps its slot until release. It calls load if the session is not in memory.
func (c *cache[S]) acquireEntry(ctx context.Context, id string, load loadFunc[S]) (*entry[S], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, err := c.waitForEntryLocked(ctx, id)
	switch {
	case err != nil:
	case e == nil:
		e, err = c.loadEntryLocked(id, load)
	case !e.hasSlot:
		endTransition := c.beginTransitionLocked(e)
		err = c.reserveSlotLocked(e)
		endTransition()
	}
	if err != nil {
		return nil, err
	}
	e.operationCount++
	return e, nil
}

// waitForEntryLocked returns the entry for id, or nil, once it is in no transition.
func (c *cache[S]) waitForEntryLocked(ctx context.Context, id string) (e *entry[S], err error) {
	for !c.isClosed && err == nil {
		if e = c.entries[id]; e == nil || e.transitionDone == nil {
			return e, nil
		}
		done := e.transitionDone
		c.runUnlocked(func() { err = syncutil.WaitForClose(ctx, done) })
	}
	if err == nil {
		err = agent.ErrStopped
	}
	return nil, err
}

func (c *cache[S]) loadEntryLocked(id string, load loadFunc[S]) (e *entry[S], err error) {
	e = &entry[S]{id: id}
	c.entries[id] = e
	defer c.beginTransitionLocked(e)()
	c.runUnlocked(func() {
		e.session, err = load(func() error {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.reserveSlotLocked(e)
		})
	})
	if e.isLoaded = err == nil; !e.isLoaded {
		delete(c.entries, id)
	}
	return e, err
}

// runUnlocked runs work with c.mu, which the caller holds, released.
func (c *cache[S]) runUnlocked(work func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	work()
}

// beginTransitionLocked makes acquire wait for e until endTransition, which also requires c.mu.
func (c *cache[S]) beginTransitionLocked(e *entry[S]) (endTransition func()) {
	e.transitionDone = make(chan struct{})
	c.transitions.Add(1)
	return func() {
		close(e.transitionDone)
		e.transitionDone = nil
		c.transitions.Add(-1)
	}
}

// reserveSlotLocked gives e a free slot, or else the slot of the idle session that was used least recently.
func (c *cache[S]) reserveSlotLocked(e *entry[S]) error {
	var tried []*entry[S]
	for {
		occupants, detachedCount := c.listOccupantsLocked(e)
		if c.maxSessions == 0 || len(occupants) < c.maxSessions {
			e.hasSlot = true
			return nil
		}
		mayDetach := detachedCount < MaxDetachedSessions
		candidates := slices.DeleteFunc(occupants, func(occupant *entry[S]) bool {
			return !occupant.isEvictable(mayDetach) || slices.Contains(tried, occupant)
		})
		if len(candidates) == 0 {
			return c.newLimitError(detachedCount)
		}
		victim := slices.MinFunc(candidates, func(a, b *entry[S]) int { return a.lastUsed.Compare(b.lastUsed) })
		if c.tryEvictLocked(victim, func() { e.hasSlot = true }) {
			return nil
		}
		tried = append(tried, victim)
	}
}

// listOccupantsLocked returns the entries that have a slot, and the number of detached entries other than requester.
func (c *cache[S]) listOccupantsLocked(requester *entry[S]) (occupants []*entry[S], detachedCount int) {
	for _, e := range c.entries {
		if e.hasSlot {
			occupants = append(occupants, e)
		} else if e.isLoaded && e != requester {
			detachedCount++
		}
	}
	return occupants, detachedCount
}

func (c *cache[S]) newLimitError(detachedCount int) error {
	err := wire.Errorf(wire.CodeSessionLimit,
		"%d sessions are in use or cannot be restored by the agent, which is the limit: close a session", c.maxSessions)
	if detachedCount >= MaxDetachedSessions {
		err = wire.Errorf(wire.CodeSessionLimit, "%d sessions are in use or have a stream open, which is the limit: close a session", c.maxSessions+detachedCount)
	}
	return err.With("limit", c.maxSessions).With("scope", "workspace")
}

func (e *entry[S]) isEvictable(mayDetach bool) bool {
	return e.isLoaded && e.transitionDone == nil && e.operationCount == 0 && (mayDetach || e.subscriberCount == 0)
}

// tryEvictLocked removes an evictable session from the agent and, if it has no subscriber, from
// memory. It calls onSlotFreed with c.mu held, so that no other session can take the slot first.
func (c *cache[S]) tryEvictLocked(e *entry[S], onSlotFreed func()) (isEvicted bool) {
	defer c.beginTransitionLocked(e)()
	c.runUnlocked(func() { isEvicted = e.session.tryUnbind() })
	if !isEvicted {
		return false
	}
	e.hasSlot = false
	onSlotFreed()
	if e.subscriberCount == 0 {
		e.isLoaded = false
		e.idleTimer.Stop()
		c.runUnlocked(func() {
			if err := e.session.closeFiles(); err != nil {
				c.logger.Error("Could not close the session's log", "session", e.id, "error", err)
			}
		})
		delete(c.entries, e.id)
	}
	return true
}

// tryUnloadLocked removes a session from memory, unless it is in use.
func (c *cache[S]) tryUnloadLocked(e *entry[S]) bool {
	return !c.isClosed && e.isEvictable(false) && c.tryEvictLocked(e, func() {})
}

// convertToSubscriber turns an acquired entry into a subscriber's, which does not keep the slot.
func (c *cache[S]) convertToSubscriber(e *entry[S]) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.operationCount--
	e.subscriberCount++
	e.lastUsed = time.Now()
	return func() { c.decrementUsers(e, &e.subscriberCount) }
}

// releaseEntry ends a use that acquire began.
func (c *cache[S]) releaseEntry(e *entry[S]) { c.decrementUsers(e, &e.operationCount) }

func (c *cache[S]) decrementUsers(e *entry[S], userCount *int) {
	isSessionClosed := e.session.isClosed()
	c.mu.Lock()
	defer c.mu.Unlock()
	*userCount--
	e.lastUsed = time.Now()
	if isUnneeded := isSessionClosed || !e.hasSlot; !isUnneeded || !c.tryUnloadLocked(e) {
		c.scheduleUnloadLocked(e, c.idleTimeout)
	}
}

// scheduleUnloadLocked unloads e once it has been idle for idleTimeout. The timer
// checks lastUsed when it fires, so that a use does not have to reset the timer.
func (c *cache[S]) scheduleUnloadLocked(e *entry[S], delay time.Duration) {
	if c.isClosed || !e.isLoaded {
		return
	}
	e.idleTimer.Start(&c.mu, delay, func() {
		if remaining := c.idleTimeout - time.Since(e.lastUsed); remaining > 0 {
			c.scheduleUnloadLocked(e, remaining)
		} else if !c.tryUnloadLocked(e) {
			c.scheduleUnloadLocked(e, c.idleTimeout)
		}
	})
}

// listLoaded returns the sessions that are in memory.
func (c *cache[S]) listLoaded() (sessions []S) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.isLoaded {
			sessions = append(sessions, e.session)
		}
	}
	return sessions
}

// findLoaded returns the session id if it is in memory.
func (c *cache[S]) findLoaded(id string) (session S, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil && e.isLoaded {
		return e.session, true
	}
	return session, false
}

// close makes acquire fail and stops evictions. It returns the sessions that remain in memory.
func (c *cache[S]) close() []S {
	c.mu.Lock()
	c.isClosed = true
	for _, e := range c.entries {
		e.idleTimer.Stop()
	}
	c.mu.Unlock()
	c.transitions.Wait(context.Background())
	return c.listLoaded()
}
