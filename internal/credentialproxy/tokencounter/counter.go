// Package tokencounter counts a workspace's tokens for each UTC day, stores the counts, and enforces the daily budget.
package tokencounter

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Counter is safe for concurrent use. While its file cannot be written, as on a
// full volume, it counts in memory and retries after each request.
type Counter struct {
	dir string
	log *slog.Logger

	mu       sync.Mutex
	snapshot Snapshot
	// reservedTokens is the sum of the open reservations.
	reservedTokens int64
	// changed is closed and replaced when snapshot or reservedTokens changes.
	changed chan struct{}
	file    *recordFile // Nil until the stored counts have been added to snapshot.
	// isUnsaved is true if the last attempt to save has failed.
	isUnsaved bool
}

// Open returns a Counter with the counts that are stored in dir. If dir is empty, nothing is stored.
func Open(dir string, log *slog.Logger) *Counter {
	c := &Counter{dir: dir, log: log, changed: make(chan struct{})}
	c.saveLocked("")
	return c
}

// SetBudget sets the tokens per day. Zero means no budget.
func (c *Counter) SetBudget(tokensPerDay int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.snapshot.BudgetTokensPerDay = tokensPerDay
	c.notifyLocked()
}

// GetSnapshot returns the current state, and a channel that is closed when it may have changed.
func (c *Counter) GetSnapshot() (_ Snapshot, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshot, c.changed
}

// Reserve admits a request that is expected to use estimatedTokens, or returns the error of
// Snapshot.CheckBudget. It waits while the open requests may use the rest of the budget, so that
// parallel requests cannot multiply the excess. The caller must call commit once, with the actual usage.
func (c *Counter) Reserve(ctx context.Context, estimatedTokens int64) (commit func(wire.TokenUsage), err error) {
	for {
		changed, err := c.tryReserve(estimatedTokens)
		if err != nil {
			return nil, err
		}
		if changed == nil {
			return func(usage wire.TokenUsage) { c.commitUsage(estimatedTokens, usage) }, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// tryReserve returns a channel if the request has to wait.
func (c *Counter) tryReserve(estimatedTokens int64) (changed <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if err := c.snapshot.CheckBudget(now); err != nil {
		c.snapshot.RejectedRequests++
		c.notifyLocked()
		return nil, err
	}
	if budget := c.snapshot.BudgetTokensPerDay; budget > 0 && c.snapshot.Summarize(now).Today.Sum()+c.reservedTokens >= budget {
		return c.changed, nil
	}
	c.reservedTokens += estimatedTokens
	return nil, nil
}

func (c *Counter) commitUsage(reservedTokens int64, usage wire.TokenUsage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.notifyLocked()
	c.reservedTokens -= reservedTokens
	if usage.Sum() == 0 {
		return
	}
	date := FormatDate(time.Now())
	c.snapshot = c.snapshot.addToDay(wire.DailyUsage{Date: date, TokenUsage: usage})
	c.snapshot.Total = c.snapshot.Total.Add(usage)
	c.saveLocked(date)
}

// Flush waits until the open requests are committed or ctx is done, and then writes the counts to the disk.
func (c *Counter) Flush(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.reservedTokens > 0 && ctx.Err() == nil {
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if c.saveLocked(""); c.file != nil {
		c.file.syncToDisk()
	}
}

func (c *Counter) notifyLocked() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// saveLocked writes the record of changedDate, which may be empty, and whatever an earlier call has failed to write.
func (c *Counter) saveLocked(changedDate string) {
	if c.dir == "" {
		return
	}
	err := c.loadLocked()
	if err == nil {
		err = c.file.allocateRecords()
	}
	// Oldest first, because a newer day may replace an older one in the file.
	for _, day := range slices.Backward(c.snapshot.Days) {
		if err == nil && (c.isUnsaved || day.Date == changedDate) {
			err = c.file.writeRecord(day, c.snapshot.Total)
		}
	}
	if err != nil && !c.isUnsaved {
		c.log.Error("Cannot store the token counts; the budget is enforced from memory", "error", err)
	}
	c.isUnsaved = err != nil
}

// loadLocked opens the file, unless it is open, and adds its counts to those in memory.
func (c *Counter) loadLocked() error {
	if c.file != nil {
		return nil
	}
	file, stored, err := openRecordFile(c.dir, c.log)
	if err != nil {
		return err
	}
	c.file, c.snapshot.Total = file, c.snapshot.Total.Add(stored.Total)
	for _, day := range stored.Days {
		c.snapshot = c.snapshot.addToDay(day)
	}
	return nil
}
