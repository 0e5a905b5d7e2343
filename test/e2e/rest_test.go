//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// api speaks REST as a plain script would. Unlike package client, it never
// retries or reconnects, so it hides no failure.
type api struct{ url, token string }

type object = map[string]any

var httpClient = &http.Client{Transport: &http.Transport{ResponseHeaderTimeout: waitTimeout}}

func (a api) newRequest(method, path string, body io.Reader) *http.Request {
	request := must(http.NewRequest(method, a.url+path, body))
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", "application/json")
	return request
}

func (a api) getStatusCode(path string) (int, error) {
	response, err := httpClient.Do(a.newRequest(http.MethodGet, path, nil))
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// postJSON requires a successful status, and decodes the reply into result.
func (a api) postJSON(path string, body object, result any) {
	GinkgoHelper()
	response := must(httpClient.Do(a.newRequest(http.MethodPost, path, bytes.NewReader(must(json.Marshal(body))))))
	defer response.Body.Close()
	Expect(response).To(HaveHTTPStatus(http.StatusOK, http.StatusAccepted), "POST %s", path)
	Expect(json.NewDecoder(response.Body).Decode(result)).To(Succeed())
}

func (a api) createSession() string {
	GinkgoHelper()
	var session struct{ SessionID string }
	a.postJSON("/session", object{"sessionScope": "thread"}, &session)
	return session.SessionID
}

// submitPrompt starts a turn, and returns the cursor before its first event.
func (a api) submitPrompt(session, text string) wire.Cursor {
	GinkgoHelper()
	var cursor wire.Cursor
	a.postJSON("/session/"+session+"/prompt", object{"prompt": []object{{"type": "text", "text": text}}}, &cursor)
	return cursor
}

// startTurn submits a prompt and subscribes to its events.
func (a api) startTurn(session, text string) *stream {
	GinkgoHelper()
	return a.subscribeToEvents(session, a.submitPrompt(session, text))
}

// runTurn runs a whole turn, and returns the agent's text.
func (a api) runTurn(session, text string) string {
	GinkgoHelper()
	return a.startTurn(session, text).waitForAnswer()
}

func (a api) allowRequest(session, requestID string) {
	GinkgoHelper()
	a.postJSON("/session/"+session+"/permission/"+requestID, object{"outcome": object{"outcome": "selected", "optionId": "allow"}}, new(object))
}

// stream records one connection's events.
type stream struct {
	body     io.Closer
	events   recorder[event]
	comments atomic.Int64
}

type event struct {
	ID   uint64
	Type wire.EventType
	Data struct {
		RequestID, StopReason, Message string
		Update                         struct {
			SessionUpdate string
			Content       any
		}
	}
}

// getAgentText returns "" unless e is a chunk of the agent's answer.
func (e event) getAgentText() string {
	if content, ok := e.Data.Update.Content.(object); ok && e.Data.Update.SessionUpdate == "agent_message_chunk" {
		return fmt.Sprint(content["text"])
	}
	return ""
}

func (a api) subscribeToEvents(session string, from wire.Cursor) *stream {
	GinkgoHelper()
	request := a.newRequest(http.MethodGet, "/session/"+session+"/events", nil)
	request.Header.Set(wire.HeaderLastEventID, fmt.Sprint(from.LastEventID))
	request.Header.Set(wire.HeaderEventEpoch, from.Epoch)
	response := must(httpClient.Do(request))
	DeferCleanup(response.Body.Close)
	Expect(response).To(HaveHTTPStatus(http.StatusOK))
	s := &stream{body: response.Body}
	go s.events.readLines(response.Body, func(line string) (string, bool) {
		if strings.HasPrefix(line, ":") {
			s.comments.Add(1)
		}
		return strings.CutPrefix(line, "data: ")
	})
	return s
}

func (s *stream) waitForPermission() (requestID string) {
	GinkgoHelper()
	return s.events.waitForValue(func(e event) bool { return e.Type == wire.EventPermissionRequest }).Data.RequestID
}

// waitForAnswer waits for the turn to succeed with no event missing, closes the
// stream, and returns the agent's text.
func (s *stream) waitForAnswer() string {
	GinkgoHelper()
	end := s.events.waitForValue(func(e event) bool { return e.Type.EndsTurn() })
	Expect(s.body.Close()).To(Succeed())
	Expect(end.Data.StopReason).To(Equal(wire.StopEndTurn), end.Data.Message)
	var text strings.Builder
	var last uint64
	for _, e := range s.events.getValues() {
		Expect(e.Type).NotTo(Equal(wire.EventResyncRequired))
		if e.ID == 0 || e.ID > end.ID {
			continue
		}
		Expect(last).To(BeElementOf(uint64(0), e.ID-1), "ids should rise by one")
		last = e.ID
		text.WriteString(e.getAgentText())
	}
	return text.String()
}

// recorder collects the JSON values in the lines of a reader, until EOF.
type recorder[T any] struct {
	mu     sync.Mutex
	values []T
	ended  atomic.Bool
}

func (r *recorder[T]) readLines(source io.Reader, extractJSON func(line string) (string, bool)) {
	defer GinkgoRecover()
	defer r.ended.Store(true)
	lines := bufio.NewReader(source)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		if data, ok := extractJSON(line); ok {
			var value T
			Expect(json.Unmarshal([]byte(data), &value)).To(Succeed(), data)
			r.mu.Lock()
			r.values = append(r.values, value)
			r.mu.Unlock()
		}
	}
}

func (r *recorder[T]) getValues() []T { return r.getValuesFrom(0) }

func (r *recorder[T]) getValuesFrom(index int) []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.values[index:])
}

func (r *recorder[T]) waitForValue(matches func(T) bool) T {
	GinkgoHelper()
	return r.waitForValueFrom(0, matches)
}

// waitForValueFrom returns the first value at or after index that matches. It fails at once
// if the source ends without such a value.
func (r *recorder[T]) waitForValueFrom(index int, matches func(T) bool) (found T) {
	GinkgoHelper()
	Eventually(func() ([]T, error) {
		if ended, values := r.ended.Load(), r.getValuesFrom(index); !ended || slices.ContainsFunc(values, matches) {
			return values, nil
		}
		return nil, StopTrying("the stream ended").Attach("received", r.getValuesFrom(index))
	}).WithPolling(localPollInterval).Should(ContainElement(Satisfy(matches)))
	values := r.getValuesFrom(index)
	return values[slices.IndexFunc(values, matches)]
}
