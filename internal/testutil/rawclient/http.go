// Package rawclient implements the daemon's three transports for tests. Unlike package client, it
// does not retry, reconnect, reorder or deduplicate, so a test observes exactly what the daemon
// sent.
package rawclient

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Target is a daemon's address and token.
type Target struct {
	URL, Token string
	// HTTP is http.DefaultClient if nil.
	HTTP *http.Client
}

// Do sends a request with the token. The body is nil, a string or a value to
// encode. Headers are pairs of name and value; an empty value removes one.
func (t Target) Do(ctx context.Context, method, path string, body any, headers ...string) (*http.Response, error) {
	var data []byte
	if text, ok := body.(string); ok {
		data = []byte(text)
	} else if body != nil {
		data = wire.MustMarshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, t.URL+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header = t.buildHeader(headers...)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return cmp.Or(t.HTTP, http.DefaultClient).Do(request)
}

func (t Target) buildHeader(pairs ...string) http.Header {
	header := http.Header{"Authorization": {"Bearer " + t.Token}, "Content-Type": {"application/json"}}
	for i := 0; i < len(pairs); i += 2 {
		if header.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			header.Del(pairs[i])
		}
	}
	return header
}

// Call is Do for a JSON response, which it decodes into result unless result is nil. An error
// status is returned as a *wire.Error.
func (t Target) Call(ctx context.Context, method, path string, body, result any, headers ...string) (http.Header, error) {
	response, err := t.Do(ctx, method, path, body, headers...)
	if err != nil {
		return nil, err
	}
	return response.Header, decodeResponse(response, result)
}

func decodeResponse(response *http.Response, result any) error {
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusBadRequest:
		rejection := &wire.Error{Status: response.StatusCode}
		if wire.Unmarshal(data, rejection) != nil {
			rejection.Message = string(data)
		}
		return rejection
	case result != nil:
		return wire.Unmarshal(data, result)
	}
	return nil
}

// CreateSession starts a session over REST.
func (t Target) CreateSession(ctx context.Context) (session wire.Session, err error) {
	_, err = t.Call(ctx, http.MethodPost, "/session", wire.CreateSessionParams{Scope: wire.ScopeThread}, &session)
	return session, err
}

// EventStream is a response of server-sent events.
type EventStream struct {
	Header http.Header
	// HeartbeatCount is the number of SSE comments that Next has skipped.
	HeartbeatCount int

	body  io.Closer
	lines *bufio.Reader
}

// OpenStream opens an event stream.
func (t Target) OpenStream(ctx context.Context, path string, headers ...string) (*EventStream, error) {
	response, err := t.Do(ctx, http.MethodGet, path, nil, append([]string{"Accept", "text/event-stream"}, headers...)...)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, decodeResponse(response, nil)
	}
	return &EventStream{Header: response.Header, body: response.Body, lines: bufio.NewReaderSize(response.Body, 16<<10)}, nil
}

// Next returns the ID (zero if absent) and data of the next complete event.
func (s *EventStream) Next() (id uint64, data []byte, err error) {
	for {
		line, err := s.lines.ReadBytes('\n')
		if err != nil {
			return 0, nil, err
		}
		name, value, _ := bytes.Cut(line[:len(line)-1], []byte(": "))
		switch {
		case len(line) == 1 && data != nil:
			return id, data, nil
		case line[0] == ':':
			s.HeartbeatCount++
		case string(name) == "data":
			data = value
		case string(name) == "id":
			if id, err = strconv.ParseUint(string(value), 10, 64); err != nil {
				return 0, nil, err
			}
		}
	}
}

// Close closes the stream.
func (s *EventStream) Close() { _ = s.body.Close() }
