package acp

import (
	"context"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// envelopeDialect is REST in JSON-RPC framing; see wire.ConnectionOptions. Its
// feeds never join a session: events reach a client only through subscriptions.
type envelopeDialect struct{}

func (envelopeDialect) getDeliveryRules() deliveryRules { return deliveryRules{respondsInline: true} }

func (envelopeDialect) forwardsUpdate(renderContext, *wire.Event) bool { return false }

func (envelopeDialect) translateEvent(renderContext, *wire.Event, []message) []message { return nil }

func (d envelopeDialect) handleRequest(ctx context.Context, r *request) {
	switch {
	case r.isCancelled:
		r.sendResponse(nil, wire.Errorf(wire.CodeRequestCancelled, "the prompt was cancelled before it was accepted"))
	case r.conn.isSocket && r.Method == wire.MethodSubscribe:
		if err := d.handleSubscribe(ctx, r); err != nil {
			r.sendResponse(nil, err)
		}
	case r.conn.isSocket && r.Method == wire.MethodUnsubscribe:
		var params wire.SubscribeParams
		err := operation.Unmarshal(r.Params, &params)
		r.conn.subscriptions.cancelRequest(params.SubscriptionID)
		r.sendResponse(wire.None{}, err)
	default:
		handleCommonRequest(ctx, r)
	}
}

func (envelopeDialect) serveSessionStream(w http.ResponseWriter, r *http.Request, c *connection, sessionID string) error {
	return stream.ServeEvents(w, r, c.options.Bridge, sessionID, c.options.Timing, newEnvelopeRenderer(""))
}

// handleSubscribe is the WebSocket equivalent of serveSessionStream. On success it
// responds with the starting cursor, and replaces any subscription with the same id.
func (envelopeDialect) handleSubscribe(ctx context.Context, r *request) error {
	c := r.conn
	var params wire.SubscribeParams
	if err := operation.Unmarshal(r.Params, &params); err != nil {
		return err
	}
	id := params.SubscriptionID
	if id == "" {
		return operation.NewMissingFieldError("subscriptionId")
	}
	if err := wire.ValidateID(wire.CodeInvalidParams, "subscriptionId", id); err != nil {
		return err
	}
	closeStream, err := c.openStream()
	if err != nil {
		return err
	}
	subscription, err := c.options.Bridge.Sessions.Subscribe(ctx, params.SessionID, session.SubscribeOptions{After: params.Cursor, Snapshot: params.Snapshot})
	if err != nil {
		closeStream()
		return err
	}
	r.sendResponse(subscription.Position(), nil)

	c.subscriptions.cancelRequest(id)
	ctx, finish := c.subscriptions.startRequest(c.ctx, id)
	go func() {
		defer closeStream()
		defer subscription.Close()
		defer finish()
		source := stream.EventSource{Subscription: subscription, Render: newEnvelopeRenderer(id)}
		if stream.Pump(ctx, c.socket, source) == nil && ctx.Err() == nil {
			end := wire.MustMarshal(wire.EventNotification{SubscriptionID: id, End: true})
			c.sendOnSocket(jsonrpc.AppendRequest(nil, nil, wire.MethodEvent, end))
		}
	}()
	return nil
}

// newEnvelopeRenderer returns a function that renders each event as a wire.EventNotification.
func newEnvelopeRenderer(subscriptionID string) stream.RenderFunc {
	prefix := []byte(`{"jsonrpc":"2.0","method":"` + wire.MethodEvent + `","params":{`)
	if subscriptionID != "" {
		prefix = append(wire.AppendString(append(prefix, `"subscriptionId":`...), subscriptionID), ',')
	}
	prefix = append(prefix, `"event":`...)
	return func(batch *stream.Batch, event *wire.Event) {
		batch.End(append(batch.AppendEnvelope(append(batch.Begin(event.ID, ""), prefix...), event), "}}"...))
	}
}
