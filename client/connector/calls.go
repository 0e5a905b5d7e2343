package connector

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// call is a message to the daemon. A request is kept until its response, and a notification until it is sent.
type call struct {
	// id is the connector's request id, and nil for a notification.
	id jsontext.Value
	// editorID is the editor's request id, and nil unless the editor waits for the response.
	editorID  jsontext.Value
	method    string
	params    jsontext.Value
	sessionID string
	// promptID is the idempotency key of a prompt, or of the prompt that a cancel targets.
	promptID string

	// sent is true if the current connection has carried the call.
	sent     bool
	delivery reconnect.Delivery
	// connectionScoped calls are discarded on disconnect.
	connectionScoped bool
	// opensSession is true for session/new, session/load and session/resume.
	opensSession bool
	// reopenedSession is true once the call has been requeued to reopen its closed session.
	reopenedSession bool
	// prompt is set for session/prompt.
	prompt *promptState

	// handleResponse, if set, receives the response instead of the editor.
	handleResponse func(result jsontext.Value, err error)
	// deferResponse, if set, decides when the response is written to the editor.
	deferResponse func(write func())
	// onComplete, if set, runs after the response has been written to the editor or deferred.
	onComplete func(failed bool)
}

// callTable holds the pending calls, in the order in which they must be sent.
type callTable struct {
	editor   *editorWriter
	upstream *upstream

	lastID uint64
	calls  []*call
}

// addRequest assigns an id to c and appends it.
func (t *callTable) addRequest(c *call) {
	t.lastID++
	c.id = strconv.AppendUint(nil, t.lastID, 10)
	t.calls = append(t.calls, c)
}

func (t *callTable) addNotification(c *call) { t.calls = append(t.calls, c) }

// listCalls returns a copy, so that the caller's loop can remove calls.
func (t *callTable) listCalls() []*call { return slices.Clone(t.calls) }

func (t *callTable) findCall(matches func(*call) bool) *call {
	if index := slices.IndexFunc(t.calls, matches); index >= 0 {
		return t.calls[index]
	}
	return nil
}

func (t *callTable) hasCall(matches func(*call) bool) bool { return t.findCall(matches) != nil }

func (t *callTable) findSentRequest(id jsontext.Value) *call {
	return t.findCall(func(c *call) bool { return c.sent && bytes.Equal(c.id, id) })
}

func (t *callTable) removeCall(c *call) {
	t.calls = slices.DeleteFunc(t.calls, func(other *call) bool { return other == c })
}

// sendCall returns the size of the message, or 0 if c failed because it exceeds the daemon's limits.
func (t *callTable) sendCall(c *call) (byteCount int) {
	message := jsonrpc.AppendRequest(nil, c.id, c.method, c.params)
	if err := transport.CheckLimits(message); err != nil {
		t.failCall(c, err)
		return 0
	}
	t.upstream.sendMessage(c.sessionID, message)
	if c.sent = true; c.id == nil {
		t.removeCall(c)
	}
	return len(message)
}

// sendInternalRequest sends a request of the connector on the current connection, ahead of the queued calls.
func (t *callTable) sendInternalRequest(sessionID, method string, params jsontext.Value, handleResponse func(jsontext.Value, error)) {
	c := &call{method: method, params: params, sessionID: sessionID, connectionScoped: true, handleResponse: handleResponse}
	t.addRequest(c)
	t.sendCall(c)
}

// completeCall removes c and writes outcome to the editor.
func (t *callTable) completeCall(c *call, outcome response) {
	t.removeCall(c)
	switch {
	case c.editorID == nil:
	case c.deferResponse != nil:
		message := outcome.appendMessage(nil, c.editorID) // outcome may refer to the connection's buffer.
		c.deferResponse(func() { t.editor.writeMessage(message) })
	default:
		t.editor.writeResponse(c.editorID, outcome)
	}
	if c.onComplete != nil {
		c.onComplete(outcome.err != nil)
	}
}

func (t *callTable) failCall(c *call, err error) { t.completeCall(c, newErrorResponse(err)) }

func (t *callTable) failMatchingCalls(matches func(*call) bool, err error) {
	for _, c := range t.listCalls() {
		if matches(c) {
			t.failCall(c, err)
		}
	}
}

// requeueSentCalls runs after a disconnect. It requeues the idempotent calls that were in flight, and fails the others.
func (t *callTable) requeueSentCalls() {
	for _, c := range t.listCalls() {
		switch {
		case c.connectionScoped:
			t.removeCall(c)
		case c.sent:
			c.delivery.Idempotent = reconnect.IsIdempotentMethod(c.method, c.promptID != "" || c.opensSession)
			if c.sent = false; !c.delivery.RecordFailure(transport.ErrClosed) {
				t.failCall(c, wire.Errorf(wire.CodeClientGone,
					"the connection to the workspace was lost during %s, which may or may not have taken effect", c.method))
			}
		}
	}
}

func isEditorRequest(c *call) bool { return c.editorID != nil }
