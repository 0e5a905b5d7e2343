package acp

import (
	"context"
	"encoding/json/jsontext"
	"slices"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// forwardedIDPrefix starts the JSON-RPC id of each agent request that is forwarded to a client.
const forwardedIDPrefix = "_qwen_call_"

// forwardedCalls holds the agent's requests that a client has not answered yet.
// The zero value is ready for use.
type forwardedCalls struct {
	responsesByID sync.Map // From string to chan *jsonrpc.Frame.
}

// registerCall returns the channel that receives the response with the given id, until unregister is called.
func (f *forwardedCalls) registerCall(id string) (responses <-chan *jsonrpc.Frame, unregister func()) {
	channel := make(chan *jsonrpc.Frame, 1)
	f.responsesByID.Store(id, channel)
	return channel, func() { f.responsesByID.CompareAndDelete(id, channel) }
}

// resolveCall delivers response to the call that waits for it, if any.
func (f *forwardedCalls) resolveCall(response *jsonrpc.Frame) {
	if channel, found := f.responsesByID.LoadAndDelete(jsonedit.String(response.ID)); found {
		channel.(chan *jsonrpc.Frame) <- response
	}
}

// failIfResponse fails, with cause, the call that the rejected message was a response to.
func (f *forwardedCalls) failIfResponse(rejected *jsonrpc.Frame, cause error) {
	if rejected.IsResponse() {
		f.resolveCall(&jsonrpc.Frame{ID: rejected.ID, Error: wire.MustMarshal(wire.AsError(cause).RPC())})
	}
}

// clientDelegate forwards the agent's requests during a turn to the client that sent the prompt.
type clientDelegate struct {
	conn      *connection
	sessionID string
}

// SupportsMethod implements turn.Delegate. The workspace serves files and terminals unless the client opted in.
func (d clientDelegate) SupportsMethod(method string) bool {
	if strings.HasPrefix(method, "fs/") || strings.HasPrefix(method, "terminal/") {
		return slices.ContainsFunc(d.conn.params.ForwardedPrefixes, func(prefix string) bool { return strings.HasPrefix(method, prefix) })
	}
	return true
}

// CanReconnect implements turn.Delegate. A client tracks cursors in order to reconnect.
func (d clientDelegate) CanReconnect() bool { return d.conn.params.Cursors }

// Call implements turn.Delegate.
func (d clientDelegate) Call(ctx context.Context, callID, method string, params jsontext.Value) (jsontext.Value, error) {
	id := forwardedIDPrefix + callID
	responses, unregister := d.conn.forwardedCalls.registerCall(id)
	defer unregister()
	f := d.conn.feeds.acquireFeed(d.sessionID)
	defer d.conn.feeds.releaseFeed(f)

	select {
	case response := <-responses:
		if response.Result != nil {
			return response.Result, nil
		}
		rpcErr := wire.RPCError{Code: wire.RPCInternalError}
		_ = wire.Unmarshal(response.Error, &rpcErr) // A malformed error keeps the default code.
		return nil, wire.FromRPC(rpcErr)
	case <-f.enqueueAgentRequest(jsonrpc.AppendRequest(nil, wire.AppendString(nil, id), method, params)):
		return nil, wire.Errorf(wire.CodeClientGone, "the client that serves %s has disconnected", method)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
