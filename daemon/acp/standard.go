package acp

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"net/http"
	"strconv"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/noticetext"
)

// maxEmptyChunkBytes is the size above which an update is forwarded without checking for empty text.
const maxEmptyChunkBytes = 256 << 10

// standardDialect is ACP as its schema defines it. A client that opts in to
// cursors also gets _meta.qwen.cursor, and _qwen/notify for the other events.
type standardDialect struct{}

func (standardDialect) getDeliveryRules() deliveryRules {
	return deliveryRules{receivesBroadcasts: true, opensStreamBeforeJoin: true}
}

func (d standardDialect) handleRequest(ctx context.Context, r *request) {
	switch r.Method {
	case wire.CreateSession.Method:
		createSession(ctx, r, func(created *wire.Session) any {
			result := wire.MustMarshal(sessionResult{created.SessionID, created.State})
			if r.conn.params.Cursors {
				return setCursor(result, created.Cursor)
			}
			return result
		})
	case wire.LoadSession.Method, wire.ResumeSession.Method:
		d.restoreSession(ctx, r)
	case wire.ListSessions.Method:
		d.listSessions(ctx, r)
	case wire.DetachSession.Method:
		r.feed.detachSession()
		r.sendResponse(r.invokeOperation(ctx))
	case wire.Prompt.Method:
		submitPrompt(ctx, r, &turn.Waiter{Delegate: clientDelegate{r.conn, r.SessionID}})
	default:
		handleCommonRequest(ctx, r)
	}
}

// sessionResult is the result of session/new and, without SessionID, of session/load and session/resume.
type sessionResult struct {
	SessionID string `json:"sessionId,omitzero"`
	wire.SessionState
}

// restoreSession replays the whole log for session/load, and the events after the
// client's cursor for session/resume. The response follows the replay.
func (standardDialect) restoreSession(ctx context.Context, r *request) {
	params, ok := r.decodeParams(wire.ResumeSession)
	if !ok {
		return
	}
	cursor := params.Meta.Qwen.Cursor
	resumed, err := r.callOperation(ctx, wire.ResumeSession, params)
	if err != nil {
		if rejection := wire.AsError(err); rejection.Details["closed"] == true && cursor != nil {
			// The client still receives the events that it missed, up to the session's close.
			r.feed.startReplay(*cursor, false, message{id: r.ID, err: rejection})
		} else {
			r.sendResponse(nil, err)
		}
		return
	}
	response := message{id: r.ID, payload: wire.MustMarshal(sessionResult{SessionState: resumed.State})}
	switch {
	case r.Method == wire.LoadSession.Method:
		r.feed.startReplay(wire.Cursor{}, true, response)
	case cursor != nil:
		r.feed.startReplay(*cursor, false, response)
	case r.feed.hasJoined():
		r.sendResponse(response.payload, nil)
	default:
		r.feed.startReplay(resumed.Cursor, false, response)
	}
}

// sessionList is the result of session/list.
type sessionList struct {
	Sessions   []sessionInfo `json:"sessions"`
	NextCursor string        `json:"nextCursor,omitzero"`
}

type sessionInfo struct {
	SessionID string    `json:"sessionId"`
	Cwd       string    `json:"cwd"`
	Title     string    `json:"title,omitzero"`
	UpdatedAt time.Time `json:"updatedAt"`
}

func (standardDialect) listSessions(ctx context.Context, r *request) {
	params, ok := r.decodeParams(wire.ListSessions)
	if !ok {
		return
	}
	page, err := r.callOperation(ctx, wire.ListSessions, params)
	if err != nil {
		r.sendResponse(nil, err)
		return
	}
	result := sessionList{NextCursor: page.NextCursor}
	for _, summary := range page.Sessions {
		result.Sessions = append(result.Sessions, sessionInfo{summary.SessionID, summary.WorkspaceCwd, summary.DisplayName, summary.UpdatedAt})
	}
	r.sendResponse(result, nil)
}

func (standardDialect) serveSessionStream(w http.ResponseWriter, r *http.Request, c *connection, sessionID string) error {
	return serveSessionFeed(w, r, c, sessionID)
}

// forwardsUpdate omits the client's own prompt, which the client has already
// displayed, and empty chunks, which an editor would display as empty messages.
func (standardDialect) forwardsUpdate(rc renderContext, event *wire.Event) bool {
	return (event.Originator != rc.conn.params.ClientID || rc.isHistory) && !isEmptyAgentChunk(event.Data)
}

// isEmptyAgentChunk reports whether the params of a session/update are an agent chunk
// with empty text, which an agent sends to carry only _meta.
func isEmptyAgentChunk(params jsontext.Value) bool {
	if len(params) > maxEmptyChunkBytes || !mayHaveEmptyText(params) {
		return false
	}
	update := jsonedit.Get(params, "update")
	kind := jsonedit.String(update, "sessionUpdate")
	return (kind == wire.UpdateAgentChunk || kind == wire.UpdateThoughtChunk) && string(jsonedit.Get(update, "content", "text")) == `""`
}

// mayHaveEmptyText is false if no member of params named "text" is an empty string. It runs for every
// update, so it searches from the rare letter x: a search that starts with a quote is several times slower.
func mayHaveEmptyText(params []byte) bool {
	for {
		_, rest, found := bytes.Cut(params, []byte(`xt"`))
		if !found {
			return false
		}
		for len(rest) > 0 && (rest[0] == ':' || rest[0] <= ' ') {
			rest = rest[1:]
		}
		if params = rest; bytes.HasPrefix(params, []byte(`""`)) {
			return true
		}
	}
}

func (d standardDialect) translateEvent(rc renderContext, event *wire.Event, promptResponses []message) []message {
	hasCursors := rc.conn.params.Cursors
	messages := promptResponses
	switch event.Type {
	case wire.EventSessionUpdate:
		if !isEmptyAgentChunk(event.Data) {
			return nil
		}
	case wire.EventNotice:
		return []message{buildNoticeUpdate(rc, strconv.FormatUint(event.ID, 10), wire.Payload[wire.Notice](event))}
	case wire.EventTurnUndone:
		// A client with cursors gets the event itself.
		if notice, isNeeded := noticetext.BuildUndoNotice(wire.Payload[wire.TurnChanges](event)); isNeeded && !hasCursors {
			messages = append(messages, buildNoticeUpdate(rc, strconv.FormatUint(event.ID, 10), notice))
		}
	case wire.EventResyncRequired:
		return d.translateResync(rc, event)
	case wire.EventReplayComplete:
		if !rc.isResumed {
			return nil
		}
	case wire.EventPermissionRequest:
		if !rc.conn.owner.IsReadOnly() {
			return []message{d.translatePermissionRequest(rc, event)}
		}
	default:
		if !rc.isHistory {
			messages = append(messages, d.translateStateChange(rc, event)...)
		}
	}
	if hasCursors && len(messages) == 0 {
		return []message{buildNotification(event)}
	}
	return messages
}

// translateResync marks a gap in the transcript. Outside a history, a client with
// cursors gets only _qwen/notify, from which it reports the gap itself.
func (standardDialect) translateResync(rc renderContext, event *wire.Event) (messages []message) {
	if !rc.isHistory {
		messages = append(messages, buildNotification(event))
	}
	if rc.isHistory || !rc.conn.params.Cursors {
		messages = append(messages, buildGapUpdate(rc, wire.Payload[wire.Resync](event)))
	}
	return messages
}

func (standardDialect) translatePermissionRequest(rc renderContext, event *wire.Event) message {
	request := wire.Payload[wire.PermissionRequest](event)
	switch {
	case len(request.Questions) == 0:
		return buildPermissionRequest(request)
	case rc.conn.params.SupportsForms:
		return buildFormRequest(&request)
	}
	return newQuestionSeries(&request).buildRequest()
}

// withdrawPermissionRequest cancels the client's open dialog for a request that another party resolved.
func (standardDialect) withdrawPermissionRequest(rc renderContext, event *wire.Event) (messages []message) {
	paths := []string{wire.Payload[wire.PermissionResolved](event).RequestID}
	if followUpPath, found := rc.conn.followUps.takePath(paths[0]); found {
		paths = append(paths, followUpPath)
	}
	if event.Originator == rc.conn.params.ClientID || rc.conn.owner.IsReadOnly() {
		return nil
	}
	for _, path := range paths {
		messages = append(messages, message{method: wire.MethodCancelRequest, payload: wire.MustMarshal(cancelRequestParams{encodePermissionID(path)})})
	}
	return messages
}

// translateStateChange returns the ACP messages that report a change made by another client or by the daemon.
func (d standardDialect) translateStateChange(rc renderContext, event *wire.Event) []message {
	var update map[string]any
	switch event.Type {
	case wire.EventPermissionResolved:
		return d.withdrawPermissionRequest(rc, event)
	case wire.EventApprovalModeChanged:
		update = map[string]any{"sessionUpdate": wire.UpdateMode, "currentModeId": wire.Payload[wire.ApprovalModeChanged](event).Next}
	case wire.EventConfigOptionsChanged:
		update = map[string]any{"sessionUpdate": wire.UpdateConfig, "configOptions": wire.Payload[wire.ConfigOptions](event).ConfigOptions}
	case wire.EventMetadataUpdated:
		update = map[string]any{"sessionUpdate": wire.UpdateSessionInfo, "title": wire.Payload[wire.SessionMetadata](event).DisplayName}
	default:
		return nil
	}
	return []message{buildSessionUpdate(rc.sessionID, update)}
}

func buildSessionUpdate(sessionID string, update map[string]any) message {
	return message{method: wire.MethodUpdate, payload: wire.MustMarshal(wire.SessionUpdate{SessionID: sessionID, Update: wire.MustMarshal(update)})}
}
