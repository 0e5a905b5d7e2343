package syncutil

import (
	"context"
	"sync"
)

// Counter counts work in progress. Unlike a sync.WaitGroup, it can be
// incremented during a Wait, and a Wait can be cancelled.
type Counter struct {
	mu          sync.Mutex
	count       int
	reachedZero chan struct{} // Non-nil while a goroutine is in Wait.
}

// Add adds delta to the count.
func (c *Counter) Add(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count += delta; c.count == 0 && c.reachedZero != nil {
		close(c.reachedZero)
		c.reachedZero = nil
	}
}

// Count returns the current count.
func (c *Counter) Count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count
}

// Wait returns when the count is zero or ctx is cancelled.
func (c *Counter) Wait(ctx context.Context) {
	c.mu.Lock()
	if c.count != 0 && c.reachedZero == nil {
		c.reachedZero = make(chan struct{})
	}
	reachedZero := c.reachedZero
	c.mu.Unlock()
	_ = WaitForClose(ctx, reachedZero) // Callers continue in either case.
}

// TaskGroup runs background goroutines that share one context.
type TaskGroup struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running Counter
}

// NewTaskGroup returns an empty group.
func NewTaskGroup() *TaskGroup {
	ctx, cancel := context.WithCancel(context.Background())
	return &TaskGroup{ctx: ctx, cancel: cancel}
}

// Context returns the context that Cancel cancels.
func (g *TaskGroup) Context() context.Context { return g.ctx }

// Go runs task in a new goroutine, with the group's context.
func (g *TaskGroup) Go(task func(context.Context)) {
	g.running.Add(1)
	go func() {
		defer g.running.Add(-1)
		task(g.ctx)
	}()
}

// Cancel cancels the context of all current and future tasks.
func (g *TaskGroup) Cancel() { g.cancel() }

// Wait returns when no task is running.
func (g *TaskGroup) Wait() { g.running.Wait(context.Background()) }
