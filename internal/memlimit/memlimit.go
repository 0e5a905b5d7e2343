// Package memlimit limits the total memory of clients' large messages, from their
// first bytes until they have been answered or written to the agent.
//
// It rejects a message instead of blocking: a blocked message would delay the
// votes and cancels behind it on the same WebSocket or HTTP/2 connection.
package memlimit

import (
	"context"

	"golang.org/x/sync/semaphore"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Bytes is the memory that all large messages share.
const Bytes = 4 * wire.MaxBodyBytes

// viewerBytes is the separate memory of viewers' large messages, which therefore cannot displace a prompt.
const viewerBytes = 16 << 20

// Budget is the pool that reservations draw from. Its methods may be called concurrently.
type Budget struct {
	limit     int
	available *semaphore.Weighted
	// viewers is nil in the budget of viewers.
	viewers *Budget
}

// New returns a budget of Bytes.
func New() *Budget {
	viewers := &Budget{limit: viewerBytes, available: semaphore.NewWeighted(viewerBytes)}
	return &Budget{limit: Bytes, available: semaphore.NewWeighted(Bytes), viewers: viewers}
}

// NewReservation returns an empty reservation.
func (b *Budget) NewReservation() Reservation { return Reservation{budget: b} }

// NewCallerReservation returns an empty reservation for a message from the caller of ctx.
func (b *Budget) NewCallerReservation(ctx context.Context) Reservation {
	if wire.CallerFrom(ctx).IsReadOnly() {
		return b.viewers.NewReservation()
	}
	return b.NewReservation()
}

// Reservation is one message's part of a budget. It has one owner at a time.
type Reservation struct {
	budget *Budget
	bytes  int64
}

// Grow extends the reservation to size bytes, or returns an error if the budget is
// exhausted. A size of at most wire.SmallBodyBytes reserves nothing.
func (r *Reservation) Grow(size int) error {
	additionalBytes := int64(size) - r.bytes
	if size <= wire.SmallBodyBytes || additionalBytes <= 0 {
		return nil
	}
	if !r.budget.available.TryAcquire(additionalBytes) {
		return wire.Errorf(wire.CodeMemoryLimit,
			"large messages and queued prompts would exceed their shared limit of %d MiB: retry later", r.budget.limit>>20).With("limit", r.budget.limit)
	}
	r.bytes += additionalBytes
	return nil
}

// Transfer returns the reservation for a new owner, and leaves r empty.
func (r *Reservation) Transfer() Reservation {
	transferred := *r
	r.bytes = 0
	return transferred
}

// Release returns the bytes to the budget, and leaves r empty.
func (r *Reservation) Release() {
	if r.bytes > 0 {
		r.budget.available.Release(r.bytes)
		r.bytes = 0
	}
}
