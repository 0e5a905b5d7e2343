package client

import (
	"context"
	"iter"
	"reflect"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
)

// Client calls a daemon's operations. It stores the client id that each session
// assigned, and sends that id with later calls; [wire.WithCaller] overrides it.
type Client struct {
	transport Transport

	mu sync.Mutex
	// clientIDs is keyed by session id.
	clientIDs      map[string]string
	latestClientID string
}

// New returns a client that owns transport.
func New(transport Transport) *Client {
	return &Client{transport: transport, clientIDs: map[string]string{}}
}

// Transport returns the client's transport.
func (c *Client) Transport() Transport { return c.transport }

// Close closes the transport. Sessions and their turns continue.
func (c *Client) Close() error { return c.transport.Close() }

// Call runs any operation of the table. The methods of [Client] are wrappers of Call.
func Call[P, R any](ctx context.Context, c *Client, op wire.Op[P, R], params P) (R, error) {
	var result R
	sessionID := getSessionID(params)
	ctx = c.addClientID(ctx, sessionID, op.Operation == wire.CreateSession.Operation)
	if err := c.transport.Call(ctx, op.Operation, params, &result); err != nil {
		return *new(R), err
	}
	switch joined := any(&result).(type) {
	case *wire.Session:
		c.storeClientID(joined)
	case *wire.LoadedSession:
		c.storeClientID(&joined.Session)
	}
	if reconnect.EndsSession(op.Method) || op.Operation == wire.DetachSession.Operation {
		c.deleteClientID(sessionID)
	}
	return result, nil
}

func callWithoutResult[P any](ctx context.Context, c *Client, op wire.Op[P, wire.None], params P) error {
	_, err := Call(ctx, c, op, params)
	return err
}

// Subscribe opens a stream of a session's events. The stream is open when
// Subscribe returns, so it includes every event that a later call causes.
func (c *Client) Subscribe(ctx context.Context, sessionID string, options SubscribeOptions) (Subscription, error) {
	return c.transport.Subscribe(c.addClientID(ctx, sessionID, false), sessionID, options)
}

// Events subscribes for the duration of one loop.
func (c *Client) Events(ctx context.Context, sessionID string, options SubscribeOptions) iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) {
		subscription, err := c.Subscribe(ctx, sessionID, options)
		if err != nil {
			yield(wire.Event{}, err)
			return
		}
		subscription.Events()(yield)
	}
}

// getSessionID returns the SessionID field of params, or "" if there is none.
func getSessionID(params any) string {
	if value := reflect.ValueOf(params); value.Kind() == reflect.Struct {
		if field := value.FieldByName("SessionID"); field.Kind() == reflect.String {
			return field.String()
		}
	}
	return ""
}

// addClientID adds the client id of sessionID to ctx. CreateSession may rejoin the
// shared session, so it sends the latest id to avoid being counted as a second voter.
func (c *Client) addClientID(ctx context.Context, sessionID string, isCreate bool) context.Context {
	if wire.CallerFrom(ctx).ClientID != "" {
		return ctx
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if isCreate {
		return wire.WithCaller(ctx, wire.Caller{ClientID: c.latestClientID})
	}
	return wire.WithCaller(ctx, wire.Caller{ClientID: c.clientIDs[sessionID]})
}

func (c *Client) storeClientID(session *wire.Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clientIDs[session.SessionID], c.latestClientID = session.ClientID, session.ClientID
}

func (c *Client) deleteClientID(sessionID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.clientIDs, sessionID)
}
