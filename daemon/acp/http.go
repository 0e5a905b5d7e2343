package acp

import (
	"context"
	"mime"
	"net/http"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

var errMissingConnectionID = wire.Errorf(wire.CodeInvalidRequest, "the header %s is required; initialize returns it", wire.HeaderConnectionID)

// servePost receives one message. A method's error never becomes an HTTP error
// status, because clients drop the whole connection on such a status.
func (e *Endpoint) servePost(w http.ResponseWriter, r *http.Request) error {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return wire.Errorf(wire.CodeInvalidRequest, "Content-Type must be application/json").WithStatus(http.StatusUnsupportedMediaType)
	}
	reservation := e.options.Bridge.Budget().NewCallerReservation(r.Context())
	defer reservation.Release()
	body, err := stream.ReadBody(w, r, &reservation)
	if err != nil {
		return err
	}
	frame, err := scanMessage(body)
	if err != nil {
		return err
	}
	if frame.Method == wire.MethodInitialize && frame.ID != nil {
		return e.initializeHTTP(w, r, frame)
	}
	c, err := e.acquireConnection(r)
	if err != nil {
		return err
	}
	defer e.connections.releaseConnection(c)

	req := newRequest(c, wire.CallerFrom(r.Context()), frame, &reservation)
	if sessionID := r.Header.Get(wire.HeaderSessionID); sessionID != "" && frame.SessionID != "" && sessionID != frame.SessionID {
		req.rejection = wire.Errorf(wire.CodeInvalidParams, "%s contradicts params.sessionId", wire.HeaderSessionID)
	}
	if c.dialect.getDeliveryRules().respondsInline && frame.ID != nil && !frame.IsResponse() {
		req.inlineResponse = w
		req.runHandler(r.Context())
		return nil
	}
	if err := e.dispatchMessage(req); err != nil {
		return err
	}
	w.WriteHeader(http.StatusAccepted)
	return nil
}

func (e *Endpoint) initializeHTTP(w http.ResponseWriter, r *http.Request, frame *jsonrpc.Frame) error {
	var result *wire.InitializeResult
	params, err := negotiateParams(r.Context(), frame.Params)
	id := params.encodeConnectionID()
	if err == nil {
		result, err = e.buildInitializeResult(r.Context(), id, params.ClientID)
	}
	if err == nil {
		c := newHTTPConnection(e.options, id, wire.CallerFrom(r.Context()).Identity, params)
		if err := e.connections.addConnection(c); err != nil {
			return err
		}
		e.connections.releaseConnection(c)
	}
	// Set the header on failure too: the official client would report its absence instead of err.
	w.Header().Set(wire.HeaderConnectionID, id)
	httpapi.WriteJSON(w, http.StatusOK, jsonrpc.AppendReply(nil, frame.ID, result, err))
	return nil
}

// acquireConnection returns the connection that r's header identifies. The caller must release it.
func (e *Endpoint) acquireConnection(r *http.Request) (*connection, error) {
	id, err := e.getOwnConnectionID(r)
	if err != nil {
		return nil, err
	}
	return e.connections.acquireConnection(id, func() *connection {
		if params, ok := parseConnectionID(id); ok {
			return newHTTPConnection(e.options, id, wire.CallerFrom(r.Context()).Identity, params)
		}
		return nil
	})
}

// getOwnConnectionID returns the connection id in r's header, unless it belongs to another user or role.
func (e *Endpoint) getOwnConnectionID(r *http.Request) (string, error) {
	id, identity := r.Header.Get(wire.HeaderConnectionID), wire.CallerFrom(r.Context()).Identity
	if id == "" {
		return "", errMissingConnectionID
	}
	isForeign := false
	if c := e.connections.findConnection(id); c != nil {
		isForeign = !c.isOwnedBy(identity)
	} else if params, ok := parseConnectionID(id); ok {
		_, ownerSuffix := access.SplitClientID(params.ClientID)
		isForeign = ownerSuffix != access.ComputeOwnerSuffix(identity)
	}
	if isForeign {
		return "", audit.WriteDenial(r.Context(), "useConnection", errUnknownConnection, nil)
	}
	return id, nil
}

// serveStream serves the connection's stream or, if a header identifies a session, that session's.
func (e *Endpoint) serveStream(w http.ResponseWriter, r *http.Request) error {
	if !strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
		return wire.Errorf(wire.CodeInvalidRequest, "Accept must include text/event-stream").WithStatus(http.StatusNotAcceptable)
	}
	c, err := e.acquireConnection(r)
	if err != nil {
		return err
	}
	defer e.connections.releaseConnection(c)
	closeStream, err := c.openStream()
	if err != nil {
		return err
	}
	defer closeStream()
	ctx, cancel := context.WithCancel(wire.WithCaller(r.Context(), c.identifyCaller(wire.CallerFrom(r.Context()))))
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()

	if sessionID := r.Header.Get(wire.HeaderSessionID); sessionID != "" {
		return c.dialect.serveSessionStream(w, r.WithContext(ctx), c, sessionID)
	}
	return serveFeed(w, r.WithContext(ctx), c.feeds.control)
}

// serveFeed streams f as server-sent events, from the cursor in r's headers if there is one.
func serveFeed(w http.ResponseWriter, r *http.Request, f *feed) error {
	after, err := httpapi.ParseCursor(r.Header)
	if err != nil {
		return err
	}
	reader, err := openFeedReader(r.Context(), f, after)
	if err != nil {
		return err
	}
	defer reader.close()
	if reader.subscription != nil {
		httpapi.SetCursor(w.Header(), reader.subscription.Position())
	}
	stream.ServeSSE(reader.ctx, w, f.conn.options.Timing, reader)
	return nil
}

func (e *Endpoint) serveDelete(w http.ResponseWriter, r *http.Request) error {
	id, err := e.getOwnConnectionID(r)
	if err != nil {
		return err
	}
	e.connections.removeConnection(id)
	w.WriteHeader(http.StatusAccepted)
	return nil
}
