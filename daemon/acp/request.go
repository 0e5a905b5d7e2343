package acp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

// request is one message from a client.
type request struct {
	*jsonrpc.Frame
	conn   *connection
	caller wire.Caller
	// op determines how the request is ordered and which stream carries its response.
	op *wire.Operation
	// feed is that of the request's session, while the request is being handled.
	feed *feed
	// reservation covers the message's memory.
	reservation *memlimit.Reservation
	// rejection, if set, is the response, and no handler runs.
	rejection error
	// isCancelled marks a prompt that was cancelled before it reached the bridge.
	isCancelled bool
	// inlineResponse, if set, is the HTTP response of a POST that waits for the result.
	inlineResponse http.ResponseWriter
}

// operationsByACPName holds the operations for which ACP has a method with other params.
var operationsByACPName = map[string]*wire.Operation{
	wire.MethodSetMode:  wire.SetApprovalMode.Operation,
	wire.MethodSetTitle: wire.UpdateMetadata.Operation,
}

// relayOperation is the row of every method that is not in the table, and so is relayed to the agent.
var relayOperation = wire.Op[jsonrpc.Frame, jsontext.Value]{
	Operation: &wire.Operation{Name: "relay", Role: wire.RoleDeveloper, Reply: wire.OnSessionIfOpen},
}

func newRequest(c *connection, authenticated wire.Caller, frame *jsonrpc.Frame, reservation *memlimit.Reservation) *request {
	r := &request{Frame: frame, conn: c, caller: c.identifyCaller(authenticated), reservation: reservation}
	binding, _ := c.options.Operations.FindByMethod(frame.Method)
	r.op = cmp.Or(binding.Operation, operationsByACPName[frame.Method], relayOperation.Operation)
	if clientID := parseClientID(frame.Params); clientID != "" {
		r.caller.ClientID, r.rejection = operation.BindClientID(c.ctx, "clientId", clientID)
	}
	return r
}

// parseClientID returns _meta.clientId, by which one connection acts for several clients, or "".
func parseClientID(params jsontext.Value) string {
	var decoded struct {
		Meta struct {
			ClientID string `json:"clientId"`
		} `json:"_meta"`
	}
	if !bytes.Contains(params, []byte(`"clientId"`)) || wire.Unmarshal(params, &decoded) != nil {
		return ""
	}
	return decoded.Meta.ClientID
}

// runHandler runs the request or notification in the connection's dialect.
func (r *request) runHandler(ctx context.Context) {
	r.feed = r.conn.feeds.acquireFeed(r.SessionID)
	defer r.conn.feeds.releaseFeed(r.feed)
	if r.rejection != nil {
		r.sendResponse(nil, r.rejection)
		return
	}
	r.conn.dialect.handleRequest(wire.WithCaller(ctx, r.caller), r)
}

// invokeOperation runs the request's operation with its params as they are. It relays
// a method that is not in the table to the agent.
func (r *request) invokeOperation(ctx context.Context) (any, error) {
	if binding, found := r.conn.options.Operations.FindByMethod(r.Method); found {
		return binding.DecodeAndInvoke(ctx, r.Params, nil)
	}
	return operation.Bind(relayOperation, func(ctx context.Context, frame *jsonrpc.Frame) (*jsontext.Value, error) {
		audit.AddDetail(ctx, "method", frame.Method)
		result, err := r.conn.options.Bridge.Agent.Relay(ctx, frame)
		return &result, err
	}).Invoke(ctx, r.Frame)
}

// callOperation invokes op on behalf of the request.
func (r *request) callOperation[P, R any](ctx context.Context, op wire.Op[P, R], params *P) (*R, error) {
	return r.conn.options.Operations.Call(ctx, op, params)
}

// decodeParams returns the request's params as those of op. If they are invalid, it responds with the error.
func (r *request) decodeParams[P, R any](op wire.Op[P, R]) (params *P, ok bool) {
	decoded, err := operation.Decode(op.Operation, r.Params, nil)
	if err != nil {
		r.sendResponse(nil, cmp.Or(operation.Authorize(r.conn.ctx, op.Operation, r.SessionID), err))
		return nil, false
	}
	return decoded.(*P), true
}

// sendResponse sends the response on the stream that the connection and the operation
// determine. It does nothing for a notification.
func (r *request) sendResponse(result any, err error) {
	if r.ID == nil {
		return
	}
	if streamed, ok := result.(stream.JSONWriter); ok && err == nil {
		if err = r.sendStreamedResult(streamed); err == nil {
			return
		}
	}
	frame := jsonrpc.AppendReply(nil, r.ID, result, err)
	switch {
	case r.inlineResponse != nil:
		httpapi.WriteJSON(r.inlineResponse, http.StatusOK, frame)
	case r.op.Reply != wire.OnConnection && r.feed.tryEnqueueResponse(frame, r.op.Reply):
	case r.conn.isSocket:
		r.conn.sendOnSocket(frame)
	default:
		r.conn.feeds.control.enqueueFrame(frame)
	}
}

// sendStreamedResult sends a response without holding it in memory. It returns an error only if it
// has sent nothing. Only the dialects that respond inline over HTTP have such results.
func (r *request) sendStreamedResult(result stream.JSONWriter) error {
	response := streamedResponse{id: r.ID, result: result}
	if r.inlineResponse != nil {
		return stream.ServeJSON(r.inlineResponse, r.conn.options.Timing, response)
	}
	return r.conn.socket.SendJSON(response)
}
