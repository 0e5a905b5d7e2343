//go:build conformance

package realagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// secondModel is served by the same endpoint as the first.
const secondModel = `{"modelProviders":{"openai":[
	{"id":"demo","baseUrl":"$OPENAI_BASE_URL","envKey":"OPENAI_API_KEY"},
	{"id":"second","baseUrl":"$OPENAI_BASE_URL","envKey":"OPENAI_API_KEY"}]}}`

// blockingScript starts an orphan with its own process group, session and
// environment, writes the orphan's pid to a file, and blocks the turn.
const blockingScript = `setsid env -i /bin/sh -c 'echo $$ >orphan.new; mv orphan.new orphan; exec sleep 600' >/dev/null 2>&1 &
trap '' HUP; sleep 600`

func TestSessionsSurviveTheAgentAndTheDaemon(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testdaemon.Options{Flags: []string{"--agent-settings", secondModel}})
	writeFiles(t, f.Workspace, map[string]string{"block.sh": blockingScript})
	session, unused, commandOnly := f.createSession(t, "yolo"), f.createSession(t, ""), f.createSession(t, "")
	_, err := f.client.SetModel(newContext(t), wire.SetModelParams{SessionID: session, ModelID: "second(openai)"})
	testutil.RequireNoError(t, err)
	f.runTurn(t, session, "remember kiwi @pong")
	f.runTurn(t, commandOnly, "/status")

	expectRestored := func(t *testing.T, words ...string) {
		history := f.runTurn(t, session, "@history")
		for _, word := range words {
			if !strings.Contains(history, word) {
				t.Errorf("the model's context lacks %s: %q", word, history)
			}
		}
		if model := f.getLastRequest().Model; model != "second" {
			t.Errorf("model = %s, expected the session's own", model)
		}
		marker := filepath.Join(f.Workspace, "unasked")
		reply := f.runTurn(t, session, "@shell touch "+marker)
		if os.Remove(marker) != nil {
			t.Errorf("the mode was lost: reply: %q", reply)
		}
	}

	t.Run("the agent is killed in mid-turn with a partially written transcript", func(t *testing.T) {
		accepted, orphan := f.startBlockingTurn(t, session)
		testutil.RequireNoError(t, syscall.Kill(f.findAgentPID(t), syscall.SIGKILL))
		if end := f.waitForTurnEnd(t, session, accepted.Cursor); end.Code != wire.CodeAgentDied || !strings.Contains(end.Message, "signal 9") {
			t.Errorf("the turn ended with %+v", end)
		}
		testutil.WaitUntilWithin(t, stepTimeout, "the orphan is killed and reaped", func() bool { return syscall.Kill(orphan, 0) != nil })

		transcript := testutil.Must(filepath.Glob(filepath.Join(f.Home, ".qwen/projects/*/chats", session+".jsonl")))[0]
		testutil.RequireNoError(t, os.WriteFile(transcript, append(testutil.Must(os.ReadFile(transcript)), `{"uuid":"to`...), 0o600))
		f.runTurn(t, session, "remember mango @pong")
		expectRestored(t, "kiwi")
	})

	t.Run("sessions with no conversation continue under the default model", func(t *testing.T) {
		for _, id := range []string{unused, commandOnly} {
			if reply := f.runTurn(t, id, "@pong"); reply != "pong" || f.getLastRequest().Model != "demo" {
				t.Errorf("model %s replied %q", f.getLastRequest().Model, reply)
			}
		}
	})

	// An unterminated transcript line would lose the history at this second restore.
	t.Run("the daemon is killed in mid-turn", func(t *testing.T) {
		neverUsed := f.createSession(t, "")
		accepted, orphan := f.startBlockingTurn(t, session)
		agent := f.findAgentPID(t)
		f.Kill()
		testutil.WaitUntilWithin(t, stepTimeout, "the agent dies with the daemon", func() bool { return !isRunning(agent) })
		f.Start()
		if end := f.waitForTurnEnd(t, session, accepted.Cursor); end.Code != wire.CodeDaemonRestarted {
			t.Errorf("the turn ended with %+v", end)
		}
		testutil.WaitUntilWithin(t, stepTimeout, "the orphan is killed", func() bool { return !isRunning(orphan) })
		expectRestored(t, "kiwi", "mango")
		if reply := f.runTurn(t, neverUsed, "@pong"); reply != "pong" {
			t.Errorf("reply: %q", reply)
		}
	})

	t.Run("a background command is activity, and the turn that follows it is logged", func(t *testing.T) {
		f.runTurn(t, session, `@tool run_shell_command {"command":"until test -e go; do sleep 0.1; done","is_background":true}`)
		tasks, err := f.client.GetSessionTasks(newContext(t), session)
		testutil.RequireNoError(t, err)
		if activity := f.getActivity(t); activity.BackgroundCommands != 1 || !activity.Busy || !strings.Contains(string(tasks["tasks"]), `"running"`) {
			t.Errorf("activity = %+v, tasks = %s", activity, tasks["tasks"])
		}
		resumed, err := f.client.ResumeSession(newContext(t), wire.RestoreParams{SessionID: session})
		testutil.RequireNoError(t, err)
		writeFiles(t, f.Workspace, map[string]string{"go": ""})

		var started wire.TurnStarted
		testutil.RequireNoError(t, wire.Unmarshal(f.waitForEvent(t, session, resumed.Cursor, wire.EventTurnStarted).Data, &started))
		if end := f.waitForTurnEnd(t, session, resumed.Cursor); started.Source != wire.SourceAgent || end.PromptID != started.PromptID || end.Code != "" {
			t.Errorf("the turn began with %+v and ended with %+v", started, end)
		}
		testutil.WaitUntilWithin(t, stepTimeout, "the daemon is idle", func() bool { return !f.getActivity(t).Busy })
	})

	t.Run("a model's error is the turn's error", func(t *testing.T) {
		if _, err := f.tryTurn(t, unused, "private words @fail 401"); err == nil || !strings.Contains(err.Error(), "401") {
			t.Errorf("error = %v", err)
		}
		if strings.Contains(f.Output(), "private words") {
			t.Error("the prompt is in the daemon's log")
		}
	})

	t.Run("stopping the daemon leaves no process", func(t *testing.T) {
		_, orphan := f.startBlockingTurn(t, session)
		agent := f.findAgentPID(t)
		testutil.RequireNoError(t, f.client.Cancel(newContext(t), wire.CancelParams{SessionID: session}))
		if status := f.Stop(); status != 0 || isRunning(agent) || isRunning(orphan) {
			t.Errorf("status %d; agent running: %v; orphan running: %v", status, isRunning(agent), isRunning(orphan))
		}
	})
}

func TestUnreachableModelFailsTheTurnWithTheCause(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testdaemon.Options{Flags: []string{"--model-base-url", "http://127.0.0.1:1/v1"}})
	if _, err := f.tryTurn(t, f.createSession(t, ""), "@pong"); err == nil || !strings.Contains(err.Error(), "at 127.0.0.1:1 is unreachable") {
		t.Errorf("error = %v", err)
	}
}

// startBlockingTurn returns once blockingScript runs.
func (f *fixture) startBlockingTurn(t *testing.T, session string) (accepted wire.PromptAccepted, orphan int) {
	t.Helper()
	pidFile := filepath.Join(f.Workspace, "orphan")
	testutil.RequireNoError(t, os.RemoveAll(pidFile))
	accepted, err := f.client.Submit(newContext(t), client.Text(session, "@shell sh block.sh"))
	testutil.RequireNoError(t, err)
	testutil.WaitUntilWithin(t, stepTimeout, "the command runs", func() bool {
		text, _ := os.ReadFile(pidFile)
		orphan, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return orphan != 0
	})
	return accepted, orphan
}

// findAgentPID finds the daemon's child that runs the fast entry.
func (f *fixture) findAgentPID(t *testing.T) int {
	t.Helper()
	for _, stat := range testutil.Must(filepath.Glob("/proc/[0-9]*/stat")) {
		pid := testutil.Must(strconv.Atoi(filepath.Base(filepath.Dir(stat))))
		if _, parent := readProcessStatus(pid); parent != f.PID() {
			continue
		}
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(command), "/cli.js\x00--acp") {
			return pid
		}
	}
	t.Fatal("the daemon has no child that runs cli.js")
	return 0
}

func readProcessStatus(pid int) (state string, parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(stat[strings.LastIndexByte(string(stat), ')')+1:]), &state, &parent)
	return state, parent
}

// isRunning is false for a zombie too, since init reaps the processes of a dead daemon.
func isRunning(pid int) bool {
	state, _ := readProcessStatus(pid)
	return state != "" && state != "Z"
}
