package turn

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"sync"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// reconnectTimeout is how long a forwarded request waits for a disconnected delegate that can reconnect.
const reconnectTimeout = 2 * time.Minute

// Delegate is the client that answers the agent's requests during a turn.
type Delegate interface {
	// SupportsMethod reports whether the client accepts requests for method.
	SupportsMethod(method string) bool
	// Call forwards a request, and fails with wire.CodeClientGone if the client
	// has disconnected. A request that is forwarded again has the same id.
	Call(ctx context.Context, id, method string, params jsontext.Value) (jsontext.Value, error)
	// CanReconnect reports whether the client rejoins its turn after a disconnect.
	CanReconnect() bool
}

// delegateLease is the period during which one connection is a turn's delegate. The queue's lock guards it.
type delegateLease struct {
	// transferred is cancelled when another connection takes over the turn.
	transferred context.Context
	transfer    context.CancelFunc
	// turnEnded is cancelled when the turn's outcome is known.
	turnEnded      context.Context
	endTurn        context.CancelFunc
	disconnectedAt time.Time
}

func (t *Turn) ensureLease() *delegateLease {
	if t.lease == nil {
		t.lease = new(delegateLease)
		t.lease.transferred, t.lease.transfer = context.WithCancel(context.Background())
		t.lease.turnEnded, t.lease.endTurn = context.WithCancel(context.Background())
	}
	return t.lease
}

// transferLease redirects the pending forwarded requests to the turn's new waiter.
func (t *Turn) transferLease() {
	if t.lease != nil {
		t.lease.transfer()
		t.lease = nil
	}
}

func (t *Turn) findDelegate(method string) Delegate {
	if t.waiter != nil && t.waiter.Delegate != nil && t.waiter.Delegate.SupportsMethod(method) {
		return t.waiter.Delegate
	}
	return nil
}

// Forwarder forwards one request of the agent to a turn's delegate.
type Forwarder struct {
	lock   sync.Locker
	turn   *Turn
	method string
}

// FindForwarder returns a Forwarder if the running turn's delegate supports method, and nil otherwise.
func (q *Queue) FindForwarder(method string) *Forwarder {
	if len(q.turns) == 0 || q.turns[0].findDelegate(method) == nil {
		return nil
	}
	return &Forwarder{lock: q.config.Lock, turn: q.turns[0], method: method}
}

// Forward sends the request, and sends it again if the delegate reconnects. The caller must not hold the queue's lock.
func (f *Forwarder) Forward(ctx context.Context, params jsontext.Value) (jsontext.Value, error) {
	for requestID := uuid.New().String(); ; {
		f.lock.Lock()
		delegate, lease := f.turn.findDelegate(f.method), f.turn.ensureLease()
		f.lock.Unlock()
		if delegate == nil {
			return nil, agent.NewMethodNotFoundError(f.method)
		}
		callCtx, cancel := context.WithCancel(ctx)
		stopWatching := context.AfterFunc(lease.transferred, cancel)
		result, err := delegate.Call(callCtx, requestID, f.method, params)
		isDisconnected := wire.HasCode(err, wire.CodeClientGone)
		if isDisconnected && delegate.CanReconnect() {
			f.waitForReconnect(callCtx, lease)
		}
		shouldResend := (isDisconnected || err != nil && callCtx.Err() != nil) && lease.transferred.Err() != nil
		stopWatching()
		cancel()
		if !shouldResend {
			return result, err
		}
	}
}

func (f *Forwarder) waitForReconnect(ctx context.Context, lease *delegateLease) {
	f.lock.Lock()
	lease.disconnectedAt = cmp.Or(lease.disconnectedAt, time.Now())
	remaining, isEnding := time.Until(lease.disconnectedAt.Add(reconnectTimeout)), f.turn.outcome != nil
	f.lock.Unlock()
	if isEnding {
		return
	}
	select {
	case <-ctx.Done():
	case <-lease.turnEnded.Done():
	case <-time.After(remaining):
	}
}
