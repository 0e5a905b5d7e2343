package setup

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func newConfig(t *testing.T, onCreate, onStart string) Config {
	return Config{
		OnCreate: onCreate, OnStart: onStart, Dir: t.TempDir(), StateDir: t.TempDir(),
		Env: []string{"PATH=" + os.Getenv("PATH")}, Log: slog.New(slog.DiscardHandler),
	}
}

func startRunner(t *testing.T, config Config) *Runner {
	runner := Start(config)
	t.Cleanup(runner.Close)
	return runner
}

// runToCompletion returns the final status and the whole output.
func runToCompletion(t *testing.T, config Config) *wire.SetupOutput {
	t.Helper()
	runner, ctx := startRunner(t, config), testutil.NewContext(t, testutil.Timeout)
	testutil.RequireNoError(t, testutil.GetError(runner.Wait(ctx)))
	return testutil.Must(runner.ReadOutput(ctx, &wire.SetupParams{}))
}

// isProcessRunning treats a zombie as exited, since the test is not the parent of an orphan.
func isProcessRunning(pidText string) bool {
	pid := testutil.Must(strconv.Atoi(strings.TrimSpace(pidText)))
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func TestOnCreateRunsOncePerScriptAndOnStartRunsAtEachStart(t *testing.T) {
	config := newConfig(t, "", "echo start")
	for _, run := range []struct {
		onCreate, expectedOutput string
		expectedState            wire.SetupState
	}{
		{"echo first", "first\nstart\n", wire.SetupSucceeded},
		{"echo first", "start\n", wire.SetupSucceeded},
		{"echo second", "second\nstart\n", wire.SetupSucceeded},
		{"echo broken; false", "broken\n", wire.SetupFailed},
		{"echo broken; false", "broken\n", wire.SetupFailed},
		{"echo second", "second\nstart\n", wire.SetupSucceeded},
	} {
		config.OnCreate = run.onCreate
		result := runToCompletion(t, config)
		testutil.ExpectEqual(t, "output with "+run.onCreate, result.Output, run.expectedOutput)
		testutil.ExpectEqual(t, "state with "+run.onCreate, result.State, run.expectedState)
	}
}

func TestStatusIsImmediatelyFinalWithoutAPendingCommand(t *testing.T) {
	testutil.ExpectEqual(t, "state without commands", startRunner(t, newConfig(t, "", "")).Status().State, wire.SetupNone)
	config := newConfig(t, "true", "")
	runToCompletion(t, config)
	testutil.ExpectEqual(t, "state after a restart", startRunner(t, config).Status().State, wire.SetupSucceeded)
}

func TestDamagedOrUnwritableRecordRunsOnCreateAgain(t *testing.T) {
	config := newConfig(t, "echo created", "")
	testutil.WriteFile(t, filepath.Join(config.StateDir, recordFile), `{"version":1,"onCre`)
	testutil.ExpectEqual(t, "output with a damaged record", runToCompletion(t, config).Output, "created\n")
	config.StateDir = filepath.Join(config.StateDir, "absent")
	testutil.ExpectEqual(t, "state with an unwritable record", runToCompletion(t, config).State, wire.SetupSucceeded)
}

func TestCommandRunsInTheCheckoutWithTheGivenEnvironment(t *testing.T) {
	config := newConfig(t, "cat file -\r\necho $GREETING >&2\r\nprintf 'no newline'", "")
	config.Env = append(config.Env, "GREETING=hello")
	testutil.WriteFile(t, filepath.Join(config.Dir, "file"), "content\n")
	testutil.ExpectEqual(t, "output", runToCompletion(t, config).Output, "content\nhello\nno newline\n")
}

func TestFailureHasItsCauseAndItsLastLinesWithoutSecrets(t *testing.T) {
	config := newConfig(t, "echo from onCreate", `seq 30; echo "401 for $NPM_TOKEN"; exit 3`)
	config.Env = append(config.Env, "NPM_TOKEN=npm_0123456789abcdef")
	result := runToCompletion(t, config)
	testutil.ExpectEqual(t, "error", result.Error, "setup.onStart exited with status 3")
	testutil.ExpectEqual(t, "step", result.Step, "onStart")
	if lines := strings.Split(result.LastLines, "\n"); len(lines) != 20 || lines[0] != "12" || !strings.HasPrefix(lines[19], "401 for ") {
		t.Errorf("last lines = %q", lines)
	}
	if strings.Contains(result.Output+result.LastLines, "npm_0123") {
		t.Errorf("the output contains the token: %q", result.Output)
	}
	testutil.ExpectEqual(t, "error after a signal", runToCompletion(t, newConfig(t, "kill -9 $$", "")).Error, "setup.onCreate was terminated by signal 9 (killed)")
}

func TestTimeoutFailsTheCommand(t *testing.T) {
	config := newConfig(t, "sleep 600", "echo start")
	config.Timeout = 50 * time.Millisecond
	result := runToCompletion(t, config)
	testutil.ExpectEqual(t, "error", result.Error, "setup.onCreate was killed: it exceeded setup.timeout (50ms)")
	testutil.ExpectEqual(t, "output", result.Output, "")
}

func TestBackgroundProcessKeepsRunningAndWritingUntilClose(t *testing.T) {
	config := newConfig(t, "", `mkfifo gate; (read line <gate; seq 100000; echo served; exec sleep 600) & echo $!`)
	runner, ctx := startRunner(t, config), testutil.NewContext(t, testutil.Timeout)
	testutil.ExpectEqual(t, "state", testutil.Must(runner.Wait(ctx)).State, wire.SetupSucceeded)
	pid := testutil.Must(runner.ReadOutput(ctx, &wire.SetupParams{})).Output

	testutil.WriteFile(t, filepath.Join(config.Dir, "gate"), "go\n")
	testutil.WaitUntil(t, "the background output", func() bool {
		return strings.HasSuffix(testutil.Must(runner.ReadOutput(ctx, &wire.SetupParams{})).Output, "served\n")
	})
	testutil.ExpectEqual(t, "running before Close", isProcessRunning(pid), true)
	runner.Close()
	testutil.WaitUntil(t, "the background process to exit", func() bool { return !isProcessRunning(pid) })
}

func TestBackgroundProcessThatNeverPausesDoesNotBlockCompletion(t *testing.T) {
	testutil.ExpectEqual(t, "state", runToCompletion(t, newConfig(t, "", "yes &")).State, wire.SetupSucceeded)
}

func TestOutputStreamsWhileTheCommandRunsAndCloseInterruptsIt(t *testing.T) {
	config := newConfig(t, "echo $$; exec sleep 600", "")
	runner, ctx := startRunner(t, config), testutil.NewContext(t, testutil.Timeout)
	result := &wire.SetupOutput{}
	for result.Output == "" {
		result = testutil.Must(runner.ReadOutput(ctx, &wire.SetupParams{}))
	}
	testutil.ExpectEqual(t, "status", result.SetupStatus, wire.SetupStatus{State: wire.SetupRunning, Step: "onCreate"})
	runner.Close()
	testutil.ExpectEqual(t, "running after Close", isProcessRunning(result.Output), false)
	testutil.ExpectEqual(t, "recorded as succeeded", hasSuccessRecord(config.StateDir, config.OnCreate), false)
}

func TestLargeAndBinaryOutputIsBoundedAndValidText(t *testing.T) {
	result := runToCompletion(t, newConfig(t, `head -c 3000000 /dev/zero | tr '\0' '\377'; yes é | tr -d '\n' | head -c 3000000; false`, ""))
	if !strings.HasPrefix(result.Output, truncationNotice) || len(result.Output) > 2*retainedBytes+len(truncationNotice) || !utf8.ValidString(result.Output) {
		t.Errorf("output has %d bytes and starts with %.40q", len(result.Output), result.Output)
	}
	if len(result.LastLines) > lastLineBytes || !utf8.ValidString(result.LastLines) || !strings.HasSuffix(result.LastLines, "éé") {
		t.Errorf("last lines = %q", result.LastLines)
	}
}

func TestCommandWaitsForTheNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := newConfig(t, "touch started", "")
		config.Timeout = time.Minute
		config.WaitForNetwork = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		runner, startedAt := startRunner(t, config), time.Now()

		testutil.ExpectEqual(t, "state", testutil.Must(runner.ReadOutput(t.Context(), &wire.SetupParams{})).State, wire.SetupRunning)
		testutil.ExpectEqual(t, "duration of a read without output", time.Since(startedAt), maxOutputWait)
		if status := testutil.Must(runner.Wait(t.Context())); !strings.Contains(status.Error, "credential proxy is not listening") {
			t.Errorf("status = %+v", status)
		}
		if _, err := os.Stat(filepath.Join(config.Dir, "started")); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the command ran without the network: %v", err)
		}
	})
}

func TestOffsetSelectsTheUnreadOutput(t *testing.T) {
	buffer := newOutputBuffer()
	buffer.appendText("one\n")
	buffer.appendText("two\n")
	for offset, expected := range map[int64]string{0: "one\ntwo\n", 4: "two\n", 8: "", 9: "one\ntwo\n", -1: "one\ntwo\n"} {
		actual, endOffset := buffer.readFrom(offset)
		testutil.ExpectEqual(t, "output from "+strconv.FormatInt(offset, 10), actual, expected)
		testutil.ExpectEqual(t, "end offset", endOffset, 8)
	}
}
