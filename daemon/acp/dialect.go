package acp

import (
	"context"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
)

// dialect is one variant of the protocol on /acp. A connection's dialect is fixed
// by initialize. Implementations are stateless.
type dialect interface {
	getDeliveryRules() deliveryRules
	// handleRequest runs a request or notification, and sends or schedules its response.
	handleRequest(ctx context.Context, r *request)
	// serveSessionStream serves an HTTP GET for the events of sessionID.
	serveSessionStream(w http.ResponseWriter, r *http.Request, c *connection, sessionID string) error
	// forwardsUpdate reports whether a session_update event is sent unchanged as a session/update.
	forwardsUpdate(rc renderContext, event *wire.Event) bool
	// translateEvent returns the messages for any other event of a feed. If event
	// ends a turn, promptResponses are the responses that the result must include.
	translateEvent(rc renderContext, event *wire.Event, promptResponses []message) []message
}

// deliveryRules states where the clients of a dialect expect messages.
type deliveryRules struct {
	// respondsInline means that a POST carries its own response, instead of status 202.
	respondsInline bool
	// receivesBroadcasts means that the client gets the agent's notifications that belong to no session.
	receivesBroadcasts bool
	// opensStreamBeforeJoin means that the client may open a session's HTTP stream before it loads the session.
	opensStreamBeforeJoin bool
}

// dialectName identifies a dialect in a connection id.
type dialectName string

const (
	dialectStandard  dialectName = "standard"
	dialectQwenSDK   dialectName = "qwen"
	dialectEnvelopes dialectName = "envelopes"
)

var dialects = map[dialectName]dialect{
	dialectStandard:  standardDialect{},
	dialectQwenSDK:   qwenSDKDialect{},
	dialectEnvelopes: envelopeDialect{},
}

func selectDialect(offer *wire.InitializeParams) dialectName {
	switch {
	case offer.Meta.Qwen.Envelopes:
		return dialectEnvelopes
	case offer.ClientInfo != nil && offer.ClientInfo.Name == qwenSDKClientName:
		return dialectQwenSDK
	}
	return dialectStandard
}

// handleCommonRequest handles a method that is the same in every dialect. That includes
// ACP's own methods for settings, which would bypass the bridge if they were relayed.
func handleCommonRequest(ctx context.Context, r *request) {
	switch r.Method {
	case wire.MethodSetMode:
		r.sendResponse(setMode(ctx, r))
	case wire.MethodSetTitle:
		r.sendResponse(setTitle(ctx, r))
	default:
		r.sendResponse(r.invokeOperation(ctx))
	}
}

func setMode(ctx context.Context, r *request) (any, error) {
	var params struct {
		ModeID string `json:"modeId"`
	}
	if err := operation.Unmarshal(r.Params, &params); err != nil {
		return nil, err
	}
	if params.ModeID == "" {
		return nil, operation.NewMissingFieldError("modeId")
	}
	_, err := r.callOperation(ctx, wire.SetApprovalMode, &wire.SetApprovalModeParams{SessionID: r.SessionID, Mode: params.ModeID})
	return wire.None{}, err
}

// sessionTitle is both the params and the result of session/set_title.
type sessionTitle struct {
	Title string `json:"title"`
}

func setTitle(ctx context.Context, r *request) (any, error) {
	var params sessionTitle
	if err := operation.Unmarshal(r.Params, &params); err != nil {
		return nil, err
	}
	stored, err := r.callOperation(ctx, wire.UpdateMetadata, &wire.MetadataParams{SessionID: r.SessionID, DisplayName: &params.Title})
	if err != nil {
		return nil, err
	}
	return sessionTitle{stored.DisplayName}, nil
}

// createSession handles session/new, with the result that buildResult returns, and joins the new session.
func createSession(ctx context.Context, r *request, buildResult func(*wire.Session) any) {
	params, ok := r.decodeParams(wire.CreateSession)
	if !ok {
		return
	}
	params.Scope = wire.ScopeThread
	created, err := r.callOperation(ctx, wire.CreateSession, params)
	if err != nil {
		r.sendResponse(nil, err)
		return
	}
	f := r.conn.feeds.acquireFeed(created.SessionID)
	defer r.conn.feeds.releaseFeed(f)
	f.joinAfterResponse(created.Cursor, func() { r.sendResponse(buildResult(created), nil) })
}

// submitPrompt handles session/prompt, and returns the prompt's id if it was accepted.
// The feed sends the response when it reaches the turn's end, unless the response is inline.
func submitPrompt(ctx context.Context, r *request, waiter *turn.Waiter) (promptID string, ok bool) {
	if r.isCancelled {
		r.sendResponse(buildPromptResponse(r.ID, &wire.TurnEnd{StopReason: wire.StopCancelled}).payload, nil)
		return "", false
	}
	params, ok := r.decodeParams(wire.Prompt)
	if !ok {
		return "", false
	}
	binding := operation.Bind(wire.Prompt, func(ctx context.Context, params *wire.PromptParams) (*wire.PromptAccepted, error) {
		return r.conn.options.Bridge.Turns.SubmitWithWaiter(ctx, params, waiter)
	})
	requestID := r.ID
	if r.inlineResponse != nil {
		requestID = nil
	}
	accepted, err := r.feed.trackPrompt(requestID, func() (*wire.PromptAccepted, error) {
		return binding.Call[wire.PromptAccepted](ctx, params)
	})
	if err != nil {
		r.sendResponse(nil, err)
		return "", false
	}
	return accepted.PromptID, true
}

// serveSessionFeed serves the feed of sessionID on an HTTP stream.
func serveSessionFeed(w http.ResponseWriter, r *http.Request, c *connection, sessionID string) error {
	f := c.feeds.acquireFeed(sessionID)
	defer c.feeds.releaseFeed(f)
	return serveFeed(w, r, f)
}
