package reconnect

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"

	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

func TestOutageErrorNamesTheFailureBeforeAnInterruptedAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retrier := NewRetrier(Policy{Dialer: new(Dialer), Logger: slog.New(slog.DiscardHandler)})
		cause := errors.New("HTTP 404")
		if _, err := retrier.RecordFailure(transport.NewClosedError(cause)); err != nil {
			t.Fatal(err)
		}
		_, err := retrier.ConnectWithinLimit(t.Context(), func(ctx context.Context) (struct{}, error) {
			<-ctx.Done()
			return struct{}{}, context.Cause(ctx)
		})
		if !errors.Is(err, ErrOutage) || !errors.Is(err, cause) {
			t.Errorf("error = %v, expected %v caused by %v", err, ErrOutage, cause)
		}
	})
}
