//go:build bench && linux

package bench

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"uuid"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// The client parses as little as possible, so that it takes little CPU time from the servers.

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

func sendRequest(ctx context.Context, method, url, body string, headers ...string) (*http.Response, error) {
	r := testutil.Must(http.NewRequestWithContext(ctx, method, url, strings.NewReader(body)))
	headers = append([]string{"Authorization", "Bearer " + testdaemon.Token, "Content-Type", "application/json"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := httpClient.Do(r)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, fmt.Errorf("%s %s: %s: %s", method, url, response.Status, testutil.Must(io.ReadAll(response.Body)))
	}
	return response, err
}

func fetchBody(ctx context.Context, method, url, body string, headers ...string) ([]byte, error) {
	response, err := sendRequest(ctx, method, url, body, headers...)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// streamCounter counts the messages of one subscriber.
type streamCounter struct {
	changed chan struct{}

	mu           sync.Mutex
	chunkCount   int
	turnEndCount int
	sessionID    string
	latencies    []float64 // In µs; collected unless nil.
	err          error
}

func newStreamCounter() *streamCounter { return &streamCounter{changed: make(chan struct{}, 1)} }

// recordMessage counts message. If more is true, further input is buffered, so the waiter is not
// woken yet.
func (t *streamCounter) recordMessage(message []byte, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch head := message[:min(len(message), 400)]; {
	case bytes.Contains(head, []byte(numberedChunkStart)):
		t.recordNumberedChunks(message)
	case bytes.Contains(head, []byte(`"text":""`)): // Qwen Code sends an empty chunk before it calls the model.
	case bytes.Contains(head, []byte(`"agent_message_chunk"`)):
		t.chunkCount++
	case bytes.Contains(head, []byte(`"stopReason"`)) && !bytes.Contains(head, []byte(`"_qwen/notify"`)):
		t.turnEndCount++
	case bytes.Contains(head, []byte(`"error"`)), bytes.Contains(head, []byte(`"client_evicted"`)):
		t.err = fmt.Errorf("the server returned %s", head)
	case t.sessionID == "" && bytes.Contains(message, []byte(`"result"`)):
		var reply struct {
			Result wire.SessionRef `json:"result"`
		}
		_ = wire.Unmarshal(message, &reply) // Other replies have no session.
		t.sessionID = reply.Result.SessionID
	}
	if !more {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

const numberedChunkStart = `"text":"chunk `

// recordNumberedChunks counts the agent's chunks in message. qwen serve merges
// consecutive chunks into one event, so there may be several.
func (t *streamCounter) recordNumberedChunks(message []byte) {
	_, text, _ := bytes.Cut(message, []byte(`"text":"`))
	for line := range bytes.SplitSeq(text, []byte(`\n`)) {
		if !bytes.HasPrefix(line, []byte("chunk ")) {
			return
		}
		if t.chunkCount++; t.latencies != nil {
			chunk, _ := fakeagent.ParseChunk(string(line))
			t.latencies = append(t.latencies, toMicroseconds(time.Since(chunk.SentAt)))
		}
	}
}

func (t *streamCounter) waitUntil(done func() bool) {
	timeout := time.NewTimer(testutil.Timeout)
	defer timeout.Stop()
	for {
		t.mu.Lock()
		ok, err, chunks := done(), t.err, t.chunkCount
		t.mu.Unlock()
		if panicOnError(err); ok {
			return
		}
		select {
		case <-t.changed:
		case <-timeout.C:
			panic(fmt.Errorf("the stream timed out after %d chunks", chunks))
		}
	}
}

// readEventStream opens the SSE stream at url, and counts its messages in the background.
func (t *streamCounter) readEventStream(ctx context.Context, url string, headers ...string) {
	body := testutil.Must(sendRequest(ctx, http.MethodGet, url, "", append(headers, "Accept", "text/event-stream")...)).Body
	go func() {
		defer body.Close()
		t.readLines(body, "data:")
	}()
}

func (t *streamCounter) readLines(source io.Reader, prefix string) {
	lines := bufio.NewReaderSize(source, 1<<20)
	for {
		// A line longer than the buffer arrives in fragments, and only the first is classified.
		line, err := lines.ReadSlice('\n')
		if err != nil && len(line) == 0 {
			return
		}
		message, found := bytes.CutPrefix(line, []byte(prefix))
		if !found {
			message = nil
		}
		if found || lines.Buffered() == 0 {
			t.recordMessage(message, lines.Buffered() > 0)
		}
	}
}

// session is a client and its own session.
type session struct {
	*streamCounter
	id   string
	send func(prompt string)
	// subscribe adds a subscriber, where the transport has more than one.
	subscribe                       func(headers ...string) *streamCounter
	promptCount, expectedChunkCount int
}

// runTurn runs a script, and waits for its chunks and its end.
func (s *session) runTurn(script string, chunks int) {
	s.promptCount, s.expectedChunkCount = s.promptCount+1, s.expectedChunkCount+chunks
	s.send(fmt.Sprintf(`"prompt":[%s]`, wire.TextBlock(script)))
	s.waitUntil(func() bool { return s.turnEndCount >= s.promptCount && s.chunkCount >= s.expectedChunkCount })
}

func (s *session) streamChunks(chunks int) { s.runTurn(fmt.Sprint("@chunks ", chunks), chunks) }

// replayHistory reads all of the session's chunks again.
func (s *session) replayHistory() {
	subscriber := s.subscribe("Last-Event-ID", "0")
	subscriber.waitUntil(func() bool { return subscriber.chunkCount >= s.expectedChunkCount })
}

// A transport opens a session that lives until ctx ends.
type transport func(context.Context, *server) *session

func dialREST(ctx context.Context, target *server) *session {
	var created wire.SessionRef
	retryUntilSuccess(func() error { // qwen serve answers 503 while it boots.
		body, err := fetchBody(ctx, http.MethodPost, target.url+"/session", `{"sessionScope":"thread"}`)
		if err != nil {
			return err
		}
		return wire.Unmarshal(body, &created)
	})
	base := target.url + "/session/" + created.SessionID
	s := &session{id: created.SessionID, send: func(prompt string) { testutil.Must(fetchBody(ctx, http.MethodPost, base+"/prompt", "{"+prompt+"}")) }}
	s.subscribe = func(headers ...string) *streamCounter {
		t := newStreamCounter()
		t.readEventStream(ctx, base+"/events?maxQueued=2048", headers...)
		return t
	}
	s.streamCounter = s.subscribe()
	return s
}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":1,"clientCapabilities":{}}}`

var requestIDs atomic.Int64

func encodeRequest(method, members string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, requestIDs.Add(1), method, members)
}

// openACP creates a session on an initialized connection whose messages go to t.
func openACP(t *streamCounter, cwd string, send func(message string)) *session {
	send(encodeRequest("session/new", fmt.Sprintf(`"cwd":%q,"mcpServers":[]`, cwd)))
	s := &session{streamCounter: t}
	t.waitUntil(func() bool { s.id = t.sessionID; return s.id != "" })
	s.send = func(prompt string) {
		send(encodeRequest("session/prompt", fmt.Sprintf(`"sessionId":%q,%s`, s.id, prompt)))
	}
	return s
}

func initializeHTTP(ctx context.Context, target *server) (connectionID string) {
	retryUntilSuccess(func() error {
		response, err := sendRequest(ctx, http.MethodPost, target.url+wire.PathACP, initialize)
		if err == nil {
			connectionID = response.Header.Get(wire.HeaderConnectionID)
			err = response.Body.Close()
		}
		return err
	})
	return connectionID
}

func dialHTTP(ctx context.Context, target *server) *session {
	t, url, connection := newStreamCounter(), target.url+wire.PathACP, initializeHTTP(ctx, target)
	t.readEventStream(ctx, url, wire.HeaderConnectionID, connection)
	s := openACP(t, target.workspace, func(message string) {
		testutil.Must(fetchBody(ctx, http.MethodPost, url, message, wire.HeaderConnectionID, connection))
	})
	t.readEventStream(ctx, url, wire.HeaderConnectionID, connection, wire.HeaderSessionID, s.id)
	return s
}

// dialSocket opens and initializes a WebSocket whose messages go to t, and returns its send function.
func dialSocket(ctx context.Context, target *server, t *streamCounter) (send func(string)) {
	initializeHTTP(ctx, target) // This waits until the server has started.
	socket, _, err := websocket.Dial(ctx, target.url+wire.PathACP, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testdaemon.Token}}})
	panicOnError(err)
	socket.SetReadLimit(-1)
	context.AfterFunc(ctx, func() { _ = socket.CloseNow() })
	send = func(message string) {
		panicOnError(socket.Write(context.Background(), websocket.MessageText, []byte(message)))
	}
	send(initialize)
	_, _, err = socket.Read(ctx)
	panicOnError(err)
	go func() {
		for message := new(bytes.Buffer); ; message.Reset() {
			_, reader, err := socket.Reader(context.Background())
			if err != nil {
				return
			}
			_, _ = message.ReadFrom(reader) // The next read reports a failure.
			t.recordMessage(message.Bytes(), false)
		}
	}()
	return send
}

func dialWebSocket(ctx context.Context, target *server) *session {
	t := newStreamCounter()
	return openACP(t, target.workspace, dialSocket(ctx, target, t))
}

// dialRelay connects to sandbox-agent or the floor, which send all agent output on one stream.
func dialRelay(ctx context.Context, target *server) *session {
	url := target.url + "/v1/acp/" + uuid.New().String()
	send := func(message string) { testutil.Must(fetchBody(ctx, http.MethodPost, url+"?agent=cursor", message)) }
	subscribe := func(headers ...string) *streamCounter {
		t := newStreamCounter()
		t.readEventStream(ctx, url, headers...)
		return t
	}
	send(initialize)
	s := openACP(subscribe(), target.workspace, send)
	s.subscribe = subscribe
	return s
}
