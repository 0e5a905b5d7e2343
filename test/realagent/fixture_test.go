//go:build conformance

package realagent

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// stepTimeout bounds a step that may include a cold start of the agent.
const stepTimeout = 3 * testutil.Timeout

// anyTool in approvedTools approves every tool.
const anyTool = "*"

// fixture is a daemon with its model and a client.
type fixture struct {
	*testdaemon.Fixture
	model  *demomodel.Model
	key    string
	client *client.Client
	// approvedTools are the tools that tryTurn approves besides agent and skill.
	approvedTools []string
}

// newFixture starts a daemon. It runs the latest Qwen Code unless options.Agent is set.
func newFixture(t *testing.T, options testdaemon.Options) *fixture {
	t.Helper()
	f := &fixture{model: new(demomodel.Model), key: "sk-" + rand.Text()}
	server := httptest.NewServer(f.model)
	t.Cleanup(server.Close)
	if options.Agent == nil {
		options.Agent = []string{}
	}
	options.Flags = append([]string{"--model", "demo", "--model-base-url", server.URL + "/v1", "--initialize-timeout-ms", "120000"}, options.Flags...)
	options.Env = append([]string{"QWEND_MODEL_API_KEY=" + f.key + "\n", "XDG_CACHE_HOME=" + testutil.Must(filepath.Abs("../../bin/test/cache"))}, options.Env...)
	f.Fixture = testdaemon.NewFixture(t, options)
	f.client = client.New(client.NewREST(client.Config{Resolver: client.Static(f.URL, testdaemon.Token)}))
	t.Cleanup(func() { f.client.Close() })
	return f
}

// runOnEachVersion runs test with the command of the latest and of the oldest supported Qwen Code.
func runOnEachVersion(t *testing.T, test func(t *testing.T, agent []string)) {
	for version, dir := range map[string]string{"latest": "@qwen-code/qwen-code", "oldest": "qwen-code-oldest"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			program := filepath.Join(t.TempDir(), "qwen")
			testutil.RequireNoError(t, os.Symlink(testutil.Must(filepath.Abs("../../bin/node_modules/"+dir+"/cli-entry.js")), program))
			test(t, []string{program, "--acp"})
		})
	}
}

func newContext(t *testing.T) context.Context { return testutil.NewContext(t, stepTimeout) }

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		testutil.WriteFile(t, filepath.Join(dir, name), text)
	}
}

func isExisting(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// createSession returns the id of a new session. An empty mode selects the workspace's default.
func (f *fixture) createSession(t *testing.T, mode string) string {
	t.Helper()
	session, err := f.client.CreateSession(newContext(t), wire.CreateSessionParams{Scope: "thread", ApprovalMode: mode})
	testutil.RequireNoError(t, err)
	return session.SessionID
}

// tryTurn runs a turn and returns the agent's text. It calls answerPermissionRequest for each request.
func (f *fixture) tryTurn(t *testing.T, sessionID, prompt string) (string, error) {
	t.Helper()
	var reply strings.Builder
	for event, err := range f.client.Turn(newContext(t), client.Text(sessionID, prompt)) {
		if err != nil {
			return reply.String(), err
		}
		if text, ok := client.AgentText(event); ok {
			reply.WriteString(text)
		}
		if event.Type == wire.EventPermissionRequest {
			f.answerPermissionRequest(t, sessionID, event)
		}
	}
	return reply.String(), nil
}

// answerPermissionRequest approves the tools agent and skill and those in approvedTools, and denies any other.
func (f *fixture) answerPermissionRequest(t *testing.T, sessionID string, event wire.Event) {
	t.Helper()
	request := wire.Payload[wire.PermissionRequest](&event)
	kind := "reject_once"
	for _, tool := range append(f.approvedTools, "agent", "skill") {
		if tool == anyTool || strings.Contains(string(request.ToolCall), `"toolName":"`+tool+`"`) {
			kind = "allow_once"
		}
	}
	vote := wire.VoteParams{SessionID: sessionID, RequestID: request.RequestID}
	for _, option := range request.Options {
		if option.Kind == kind {
			vote.Outcome.Outcome, vote.Outcome.OptionID = "selected", option.OptionID
		}
	}
	testutil.RequireNoError(t, f.client.VoteInSession(newContext(t), vote))
}

// runTurn is tryTurn for a turn that must succeed.
func (f *fixture) runTurn(t *testing.T, sessionID, prompt string) string {
	t.Helper()
	reply, err := f.tryTurn(t, sessionID, prompt)
	if err != nil {
		t.Fatalf("%s: %v", prompt, err)
	}
	return reply
}

// waitForEvent returns the first event after the cursor that has one of the types.
func (f *fixture) waitForEvent(t *testing.T, sessionID string, after wire.Cursor, types ...wire.EventType) wire.Event {
	t.Helper()
	for event, err := range f.client.Events(newContext(t), sessionID, client.SubscribeOptions{Cursor: &after}) {
		testutil.RequireNoError(t, err)
		if slices.Contains(types, event.Type) {
			return event
		}
	}
	t.Fatalf("the stream ended with no %v", types)
	return wire.Event{}
}

func (f *fixture) waitForTurnEnd(t *testing.T, sessionID string, after wire.Cursor) wire.TurnEnd {
	t.Helper()
	return wire.Payload[wire.TurnEnd](new(f.waitForEvent(t, sessionID, after, wire.EventTurnComplete, wire.EventTurnError)))
}

func (f *fixture) getLastRequest() demomodel.Request {
	requests := f.model.Requests()
	return requests[len(requests)-1]
}

func (f *fixture) getActivity(t *testing.T) (activity wire.Activity) {
	t.Helper()
	response, err := http.Get(f.AdminURL + "/activity")
	testutil.RequireNoError(t, err)
	defer response.Body.Close()
	testutil.RequireNoError(t, wire.Unmarshal(testutil.Must(io.ReadAll(response.Body)), &activity))
	return activity
}
