package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// Transport carries operations and events. The caller's client id, if it has
// one, is set with [wire.WithCaller].
//
// This package's transports connect on first use. When the connection is lost,
// pending calls and subscriptions fail with [ErrTransportClosed], and the next
// use opens a new connection.
type Transport interface {
	// Call runs an operation. result points to a value of the type op.Result.
	Call(ctx context.Context, op *wire.Operation, params, result any) error
	// Subscribe opens a stream of events that stays open until ctx is done or it is closed.
	Subscribe(ctx context.Context, sessionID string, options SubscribeOptions) (Subscription, error)
	// Type is wire.TransportREST, wire.TransportACPHTTP or wire.TransportACPWS.
	Type() string
	// SupportsReplay reports whether Subscribe accepts a cursor.
	SupportsReplay() bool
	// Alive reports whether the transport is connected to the daemon.
	Alive() bool
	// Close fails all pending and later calls and subscriptions. Turns continue.
	Close() error
}

// NewREST returns a transport that uses REST and server-sent events.
func NewREST(config Config) Transport { return newBasicTransport(config, wire.TransportREST) }

// NewACPHTTP returns a transport that uses /acp over HTTP.
func NewACPHTTP(config Config) Transport { return newBasicTransport(config, wire.TransportACPHTTP) }

// NewWebSocket returns a transport that uses /acp over one WebSocket.
func NewWebSocket(config Config) Transport { return newBasicTransport(config, wire.TransportACPWS) }

var defaultTransportTypes = []string{wire.TransportACPWS, wire.TransportACPHTTP, wire.TransportREST}

// Negotiate returns a connected transport: the first of WebSocket, ACP over HTTP
// and REST that can connect. It tries each, because a proxy may block a
// transport that the daemon advertises.
func Negotiate(ctx context.Context, config Config) (Transport, error) {
	t := newBasicTransport(config, defaultTransportTypes...)
	conn, err := t.connections.acquireConnection(ctx)
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	t.connections.transportTypes = []string{conn.transportType}
	t.connections.releaseConnection(conn, nil)
	return t, nil
}

// basicTransport makes one attempt for each call and subscription.
type basicTransport struct {
	connections *connectionManager
	lifetime    context.Context
	cancel      context.CancelCauseFunc
}

func newBasicTransport(config Config, transportTypes ...string) *basicTransport {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	t := &basicTransport{connections: newConnectionManager(config, transportTypes)}
	t.lifetime, t.cancel = context.WithCancelCause(context.Background())
	return t
}

func (t *basicTransport) Call(ctx context.Context, op *wire.Operation, params, result any) error {
	ctx, cancel := t.bindContext(ctx)
	defer cancel()
	conn, err := t.connections.acquireConnection(ctx)
	if err != nil {
		return transport.MarkUndelivered(err, true)
	}
	err = conn.callOperation(ctx, op, params, result)
	t.connections.releaseConnection(conn, err)
	return err
}

func (t *basicTransport) Subscribe(ctx context.Context, sessionID string, options SubscribeOptions) (Subscription, error) {
	return t.openSubscription(ctx, sessionID, options, nil)
}

// openSubscription returns a subscription that reconnects with retrier, unless retrier is nil.
func (t *basicTransport) openSubscription(ctx context.Context, sessionID string, options SubscribeOptions, retrier *reconnect.Retrier) (Subscription, error) {
	if sessionID == "" {
		return nil, newMissingFieldError("sessionId")
	}
	ctx, cancel := t.bindContext(ctx)
	s := &subscription{ctx: ctx, cancel: cancel, connections: t.connections, retrier: retrier, sessionID: sessionID, state: newStreamState(options)}
	if err := s.openNextStream(); err != nil {
		cancel()
		return nil, err
	}
	return s, nil
}

func (t *basicTransport) Type() string       { return t.connections.getTransportType() }
func (t *basicTransport) Alive() bool        { return t.connections.isConnected() }
func (*basicTransport) SupportsReplay() bool { return true }

func (t *basicTransport) Close() error {
	t.cancel(transport.MarkPermanent(transport.NewClosedError(errors.New("the transport was closed"))))
	t.connections.close()
	return nil
}

// bindContext returns a child of ctx that Close also cancels.
func (t *basicTransport) bindContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if t.lifetime.Err() != nil {
		cancel(context.Cause(t.lifetime))
	}
	stop := context.AfterFunc(t.lifetime, func() { cancel(context.Cause(t.lifetime)) })
	return ctx, func() { stop(); cancel(nil) }
}
