// Package activity admits turns and tracks how long the workspace has been idle.
// One lock covers both, so that a planned stop cannot race with a prompt.
package activity

import (
	"context"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// idleDelay is the delay between the end of the last turn and the onIdle callback.
const idleDelay = time.Second

var errDraining = wire.Errorf(wire.CodeDaemonDraining, "the daemon is about to stop and accepts no new prompt: retry in a moment")

// Tracker counts turns and open requests. Its methods may be called concurrently.
type Tracker struct {
	onIdle func()
	turns  syncutil.Counter

	mu           sync.Mutex
	requestCount int
	lastActive   time.Time
	stopRequest  string
	isStopping   bool // The turn count has been zero since stopRequest was set.
	isDraining   bool
	idleTimer    syncutil.GuardedTimer
}

// NewTracker returns a Tracker that calls onIdle, if not nil, shortly after the last turn has ended.
func NewTracker(onIdle func()) *Tracker { return &Tracker{lastActive: time.Now(), onIdle: onIdle} }

// AdmitTurn counts a new turn until EndTurn, or rejects it because the daemon
// is stopping. A turn that has already started is never rejected.
func (t *Tracker) AdmitTurn(hasStarted bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !hasStarted && (t.isStopping || t.isDraining) {
		return errDraining
	}
	t.turns.Add(1)
	t.idleTimer.Stop()
	return nil
}

// EndTurn ends a turn that AdmitTurn counted.
func (t *Tracker) EndTurn() {
	t.recordActivity(func() {
		if t.turns.Add(-1); t.turns.Count() == 0 && t.onIdle != nil {
			t.idleTimer.Start(&t.mu, idleDelay, func() { go t.onIdle() })
		}
	})
}

// Touch resets the idle time.
func (t *Tracker) Touch() { t.recordActivity(func() {}) }

// TrackRequest counts an open request as activity until release is called.
func (t *Tracker) TrackRequest() (release func()) {
	t.recordActivity(func() { t.requestCount++ })
	return func() { t.recordActivity(func() { t.requestCount-- }) }
}

// recordActivity runs update under the lock, and resets the idle time.
func (t *Tracker) recordActivity(update func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update()
	t.lastActive = time.Now()
	t.updateStoppingLocked()
}

func (t *Tracker) updateStoppingLocked() {
	t.isStopping = t.stopRequest != "" && (t.isStopping || t.turns.Count() == 0)
}

// RequestStop rejects new turns from the first moment at which no turn is
// running or queued. An empty request withdraws the previous request.
func (t *Tracker) RequestStop(request string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopRequest = request
	t.updateStoppingLocked()
}

// Drain rejects new turns permanently, and waits until the admitted turns have ended or ctx is cancelled.
func (t *Tracker) Drain(ctx context.Context) {
	t.mu.Lock()
	t.isDraining = true
	t.mu.Unlock()
	t.turns.Wait(ctx)
}

// IsDraining reports whether Drain has been called.
func (t *Tracker) IsDraining() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isDraining
}

// GetActivity returns the Turns, OpenRequests, LastActive and Stop members of the activity report.
func (t *Tracker) GetActivity() wire.Activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	activity := wire.Activity{Turns: t.turns.Count(), OpenRequests: t.requestCount, LastActive: t.lastActive}
	if t.stopRequest != "" {
		activity.Stop = &wire.StopStatus{Request: t.stopRequest, Ready: t.isStopping && activity.Turns == 0}
	}
	return activity
}
