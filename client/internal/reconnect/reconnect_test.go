package reconnect

import (
	"errors"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var errDisconnected = transport.NewClosedError(io.EOF)

func newTestRetrier(hasConnected bool) *Retrier {
	dialer := new(Dialer)
	dialer.connected.Store(hasConnected)
	return NewRetrier(Policy{Dialer: dialer, Logger: slog.New(slog.DiscardHandler)})
}

func TestFailureIsRetriedUpToItsLimit(t *testing.T) {
	unauthorized := wire.Errorf(wire.CodeUnauthorized, "Unauthorized")
	for _, test := range []struct {
		err          error
		hasConnected bool
		expected     time.Duration
	}{
		{errDisconnected, true, defaultOutageLimit},
		{errDisconnected, false, defaultConnectLimit},
		{wire.Errorf(wire.CodeWorkspaceUnavailable, "no pod"), false, defaultOutageLimit},
		{unauthorized, true, tokenRotationTimeout},
		{unauthorized, false, 0},
		{transport.MarkPermanent(errDisconnected), true, 0},
		{wire.Errorf(wire.CodeIdempotencyKeyConflict, "conflict"), true, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, lastAttempt, delays := time.Now(), time.Now(), map[time.Duration]bool{}
			err := newTestRetrier(test.hasConnected).Run(t.Context(), func() error {
				delays[time.Since(lastAttempt)], lastAttempt = true, time.Now()
				return test.err
			})
			if elapsed := time.Since(start); (elapsed-test.expected).Abs() > maxDelay || !errors.Is(err, test.err) {
				t.Errorf("%+v: returned %v after %v", test, err, elapsed)
			}
			if test.expected == 0 && len(delays) != 1 {
				t.Errorf("%+v: made %d attempts, expected 1", test, len(delays))
			}
			if test.expected == defaultOutageLimit && (len(delays) < 30 || len(delays) > 100) {
				t.Errorf("%d distinct delays, expected 30 to 100 from backoff with jitter", len(delays))
			}
		})
	}
}

func TestOnlyHealthyConnectionEndsOutage(t *testing.T) {
	for _, test := range []struct {
		lifetime               time.Duration
		madeProgress, expected bool
	}{{0, false, false}, {0, true, true}, {2 * minStableDuration, false, true}} {
		synctest.Test(t, func(t *testing.T) {
			retrier := newTestRetrier(true)
			testutil.Must(retrier.RecordFailure(errDisconnected))
			time.Sleep(defaultOutageLimit)
			retrier.RecordDisconnect(time.Now().Add(-test.lifetime), test.madeProgress)
			_, err := retrier.RecordFailure(errDisconnected)
			testutil.ExpectEqual(t, "outage ended", err == nil, test.expected)
		})
	}
}

func TestRequestIsResentOnlyIfIdempotentOrUndelivered(t *testing.T) {
	draining := wire.Errorf(wire.CodeDaemonDraining, "draining")
	for _, test := range []struct {
		method   string
		hasKey   bool
		err      error
		expected bool
	}{
		{wire.ListSessions.Method, false, errDisconnected, true},
		{wire.MethodSetMode, false, errDisconnected, true},
		{wire.Prompt.Method, true, errDisconnected, true},
		{wire.Cancel.Method, false, errDisconnected, false},
		{wire.WriteFile.Method, true, errDisconnected, false},
		{wire.WriteFile.Method, false, draining, true},
		{"unknown/method", false, errDisconnected, false},
	} {
		delivery := Delivery{Idempotent: IsIdempotentMethod(test.method, test.hasKey)}
		testutil.ExpectEqual(t, "canResend of "+test.method, delivery.RecordFailure(test.err), test.expected)
	}
}

func TestPositionMovesBackOnlyOnResync(t *testing.T) {
	var position Position
	position.AdvanceTo(wire.Cursor{LastEventID: 9, Epoch: "a"})
	position.AdvanceTo(wire.Cursor{LastEventID: 4, Epoch: "a"})
	testutil.ExpectEqual(t, "cursor", position.Cursor(), wire.Cursor{LastEventID: 9, Epoch: "a"})
	position.ApplyResync(wire.Resync{EarliestAvailableID: 3, Epoch: "b"})
	testutil.ExpectEqual(t, "cursor after resync", position.Cursor(), wire.Cursor{LastEventID: 2, Epoch: "b"})
}
