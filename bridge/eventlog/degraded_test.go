package eventlog

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// injectWriteFailure makes a log's writes fail until the returned function is called.
func injectWriteFailure(t *testing.T, l *Log) (restoreWrites func()) {
	swap := func(file *os.File) {
		l.syncMu.Lock()
		defer l.syncMu.Unlock()
		l.mu.Lock()
		defer l.mu.Unlock()
		testutil.RequireNoError(t, l.file.Close())
		l.file = file
	}
	path := l.file.Name()
	swap(testutil.Must(os.Open(path)))
	return func() {
		swap(testutil.Must(os.OpenFile(path, os.O_WRONLY, 0)))
		time.Sleep(time.Second)
		if l.IsDegraded() || l.store.IsDegraded() {
			t.Fatal("the log did not recover within a second")
		}
	}
}

func TestUnwritableLogServesFromMemoryAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := openLog(t, Options{TailBytes: 1})
		appendNumberedEvents(l, 10, 1000)
		restoreWrites := injectWriteFailure(t, l)
		appendNumberedEvents(l, 100, 1000)
		time.Sleep(time.Minute)
		if !l.IsDegraded() || !l.store.IsDegraded() {
			t.Error("the log is not marked as degraded")
		}
		newReader(t, l, 0).expectSpans(buildSpan(1, 110)...)
		if crashed, _ := openLog(t, Options{Dir: copyStoreDir(t, l)}); crashed.Epoch() == l.Epoch() {
			t.Error("a crash lost events and kept the epoch")
		}

		restoreWrites()
		reopened, state := openLog(t, Options{Dir: copyStoreDir(t, l)})
		newReader(t, reopened, 0).expectSpans(buildSpan(1, 110)...)
		if reopened.Epoch() != l.Epoch() || state.total != 110 {
			t.Errorf("after recovery, the epoch changed or the state counts %d events", state.total)
		}
	})
}

func TestBacklogOverflowLeavesGapAndCorrectState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := openLog(t, Options{})
		appendNumberedEvents(l, 1, 0)
		restoreWrites := injectWriteFailure(t, l)
		appendNumberedEvents(l, 5, maxBacklogBytes/3)
		expected := [][2]uint64{{1, 1}, {5, 6}}
		newReader(t, l, 0).expectSpans(expected...)

		restoreWrites()
		reopened, state := openLog(t, Options{Dir: copyStoreDir(t, l)})
		newReader(t, reopened, 0).expectSpans(expected...)
		if reopened.Epoch() != l.Epoch() || state.total != 6 {
			t.Errorf("after recovery, the epoch changed or the state counts %d events", state.total)
		}
	})
}

func TestClosingDegradedLogReturnsErrorAndChangesEpoch(t *testing.T) {
	l, _ := openLog(t, Options{})
	appendNumberedEvents(l, 1, 0)
	injectWriteFailure(t, l)
	appendNumberedEvents(l, 1, 0)
	if l.Close() == nil || l.store.IsDegraded() {
		t.Error("Close reported no loss, or the store is still degraded")
	}
	if testutil.Must(l.store.Open("s", new(countingState))).Epoch() == l.Epoch() {
		t.Error("the epoch is the same")
	}
}
