//go:build conformance

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// agentSession is one session of the real agent.
type agentSession struct {
	*socket
	id any
}

func (s *server) openAgentSession(t *testing.T) agentSession {
	socket := newSocket(t, s.url, buildInitializeParams(nil))
	return agentSession{socket, socket.createSession()}
}

// runTurn runs a prompt, and returns every message that the client received during the turn.
func (c agentSession) runTurn(text string) string {
	c.t.Helper()
	c.received = nil
	if response := c.sendRequest(wire.Prompt.Method, buildPromptParams(c.id, text)); response.body["stopReason"] != wire.StopEndTurn {
		c.t.Fatalf("%s: %v", text, response)
	}
	return strings.Join(c.received, "\n")
}

func TestAgentsFileToolsKeepEachFormatThroughTheDaemon(t *testing.T) {
	t.Parallel()
	s := startQwend(t, "--approval-mode", "yolo")
	c := s.openAgentSession(t)
	prose := strings.Repeat("这是一个用中文写成的文件，我们希望它的内容不会因为修改而发生变化。\n", 20)
	gbk, err := simplifiedchinese.GBK.NewEncoder().String(prose)
	testutil.RequireNoError(t, err)
	filler := strings.Repeat(strings.Repeat("x", 99)+"\n", 90_000)
	for name, tc := range map[string]struct{ before, after string }{
		"plain.txt":         {"old\n", "é\n"},
		"windows.txt":       {"\uFEFFold\r\nb\r\n", "\uFEFFé\r\nb\r\n"},
		"utf16.txt":         {"\xff\xfeo\x00l\x00d\x00\n\x00", "\xff\xfe\xe9\x00\n\x00"},
		"gbk.txt":           {"old\n" + gbk, "\xa8\xa6\n" + gbk},
		"large.txt":         {"old\n" + filler, "é\n" + filler},
		"../beside.txt":     {"old\n", "é\n"},
		s.home + "/own.txt": {"old\n", "é\n"},
	} {
		path := name
		if !filepath.IsAbs(name) {
			path = filepath.Join(s.workspace, name)
		}
		testutil.WriteFile(t, path, tc.before)
		read := c.runTurn("@read " + path)
		edit := c.runTurn(fmt.Sprintf(`@tool edit {"file_path":%q,"old_string":"old","new_string":"é"}`, path))
		if actual, _ := os.ReadFile(path); string(actual) != tc.after {
			t.Errorf("%s became %.60q after\n%.900s\n%.1500s", name, actual, read, edit)
		}
	}
	if received := c.runTurn("@read " + s.workspace + "/gbk.txt"); !strings.Contains(received, "这是一个") {
		t.Errorf("the agent read %.900s", received)
	}
	if received := c.runTurn("@read /etc/passwd"); !strings.Contains(received, "root:") {
		t.Errorf("outside the daemon's directories, the agent read %.900s", received)
	}
	c.runTurn("@write " + s.workspace + "/new/directory/file.txt created")
	if actual, err := os.ReadFile(s.workspace + "/new/directory/file.txt"); !strings.HasPrefix(string(actual), "created") {
		t.Errorf("a new file holds %q, %v", actual, err)
	}
}

func TestAgentUsesWhatTheWorkspaceOperationsWrite(t *testing.T) {
	t.Parallel()
	s := startQwend(t)
	rest := &restCaller{t: t, url: s.url}
	getModelRequestBody := func() string {
		s.openAgentSession(t).runTurn("@pong")
		requests := s.model.Requests()
		return string(requests[len(requests)-1].Body)
	}
	const tool = `"name":"grep_search"`
	if !strings.Contains(getModelRequestBody(), tool) {
		t.Fatalf("the model is not offered %s", tool)
	}
	rest.call(wire.ToggleTool.Operation, object{"toolName": "grep_search", "enabled": false})
	for _, scope := range []string{wire.ScopeWorkspace, wire.ScopeGlobal} {
		rest.call(wire.WriteMemory.Operation, object{"scope": scope, "content": scope + "-note"})
		rest.call(wire.CreateSubagent.Operation, object{
			"scope": scope, "name": scope + "-helper", "description": "When: " + scope + " # says so\n---\nThe agent sends only the first line.", "systemPrompt": "Help with all things.",
		})
	}
	sent := getModelRequestBody()
	for _, expected := range []string{"workspace-note", "global-note", "workspace-helper", "When: global # says so"} {
		if !strings.Contains(sent, expected) {
			t.Errorf("the model was not sent %s", expected)
		}
	}
	if strings.Contains(sent, tool) {
		t.Errorf("the model is still offered %s", tool)
	}
}
