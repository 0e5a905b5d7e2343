package commands

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func newTestRunner(t *testing.T) *Runner {
	return NewRunner(Config{
		Dir: t.TempDir(), Env: os.Environ(), RecordDir: t.TempDir(), Log: slog.New(slog.DiscardHandler),
		StartJob:     func(run func(context.Context)) error { go run(t.Context()); return nil },
		WaitForSetup: func(context.Context) {},
	})
}

func TestConcurrentCallsWithOneIDRunOneCommand(t *testing.T) {
	runner := newTestRunner(t)
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() {
			result := testutil.Must(runner.Run(t.Context(), &wire.RunCommandParams{CommandID: "a", Command: "echo run >>runs; cat runs", WaitMs: 30000}))
			testutil.ExpectEqual(t, "output", result.Output, "run\n")
		})
	}
	calls.Wait()
}

func TestCommandThatIsNotAdmittedOrRecordedCanBeRetried(t *testing.T) {
	runner, params := newTestRunner(t), &wire.RunCommandParams{CommandID: "a", Command: "echo run >>runs; cat runs", WaitMs: 30000}
	startJob, recordDir := runner.config.StartJob, runner.store.dir
	runner.config.StartJob = func(func(context.Context)) error { return wire.Errorf(wire.CodeDaemonDraining, "draining") }
	testutil.ExpectEqual(t, "rejected while draining", wire.HasCode(testutil.GetError(runner.Run(t.Context(), params)), wire.CodeDaemonDraining), true)

	runner.config.StartJob, runner.store.dir = startJob, filepath.Join(recordDir, "dangling")
	testutil.RequireNoError(t, os.Symlink("missing", runner.store.dir))
	testutil.ExpectEqual(t, "rejected without a record", testutil.GetError(runner.Run(t.Context(), params)) != nil, true)

	runner.store.dir = recordDir
	testutil.ExpectEqual(t, "output", testutil.Must(runner.Run(t.Context(), params)).Output, "run\n")
}

func TestOnlyTheOldestRecordsAreRemoved(t *testing.T) {
	records := store{dir: t.TempDir()}
	for index := range maxRecordCount + 1 {
		path, writeTime := records.getPath(strconv.Itoa(index)), time.Unix(int64(index+1), 0)
		testutil.WriteFile(t, path, "")
		testutil.RequireNoError(t, os.Chtimes(path, writeTime, writeTime))
	}
	records.removeOldestRecords()
	testutil.ExpectEqual(t, "record count", len(testutil.Must(os.ReadDir(records.dir))), maxRecordCount)
	testutil.ExpectEqual(t, "the oldest record", testutil.Must(records.readRecord("0")), nil)
}
