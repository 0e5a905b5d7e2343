package connector

import (
	"bytes"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// router dispatches each message to the part that handles it. It has no state of its own.
type router struct {
	upstream  *upstream
	calls     *callTable
	paths     *pathTranslator
	prompts   *promptManager
	sessions  *sessionManager
	forwarder *forwarder
	sync      *syncManager
}

// routeEditorFrame queues a request or a notification of the editor.
func (r *router) routeEditorFrame(frame *jsonrpc.Frame) {
	isCancelNotification := frame.Method == wire.Cancel.Method && frame.ID == nil
	switch {
	case frame.Method == wire.MethodCancelRequest:
		r.cancelEditorRequest(jsonedit.Get(frame.Params, "requestId"))
		return
	case isCancelNotification && r.prompts.cancelSessionPrompts(frame.SessionID):
		return
	case isCancelNotification && r.sync.releaseResponses(frame.SessionID):
		return // The turn has ended.
	case isCancelNotification && !r.upstream.isConnected():
		return // After the reconnect, it could cancel an unrelated turn.
	}

	c := &call{editorID: frame.ID, method: frame.Method, params: r.paths.translateCwd(frame.Params), sessionID: frame.SessionID}
	switch c.method {
	case wire.CreateSession.Method, wire.LoadSession.Method, wire.ResumeSession.Method:
		r.sessions.prepareOpen(c, r.paths.getPathMap(nil))
	case wire.CloseSession.Method:
		r.prompts.cancelSessionPrompts(c.sessionID) // A queued prompt would reopen the session.
		r.sessions.prepareClose(c)
	case wire.DeleteSession.Method:
		r.prompts.cancelSessionPrompts(c.sessionID)
		r.sessions.prepareDelete(c)
	}
	if frame.ID == nil {
		r.calls.addNotification(c)
	} else {
		r.calls.addRequest(c)
	}
	if c.method == wire.Prompt.Method {
		s := r.sessions.getSession(c.sessionID)
		r.prompts.preparePrompt(c, r.paths.getPathMap(s))
		r.sync.preparePrompt(s, c)
	}
}

func (r *router) cancelEditorRequest(editorID jsontext.Value) {
	switch c := r.calls.findCall(func(c *call) bool { return isEditorRequest(c) && bytes.Equal(c.editorID, editorID) }); {
	case c == nil:
	case c.prompt != nil:
		r.prompts.cancelPrompt(c)
	case c.sent:
		r.upstream.sendMessage("", transport.EncodeCancelRequest(c.id))
	default:
		r.calls.failCall(c, wire.Errorf(wire.CodeRequestCancelled, "the request was cancelled"))
	}
}

// sendReadyCalls sends each queued call that is not blocked, and keeps the order of each session's prompts.
func (r *router) sendReadyCalls() {
	if !r.upstream.isConnected() {
		return
	}
	hasBlockedPrompt := map[string]bool{} // Keyed by session id.
	for _, c := range r.calls.listCalls() {
		switch {
		case c.sent || !r.sessions.admitCall(c):
		case c.prompt == nil:
			r.calls.sendCall(c)
		// A cancelled prompt is never blocked, because its cancel would overtake it and have no effect.
		case !c.prompt.cancelled && (hasBlockedPrompt[c.sessionID] || r.prompts.isBlocked(c)):
			hasBlockedPrompt[c.sessionID] = true
		default:
			r.prompts.sendPrompt(c)
		}
	}
	r.sessions.resumeNextIdleSession()
}

// routeDaemonFrame forwards a request or a notification of the daemon, or holds it while its session is being opened.
func (r *router) routeDaemonFrame(frame *jsonrpc.Frame) {
	if frame.Method == wire.MethodNotify {
		frame.SessionID = jsonedit.String(frame.Params, "data", "sessionId")
	}
	if s := r.sessions.getSession(frame.SessionID); s != nil && s.isOpening() {
		s.holdFrame(frame)
	} else {
		r.forwarder.forwardFrame(s, frame)
	}
}

// routeResponse completes or requeues the call that frame responds to.
func (r *router) routeResponse(frame *jsonrpc.Frame) {
	c := r.calls.findSentRequest(frame.ID)
	if c == nil {
		return
	}
	var err error
	if frame.Error != nil {
		err = transport.ParseRPCError(frame.Error)
	}
	s := r.sessions.getSession(c.sessionID)
	if s != nil && c.prompt != nil && s.isOpening() && s.position.IsKnown() {
		r.forwarder.flushHeldFrames(s) // The turn's last chunks must precede its response.
	}
	switch {
	case c.handleResponse != nil:
		r.calls.removeCall(c)
		c.handleResponse(frame.Result, err)
		return
	case c.prompt != nil && (wire.HasCode(err, wire.CodeDaemonDraining) || transport.IsMemoryLimit(err)):
		r.prompts.retryRejectedPrompt(c, err)
		return
	case isShutdownRejection(err):
		r.upstream.requestDisconnect(err) // The call is resent to the next daemon.
		return
	case wire.HasCode(err, wire.CodeSessionNotFound) && r.sessions.requeueToReopen(c):
	case s != nil && c.delivery.IsAlreadyCreated(c.method, err):
		r.sessions.recoverCreate(s, c)
	case c.delivery.IsAlreadyEnded(c.method, err):
		r.calls.completeCall(c, response{result: jsontext.Value("{}")})
	case err != nil:
		consumeCursor := func(data jsontext.Value) jsontext.Value { return r.forwarder.consumeCursor(s, data) }
		r.calls.completeCall(c, response{err: jsonedit.Edit(frame.Error, consumeCursor, "data")})
	case s != nil && c.opensSession:
		r.sessions.completeOpen(s, c, frame.Result)
		r.sync.handleOpen(s)
	case c.method == wire.ListSessions.Method:
		r.calls.completeCall(c, response{result: r.paths.translateSessionList(frame.Result)})
	default:
		r.calls.completeCall(c, response{result: r.forwarder.consumeCursor(s, frame.Result)})
	}
	r.upstream.recordProgress()
}

// isShutdownRejection reports whether the daemon rejected a request because it is
// exiting. An error with a promptId is instead the end of an interrupted turn.
func isShutdownRejection(err error) bool {
	return (wire.HasCode(err, wire.CodeDaemonDraining) || wire.HasCode(err, wire.CodeDaemonShutdown)) && wire.AsError(err).Details["promptId"] == nil
}
