package acp

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

const (
	qwenSDKClientName = "qwen-code-sdk"
	// methodWorkspaceRoute carries each /workspace route for which the Qwen SDK has no method name.
	methodWorkspaceRoute = "_qwen/workspace"
)

// qwenSDKDialect serves @qwen-code/sdk, which sends REST bodies as params, expects
// REST results, and loses a response over HTTP unless it is inline.
type qwenSDKDialect struct{}

func (qwenSDKDialect) getDeliveryRules() deliveryRules { return deliveryRules{respondsInline: true} }

func (d qwenSDKDialect) handleRequest(ctx context.Context, r *request) {
	switch r.Method {
	case wire.CreateSession.Method:
		createSession(ctx, r, func(created *wire.Session) any { return created })
	case wire.LoadSession.Method, wire.ResumeSession.Method:
		d.restoreSession(ctx, r)
	case wire.ListSessions.Method:
		r.sendResponse(d.listSessions(ctx, r))
	case wire.Prompt.Method:
		d.runPrompt(ctx, r)
	case wire.CloseSession.Method:
		d.invokeWithoutContent(ctx, r, wire.CodeSessionClosed, "the session was closed")
	case wire.DetachSession.Method:
		r.feed.detachSession()
		d.invokeWithoutContent(ctx, r, wire.CodeClientGone, "the client was detached from the session")
	case wire.CancelDeviceFlow.Method:
		d.invokeWithoutContent(ctx, r, wire.CodeRequestCancelled, "the login was cancelled")
	case wire.DeleteSession.Method:
		r.sendResponse(r.invokeOperation(ctx))
	case methodWorkspaceRoute:
		r.sendResponse(d.invokeWorkspaceRoute(ctx, r))
	default:
		if r.SessionID != "" {
			// The SDK does not load its sessions again after a reconnect. If the
			// session does not exist, the operation reports that.
			_ = r.feed.joinAtHead()
		}
		handleCommonRequest(ctx, r)
	}
}

// restoreSession responds to session/load and session/resume as REST does, with any history in the result.
func (qwenSDKDialect) restoreSession(ctx context.Context, r *request) {
	result, err := r.invokeOperation(ctx)
	if err == nil {
		restored, _ := result.(*wire.Session)
		if loaded, ok := result.(*bridge.LoadedSession); ok {
			restored = &loaded.Session
		}
		err = r.feed.joinSession(func() (*wire.Cursor, error) { return &restored.Cursor, nil })
	}
	r.sendResponse(result, err)
}

// listSessions also accepts the page size in _meta, where the SDK sends it.
func (qwenSDKDialect) listSessions(ctx context.Context, r *request) (*wire.SessionList, error) {
	var params struct {
		wire.ListSessionsParams
		Meta struct {
			Size int `json:"size"`
		} `json:"_meta"`
	}
	if err := operation.Unmarshal(r.Params, &params); err != nil {
		return nil, err
	}
	params.Size = max(params.Size, params.Meta.Size)
	return r.callOperation(ctx, wire.ListSessions, &params.ListSessionsParams)
}

// invokeWithoutContent reports success as a 404 with the given code and text. The SDK maps
// every result to 200, and then accepts only 204 or 404 from these operations.
func (qwenSDKDialect) invokeWithoutContent(ctx context.Context, r *request, code, text string) {
	_, err := r.invokeOperation(ctx)
	if err == nil {
		err = wire.Errorf(code, "%s", text).WithStatus(http.StatusNotFound)
	}
	r.sendResponse(nil, err)
}

// invokeWorkspaceRoute finds the operation by its REST path. The SDK omits the HTTP
// method, but has method names for the GET routes that share a path with a POST route.
func (qwenSDKDialect) invokeWorkspaceRoute(ctx context.Context, r *request) (any, error) {
	var params struct {
		Path string `json:"path"`
	}
	if err := operation.Unmarshal(r.Params, &params); err != nil {
		return nil, err
	}
	for _, verb := range []string{http.MethodPost, http.MethodGet} {
		for binding := range r.conn.options.Operations.All() {
			if values, ok := matchRoute(binding.Route, verb+" /workspace/"+params.Path); ok {
				return binding.DecodeAndInvoke(ctx, r.Params, func(field wire.Field) (string, bool) {
					return values.Get(field.Name), values.Has(field.Name)
				})
			}
		}
	}
	return nil, wire.Errorf(wire.CodeRouteNotFound, "this daemon has no route /workspace/%.200s", params.Path)
}

// matchRoute returns the unescaped values of pattern's {name} segments in route.
func matchRoute(pattern, route string) (values url.Values, ok bool) {
	expected, actual := strings.Split(pattern, "/"), strings.Split(route, "/")
	if len(expected) != len(actual) {
		return nil, false
	}
	values = url.Values{}
	for i, segment := range expected {
		if name, isField := strings.CutPrefix(segment, "{"); isField {
			value, err := url.PathUnescape(actual[i])
			if err != nil {
				return nil, false
			}
			values.Set(strings.TrimSuffix(name, "}"), value)
		} else if segment != actual[i] {
			return nil, false
		}
	}
	return values, true
}

func (d qwenSDKDialect) runPrompt(ctx context.Context, r *request) {
	if r.inlineResponse == nil {
		submitPrompt(ctx, r, &turn.Waiter{Disconnected: r.conn.ctx.Done()})
	} else if promptID, ok := submitPrompt(ctx, r, &turn.Waiter{Disconnected: ctx.Done()}); ok {
		d.respondAfterTurn(ctx, r, promptID)
	}
}

// respondAfterTurn holds a prompt's POST open until the turn has ended and the session's
// stream has carried the end event. Meanwhile it writes spaces, so that proxies do not time out.
func (qwenSDKDialect) respondAfterTurn(ctx context.Context, r *request, promptID string) {
	// Release the prompt's memory, which is not needed for the duration of the turn.
	*r.Frame = jsonrpc.Frame{ID: r.ID.Clone(), SessionID: r.SessionID}
	r.reservation.Release()
	response := make(chan []byte, 1)
	go func() {
		end, endEventID, err := r.conn.options.Bridge.Turns.WaitForEnd(ctx, r.SessionID, promptID)
		if err != nil {
			response <- jsonrpc.AppendError(nil, r.ID, err)
			return
		}
		r.feed.waitUntilSent(ctx, endEventID)
		response <- buildPromptResponse(r.ID, end).appendTo(nil)
	}()
	w := r.inlineResponse
	stream.StartUnbuffered(w, "application/json")
	heartbeat := time.NewTicker(r.conn.options.Timing.Heartbeat)
	defer heartbeat.Stop()
	for {
		// A failed write cancels ctx, which ends the wait.
		_ = http.NewResponseController(w).Flush()
		select {
		case frame := <-response:
			_, _ = w.Write(frame)
			return
		case <-heartbeat.C:
			_, _ = w.Write([]byte(" "))
		}
	}
}

func (qwenSDKDialect) serveSessionStream(w http.ResponseWriter, r *http.Request, c *connection, sessionID string) error {
	return serveSessionFeed(w, r, c, sessionID)
}

func (qwenSDKDialect) forwardsUpdate(renderContext, *wire.Event) bool { return true }

func (qwenSDKDialect) translateEvent(rc renderContext, event *wire.Event, promptResponses []message) []message {
	switch {
	case event.Type == wire.EventReplayComplete && !rc.isResumed:
		return nil
	case event.Type == wire.EventPermissionRequest && !rc.conn.owner.IsReadOnly():
		return []message{buildPermissionRequest(wire.Payload[wire.PermissionRequest](event))}
	}
	return append([]message{buildNotification(event)}, promptResponses...)
}
