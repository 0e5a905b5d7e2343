package acp

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
)

// renderContext describes to a dialect the stream that an event is rendered for.
type renderContext struct {
	conn      *connection
	sessionID string
	// isHistory is true during the replay of a session/load.
	isHistory bool
	// isResumed is true if the stream was opened with a cursor.
	isResumed bool
}

// renderLocked adds the frames of event to batch: usually one, but possibly none or several.
func (r *feedReader) renderLocked(batch *stream.Batch, event *wire.Event) {
	f, c := r.feed, r.feed.conn
	rc := renderContext{conn: c, sessionID: f.sessionID, isHistory: f.replay.isHistory, isResumed: r.isResumed}
	if event.Type == wire.EventSessionUpdate && c.dialect.forwardsUpdate(rc, event) {
		r.renderUpdate(batch, event)
		return
	}
	messages := r.translateLocked(rc, event)
	for i, m := range messages {
		// Only the last message carries the id, so that a cursor never points into the middle of an event.
		var eventID uint64
		if i == len(messages)-1 && event.ID != 0 {
			eventID, m = event.ID, r.addCursorIfEnabled(m, event.ID)
		}
		batch.End(m.appendTo(batch.Begin(eventID, "")))
	}
	if event.Type == wire.EventReplayComplete {
		r.finishReplayLocked(batch, rc)
	}
}

// renderUpdate copies the payload of event into a session/update. This is the per-chunk path, and does not allocate.
func (r *feedReader) renderUpdate(batch *stream.Batch, event *wire.Event) {
	frame := append(batch.Begin(event.ID, ""), `{"jsonrpc":"2.0","method":"`+wire.MethodUpdate+`","params":`...)
	if r.feed.conn.params.Cursors {
		frame = appendWithCursor(batch, frame, event.Data, r.getCursorAfter(event.ID))
	} else {
		frame = batch.AppendPayload(frame, event.Data)
	}
	batch.End(append(frame, '}'))
}

// translateLocked returns the messages for event. It handles the events that depend
// on the feed's state or are the same in every dialect, and delegates the others.
func (r *feedReader) translateLocked(rc renderContext, event *wire.Event) []message {
	var promptResponses []message
	switch event.Type {
	case wire.EventStreamError:
		return []message{buildNotification(event)}
	case wire.EventAgentNotification:
		notification := wire.Payload[wire.AgentNotification](event)
		return []message{{method: notification.Method, payload: notification.Params}}
	case wire.EventPermissionRequest:
		// The client knows no session before the response to its load or resume,
		// so finishReplayLocked sends the requests of a replay.
		if len(r.feed.replay.responses) > 0 || !r.subscription.IsPermissionPending(event.ID) {
			return nil
		}
	case wire.EventResyncRequired:
		r.answerSkippedPromptsLocked()
	case wire.EventTurnComplete, wire.EventTurnError:
		promptResponses = r.feed.prompts.buildResponses(event)
	}
	return rc.conn.dialect.translateEvent(rc, event, promptResponses)
}

// finishReplayLocked answers the load or resume that requested the replay, and
// sends the pending permission requests that the replay did not.
func (r *feedReader) finishReplayLocked(batch *stream.Batch, rc renderContext) {
	f := r.feed
	lastEventID, unsentUpTo := r.subscription.Position().LastEventID, r.startEventID
	var frames [][]byte
	for _, response := range f.replay.responses {
		frames, unsentUpTo = append(frames, r.addCursorIfEnabled(response, lastEventID).appendTo(nil)), lastEventID
	}
	f.replay, rc.isHistory = replayState{}, false
	// The outbox keeps the responses for the next stream if this stream fails.
	f.outbox.addFirst(lastEventID, frames...)
	f.outbox.addToBatch(batch, lastEventID)
	for _, event := range r.subscription.ListPendingPermissions(unsentUpTo) {
		for _, m := range rc.conn.dialect.translateEvent(rc, &event, nil) {
			batch.End(m.appendTo(batch.Begin(0, "")))
		}
	}
}

func (r *feedReader) addCursorIfEnabled(m message, eventID uint64) message {
	if !r.feed.conn.params.Cursors {
		return m
	}
	return m.addCursor(r.getCursorAfter(eventID))
}

func (r *feedReader) getCursorAfter(eventID uint64) wire.Cursor {
	return wire.Cursor{LastEventID: eventID, Epoch: r.subscription.Position().Epoch}
}
