package conformance

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// These callers are independent of the Go client, so that a bug which it shares with the daemon is
// detected.

type object = map[string]any

// reply is a response in REST's form. On /acp, a successful response has status 200.
type reply struct {
	status int
	body   object
}

type caller interface {
	call(op *wire.Operation, params object) reply
}

// newRequest builds an authenticated request. headers are pairs of name and value.
func newRequest(t *testing.T, verb, url, body string, headers ...string) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), verb, url, strings.NewReader(body))
	testutil.RequireNoError(t, err)
	request.Header.Set("Authorization", "Bearer "+testdaemon.Token)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	return request
}

func sendRequest(t *testing.T, request *http.Request) (reply, http.Header) {
	t.Helper()
	httpResponse, err := (&http.Client{Timeout: testutil.Timeout}).Do(request)
	testutil.RequireNoError(t, err)
	defer httpResponse.Body.Close()
	data, err := io.ReadAll(httpResponse.Body)
	testutil.RequireNoError(t, err)
	response := reply{httpResponse.StatusCode, object{}}
	if len(data) > 0 && wire.Unmarshal(data, &response.body) != nil {
		t.Fatalf("%s %s: status %d, and no JSON object: %.200s", request.Method, request.URL, httpResponse.StatusCode, data)
	}
	return response, httpResponse.Header
}

type restCaller struct {
	t             *testing.T
	url, clientID string
}

func (c *restCaller) call(op *wire.Operation, params object) reply {
	c.t.Helper()
	path, query, body := op.Path(), url.Values{}, object{}
	maps.Copy(body, params)
	for _, field := range op.Fields() {
		value, given := params[field.Name]
		if !given || field.In == wire.InBody {
			continue
		}
		if delete(body, field.Name); field.In == wire.InQuery {
			query.Set(field.Name, fmt.Sprint(value))
		}
		path = strings.Replace(path, "{"+field.Name+"}", url.PathEscape(fmt.Sprint(value)), 1)
	}
	text := ""
	if len(body) > 0 {
		text = string(wire.MustMarshal(body))
	}
	response, _ := sendRequest(c.t, newRequest(c.t, op.Verb(), c.url+path+"?"+query.Encode(), text, wire.HeaderClientID, c.clientID))
	if id, issued := response.body["clientId"].(string); issued && response.status == http.StatusOK {
		c.clientID = id
	}
	return response
}

// message is any JSON-RPC message.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
	Result jsontext.Value `json:"result"`
	Error  *wire.RPCError `json:"error"`
}

func (m message) toReply(t *testing.T) reply {
	response, body := reply{status: http.StatusOK}, m.Result
	if m.Error != nil {
		wireErr := wire.FromRPC(*m.Error)
		response.status, body = wireErr.Status, wire.MustMarshal(wireErr)
	}
	testutil.RequireNoError(t, wire.Unmarshal(body, &response.body))
	return response
}

func encodeRequest(id int, method string, params any) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, wire.MustMarshal(params))
}

// buildInitializeParams returns the params of initialize, with each of the daemon's options enabled.
func buildInitializeParams(capabilities object, options ...string) object {
	chosen := object{}
	for _, option := range options {
		chosen[option] = true
	}
	return object{"protocolVersion": 1, "clientCapabilities": capabilities, "_meta": object{"qwen": chosen}}
}

// postCaller is /acp over HTTP, with envelopes, so that responses arrive in the POST's body.
type postCaller struct {
	t                 *testing.T
	url, connectionID string
	callCount         int
}

func newPostCaller(t *testing.T, url string) *postCaller {
	response, header := sendRequest(t, newRequest(t, http.MethodPost, url+wire.PathACP, encodeRequest(0, wire.MethodInitialize, buildInitializeParams(nil, "envelopes"))))
	if response.body["result"] == nil {
		t.Fatalf("initialize: %+v", response)
	}
	return &postCaller{t: t, url: url + wire.PathACP, connectionID: header.Get(wire.HeaderConnectionID)}
}

func (c *postCaller) postMessage(body string) reply {
	c.t.Helper()
	response, _ := sendRequest(c.t, newRequest(c.t, http.MethodPost, c.url, body, wire.HeaderConnectionID, c.connectionID))
	if response.body["jsonrpc"] == nil {
		return response
	}
	var m message
	testutil.RequireNoError(c.t, wire.Unmarshal(wire.MustMarshal(response.body), &m))
	return m.toReply(c.t)
}

func (c *postCaller) call(op *wire.Operation, params object) reply {
	c.callCount++
	return c.postMessage(encodeRequest(c.callCount, op.Method, params))
}

// socket is /acp over a WebSocket.
type socket struct {
	t         *testing.T
	conn      *websocket.Conn
	callCount int
	// handleRequest returns the result for a request from the daemon.
	handleRequest func(sendRequest message) any
	// received holds the daemon's notifications and requests, unparsed.
	received []string
	// initialized is the result of initialize.
	initialized object
}

func newSocket(t *testing.T, url string, initializeParams object) *socket {
	conn, _, err := websocket.Dial(t.Context(), url+wire.PathACP, &websocket.DialOptions{HTTPHeader: newRequest(t, "", url, "").Header})
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	s := &socket{t: t, conn: conn}
	s.initialized = s.sendRequest(wire.MethodInitialize, initializeParams).body
	return s
}

func (s *socket) writeText(text string) {
	testutil.RequireNoError(s.t, s.conn.Write(s.t.Context(), websocket.MessageText, []byte(text)))
}

func (s *socket) readMessage() (m message) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testutil.Timeout)
	defer cancel()
	_, data, err := s.conn.Read(ctx)
	testutil.RequireNoError(s.t, err)
	if testutil.RequireNoError(s.t, wire.Unmarshal(data, &m)); m.Method != "" {
		s.received = append(s.received, string(data))
	}
	return m
}

// waitForResponse returns the next response.
func (s *socket) waitForResponse() message {
	s.t.Helper()
	for {
		if m := s.readMessage(); m.Method == "" {
			return m
		} else if m.ID != nil && s.handleRequest != nil {
			s.writeText(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, wire.MustMarshal(s.handleRequest(m))))
		}
	}
}

func (s *socket) sendRequest(method string, params any) reply {
	s.t.Helper()
	s.callCount++
	s.writeText(encodeRequest(s.callCount, method, params))
	return s.waitForResponse().toReply(s.t)
}

func (s *socket) call(op *wire.Operation, params object) reply {
	return s.sendRequest(op.Method, params)
}

func newCaller(t *testing.T, transport, url string) caller {
	switch transport {
	case wire.TransportREST:
		return &restCaller{t: t, url: url}
	case wire.TransportACPHTTP:
		return newPostCaller(t, url)
	}
	return newSocket(t, url, buildInitializeParams(nil, "envelopes"))
}

var transports = []string{wire.TransportREST, wire.TransportACPHTTP, wire.TransportACPWS}

func buildPromptParams(sessionID any, text string) object {
	return object{"sessionId": sessionID, "prompt": []object{{"type": "text", "text": text}}}
}
