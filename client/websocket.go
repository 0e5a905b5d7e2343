package client

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// maxBufferedBytes bounds the unread events of one subscriber. The socket's
// reader never blocks on a subscriber, which may itself be waiting for a response.
const maxBufferedBytes = 8 << 20

// webSocketProtocol multiplexes calls and subscriptions on one socket.
type webSocketProtocol struct {
	socket   *transport.WebSocket
	clientID string
	lastID   atomic.Uint64
	// lifetime is cancelled, with the cause, when the socket closes.
	lifetime context.Context

	mu sync.Mutex
	// pendingCalls is keyed by request id, and subscribers by subscription id.
	pendingCalls map[string]chan<- *acpMessage
	subscribers  map[string]*eventBuffer
}

// eventBuffer holds the events that a subscriber has not read.
type eventBuffer struct {
	*transport.Queue[wire.Event]
	byteCount atomic.Int64
}

func dialWebSocket(ctx context.Context, peer *transport.Peer, clientID string) (protocol, error) {
	socket, _, err := transport.DialWebSocket(ctx, peer, encodeInitializeParams(clientID))
	if err != nil {
		return nil, err
	}
	lifetime, cancel := context.WithCancelCause(context.Background())
	p := &webSocketProtocol{
		socket: socket, clientID: clientID, lifetime: lifetime,
		pendingCalls: map[string]chan<- *acpMessage{}, subscribers: map[string]*eventBuffer{},
	}
	go func() {
		err := socket.ReadMessages(p.dispatchMessage)
		p.mu.Lock()
		defer p.mu.Unlock()
		cancel(err)
		for _, buffer := range p.subscribers {
			buffer.CloseWithError(err)
		}
	}()
	return p, nil
}

func (p *webSocketProtocol) dispatchMessage(data []byte) error {
	message := new(acpMessage)
	if err := decodePayload(data, message); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if message.Method == "" {
		if responses, ok := p.pendingCalls[string(message.ID)]; ok {
			delete(p.pendingCalls, string(message.ID))
			responses <- message
		}
		return nil
	}
	subscriptionID, event := message.Params.SubscriptionID, message.Params.Event
	switch buffer := p.subscribers[subscriptionID]; {
	case buffer == nil:
	case event == nil:
		delete(p.subscribers, subscriptionID)
		buffer.CloseWithError(transport.NewClosedError(transport.ErrStreamEnded))
	case buffer.byteCount.Load() > maxBufferedBytes:
		p.unsubscribeLocked(subscriptionID)
		buffer.CloseWithError(errSlowSubscriber)
	default:
		buffer.byteCount.Add(int64(len(event.Data)))
		buffer.Push(*event)
	}
	return nil
}

func (p *webSocketProtocol) callOperation(ctx context.Context, op *wire.Operation, params, result any) error {
	return p.callMethod(ctx, op.Method, params, result)
}

func (p *webSocketProtocol) callMethod(ctx context.Context, method string, params, result any) (err error) {
	if clientID := wire.CallerFrom(ctx).ClientID; clientID != "" && clientID != p.clientID {
		if params, err = addClientIDMeta(params, clientID); err != nil {
			return err
		}
	}
	id := p.lastID.Add(1)
	request, err := encodeRequest(id, method, params)
	if err != nil {
		return err
	}
	key, responses := strconv.FormatUint(id, 10), make(chan *acpMessage, 1)
	p.mu.Lock()
	p.pendingCalls[key] = responses
	p.mu.Unlock()
	p.socket.SendMessage("", request)

	var response *acpMessage
	select {
	case response = <-responses:
	case <-p.lifetime.Done():
		if len(responses) == 0 {
			return context.Cause(p.lifetime)
		}
		response = <-responses
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.pendingCalls, key)
		// This is the equivalent of aborting an HTTP request.
		p.socket.SendMessage("", transport.EncodeCancelRequest([]byte(key)))
		return context.Cause(ctx)
	}
	if response.Error != nil {
		return transport.ParseRPCError(response.Error)
	}
	return decodePayload(response.Result, result)
}

// addClientIDMeta sets _meta.clientId in params, the equivalent of wire.HeaderClientID.
func addClientIDMeta(params any, clientID string) (wire.Object, error) {
	members, err := encodeMembers(params)
	if err != nil {
		return nil, err
	}
	meta := wire.Object{}
	if err := decodePayload(members["_meta"], &meta); err != nil {
		return nil, err
	}
	meta["clientId"] = wire.AppendString(nil, clientID)
	members["_meta"] = wire.MustMarshal(meta)
	return members, nil
}

func (p *webSocketProtocol) openStream(ctx context.Context, sessionID string, options SubscribeOptions) (*eventStream, error) {
	subscriptionID := "s" + strconv.FormatUint(p.lastID.Add(1), 10)
	buffer := &eventBuffer{Queue: transport.NewQueue[wire.Event]()}
	p.mu.Lock()
	p.subscribers[subscriptionID] = buffer
	p.mu.Unlock()
	unsubscribe := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unsubscribeLocked(subscriptionID)
	}

	var start wire.Cursor
	params := wire.SubscribeParams{SubscriptionID: subscriptionID, SessionID: sessionID, Cursor: options.Cursor, Snapshot: options.Snapshot}
	if err := p.callMethod(ctx, wire.MethodSubscribe, params, &start); err != nil {
		unsubscribe()
		return nil, err
	}
	stop := context.AfterFunc(ctx, unsubscribe)
	readEvents := func(handle func(wire.Event) error) error {
		defer unsubscribe()
		defer stop()
		return buffer.Consume(ctx, func(event wire.Event) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			buffer.byteCount.Add(-int64(len(event.Data)))
			return handle(event)
		})
	}
	return &eventStream{start: &start, epoch: start.Epoch, readEvents: readEvents}, nil
}

func (p *webSocketProtocol) unsubscribeLocked(subscriptionID string) {
	if p.subscribers[subscriptionID] == nil {
		return
	}
	delete(p.subscribers, subscriptionID)
	id := strconv.AppendUint(nil, p.lastID.Add(1), 10)
	p.socket.SendMessage("", jsonrpc.AppendRequest(nil, id, wire.MethodUnsubscribe, wire.MustMarshal(wire.SubscribeParams{SubscriptionID: subscriptionID})))
}

func (*webSocketProtocol) supportsPromptKeys() bool { return true }
func (p *webSocketProtocol) isAlive() bool          { return p.lifetime.Err() == nil }
func (p *webSocketProtocol) close()                 { p.socket.Close() }
