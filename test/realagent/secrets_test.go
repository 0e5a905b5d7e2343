//go:build conformance

package realagent

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// podWrapper makes qwend PID 1 of namespaces of its own, as uid 1000 with no capabilities.
var podWrapper = []string{"unshare", "--map-user=1000", "--map-group=1000", "--pid", "--mount-proc", "--kill-child"}

// probe records what a command can read about the processes of its pod.
const probe = `{
	echo "uid $(id -u), init $(cat /proc/1/comm)"
	env
	cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ /proc/1/task/*/environ
	for file in mem maps environ; do (: </proc/1/$file) && echo "opened $file" || echo "denied $file"; done
	readlink /proc/1/fd/1 || echo "denied fd"
} >output.new 2>&1
mv output.new output`

func TestCommandsCanReadNeitherKeyNorToken(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		agent  []string
		prompt string
	}{
		"Qwen Code's shell": {nil, "@shell sh probe"},
		"terminal":          {[]string{testdaemon.BuildFakeAgent(t)}, `@call terminal/create {"command":"sh","args":["probe"]}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, testdaemon.Options{Agent: c.agent, Wrapper: podWrapper, Flags: []string{"--token", testdaemon.Token}})
			t.Cleanup(f.Kill) // unshare forwards no other signal.
			writeFiles(t, f.Workspace, map[string]string{"probe": probe})
			f.runTurn(t, f.createSession(t, "yolo"), c.prompt)

			var output []byte
			testutil.WaitUntilWithin(t, stepTimeout, "the probe has run", func() bool {
				output, _ = os.ReadFile(filepath.Join(f.Workspace, "output"))
				return output != nil
			})
			for _, expected := range []string{"uid 1000, init qwend", "OPENAI_API_KEY=qwend-", "--token", "denied mem", "denied maps", "denied environ", "denied fd"} {
				if !strings.Contains(string(output), expected) {
					t.Errorf("the probe did not report %q", expected)
				}
			}
			expectNoSecret := func(where, text string) {
				if strings.Contains(text, f.key) || strings.Contains(text, testdaemon.Token) {
					t.Errorf("%s shows the key or the token", where)
				}
			}
			expectNoSecret("the daemon's log", f.Output())
			for _, dir := range []string{f.Workspace, f.Home, f.StateDir} {
				testutil.RequireNoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
					if err == nil && entry.Type().IsRegular() {
						text, _ := os.ReadFile(path) // A lock file may have been removed.
						expectNoSecret(path, string(text))
					}
					return nil
				}))
			}
			if c.agent == nil && f.getLastRequest().Header.Get("Authorization") != "Bearer "+f.key {
				t.Error("the model did not get the key")
			}
		})
	}
}

func TestOpenAIVariablesAreHeldByTheDaemonToo(t *testing.T) {
	t.Parallel()
	output := filepath.Join(t.TempDir(), "output")
	testdaemon.Start(t, testdaemon.Options{
		Agent: []string{"sh", "-c", `env >"$0.new"; mv "$0.new" "$0"; exec "$1"`, output, testdaemon.BuildFakeAgent(t)},
		Env:   []string{"OPENAI_API_KEY=sk-sesame", "OPENAI_BASE_URL=http://localhost:1/v1", "OPENAI_MODEL=chosen", "HANDED_OVER=on-purpose"},
	})
	var env []byte
	testutil.WaitUntilWithin(t, stepTimeout, "the agent has started", func() bool {
		env, _ = os.ReadFile(output)
		return env != nil
	})
	for text, expected := range map[string]bool{
		"sesame": false, "OPENAI_BASE_URL=http://127.0.0.1:": true, "OPENAI_MODEL=chosen": true, "HANDED_OVER=on-purpose": true,
	} {
		if strings.Contains(string(env), text) != expected {
			t.Errorf("%s in the agent's environment: %v", text, !expected)
		}
	}
}

func TestExecDropsTheKeyBeforeAnotherProcessCanReadIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// The watcher reads each new process's environment in a busy loop.
	const script = `"$0" install "$1" && "$0" install "$1" || exit
		for _ in $(seq 10); do
			QWEND_MODEL_API_KEY=sesame "$1/qwend" exec env &
			while kill -0 $! 2>/dev/null; do read -r output </proc/$!/environ; echo "$output"; done 2>/dev/null
		done`
	out, err := exec.Command(podWrapper[0], append(podWrapper[1:], "bash", "-c", script, testdaemon.BuildDaemon(t), dir)...).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "PATH=") || strings.Contains(string(out), "sesame") {
		t.Errorf("error: %v; the key was visible: %v", err, strings.Contains(string(out), "sesame"))
	}
}
