package connector

import (
	"encoding/json/jsontext"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// agentRequest is a request from the daemon that the editor has received. It
// outlives connections, because the daemon repeats it with the same id on each.
type agentRequest struct {
	sessionID string
	// permissionID is the permission request that this request belongs to, or "".
	permissionID string
	// stale is true from a disconnect until the daemon repeats the request.
	stale bool
	// response is the editor's encoded response, or nil.
	response []byte
}

// agentRequestTable delivers each request from the daemon to the editor once.
type agentRequestTable struct {
	editor   *editorWriter
	upstream *upstream
	paths    *pathTranslator

	// requests is keyed by the encoded JSON-RPC id.
	requests map[string]*agentRequest
}

// forwardRequest writes a request to the editor. For a repeated request, it resends the stored response instead.
func (t *agentRequestTable) forwardRequest(s *session, frame *jsonrpc.Frame, params jsontext.Value) {
	if request := t.requests[string(frame.ID)]; request != nil {
		if request.stale = false; request.response != nil {
			t.upstream.sendMessage(request.sessionID, request.response)
		}
		return
	}
	request := &agentRequest{sessionID: frame.SessionID, permissionID: parsePermissionID(frame.ID)}
	if request.permissionID != "" {
		params = t.paths.getPathMap(s).PermissionToLocal(jsonedit.Delete(params, "_meta", "qwen", "requestId"))
	}
	params, err := t.paths.confineRequest(s, frame.Method, params)
	if err != nil {
		t.upstream.sendMessage("", jsonrpc.AppendError(nil, frame.ID, err))
		return
	}
	t.requests[string(frame.ID)] = request
	t.editor.writeRequest(frame.ID, frame.Method, params)
}

// parsePermissionID extracts the permission request from a JSON-RPC id, or returns "".
// A question of the agent can span several requests, whose ids differ after a slash.
func parsePermissionID(id jsontext.Value) string {
	suffix, isPermission := strings.CutPrefix(jsonedit.String(id), wire.PermissionIDPrefix)
	if !isPermission {
		return ""
	}
	permissionID, _, _ := strings.Cut(suffix, "/")
	return permissionID
}

// forwardResponse stores and sends the editor's response, and reports whether its request was pending.
// While disconnected, the response waits until the daemon repeats the request.
func (t *agentRequestTable) forwardResponse(id jsontext.Value, outcome response) bool {
	request := t.requests[string(id)]
	if request == nil || request.response != nil {
		return false
	}
	request.response = outcome.appendMessage(nil, id)
	if err := transport.CheckLimits(request.response); err != nil {
		request.response = jsonrpc.AppendError(nil, id, err)
	}
	t.upstream.sendMessage(request.sessionID, request.response)
	return true
}

// withdrawRequest removes a request, and cancels it in the editor if the editor has not responded.
func (t *agentRequestTable) withdrawRequest(id jsontext.Value) {
	if request := t.requests[string(id)]; request != nil && request.response == nil {
		t.editor.writeMessage(transport.EncodeCancelRequest(id))
	}
	delete(t.requests, string(id))
}

// withdrawPermission withdraws the requests of a permission request that has been resolved.
func (t *agentRequestTable) withdrawPermission(permissionID string) {
	for id, request := range t.requests {
		if request.permissionID != "" && request.permissionID == permissionID {
			t.withdrawRequest(jsontext.Value(id))
		}
	}
}

// withdrawAfterTurn withdraws the requests that the daemon will not repeat after a
// session's last turn. Only permission requests have an event for their resolution.
func (t *agentRequestTable) withdrawAfterTurn(sessionID string) {
	for id, request := range t.requests {
		if request.sessionID == sessionID && request.permissionID == "" && (request.stale || request.response != nil) {
			t.withdrawRequest(jsontext.Value(id))
		}
	}
}

func (t *agentRequestTable) markAllStale() {
	for _, request := range t.requests {
		request.stale = true
	}
}
