package acp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"
	"uuid"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// initializeTimeout is the time in which a new WebSocket must send initialize.
const initializeTimeout = 30 * time.Second

var (
	errNotInitialized = wire.Errorf(wire.CodeInvalidRequest, "the first message must be initialize")
	errSocketClosed   = errors.New("closed")
)

// serveSocket upgrades r to a WebSocket, and reads messages until the connection ends.
func (e *Endpoint) serveSocket(w http.ResponseWriter, r *http.Request) error {
	c := newConnection(e.options, uuid.New().String(), wire.CallerFrom(r.Context()).Identity)
	c.isSocket = true
	if err := e.connections.addConnection(c); err != nil {
		return err
	}
	defer e.connections.removeSocket(c)
	w.Header().Set(wire.HeaderConnectionID, c.id)
	socket, err := stream.Upgrade(c.ctx, w, r, e.options.Timing)
	if err != nil {
		e.options.Logger.Debug("Rejected a WebSocket upgrade", "error", err)
		return nil
	}
	c.socket = socket
	// The request's context ends when its token is revoked.
	defer context.AfterFunc(r.Context(), func() { c.cancel(context.Cause(r.Context())) })()
	closed := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		defer close(closed)
		cause := context.Cause(c.ctx)
		socket.Close(getCloseCode(cause), cause.Error())
	})
	c.cancel(e.readSocket(c, r))
	<-closed
	return nil
}

func getCloseCode(cause error) websocket.StatusCode {
	switch {
	case errors.Is(cause, agent.ErrStopped):
		return websocket.StatusServiceRestart
	case errors.Is(cause, errNotInitialized):
		return websocket.StatusProtocolError
	case wire.HasCode(cause, wire.CodeUnauthorized):
		return websocket.StatusPolicyViolation
	}
	return websocket.StatusNormalClosure
}

// readSocket dispatches the messages of c, and returns the cause for which c must end.
func (e *Endpoint) readSocket(c *connection, r *http.Request) error {
	caller := wire.CallerFrom(r.Context())
	initializeTimer := time.AfterFunc(initializeTimeout, func() { c.cancel(errNotInitialized) })
	defer initializeTimer.Stop()
	reservation := e.options.Bridge.Budget().NewCallerReservation(r.Context())
	defer reservation.Release()
	for {
		data, rejection, err := c.socket.Read(&reservation)
		if err != nil || c.ctx.Err() != nil { // A peer can keep sending during the close handshake.
			return errSocketClosed
		}
		frame, err := scanMessage(data)
		switch err = cmp.Or(rejection, err); {
		case err != nil:
			c.forwardedCalls.failIfResponse(frame, err)
		case frame.Method == wire.MethodInitialize && frame.ID != nil:
			initializeTimer.Stop()
			err = e.initializeSocket(c, frame)
		case c.dialect == nil:
			c.sendOnSocket(encodeRejection(frame, errNotInitialized))
			return errNotInitialized
		default:
			if !caller.Passive {
				e.options.Bridge.Activity.Touch()
			}
			err = e.dispatchMessage(newRequest(c, caller, frame, &reservation))
		}
		if reservation.Release(); err != nil {
			c.sendOnSocket(encodeRejection(frame, err))
		}
	}
}

// encodeRejection returns the error response to frame, with a null id if frame has none.
func encodeRejection(frame *jsonrpc.Frame, err error) []byte {
	if frame.ID == nil {
		return jsonrpc.AppendError(nil, jsonrpc.NullID, err)
	}
	return jsonrpc.AppendError(nil, frame.ID, err)
}

// initializeSocket answers initialize. A repeated initialize keeps the params of the first.
func (e *Endpoint) initializeSocket(c *connection, frame *jsonrpc.Frame) (err error) {
	params, isFirst := c.params, c.dialect == nil
	if isFirst {
		if params, err = negotiateParams(c.ctx, frame.Params); err != nil {
			return err
		}
	}
	result, err := e.buildInitializeResult(c.ctx, c.id, params.ClientID)
	if err != nil {
		return err
	}
	c.sendOnSocket(jsonrpc.AppendReply(nil, frame.ID, result, nil))
	if isFirst {
		c.applyParams(params)
		e.connections.markInitialized(c)
	}
	return nil
}
