package conformance

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// TestMain lets the test binary also run as an agent; see runMirrorAgent.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "mirror") {
		runMirrorAgent()
		return
	}
	os.Exit(m.Run())
}

// runMirrorAgent simulates an agent with a newer protocol. It echoes each message in a
// notification, and adds an unknown member to each result.
func runMirrorAgent() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var m message
		if wire.Unmarshal(lines.Bytes(), &m) != nil || m.Method == "" {
			continue
		}
		result := `"stopReason":"end_turn"`
		switch m.Method {
		case wire.MethodInitialize:
			result = `"protocolVersion":1,"authMethods":[{"id":"key","name":"Key"}],"agentCapabilities":{"future":true}`
		case wire.CreateSession.Method:
			result = `"sessionId":"own"`
		}
		if m.Method != wire.MethodInitialize {
			fmt.Printf(`{"jsonrpc":"2.0","method":"_mirror/got","params":{"message":%s}}`+"\n", lines.Bytes())
		}
		if m.ID != nil {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{%s,"big":12345678901234567890}}`+"\n", m.ID, result)
		}
	}
}

// waitForMessage waits until a single message from the daemon contains all of substrings.
func (s *socket) waitForMessage(substrings ...string) {
	s.t.Helper()
	lacksSubstring := func(text string) bool {
		return slices.ContainsFunc(substrings, func(substring string) bool { return !strings.Contains(text, substring) })
	}
	for !slices.ContainsFunc(s.received, func(text string) bool { return !lacksSubstring(text) }) {
		s.readMessage()
	}
}

func (s *socket) createSession() any {
	s.t.Helper()
	response := s.sendRequest(wire.CreateSession.Method, object{"cwd": "/laptop", "mcpServers": []any{}})
	if response.body["sessionId"] == nil {
		s.t.Fatalf("session/new: %+v", response)
	}
	return response.body["sessionId"]
}

func TestUnknownMethodsAndMembersPassThrough(t *testing.T) {
	self, err := os.Executable()
	testutil.RequireNoError(t, err)
	s := newSocket(t, testdaemon.Start(t, testdaemon.Options{Agent: []string{self, "mirror"}}).URL, buildInitializeParams(nil))
	if s.initialized["big"] == nil || s.initialized["agentCapabilities"].(object)["future"] != true {
		t.Errorf("initialize = %v", s.initialized)
	}
	s.sendRequest(wire.Authenticate.Method, object{"methodId": "key"})
	s.waitForMessage(`"authenticate"`, `"methodId":"key"`)
	created := s.sendRequest(wire.CreateSession.Method, object{"cwd": "/", "mcpServers": []any{object{"command": "disallowed"}}, "future": 1})
	if s.waitForMessage(`"session/new"`, `"future":1`, `"mcpServers":[]`); created.body["big"] == nil {
		t.Errorf("session/new = %v", created)
	}
	for _, method := range []string{"session/future", "_vendor/method", wire.Prompt.Method} {
		s.writeText(fmt.Sprintf(`{"jsonrpc":"2.0","id":"mine","method":%q,"params":{"sessionId":%q,"n":98765432109876543210,"prompt":[{"type":"future"}],"_meta":{"a":1}}}`,
			method, created.body["sessionId"]))
		if response := s.waitForResponse(); !strings.Contains(string(response.Result), `"big":12345678901234567890`) || string(response.ID) != `"mine"` {
			t.Errorf("%s: actual %s, %v", method, response.Result, response.Error)
		}
		s.waitForMessage(`"`+method+`"`, `"sessionId":"own"`, `"n":98765432109876543210`, `{"type":"future"}`, `"a":1`)
	}
	for _, method := range []string{"qwen/control/session/close", "_qwen/control/session/close", "qwen/settings/set"} {
		if response := s.sendRequest(method, object{}); response.body["code"] != wire.CodeMethodNotFound {
			t.Errorf("%s: actual %v", method, response)
		}
	}
	s.writeText(`{"jsonrpc":"2.0","method":"_vendor/notice","params":{"x":1}}`)
	if s.waitForMessage(`"_vendor/notice"`, `"x":1`); strings.Contains(strings.Join(s.received, ""), "qwen/") {
		t.Errorf("a control method reached the agent: %q", s.received)
	}
}

func TestClientMCPServersReachTheAgentOnlyWhenAllowed(t *testing.T) {
	self, err := os.Executable()
	testutil.RequireNoError(t, err)
	s := newSocket(t, testdaemon.Start(t, testdaemon.Options{Agent: []string{self, "mirror"}, Flags: []string{"--allow-client-mcp"}}).URL, buildInitializeParams(nil))
	s.sendRequest(wire.CreateSession.Method, object{"cwd": "/", "mcpServers": []any{object{"command": "allowed"}}})
	s.waitForMessage(`"session/new"`, `"mcpServers":[{"command":"allowed"}]`)
}

func TestUnknownUpdatesAndNotificationsOfASessionReachItsClient(t *testing.T) {
	s := newSocket(t, testdaemon.Start(t, testdaemon.Options{}).URL, buildInitializeParams(nil))
	id := s.createSession()
	s.sendRequest(wire.Prompt.Method, buildPromptParams(id, "@update {\"sessionUpdate\":\"future\",\"n\":1.50}\n@notify _vendor/notice {\"x\":1}"))
	s.waitForMessage(`"session/update"`, `"sessionUpdate":"future"`, `"n":1.50`)
	s.waitForMessage(`"method":"_vendor/notice"`, `"x":1`, id.(string))
}

func TestAgentRequestsAreForwardedOnlyWhenClientOptsIn(t *testing.T) {
	d := testdaemon.Start(t, testdaemon.Options{Workspace: createSampleWorkspace(t)})
	reads, all := object{"fs": object{"readTextFile": true}}, object{"fs": object{"readTextFile": true, "writeTextFile": true}, "terminal": true}
	for name, tc := range map[string]struct {
		initializeParams object
		forwarded        []string
	}{
		"offer without opt-in": {buildInitializeParams(all), nil},
		"reads only":           {buildInitializeParams(reads, "forward"), []string{"fs/read_text_file"}},
		"everything":           {buildInitializeParams(all, "forward"), []string{"fs/read_text_file", "fs/write_text_file", "terminal/create"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, written := newSocket(t, d.URL, tc.initializeParams), filepath.Join(d.Workspace, name)
			var forwarded []string
			s.handleRequest = func(request message) any {
				forwarded = append(forwarded, request.Method)
				return object{"content": "from the client", "terminalId": "mine"}
			}
			s.sendRequest(wire.Prompt.Method, buildPromptParams(s.createSession(), fmt.Sprintf(
				"@call fs/read_text_file {\"path\":%q}\n@call fs/write_text_file {\"path\":%q,\"content\":\"x\"}\n@call terminal/create {\"command\":\"true\"}",
				filepath.Join(d.Workspace, "debug.log"), written)))
			if !slices.Equal(forwarded, tc.forwarded) {
				t.Errorf("forwarded %q, expected %q", forwarded, tc.forwarded)
			}
			if _, err := os.Stat(written); (err == nil) == slices.Contains(forwarded, "fs/write_text_file") {
				t.Errorf("the file in the workspace: %v", err)
			}
			s.waitForMessage("result: ", map[bool]string{true: "ignored", false: "from the client"}[forwarded == nil])
			s.waitForMessage("result: ", "terminalId")
		})
	}
}

func TestForwardedRequestFailsWhenClientDisconnects(t *testing.T) {
	d := testdaemon.Start(t, testdaemon.Options{Workspace: createSampleWorkspace(t)})
	s := newSocket(t, d.URL, buildInitializeParams(object{"fs": object{"readTextFile": true}}, "forward"))
	id, read := s.createSession(), "@call fs/read_text_file {\"path\":\"debug.log\"}\n"
	s.writeText(encodeRequest(9, wire.Prompt.Method, buildPromptParams(id, read+read)))
	s.waitForMessage(`"method":"fs/read_text_file"`)
	testutil.RequireNoError(t, s.conn.CloseNow())

	rest := &restCaller{t: t, url: d.URL}
	testutil.WaitUntil(t, "the turn ends", func() bool {
		return rest.call(wire.GetSessionStatus.Operation, object{"sessionId": id}).body["hasActivePrompt"] == false
	})
	history := string(wire.MustMarshal(rest.call(wire.LoadSession.Operation, object{"sessionId": id}).body))
	if strings.Count(history, "error: ") != 2 || !strings.Contains(history, wire.CodeClientGone) {
		t.Errorf("expected two errors, and no fallback to the workspace's file: %s", history)
	}
}
