package reconnect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

const (
	// defaultOutageLimit is longer than a proxy restart or a pod replacement.
	defaultOutageLimit = 2 * time.Minute
	// defaultConnectLimit is short because a URL that has never worked is probably wrong.
	defaultConnectLimit = 15 * time.Second
	// tokenRotationTimeout is how long a daemon may take to load a rotated token.
	tokenRotationTimeout = 20 * time.Second
	// minStableDuration is how long an idle connection must stay open to end an outage.
	minStableDuration = time.Second

	initialDelay = 25 * time.Millisecond
	maxDelay     = 3 * time.Second
)

// ErrOutage is exported and documented by package client.
var ErrOutage = errors.New("the workspace is unreachable")

// Policy configures a Retrier.
type Policy struct {
	// OutageLimit is how long to retry consecutive failures. ConnectLimit replaces
	// it until Dialer has connected once. Zero selects the default of each.
	OutageLimit, ConnectLimit time.Duration
	// Dialer and Logger are required.
	Dialer *Dialer
	Logger *slog.Logger
	// SkipDelay, if not nil, ends the wait before a retry when it receives a value.
	SkipDelay <-chan struct{}
}

// Retrier retries transient failures with exponential backoff and jitter. It
// uses the monotonic clock, so a system suspend does not count as an outage. It
// is safe for concurrent use.
type Retrier struct {
	policy Policy

	mu sync.Mutex
	// outageStart and unauthorizedStart are the times of the first of the consecutive failures.
	outageStart, unauthorizedStart time.Time
	backoff                        time.Duration
	lastCause                      error
}

// NewRetrier returns a Retrier with no recorded failure.
func NewRetrier(policy Policy) *Retrier {
	policy.OutageLimit = cmp.Or(policy.OutageLimit, defaultOutageLimit)
	policy.ConnectLimit = min(policy.OutageLimit, cmp.Or(policy.ConnectLimit, defaultConnectLimit))
	return &Retrier{policy: policy}
}

// Run calls attempt until it succeeds, its error is not retryable, the limit is reached or ctx is done.
func (r *Retrier) Run(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if err := r.WaitToRetry(ctx, err); err != nil {
			return err
		}
	}
}

// WaitToRetry records the failure cause and waits for the backoff delay. It
// returns an error if the caller must not retry.
func (r *Retrier) WaitToRetry(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	delay, err := r.RecordFailure(cause)
	if err != nil {
		return err
	}
	r.policy.Logger.Debug("Retrying", "delay", delay, "cause", cause)
	select {
	case <-time.After(delay):
	case <-r.policy.SkipDelay:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// RecordFailure returns the delay before the next attempt, or the final error if there must be none.
func (r *Retrier) RecordFailure(cause error) (time.Duration, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, limit, hasConnected := time.Now(), r.policy.OutageLimit, r.policy.Dialer.HasConnected()
	if !hasConnected && !wire.HasCode(cause, wire.CodeWorkspaceUnavailable) {
		limit = r.policy.ConnectLimit
	}
	r.outageStart, r.lastCause = cmp.Or(r.outageStart, now), cause
	unauthorized := wire.HasCode(cause, wire.CodeUnauthorized)
	if unauthorized {
		r.unauthorizedStart = cmp.Or(r.unauthorizedStart, now)
	} else {
		r.unauthorizedStart = time.Time{}
	}
	r.backoff = min(max(2*r.backoff, initialDelay), maxDelay, limit/10+initialDelay)
	switch {
	case !IsRetryable(cause):
		return 0, cause
	case unauthorized && (!hasConnected || now.Sub(r.unauthorizedStart) >= tokenRotationTimeout):
		return 0, cause // The token is wrong, not in rotation.
	case now.Sub(r.outageStart)+r.backoff >= limit:
		return 0, newOutageError(limit, cause)
	}
	// Jitter spreads the reconnects of clients that one proxy disconnected together.
	return r.backoff/2 + rand.N(r.backoff/2), nil
}

// IsRetryable reports whether a later attempt may succeed after err.
func IsRetryable(err error) bool {
	return !transport.IsPermanent(err) && (transport.IsTransient(err) || transport.IsMemoryLimit(err))
}

// Reset discards the recorded failures.
func (r *Retrier) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outageStart, r.unauthorizedStart, r.backoff, r.lastCause = time.Time{}, time.Time{}, 0, nil
}

// RecordDisconnect ends the outage if the connection that opened at openedAt was
// healthy. A connection that closes immediately with no progress prolongs the outage.
func (r *Retrier) RecordDisconnect(openedAt time.Time, madeProgress bool) {
	if madeProgress || time.Since(openedAt) > minStableDuration {
		r.Reset()
	}
}

// ConnectWithinLimit calls connect with the remainder of the outage limit as its
// deadline, because a resolver may block until the workspace has a pod.
func (r *Retrier) ConnectWithinLimit[C any](ctx context.Context, connect func(context.Context) (C, error)) (C, error) {
	r.mu.Lock()
	deadline := cmp.Or(r.outageStart, time.Now()).Add(r.policy.OutageLimit)
	lastCause := r.lastCause
	r.mu.Unlock()
	connectCtx, cancel := context.WithDeadlineCause(ctx, deadline, errConnectTimeout)
	defer cancel()
	conn, err := connect(connectCtx)
	if err != nil && connectCtx.Err() != nil && ctx.Err() == nil {
		if errors.Is(err, errConnectTimeout) && lastCause != nil {
			err = lastCause // The deadline interrupted this attempt, so the previous failure is the cause.
		}
		err = newOutageError(r.policy.OutageLimit, err)
	}
	return conn, err
}

func newOutageError(limit time.Duration, cause error) error {
	return transport.MarkPermanent(fmt.Errorf("%w after %v of retries: %w", ErrOutage, limit, cause))
}
