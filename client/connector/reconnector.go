package connector

import (
	"context"
	"encoding/json/jsontext"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// connectionHandler receives the events of a reconnector.
type connectionHandler interface {
	// getDialParams returns the params of initialize, and whether the attempt may wake the workspace.
	getDialParams() (initializeParams jsontext.Value, wake bool)
	handleConnect(conn connection, daemon *transport.InitializeResult)
	// handleDaemonMessage closes the connection by returning an error.
	handleDaemonMessage(message []byte) error
	handleDisconnect() (madeProgress bool)
	// handleOutage receives the error that ended the retries. passive is true if the last attempt could not wake the workspace.
	handleOutage(err error, passiveCount bool)
}

// reconnector connects to the daemon on request, and reconnects until the retries are exhausted.
type reconnector struct {
	policy  reconnect.Policy
	retrier *reconnect.Retrier
	// requested starts an attempt, whether the reconnector is idle or in a backoff delay.
	requested chan struct{}

	// mu is acquired after relay.mu.
	mu sync.Mutex
	// abortPassiveDial cancels the dial in progress, unless that dial wakes the workspace.
	abortPassiveDial context.CancelFunc
}

func newReconnector(policy reconnect.Policy) *reconnector {
	requested := make(chan struct{}, 1)
	policy.SkipDelay = requested
	return &reconnector{policy: policy, retrier: reconnect.NewRetrier(policy), requested: requested}
}

// requestConnection starts an attempt immediately. If wake is true, it also aborts a passive attempt.
func (r *reconnector) requestConnection(wake bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if wake && r.abortPassiveDial != nil {
		r.abortPassiveDial()
	}
	select {
	case r.requested <- struct{}{}:
	default:
	}
}

// restartOutageLimit gives a new request of the editor the full outage limit.
func (r *reconnector) restartOutageLimit() { r.retrier.Reset() }

// serveRequests connects for each call of requestConnection, until ctx is done.
func (r *reconnector) serveRequests(ctx context.Context, handler connectionHandler) {
	for {
		select {
		case <-r.requested:
		case <-ctx.Done():
			return
		}
		passiveCount := false
		err := r.retrier.Run(ctx, func() error {
			dialed, wake, err := r.dialDaemon(ctx, handler)
			if passiveCount = err != nil && !wake; err != nil {
				return err
			}
			return r.serveConnection(ctx, dialed, handler)
		})
		if ctx.Err() != nil {
			return
		}
		r.retrier.Reset()
		handler.handleOutage(err, passiveCount)
	}
}

type dialedConnection struct {
	connection
	daemon *transport.InitializeResult
	peer   *transport.Peer
}

// dialDaemon makes one attempt, which it restarts if requestConnection aborts it.
func (r *reconnector) dialDaemon(ctx context.Context, handler connectionHandler) (dialed dialedConnection, wake bool, err error) {
	for {
		dialCtx, abort := context.WithCancel(ctx)
		r.setAbortFunc(abort)
		select {
		case <-r.requested: // This attempt satisfies the request.
		default:
		}
		params, wake := handler.getDialParams()
		presence := wire.PresencePassive
		if wake {
			presence = wire.PresenceOnDemand
			r.setAbortFunc(nil)
		}
		dialed, err := r.retrier.ConnectWithinLimit(dialCtx, func(ctx context.Context) (dialedConnection, error) {
			return r.policy.Dialer.Dial(ctx, presence, newProtocol(transport.DialWebSocket, params), newProtocol(transport.DialStreamable, params))
		})
		aborted := dialCtx.Err() != nil && ctx.Err() == nil
		abort()
		if err == nil || !aborted {
			return dialed, wake, err
		}
	}
}

func (r *reconnector) setAbortFunc(abort context.CancelFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abortPassiveDial = abort
}

func newProtocol[C connection](
	dial func(context.Context, *transport.Peer, jsontext.Value) (C, *transport.InitializeResult, error), initializeParams jsontext.Value,
) reconnect.Protocol[dialedConnection] {
	return func(ctx context.Context, peer *transport.Peer) (dialedConnection, error) {
		conn, daemon, err := dial(ctx, peer, initializeParams)
		return dialedConnection{conn, daemon, peer}, err
	}
}

// serveConnection returns the reason that dialed closed, never nil.
func (r *reconnector) serveConnection(ctx context.Context, dialed dialedConnection, handler connectionHandler) error {
	defer dialed.peer.CloseIdleConnections()
	defer context.AfterFunc(ctx, dialed.Close)()
	handler.handleConnect(dialed.connection, dialed.daemon)
	openedAt := time.Now()
	err := dialed.ReadMessages(handler.handleDaemonMessage)
	r.retrier.RecordDisconnect(openedAt, handler.handleDisconnect())
	if ctx.Err() == nil {
		r.policy.Logger.Info("Lost the connection to the workspace", "cause", err)
	}
	return err
}
