// Package syncutil provides a timer and task groups for lock-based state machines.
package syncutil

import (
	"context"
	"sync"
	"time"
)

// GuardedTimer is a timer whose state is guarded by its owner's lock. After
// Stop its callback does not run, even if it was already waiting for the lock.
// The zero value is a stopped timer.
type GuardedTimer struct{ timer *time.Timer }

// Start runs callback with lock held after delay. A delay of zero means never.
// Start has no effect on a running timer. The caller holds lock.
func (g *GuardedTimer) Start(lock sync.Locker, delay time.Duration, callback func()) {
	if g.timer != nil || delay <= 0 {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		lock.Lock()
		defer lock.Unlock()
		if g.timer == timer {
			g.timer = nil
			callback()
		}
	})
	g.timer = timer
}

// Stop cancels the timer. The caller holds the lock that was passed to Start.
func (g *GuardedTimer) Stop() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}

// Sleep waits for duration. It returns false if ctx is cancelled first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// WaitForClose waits until done is closed or ctx is cancelled. A nil channel counts as closed.
func WaitForClose(ctx context.Context, done <-chan struct{}) error {
	if done == nil {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
