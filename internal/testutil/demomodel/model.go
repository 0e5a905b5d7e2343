// Package demomodel is a mock model that needs no network, so that the demo and
// the tests can run the real agent. The request's path selects the protocol:
// Anthropic for .../messages, Gemini for ...:generateContent and
// ...:streamGenerateContent, and otherwise OpenAI.
//
// The last directive in the user's message determines the response:
//
//	@pong               the word "pong"
//	@stream N GAP_MS    N chunks "w0 ", "w1 ", ...
//	@think              a thought, then "pong"
//	@big KIB            one large chunk
//	@history            the user's earlier prompts, one on each line
//	@write PATH TEXT    a call of the write_file tool
//	@read PATH          a call of the read_file tool
//	@shell COMMAND      a call of the shell tool
//	@tool NAME JSON     a call of any tool
//	@fail STATUS        an HTTP error
//
// The response to a tool's result is "tool said: " and that result. The
// response to a message with no directive is [Greeting].
package demomodel

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Name is the model's name in its list of models. Requests may use any name.
const Name = "demo"

// The token counts that every response reports.
const inputTokens, outputTokens = 10, 5

type object = map[string]any

// protocol decodes the requests and encodes the responses of one API.
type protocol interface {
	// decodeRequest sets the fields of request from its Path and Body.
	decodeRequest(request *Request) error
	// buildResponse returns the body of a non-streaming response.
	buildResponse(request Request, text string) object
	writeStream(stream *eventStream, request Request, response scriptedResponse)
}

// Model is the model's HTTP endpoint, under any base path. The zero value is ready for use.
type Model struct {
	// DiscardRequests keeps a long-lived server from accumulating requests.
	DiscardRequests bool

	toolCallCount atomic.Int64
	mu            sync.Mutex
	requests      []Request
}

// Requests returns the generation requests received so far, oldest first.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// ServeHTTP treats a POST as a generation request, and answers any other method with the list of models.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		writeJSON(w, http.StatusOK, object{"data": []object{{"id": Name}}})
		return
	}
	api := selectProtocol(r.URL.Path)
	request, err := readRequest(r, api)
	if err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	if !m.DiscardRequests {
		m.mu.Lock()
		m.requests = append(m.requests, request)
		m.mu.Unlock()
	}
	response, err := runScript(request)
	switch {
	case err != nil:
		writeError(w, http.StatusBadRequest, err.Error())
	case response.errorStatus != 0:
		writeError(w, response.errorStatus, "scripted failure")
	case request.Stream:
		if response.toolName != "" {
			response.toolCallID = fmt.Sprint("call_", m.toolCallCount.Add(1))
		}
		w.Header().Set("Content-Type", "text/event-stream")
		api.writeStream(&eventStream{writer: w, canceled: r.Context().Done()}, request, response)
	default:
		// Only the agent's auxiliary requests, such as for a title, are not streamed.
		writeJSON(w, http.StatusOK, api.buildResponse(request, pong))
	}
}

func selectProtocol(path string) protocol {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return anthropicProtocol{}
	case strings.HasSuffix(path, ":generateContent"), strings.HasSuffix(path, geminiStreamSuffix):
		return geminiProtocol{}
	}
	return openAIProtocol{}
}

// eventStream writes server-sent events. It ignores write errors, since a disconnect closes canceled.
type eventStream struct {
	writer   http.ResponseWriter
	canceled <-chan struct{}
}

// writeEvent writes data as one event, whose name is data["type"] if that is set.
func (s *eventStream) writeEvent(data object) {
	if name, isNamed := data["type"]; isNamed {
		_, _ = fmt.Fprintf(s.writer, "event: %s\n", name)
	}
	encoded, _ := json.Marshal(data) // Maps of strings and numbers always encode.
	_, _ = fmt.Fprintf(s.writer, "data: %s\n\n", encoded)
}

// writeChunks writes buildEvent(chunk) for each chunk of response, until the client disconnects.
func (s *eventStream) writeChunks(response scriptedResponse, buildEvent func(chunk string) object) {
	for _, chunk := range response.chunks {
		s.writeEvent(buildEvent(chunk))
		if response.chunkInterval == 0 {
			continue
		}
		_ = http.NewResponseController(s.writer).Flush()
		select {
		case <-time.After(response.chunkInterval):
		case <-s.canceled:
			return
		}
	}
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, object{"error": object{"message": message}})
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
