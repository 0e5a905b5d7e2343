package connector

import (
	"encoding/json/jsontext"
	"errors"
	"log/slog"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/noticetext"
)

const missingOutputText = "\n\n[Some output is missing here: it is no longer in the session's log.]\n\n"

// forwarder delivers the daemon's requests and notifications, and advances their sessions' positions.
// Its parameter s is nil for a message that belongs to no session of the editor.
type forwarder struct {
	editor        *editorWriter
	upstream      *upstream
	agentRequests *agentRequestTable
	prompts       *promptManager
	sync          *syncManager
	logger        *slog.Logger
}

func (f *forwarder) forwardFrame(s *session, frame *jsonrpc.Frame) {
	params := f.consumeCursor(s, frame.Params)
	switch {
	case frame.ID != nil:
		f.agentRequests.forwardRequest(s, frame, params)
	case frame.Method == wire.MethodCancelRequest:
		f.agentRequests.withdrawRequest(jsonedit.Get(params, "requestId"))
	case frame.Method == wire.MethodNotify:
		f.handleEvent(s, params)
	case s != nil && s.isReplayingDuplicates():
	case s != nil && frame.Method == wire.MethodUpdate:
		f.editor.writeRequest(nil, frame.Method, f.sync.handleUpdate(s, s.paths.UpdateToLocal(params)))
	default:
		f.editor.writeRequest(nil, frame.Method, params)
	}
}

// flushHeldFrames forwards the frames that were buffered while s was being opened.
func (f *forwarder) flushHeldFrames(s *session) {
	for _, frame := range s.takeHeldFrames() {
		f.forwardFrame(s, frame)
	}
}

// consumeCursor advances the position of s to the cursor in payload, and returns payload without the cursor.
func (f *forwarder) consumeCursor(s *session, payload jsontext.Value) jsontext.Value {
	var epoch string
	if s != nil {
		epoch = s.position.Cursor().Epoch
	}
	payload, cursor, found := cutCursor(payload, epoch)
	if found && s != nil && s.position.AdvanceTo(cursor) {
		f.upstream.recordProgress()
	}
	return payload
}

// handleEvent handles an event that has no equivalent in ACP.
func (f *forwarder) handleEvent(s *session, params jsontext.Value) {
	var event wire.Notification
	if wire.Unmarshal(params, &event) != nil || s == nil {
		return
	}
	switch event.Kind {
	case wire.EventTurnComplete, wire.EventTurnError:
		var end wire.TurnEnd
		if wire.Unmarshal(event.Data, &end) == nil {
			f.prompts.handleTurnEnd(&end)
		}
	case wire.EventTurnUndone:
		f.reportUndo(s, event.Data)
		f.sync.handleChanges(s, event.Data)
	case wire.EventTurnChanges:
		f.sync.handleChanges(s, event.Data)
	case wire.EventPermissionResolved:
		f.agentRequests.withdrawPermission(jsonedit.String(event.Data, "requestId"))
	case wire.EventResyncRequired:
		var resync wire.Resync
		if wire.Unmarshal(event.Data, &resync) == nil {
			f.handleResync(s, resync)
		}
	case wire.EventSessionClosed:
		s.markClosedRemotely()
	case wire.EventStreamError:
		f.upstream.requestDisconnect(errors.New(jsonedit.String(event.Data, "error")))
	}
}

func (f *forwarder) reportUndo(s *session, data jsontext.Value) {
	var undo wire.TurnChanges
	if wire.Unmarshal(data, &undo) != nil || s.isReplayingDuplicates() {
		return
	}
	if notice, isNeeded := noticetext.BuildUndoNotice(undo); isNeeded {
		f.editor.writeAgentText(s.id, noticetext.FormatMarkdown(notice))
	}
}

// handleResync handles a replay that does not continue from the position of s.
func (f *forwarder) handleResync(s *session, resync wire.Resync) {
	f.logger.Warn("The session's log does not continue from the editor's cursor", "session", s.id, "reason", resync.Reason)
	if hasGap := s.applyResync(resync); hasGap {
		f.editor.writeAgentText(s.id, missingOutputText)
	}
}
