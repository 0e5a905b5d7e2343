//go:build conformance

package eventlog

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestLogsRecoverFromFullDisk(t *testing.T) {
	disk := testdaemon.MountTmpfs(t, 1<<20).Dir
	var logOutput bytes.Buffer
	s := openStore(t, Options{Dir: disk, MaxLogBytes: 256 << 10, TailBytes: 1, Logger: slog.New(slog.NewTextHandler(&logOutput, nil))})
	old, idle := testutil.Must(s.Open("old", new(countingState))), testutil.Must(s.Open("idle", new(countingState)))
	appendNumberedEvents(old, 10, 1000)
	appendNumberedEvents(idle, 10, 1000)
	testutil.RequireNoError(t, idle.Close())

	filler := filepath.Join(disk, "filler")
	if os.WriteFile(filler, make([]byte, 1<<20), 0o600) == nil {
		t.Fatal("the disk did not fill up")
	}
	logs := map[string]*Log{"old": old, "idle": testutil.Must(s.Open("idle", new(countingState))), "new": testutil.Must(s.Open("new", new(countingState)))}
	for name, l := range logs {
		_, last := l.Bounds()
		appendNumberedEvents(l, 100-int(last), 1000)
		if newReader(t, l, 0).expectSpans(buildSpan(1, 100)...); !l.IsDegraded() {
			t.Errorf("the log %s is not degraded", name)
		}
	}

	testutil.RequireNoError(t, os.Remove(filler))
	testutil.WaitUntil(t, "the logs recover", func() bool { return !s.IsDegraded() })
	after := openStore(t, Options{Dir: copyStoreDir(t, old)})
	for name, l := range logs {
		state := new(countingState)
		reopened := testutil.Must(after.Open(name, state))
		if newReader(t, reopened, 0).expectSpans(buildSpan(1, 100)...); reopened.Epoch() != l.Epoch() || state.total != 100 {
			t.Errorf("the log %s changed its epoch, or its state counts %d events", name, state.total)
		}
	}
	testutil.RequireNoError(t, s.Close())
	if n := strings.Count(logOutput.String(), "no space left on device"); n != len(logs) {
		t.Errorf("expected one error for each log, actual:\n%s", &logOutput)
	}
}
