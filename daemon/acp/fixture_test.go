package acp_test

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/daemon"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// The params of initialize for each kind of client.
const (
	standardClient = `{}`
	cursorClient   = `{"_meta":{"qwen":{"cursors":true}}}`
	qwenSDKClient  = `{"clientInfo":{"name":"qwen-code-sdk","version":"1"}}`
	envelopeClient = `{"_meta":{"qwen":{"envelopes":true}}}`
)

const sessionID = "0b0e7a52-6f0e-4d53-9d0c-5a7c3c1f2e11"

// fixture is a daemon with a fake agent, an in-memory network and a fake clock.
type fixture struct {
	t         *testing.T
	transport rawclient.Transport
	bridge    *bridge.Bridge
	agent     *fakeagent.Agent
	channel   *settingDelayChannel
	target    rawclient.Target
}

// runOnBothTransports runs test in a synctest bubble over Streamable HTTP and over WebSocket.
func runOnBothTransports(t *testing.T, test func(*testing.T, *fixture)) {
	for _, transport := range []rawclient.Transport{rawclient.HTTP, rawclient.WebSocket} {
		t.Run(string(transport), func(t *testing.T) { runOnTransport(t, transport, test) })
	}
}

func runOnTransport(t *testing.T, transport rawclient.Transport, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, transport: transport, agent: fakeagent.New(fakeagent.Options{}), channel: new(settingDelayChannel)}
		bridgeOptions := bridge.DefaultOptions()
		bridgeOptions.StateDir, bridgeOptions.Workspace.Dir = t.TempDir(), t.TempDir()
		bridgeOptions.Adapter, bridgeOptions.Logger = qwen.Adapter{}, slog.New(slog.DiscardHandler)
		bridgeOptions.Agent = func() (_ agent.Channel, err error) {
			f.channel.Channel, err = f.agent.Start()
			return f.channel, err
		}
		f.bridge = testutil.Must(bridge.New(bridgeOptions))

		options := daemon.DefaultOptions()
		options.Bridge, options.Token, options.Logger = f.bridge, new(daemon.Token), bridgeOptions.Logger
		testutil.RequireNoError(t, options.Token.SetHash(bearer.HashToken("token")))
		server := daemon.New(options)
		f.target = rawclient.Target{URL: "http://example.com", Token: "token", HTTP: httptest.NewTestServer(t, server).Client()}
		t.Cleanup(func() {
			testutil.RequireNoError(t, f.bridge.Close(context.Background()))
			server.Close()
		})
		test(t, f)
	})
}

// settingDelayChannel is an agent that can be made to leave settings unanswered.
type settingDelayChannel struct {
	agent.Channel
	mu         sync.Mutex
	isDelaying bool
	delayed    []byte
}

func (c *settingDelayChannel) Write(data []byte) (int, error) {
	c.mu.Lock()
	isDelayed := c.isDelaying && bytes.Contains(data, []byte(`"session/set_`))
	if isDelayed {
		c.delayed = append(c.delayed, data...)
	}
	c.mu.Unlock()
	if isDelayed {
		return len(data), nil
	}
	return c.Channel.Write(data)
}

func (c *settingDelayChannel) setDelaying(isDelaying bool) {
	c.mu.Lock()
	delayed := c.delayed
	c.isDelaying, c.delayed = isDelaying, nil
	c.mu.Unlock()
	if delayed != nil {
		testutil.Must(c.Channel.Write(delayed))
	}
}

// testClient is an /acp client that collects every message from all of its streams.
type testClient struct {
	*fixture
	socket       *websocket.Conn
	connectionID string
	// closeSessionStream disconnects the HTTP stream of the session.
	closeSessionStream func()

	mu       sync.Mutex
	received []jsontext.Value
}

func (f *fixture) connectClient(initializeParams string) *testClient {
	c := &testClient{fixture: f}
	initialize := rawclient.EncodeRequest("initialize", wire.MethodInitialize, jsontext.Value(initializeParams))
	if f.transport == rawclient.HTTP {
		c.connectionID = testutil.Must(f.target.Call(f.t.Context(), http.MethodPost, wire.PathACP, initialize, nil)).Get(wire.HeaderConnectionID)
		c.openStream()
		return c
	}
	socket, _, err := websocket.Dial(f.t.Context(), f.target.URL+wire.PathACP, &websocket.DialOptions{
		HTTPClient: f.target.HTTP, HTTPHeader: http.Header{"Authorization": {"Bearer " + f.target.Token}},
	})
	testutil.RequireNoError(f.t, err)
	c.socket = socket
	socket.SetReadLimit(-1)
	go c.collectMessages(func() ([]byte, error) {
		_, data, err := socket.Read(f.t.Context())
		return data, err
	})
	c.sendMessage(initialize)
	c.takeMessages()
	return c
}

// createSession connects a client that creates the session and receives its events.
func (f *fixture) createSession(initializeParams string) *testClient {
	c := f.connectClient(initializeParams)
	c.sendRequest("new", wire.CreateSession.Method, `{}`)
	c.openSessionStream()
	c.takeMessages()
	return c
}

// joinSession connects a client that joins the session with method, which is session/load or session/resume.
func (f *fixture) joinSession(initializeParams, method string) *testClient {
	c := f.connectClient(initializeParams)
	c.openSessionStream()
	c.sendRequest("join", method, `{}`)
	return c
}

func (c *testClient) openSessionStream(headers ...string) {
	if c.socket == nil {
		c.closeSessionStream = c.openStream(append(headers, wire.HeaderSessionID, sessionID)...)
	}
}

func (c *testClient) openStream(headers ...string) (closeStream func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	stream := testutil.Must(c.target.OpenStream(ctx, wire.PathACP, append(headers, wire.HeaderConnectionID, c.connectionID)...))
	go c.collectMessages(func() ([]byte, error) {
		_, data, err := stream.Next()
		return data, err
	})
	return cancel
}

func (c *testClient) collectMessages(read func() ([]byte, error)) {
	for data, err := read(); err == nil; data, err = read() {
		c.addMessage(data)
	}
}

func (c *testClient) addMessage(data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, bytes.TrimSpace(data))
}

// sendMessage sends message, and waits until the daemon and the agent are idle.
func (c *testClient) sendMessage(message string) {
	defer synctest.Wait()
	if c.socket != nil {
		testutil.RequireNoError(c.t, c.socket.Write(c.t.Context(), websocket.MessageText, []byte(message)))
		return
	}
	go func() {
		var inlineResponse jsontext.Value // It stays empty after a 202.
		if _, err := c.target.Call(c.t.Context(), http.MethodPost, wire.PathACP, message, &inlineResponse, wire.HeaderConnectionID, c.connectionID); err == nil {
			c.addMessage(inlineResponse)
		}
	}()
}

// sendRequest sends a request for the session or, if id is empty, a notification.
func (c *testClient) sendRequest(id, method, params string) {
	c.sendMessage(rawclient.EncodeRequest(id, method, jsonedit.Set(jsontext.Value(params), wire.MustMarshal(sessionID), "sessionId")))
}

func (c *testClient) sendPrompt(id, script string) {
	c.sendRequest(id, wire.Prompt.Method, `{"prompt":[`+string(wire.TextBlock(script))+`]}`)
}

func (c *testClient) respondTo(request jsontext.Value, result string) {
	c.sendMessage(string(jsonrpc.AppendResult(nil, jsonedit.Get(request, "id"), jsontext.Value(result))))
}

// takeMessages waits until the daemon is idle, and returns the messages received since the last call.
func (c *testClient) takeMessages() []jsontext.Value {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	messages := c.received
	c.received = nil
	return messages
}

// expectMessages checks the summaries of the messages that takeMessages returns.
func (c *testClient) expectMessages(expected ...string) []jsontext.Value {
	c.t.Helper()
	messages := c.takeMessages()
	var actual []string
	for _, message := range messages {
		actual = append(actual, summarizeMessage(message))
	}
	if !slices.Equal(actual, expected) {
		c.t.Fatalf("messages = %q, expected %q", actual, expected)
	}
	return messages
}

// summarizeMessage returns a message's kind or response id, followed by its text, stop reason or error code.
func summarizeMessage(message jsontext.Value) string {
	var parts []string
	appendStrings := func(paths ...string) {
		for _, path := range paths {
			if value := jsonedit.String(message, strings.Split(path, ".")...); value != "" {
				parts = append(parts, value)
			}
		}
	}
	switch jsonedit.String(message, "method") {
	case "":
		appendStrings("id", "result.stopReason", "error.data.code")
	case wire.MethodUpdate:
		appendStrings("params.update.sessionUpdate", "params.update.content.text", "params.update.title")
	default:
		appendStrings("method", "params.kind", "params.event.type")
	}
	return strings.Join(parts, " ")
}

func expectJSON(t *testing.T, message jsontext.Value, path, expected string) {
	t.Helper()
	testutil.ExpectEqual(t, fmt.Sprintf("%s of %.200s", path, message), string(jsonedit.Get(message, strings.Split(path, ".")...)), expected)
}
