//go:build conformance

package realagent

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// waitForNumber returns the number that a command writes to the named file of the workspace.
func (f *fixture) waitForNumber(t *testing.T, name string) (number int) {
	t.Helper()
	testutil.WaitUntilWithin(t, stepTimeout, "a command has written "+name, func() bool {
		text, _ := os.ReadFile(filepath.Join(f.Workspace, name))
		var err error
		number, err = strconv.Atoi(strings.TrimSpace(string(text)))
		return err == nil
	})
	return number
}

func TestCancelEndsForegroundCommandsAndKeepsBackgroundCommands(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent, Flags: []string{"--approval-mode", "yolo"}})
		writeFiles(t, f.Workspace, map[string]string{
			"block.sh": `trap '' TERM; echo $$ >"$1"; exec tail -f /dev/null`,
			"spread.sh": `(timeout 600 sh block.sh orphaned &)
				timeout 600 sh block.sh other-group &
				setsid sh block.sh other-session &
				sh block.sh same-group`,
		})
		sessionID, otherSessionID := f.createSession(t, ""), f.createSession(t, "")
		f.runTurn(t, sessionID, `@tool run_shell_command {"command":"sh block.sh background","is_background":true}`)
		testutil.Must(f.client.Submit(newContext(t), client.Text(otherSessionID, "@shell sh block.sh other-turn")))
		testutil.Must(f.client.Submit(newContext(t), client.Text(sessionID, "@shell sh spread.sh")))
		pids := map[string]int{}
		foreground, others := []string{"orphaned", "other-group", "other-session", "same-group"}, []string{"background", "other-turn"}
		for _, name := range append(foreground, others...) {
			pids[name] = f.waitForNumber(t, name)
		}

		testutil.RequireNoError(t, f.client.Cancel(newContext(t), wire.CancelParams{SessionID: sessionID}))
		for _, name := range foreground {
			testutil.WaitUntil(t, "the command "+name+" has exited", func() bool { return !isRunning(pids[name]) })
		}
		for _, name := range others {
			testutil.ExpectEqual(t, "the command "+name+" is running", isRunning(pids[name]), true)
		}
	})
}

func TestCommandsHaveAHigherOOMScoreThanTheAgentAndTheDaemon(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testdaemon.Options{Wrapper: podWrapper, Flags: []string{"--approval-mode", "yolo"}})
	t.Cleanup(f.Kill) // unshare forwards no other signal.
	f.runTurn(t, f.createSession(t, ""), "@shell cat /proc/self/oom_score_adj >command; sleep 0.2; cat /proc/$PPID/oom_score_adj >agent; cat /proc/1/oom_score_adj >daemon")
	if command, agent, daemon := f.waitForNumber(t, "command"), f.waitForNumber(t, "agent"), f.waitForNumber(t, "daemon"); command <= agent || agent <= daemon {
		t.Errorf("scores: command %d, agent %d, daemon %d", command, agent, daemon)
	}
}

func TestGitNeverWaitsForAnEditor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testdaemon.Options{Flags: []string{"--approval-mode", "yolo"}, Env: []string{"EDITOR=tail -f", "GIT_EDITOR=tail -f"}})
	writeFiles(t, f.Workspace, map[string]string{"commit.sh": `git init -q && git config user.name a && git config user.email a@example.invalid
		git config core.editor 'tail -f' && git add . && git commit
		git commit -qm first && git commit -q --amend && git rebase -qi --root && echo completed`})
	reply := f.runTurn(t, f.createSession(t, ""), "@shell sh commit.sh")
	if !strings.Contains(reply, "empty commit message") || !strings.Contains(reply, "completed") {
		t.Errorf("reply: %q", reply)
	}
}

func TestAgentInstallsPackagesWithAnArbitraryUIDAndAReadOnlyRoot(t *testing.T) {
	t.Parallel()
	tempDir := t.TempDir()
	// The parent of the test's directories stands for the pod's volume and /tmp.
	const mountScript = `mount --bind "$0" "$0" && mount -o remount,bind,ro / && exec unshare --map-user=1000730000 --map-group=0 "$@"`
	f := newFixture(t, testdaemon.Options{
		Wrapper: []string{"unshare", "--map-root-user", "--mount", "sh", "-c", mountScript, filepath.Dir(tempDir)},
		Flags:   []string{"--approval-mode", "yolo"},
		Env:     []string{"TMPDIR=" + tempDir, "XDG_CACHE_HOME=", "USER=", "NPM_CONFIG_PREFIX=/usr/local/share/npm-global", "npm_config_cache="},
	})
	writeFiles(t, f.Workspace, map[string]string{
		"tool/package.json": `{"name":"workspace-tool","version":"1.0.0","bin":"main.js"}`,
		"tool/main.js":      "#!/usr/bin/env node\nconsole.log('tool ran as', process.getuid(), process.env.USER)",
	})
	sessionID := f.createSession(t, "")
	reply := f.runTurn(t, sessionID, "@shell npm install -g --offline ./tool && workspace-tool; touch /probe")
	if !strings.Contains(reply, "tool ran as 1000730000 agent") || !strings.Contains(reply, "Read-only file system") {
		t.Errorf("reply: %q", reply)
	}
	if _, err := exec.LookPath(filepath.Join(f.Home, ".local/bin/workspace-tool")); err != nil {
		t.Error(err)
	}
	if reply := f.runTurn(t, sessionID, `@tool grep_search {"pattern":"ran as"}`); !strings.Contains(reply, "main.js") {
		t.Errorf("search result: %q", reply)
	}
}
