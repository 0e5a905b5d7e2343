package acp

import (
	"context"
	"encoding/json/jsontext"
	"net/http"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

var errDetached = wire.Errorf(wire.CodeRequestCancelled, "this connection detached from the session; the turn continues").WithStatus(http.StatusConflict)

// feed records how far a connection has received one session's events, and the
// responses that are due. It outlives the streams that read it.
type feed struct {
	conn      *connection
	sessionID string
	queue     serialQueue
	wake      chan struct{}

	mu       sync.Mutex
	isJoined bool
	// position is the cursor after the last sent event. needsSeek means that the
	// reader has yet to subscribe from there.
	position  wire.Cursor
	needsSeek bool
	replay    replayState
	prompts   promptRequests
	outbox    outbox
	reader    *feedReader
	// progress, if not nil, is closed when position or reader changes.
	progress chan struct{}
}

// replayState describes a replay that session/load or session/resume requested.
type replayState struct {
	// responses are sent when the replay ends.
	responses []message
	// isHistory is true for a load, which replays the whole log.
	isHistory bool
}

func newFeed(c *connection, sessionID string) *feed {
	return &feed{conn: c, sessionID: sessionID, wake: make(chan struct{}, 1), outbox: outbox{backlog: &c.backlog}}
}

func (f *feed) isIdle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.isJoined && f.reader == nil && f.outbox.isEmpty()
}

func (f *feed) hasJoined() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.isJoined
}

// wakeReaderLocked signals the reader that there is work. On a WebSocket, it starts a reader if none runs.
func (f *feed) wakeReaderLocked() {
	if f.reader == nil && f.conn.isSocket {
		startSocketReaderLocked(f)
	}
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// seekLocked joins the session, and continues with the events after cursor.
func (f *feed) seekLocked(cursor wire.Cursor) {
	f.isJoined, f.position, f.needsSeek = true, cursor, true
	f.prompts.removeIf(promptRequest.isAnswered)
	f.wakeReaderLocked()
}

// joinSession joins the session at the cursor that getCursor returns, unless the feed has already joined.
func (f *feed) joinSession(getCursor func() (*wire.Cursor, error)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isJoined {
		return nil
	}
	cursor, err := getCursor()
	if err == nil {
		f.seekLocked(*cursor)
	}
	return err
}

// joinAtHead joins an open session after its latest event, unless the feed has already joined.
func (f *feed) joinAtHead() error {
	return f.joinSession(func() (*wire.Cursor, error) {
		return f.conn.options.Bridge.Sessions.GetHeadCursor(context.Background(), f.sessionID)
	})
}

// joinAfterResponse calls respond, and then joins at cursor. No event precedes the
// response, and no request that the response triggers finds the feed unjoined.
func (f *feed) joinAfterResponse(cursor wire.Cursor, respond func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	respond()
	f.seekLocked(cursor)
}

// startReplay replays the events after cursor, and then sends response.
func (f *feed) startReplay(cursor wire.Cursor, isHistory bool, response message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if response.id != nil {
		f.replay.responses = append(f.replay.responses, response)
	}
	f.replay.isHistory = isHistory
	f.seekLocked(cursor)
}

// trackPrompt calls submit and joins the session. If requestID is not nil, the
// turn's end is sent as the response to that request. The lock is held
// throughout, so that the reader cannot pass the end before the request is recorded.
func (f *feed) trackPrompt(requestID jsontext.Value, submit func() (*wire.PromptAccepted, error)) (*wire.PromptAccepted, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	accepted, err := submit()
	if err != nil {
		return nil, err
	}
	if !f.isJoined {
		f.seekLocked(accepted.Cursor)
	}
	switch {
	case requestID == nil:
	case accepted.Outcome != nil:
		f.enqueueLocked(outboxEntry{frame: buildPromptResponse(requestID, accepted.Outcome).appendTo(nil), promptRequestID: requestID.Clone()})
	default:
		f.prompts.addRequest(requestID, accepted.PromptID)
	}
	return accepted, nil
}

func (f *feed) findUnansweredPrompt(match func(promptRequest) bool) (promptID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for prompt := range f.prompts.listUnanswered() {
		if match(prompt) {
			return prompt.promptID
		}
	}
	return ""
}

func (f *feed) detachSession() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.detachLocked(errDetached)
}

// detachLocked stops the events, and fails the requests that wait for events with cause.
func (f *feed) detachLocked(cause error) {
	if !f.isJoined {
		return
	}
	f.outbox.failPromptResponses(cause)
	for _, response := range f.replay.responses {
		f.outbox.addEntry(outboxEntry{frame: jsonrpc.AppendError(nil, response.id, cause)})
	}
	for prompt := range f.prompts.listUnanswered() {
		f.outbox.addEntry(outboxEntry{frame: jsonrpc.AppendError(nil, prompt.requestID, cause)})
	}
	f.isJoined, f.needsSeek, f.replay, f.prompts = false, true, replayState{}, promptRequests{}
	f.wakeReaderLocked()
	f.signalProgressLocked()
}

func (f *feed) enqueueFrame(frame []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.enqueueLocked(outboxEntry{frame: frame})
}

func (f *feed) enqueueLocked(entry outboxEntry) {
	f.outbox.addEntry(entry)
	f.wakeReaderLocked()
}

// tryEnqueueResponse enqueues frame if the client expects it on this feed, given
// the operation's replyStream, and reports whether it did.
func (f *feed) tryEnqueueResponse(frame []byte, replyStream wire.ReplyStream) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	isExpected := f.reader != nil || replyStream == wire.OnSession && f.isJoined
	if isExpected {
		f.enqueueLocked(outboxEntry{frame: frame})
	}
	return isExpected
}

// enqueueAgentRequest enqueues a forwarded request, and returns a channel that
// is closed when the stream that carries it has ended.
func (f *feed) enqueueAgentRequest(frame []byte) (streamEnded <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reader == nil {
		closed := make(chan struct{})
		close(closed)
		return closed
	}
	f.enqueueLocked(outboxEntry{frame: frame, isAgentRequest: true})
	return f.reader.done
}

// waitUntilSent waits until the event eventID has been sent, no stream reads the feed, or ctx ends.
func (f *feed) waitUntilSent(ctx context.Context, eventID uint64) {
	for ctx.Err() == nil {
		f.mu.Lock()
		if f.reader == nil || !f.isJoined || f.position.LastEventID >= eventID {
			f.mu.Unlock()
			return
		}
		if f.progress == nil {
			f.progress = make(chan struct{})
		}
		progress := f.progress
		f.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

func (f *feed) signalProgressLocked() {
	if f.progress != nil {
		close(f.progress)
		f.progress = nil
	}
}
