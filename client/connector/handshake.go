package connector

import (
	"crypto/rand"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// handshake serves the editor's initialize, whose params every connection repeats.
type handshake struct {
	editor     *editorWriter
	localFiles bool

	// params is nil until the editor has sent initialize.
	params jsontext.Value
	// pendingID is the id of the editor's initialize, until the response is written.
	pendingID jsontext.Value
	// deferredFrames holds the messages that the editor sent before that response.
	deferredFrames []*jsonrpc.Frame
}

func (h *handshake) isPending() bool  { return h.pendingID != nil }
func (h *handshake) isComplete() bool { return h.params != nil && !h.isPending() }

// acceptInitialize reports whether frame is the editor's first initialize. It rejects any other.
func (h *handshake) acceptInitialize(frame *jsonrpc.Frame) bool {
	if h.params != nil {
		h.editor.writeError(frame.ID, wire.Errorf(wire.CodeInvalidRequest, "initialize may be sent only once"))
		return false
	}
	options := wire.MustMarshal(wire.ConnectionOptions{ClientID: "client_" + rand.Text(), Cursors: true, Forward: h.localFiles})
	h.params, h.pendingID = jsonedit.Set(frame.Params, options, "_meta", "qwen"), frame.ID
	return true
}

// deferFrame stores frame until the handshake completes. It rejects a request that precedes initialize.
func (h *handshake) deferFrame(frame *jsonrpc.Frame) {
	if frame.ID != nil && !h.isPending() {
		h.editor.writeError(frame.ID, wire.Errorf(wire.CodeInvalidRequest, "the first request must be initialize"))
		return
	}
	h.deferredFrames = append(h.deferredFrames, frame.Clone())
}

// completeInitialize responds to a pending initialize, and returns the deferred frames.
func (h *handshake) completeInitialize(daemon *transport.InitializeResult) (deferred []*jsonrpc.Frame) {
	if h.isPending() {
		h.editor.writeResponse(h.pendingID, response{result: jsonedit.Delete(daemon.Raw, "agentCapabilities", "_meta", "qwen")})
		deferred, h.pendingID, h.deferredFrames = h.deferredFrames, nil, nil
	}
	return deferred
}

func (h *handshake) failInitialize(err error) { h.editor.writeError(h.pendingID, err) }
