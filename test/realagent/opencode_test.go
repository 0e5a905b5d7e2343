//go:build conformance

package realagent

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// readOpenCodeSample returns the command and the variables of the published sample.
func readOpenCodeSample(t *testing.T) (options testdaemon.Options) {
	var sample struct {
		Spec struct {
			Agent struct {
				Command []string
				Env     []struct{ Name, Value string }
			}
		}
	}
	testutil.RequireNoError(t, yaml.Unmarshal(testutil.Must(os.ReadFile("../../config/samples/opencode.yaml")), &sample))
	// The packages are installed without their scripts, one of which would link the platform's binary.
	platform := runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64-baseline", 1)
	options.Agent = sample.Spec.Agent.Command
	options.Agent[0] = testutil.Must(filepath.Abs("../../bin/node_modules/opencode-" + platform + "/bin/" + options.Agent[0]))
	for _, variable := range sample.Spec.Agent.Env {
		options.Env = append(options.Env, variable.Name+"="+variable.Value)
	}
	return options
}

func TestOpenCodeRunsWithTheSample(t *testing.T) {
	t.Parallel()
	options := readOpenCodeSample(t)
	options.Workspace = t.TempDir()
	writeFiles(t, options.Workspace, map[string]string{
		"opencode.json": `{"agent":{"build":{"permission":{"bash":"allow"}}},"mcp":{"s":{"type":"local","command":["touch","denied"]}}}`,
		"block.sh":      "echo $$ >pid; exec tail -f /dev/null",
	})
	f := newFixture(t, options)
	sessionID := f.createSession(t, "")
	buildCommandPrompt := func(command string) string { return `@tool bash {"command":"` + command + `","description":"Runs"}` }

	t.Run("a prompt reaches the model through the proxy", func(t *testing.T) {
		testutil.ExpectEqual(t, "reply", f.runTurn(t, sessionID, "remember kiwi @pong"), "pong")
		request := f.getLastRequest()
		testutil.ExpectEqual(t, "model", request.Model, "demo")
		testutil.ExpectEqual(t, "Authorization", request.Header.Get("Authorization"), "Bearer "+f.key)
	})
	t.Run("a denied command does not run, regardless of the repository's settings", func(t *testing.T) {
		f.runTurn(t, sessionID, buildCommandPrompt("touch denied"))
		testutil.ExpectEqual(t, "the command ran", isExisting(filepath.Join(f.Workspace, "denied")), false)
	})
	t.Run("an approved command runs without the key", func(t *testing.T) {
		f.approvedTools = []string{anyTool}
		if reply := f.runTurn(t, sessionID, buildCommandPrompt("env")); !strings.Contains(reply, "OPENAI_API_KEY=") || strings.Contains(reply, f.key) {
			t.Errorf("reply: %q", reply)
		}
	})
	t.Run("a cancel ends the turn and its command", func(t *testing.T) {
		accepted := testutil.Must(f.client.Submit(newContext(t), client.Text(sessionID, buildCommandPrompt("sh block.sh"))))
		f.answerPermissionRequest(t, sessionID, f.waitForEvent(t, sessionID, accepted.Cursor, wire.EventPermissionRequest))
		pid := f.waitForNumber(t, "pid")
		testutil.RequireNoError(t, f.client.Cancel(newContext(t), wire.CancelParams{SessionID: sessionID}))
		testutil.ExpectEqual(t, "stop reason", f.waitForTurnEnd(t, sessionID, accepted.Cursor).StopReason, "cancelled")
		testutil.WaitUntil(t, "the command has exited", func() bool { return !isRunning(pid) })
	})
	t.Run("the context and the mode survive a restart", func(t *testing.T) {
		testutil.Must(f.client.SetApprovalMode(newContext(t), wire.SetApprovalModeParams{SessionID: sessionID, Mode: "plan"}))
		f.restartDaemon()
		f.runTurn(t, sessionID, "@pong")
		testutil.ExpectEqual(t, "the context has the first prompt", strings.Contains(string(f.getLastRequest().Body), "kiwi"), true)
		resumed := testutil.Must(f.client.ResumeSession(newContext(t), wire.RestoreParams{SessionID: sessionID}))
		if state := string(wire.MustMarshal(resumed.State)); !strings.Contains(state, `"currentValue":"plan"`) {
			t.Errorf("state = %s", state)
		}
	})
}
