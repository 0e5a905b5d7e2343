package blackbox

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

const commandsPath = "/workspace/commands"

func (d *fixture) startCommand(id, script string) (result wire.Command) {
	d.T.Helper()
	d.Post(commandsPath, wire.RunCommandParams{CommandID: id, Command: script}, &result)
	return result
}

func (d *fixture) waitForCommand(id string) wire.Command {
	d.T.Helper()
	for {
		var result wire.Command
		testutil.RequireNoError(d.T, d.Call(http.MethodGet, commandsPath+"/"+id+"?waitMs=30000", nil, &result))
		if result.State != wire.CommandRunning {
			return result
		}
	}
}

func (d *fixture) waitForCommandOutput(id string) (output string) {
	d.T.Helper()
	testutil.WaitUntil(d.T, "command "+id+" has output", func() bool {
		var result wire.Command
		testutil.RequireNoError(d.T, d.Call(http.MethodGet, commandsPath+"/"+id, nil, &result))
		output = result.Output
		return output != ""
	})
	return output
}

func TestCommandRunsOnceAcrossRetriesAndRestarts(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--setup-on-create=mkfifo gate; read line <gate; echo setup >>runs")
	const finishing, endless = "echo first >>runs\r\ncat runs", "echo second >>runs; echo started; sleep 600"
	testutil.ExpectEqual(t, "state during the setup", d.startCommand("a", finishing).State, wire.CommandRunning)
	d.startCommand("a", finishing)
	d.startCommand("b", endless)
	testutil.ExpectEqual(t, "jobs that delay a planned stop", d.readSetupActivity().Turns, 2)
	gate := filepath.Join(d.Workspace, "gate")
	testutil.WaitUntil(t, "the setup is waiting", func() bool { return testutil.GetError(os.Stat(gate)) == nil })
	testutil.WriteFile(t, gate, "\n")
	first := d.waitForCommand("a")
	testutil.ExpectEqual(t, "state", first.State, wire.CommandSucceeded)
	d.waitForCommandOutput("b")

	d.Kill()
	d.Start()
	testutil.ExpectEqual(t, "recorded output", d.startCommand("a", finishing).Output, first.Output)
	testutil.ExpectEqual(t, "state after a crash", d.startCommand("b", endless).State, wire.CommandInterrupted)
	runs := string(testutil.Must(os.ReadFile(filepath.Join(d.Workspace, "runs"))))
	if runs != "setup\nfirst\nsecond\n" && runs != "setup\nsecond\nfirst\n" {
		t.Errorf("runs = %q, expected the setup and then each command once", runs)
	}
}

func TestCommandEndsWithItsDescendants(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	expectExited := func(output string) {
		t.Helper()
		if pid := testutil.Must(strconv.Atoi(strings.TrimSpace(output))); syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d is still running", pid)
		}
	}
	d.startCommand("exits", "sleep 600 & echo $!")
	expectExited(d.waitForCommand("exits").Output)

	d.startCommand("cancelled", "sleep 600 & echo $!; wait")
	d.waitForCommandOutput("cancelled")
	var cancelled wire.Command
	d.Post(commandsPath+"/cancelled/cancel", object{}, &cancelled)
	testutil.ExpectEqual(t, "state", cancelled.State, wire.CommandCancelled)
	expectExited(cancelled.Output)

	d.Post(commandsPath, wire.RunCommandParams{CommandID: "slow", Command: "sleep 600", TimeoutMs: 50}, nil)
	testutil.ExpectEqual(t, "state", d.waitForCommand("slow").State, wire.CommandTimedOut)
}

func TestCommandOutputIsBoundedAndRedacted(t *testing.T) {
	t.Parallel()
	d := startDaemonWith(t, testdaemon.Options{Env: []string{"NPM_TOKEN=npm-secret-value"}})
	d.startCommand("a", `seq 100000; printf '\377 %s [%s]' "$NPM_TOKEN" "$QWEN_SERVER_TOKEN"; exit 2`)
	result := d.waitForCommand("a")
	testutil.ExpectEqual(t, "error", result.Error, "the command exited with status 2")
	if !result.Truncated || len(result.Output) != wire.MaxCommandOutputBytes || !strings.HasSuffix(result.Output, "100000\n\uFFFD *** []\n") {
		t.Errorf("truncated = %t, with %d bytes that end in %q", result.Truncated, len(result.Output), result.Output[len(result.Output)-40:])
	}
}

func TestInvalidCommandsAreRejected(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	for _, params := range []wire.RunCommandParams{
		{Command: "true"},
		{CommandID: "a", Command: " "},
		{CommandID: "../a", Command: "true"},
		{CommandID: "..", Command: "true"},
		{CommandID: "a", Command: "true\x00"},
		{CommandID: "a", Command: strings.Repeat("#", 64<<10+1)},
		{CommandID: "a", Command: "true", TimeoutMs: -1},
	} {
		expectRejection(t, d.Call(http.MethodPost, commandsPath, params, nil), http.StatusBadRequest, wire.CodeInvalidParams)
	}
	for index := range 16 {
		d.startCommand(strconv.Itoa(index), "sleep 600")
	}
	err := d.Call(http.MethodPost, commandsPath, wire.RunCommandParams{CommandID: "a", Command: "true"}, nil)
	expectRejection(t, err, http.StatusTooManyRequests, wire.CodeCommandLimit)
}
