package client

import (
	"context"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// Retry configures a reconnecting transport. The zero value suits most uses.
type Retry struct {
	// OutageLimit is how long a call or a subscription is retried before it
	// fails with [ErrOutage]. The default is 2 minutes.
	OutageLimit time.Duration
	// ConnectLimit replaces OutageLimit until the first connection succeeds. The
	// default is 15 seconds. It cannot exceed OutageLimit.
	ConnectLimit time.Duration
	// Transports are tried in this order for each connection. The default is
	// wire.TransportACPWS, wire.TransportACPHTTP, wire.TransportREST.
	Transports []string
}

// NewReconnecting returns a transport that recovers from disconnects, proxy
// reloads, token rotations and daemon restarts. It backs off with jitter, and
// negotiates the transport of each connection.
//
// Subscriptions resume from their cursor. A call whose response was lost is
// resent if it is idempotent, as are reads, prompts, votes, new sessions and
// their settings. Any other call, such as a file edit, fails with the error of
// the connection.
func NewReconnecting(config Config, retry Retry) Transport {
	if len(retry.Transports) == 0 {
		retry.Transports = defaultTransportTypes
	}
	basic := newBasicTransport(config, retry.Transports...)
	return &reconnectingTransport{basicTransport: basic, policy: reconnect.Policy{
		OutageLimit: retry.OutageLimit, ConnectLimit: retry.ConnectLimit,
		Dialer: basic.connections.dialer, Logger: basic.connections.logger,
	}}
}

type reconnectingTransport struct {
	*basicTransport
	policy reconnect.Policy
}

func (t *reconnectingTransport) Subscribe(ctx context.Context, sessionID string, options SubscribeOptions) (Subscription, error) {
	return t.openSubscription(ctx, sessionID, options, reconnect.NewRetrier(t.policy))
}

func (t *reconnectingTransport) Call(ctx context.Context, op *wire.Operation, params, result any) error {
	ctx, cancel := t.bindContext(ctx)
	defer cancel()
	if create, ok := params.(wire.CreateSessionParams); ok && !create.HasIdempotencyKey() {
		create.SessionID = uuid.New().String() // A retry with the same id cannot create a second session.
		params = create
	}
	var (
		retrier  = reconnect.NewRetrier(t.policy)
		delivery reconnect.Delivery
		callErr  error
	)
	retryErr := retrier.Run(ctx, func() error {
		conn, err := retrier.ConnectWithinLimit(ctx, t.connections.acquireConnection)
		if err != nil {
			return err
		}
		delivery.Idempotent = isIdempotent(conn, op, params)
		callErr = attemptCall(ctx, conn, &delivery, op, params, result)
		t.connections.releaseConnection(conn, callErr)
		if callErr != nil && delivery.RecordFailure(callErr) && reconnect.IsRetryable(callErr) {
			return callErr
		}
		return nil
	})
	if retryErr != nil {
		return transport.MarkUndelivered(retryErr, !delivery.MayHaveRun)
	}
	return callErr
}

// isIdempotent also requires that the server supports prompt keys, which `qwen serve` does not.
func isIdempotent(conn *connection, op *wire.Operation, params any) bool {
	usesPromptKey := op == wire.Prompt.Operation || op == wire.Cancel.Operation
	return op.IsIdempotent(params) && (!usesPromptKey || conn.supportsPromptKeys())
}

// attemptCall sends a call once, and recovers from the errors that a successful earlier attempt causes.
func attemptCall(ctx context.Context, conn *connection, delivery *reconnect.Delivery, op *wire.Operation, params, result any) error {
	err := conn.callOperation(ctx, op, params, result)
	switch create, isCreate := params.(wire.CreateSessionParams); {
	case delivery.IsAlreadyEnded(op.Method, err):
		return nil
	case isCreate && delivery.IsAlreadyCreated(op.Method, err):
		resume := wire.RestoreParams{SessionID: create.SessionID, Cwd: create.Cwd, ApprovalMode: create.ApprovalMode}
		if err = conn.callOperation(ctx, wire.ResumeSession.Operation, resume, result); wire.HasCode(err, wire.CodeSessionNotFound) {
			return transport.NewClosedError(err) // The earlier attempt was still in progress and was rolled back, so retry.
		}
	}
	return err
}
