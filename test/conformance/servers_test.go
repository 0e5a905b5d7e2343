//go:build conformance

package conformance

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/loginmock"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// initializeTimeoutFlag gives the agent enough time to start on a loaded machine.
const initializeTimeoutFlag = "--initialize-timeout-ms=60000"

// server is qwend or qwen serve, with the real agent on an offline model.
type server struct {
	url, workspace, home string
	model                *demomodel.Model
}

// newServer prepares a server's directories and model, and returns the environment variables that
// select them.
func newServer(t *testing.T) (*server, []string) {
	interfaces, err := net.Interfaces()
	testutil.RequireNoError(t, err)
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		t.Fatal("the agent could reach the network: run this under hack/offline.sh, as `make conformance` does")
	}
	s := &server{workspace: createSampleWorkspace(t), home: t.TempDir(), model: new(demomodel.Model)}
	model := httptest.NewServer(s.model)
	t.Cleanup(model.Close)
	mcpServer, err := filepath.Abs("clients/mcp-server.mjs")
	testutil.RequireNoError(t, err)
	// Except for the MCP server, these are qwend's defaults, which qwen serve must share for the
	// comparison.
	testutil.WriteFile(t, filepath.Join(s.home, ".qwen/settings.json"), fmt.Sprintf(`{
		"$version": 4, "mcpServers": {"echo": {"command": "node", "args": [%q]}},
		"tools": {"approvalMode": "default"}, "ui": {"enableFollowupSuggestions": false},
		"memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false},
		"agents": {"crossSessionMessaging": false, "defaultBackground": false}, "experimental": {"cron": false}
	}`, mcpServer))
	return s, []string{
		"HOME=" + s.home, "OPENAI_BASE_URL=" + model.URL + "/v1", "OPENAI_API_KEY=test-key", "OPENAI_MODEL=" + demomodel.Name,
		"NODE_COMPILE_CACHE=" + filepath.Join(filepath.Dir(testdaemon.BuildDaemon(t)), "node-cache"),
	}
}

func startQwend(t *testing.T, flags ...string) *server {
	s, env := newServer(t)
	s.url = testdaemon.Start(t, testdaemon.Options{
		Agent: []string{}, Workspace: s.workspace, Env: env, Flags: slices.Concat(startLoginMock(t, loginmock.ResponseGranted), []string{initializeTimeoutFlag}, flags),
	}).URL
	return s
}

func startQwenServe(t *testing.T) *server {
	s, env := newServer(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.RequireNoError(t, err)
	s.url = "http://" + listener.Addr().String()
	testutil.RequireNoError(t, listener.Close())

	var output bytes.Buffer
	command := exec.Command("qwen", "serve", "--no-web", initializeTimeoutFlag, "--port", s.url[strings.LastIndex(s.url, ":")+1:], "--workspace", s.workspace)
	command.Env = slices.Concat(os.Environ(), env, []string{"QWEN_SERVER_TOKEN=" + testdaemon.Token})
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = s.workspace, &output, &output, 10*time.Second
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // The qwen wrapper does not forward signals.
	testutil.RequireNoError(t, command.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGTERM) // The process may have exited.
		_ = command.Wait()                                      // The exit status is irrelevant.
		if t.Failed() {
			t.Logf("qwen serve printed:\n%s", output.Bytes()[max(0, output.Len()-2000):])
		}
	})
	testutil.WaitUntil(t, "qwen serve answers", func() bool {
		response, err := http.DefaultClient.Do(newRequest(t, http.MethodGet, s.url+"/stat?path=.", ""))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return s
}

// step is one line of a client script's output; see clients/transcript.mjs.
type step struct {
	Name    string            `json:"name"`
	Failure string            `json:"failure"`
	Outcome map[string]string `json:"outcome"`
}

// runClientScript runs a client script to its end.
func (s *server) runClientScript(t *testing.T, script string, args ...string) (steps []step) {
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), "node", append([]string{filepath.Join("clients", script)}, args...)...)
	command.Stderr = &stderr
	command.Env = append(os.Environ(), "SERVER_URL="+s.url, "SERVER_TOKEN="+testdaemon.Token,
		"WORKSPACE="+s.workspace, "AGENT_HOME="+s.home, fmt.Sprint("TIMEOUT_MS=", testutil.Timeout.Milliseconds()))
	output, err := command.Output()
	for line := range bytes.Lines(output) {
		steps = append(steps, step{})
		testutil.RequireNoError(t, wire.Unmarshal(line, &steps[len(steps)-1]))
	}
	if err != nil || stderr.Len() > 0 || steps == nil {
		steps = append(steps, step{Name: script, Failure: fmt.Sprintf("%v: %s", err, &stderr)})
	}
	return steps
}

func expectNoFailure(t *testing.T, steps []step) {
	t.Helper()
	for _, step := range steps {
		if step.Failure != "" {
			t.Errorf("%s: %.1200s", step.Name, step.Failure)
		}
	}
}
