package eventlog

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestCursorGetsEveryLaterEventFromMemoryOrDisk(t *testing.T) {
	l, _ := openLog(t, Options{MaxLogBytes: 1 << 20, TailBytes: 1})
	appendNumberedEvents(l, 2000, 200)
	for _, after := range []uint64{0, 1, 499, 500, 1234, 1990, 1999, 2000, 2001, math.MaxUint64 - 1} {
		newReader(t, l, after).expectSpans(buildSpan(after+1, 2000)...)
	}
}

func TestAppendCopiesItsEvents(t *testing.T) {
	l, _ := openLog(t, Options{})
	events := []wire.Event{buildNumberedEvent(1, 5), buildNumberedEvent(2, 5)}
	if last := l.Append(events...); last != 2 {
		t.Errorf("Append returned %d, expected 2", last)
	}
	clear(events[0].Data)
	newReader(t, l, 0).expectSpans(buildSpan(1, 2)...)
}

func TestBatchesAreBoundedUnlessOneEventIsLarger(t *testing.T) {
	for _, tailBytes := range []int{1, 1 << 30} {
		l, _ := openLog(t, Options{TailBytes: tailBytes})
		var events []wire.Event
		for id := range uint64(300) {
			events = append(events, buildNumberedEvent(id+1, 3000))
		}
		l.Append(append(events, buildNumberedEvent(301, 3<<20))...)
		l.Append(buildNumberedEvent(302, blockBytes))

		c := l.NewCursor(0)
		for batch := testutil.Must(c.Read()); len(batch) > 0; batch = testutil.Must(c.Read()) {
			if len(batch) > batchBytes/3000 || len(batch) > 1 && batch[len(batch)-1].ID == 301 {
				t.Errorf("one batch holds the events %d to %d", batch[0].ID, batch[len(batch)-1].ID)
			}
		}
		c.Close()
		newReader(t, l, 0).expectSpans(buildSpan(1, 302)...)
	}
}

func TestReadersOfAnySpeedGetAllEventsThenErrClosed(t *testing.T) {
	l, _ := openLog(t, Options{TailBytes: 16 << 10, MaxLogBytes: 1 << 30, MaxTotalBytes: 64 << 20})
	const total = 6000
	var readers sync.WaitGroup
	for delayMillis := range 4 {
		r := newReader(t, l, 0)
		readers.Go(func() {
			for !r.readAvailable() {
				<-r.cursor.Ready()
				time.Sleep(time.Duration(delayMillis) * time.Millisecond)
			}
			r.expectSpans(buildSpan(1, total)...)
		})
	}
	random := rand.New(rand.NewPCG(1, 1))
	for last := uint64(0); last < total; {
		var batch []wire.Event
		for id := range min(total-last, 1+random.Uint64N(30)) {
			batch = append(batch, buildNumberedEvent(last+1+id, random.IntN(800)))
		}
		last = l.Append(batch...)
	}
	testutil.RequireNoError(t, l.Close())
	readers.Wait()
}

func TestMemoryTailStaysSmall(t *testing.T) {
	l, _ := openLog(t, Options{})
	newReader(t, l, 0) // This reader never reads.
	appendNumberedEvents(l, 1, 4<<20)
	appendNumberedEvents(l, 2000, 1000)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tail.byteCount > DefaultTailBytes {
		t.Errorf("the tail holds %d bytes", l.tail.byteCount)
	}
}

func TestTailKeepsOnlyWhatTheSlowestCursorHasNotRead(t *testing.T) {
	l, _ := openLog(t, Options{})
	fast, slow := newReader(t, l, 0), newReader(t, l, 0)
	appendNumberedEvents(l, 5, blockBytes) // Each event fills a block.
	fast.readAvailable()
	appendNumberedEvents(l, 1, blockBytes)
	testutil.ExpectEqual(t, "first cached ID", l.tail.getFirstID(0), 1)
	slow.readAvailable()
	appendNumberedEvents(l, 1, blockBytes)
	testutil.ExpectEqual(t, "first cached ID", l.tail.getFirstID(0), 6)
	newReader(t, l, 0).expectSpans(buildSpan(1, 7)...)
}

func TestReopenKeepsIdsEpochAndState(t *testing.T) {
	for _, shutdown := range []string{"close", "kill"} {
		t.Run(shutdown, func(t *testing.T) {
			opts := Options{Dir: t.TempDir(), MaxLogBytes: 1 << 20}
			before, _ := openLog(t, opts)
			appendNumberedEvents(before, 3000, 100)
			if shutdown == "kill" {
				opts.Dir = copyStoreDir(t, before)
			}
			testutil.RequireNoError(t, before.store.Close())

			l, state := openLog(t, opts)
			if l.Epoch() != before.Epoch() {
				t.Error("the epoch changed")
			}
			if state.total != 3000 || state.applied > 1000 {
				t.Errorf("the state counts %d events after applying %d; expected 3000, from the newest segment alone", state.total, state.applied)
			}
			appendNumberedEvents(l, 1, 0)
			newReader(t, l, 0).expectSpans(buildSpan(1, 3001)...)
		})
	}
}

func TestRebootChangesTheEpochOnlyOfLogsThatWereOpen(t *testing.T) {
	l, _ := openLog(t, Options{})
	appendNumberedEvents(l, 3, 0)
	crashed := copyStoreDir(t, l)
	testutil.RequireNoError(t, l.store.Close())

	for dir, expectSameEpoch := range map[string]bool{crashed: false, l.store.opts.Dir: true} {
		s := openStore(t, Options{Dir: dir})
		s.bootID = "another boot"
		reopened := testutil.Must(s.Open("s", new(countingState)))
		if same := reopened.Epoch() == l.Epoch(); same != expectSameEpoch {
			t.Errorf("same epoch: %v, expected %v", same, expectSameEpoch)
		}
		newReader(t, reopened, 0).expectSpans(buildSpan(1, 3)...)
	}
}

func TestLogOverItsLimitLosesItsOldestSegments(t *testing.T) {
	opts := Options{Dir: t.TempDir(), MaxLogBytes: 64 << 10, TailBytes: 1}
	l, _ := openLog(t, opts)
	stalled := newReader(t, l, 0)
	appendNumberedEvents(l, 1000, 200)
	testutil.WaitUntil(t, "the log is within its limit", func() bool { return measureSegmentBytes(opts.Dir) <= opts.MaxLogBytes })
	testutil.RequireNoError(t, l.Close())

	first, last := l.Bounds()
	if size := measureSegmentBytes(opts.Dir); first == 1 || last != 1000 || size < opts.MaxLogBytes*3/4 {
		t.Fatalf("the log holds the events %d to %d in %d bytes", first, last, size)
	}
	stalled.expectSpans(buildSpan(first, 1000)...)
	if _, state := openLog(t, opts); state.total != 1000 {
		t.Errorf("the state counts %d events, expected 1000", state.total)
	}
}

func TestTotalLimitPrunesOldestLogsAndKeepsTheirState(t *testing.T) {
	opts := Options{Dir: t.TempDir(), MaxTotalBytes: 256 << 10}
	s := openStore(t, opts)
	closed, open := testutil.Must(s.Open("closed", new(countingState))), testutil.Must(s.Open("open", new(countingState)))
	appendNumberedEvents(closed, 100, 1000)
	testutil.RequireNoError(t, closed.Close())
	appendNumberedEvents(open, 100, 1000)
	testutil.RequireNoError(t, s.Close())
	for _, path := range listSegmentFiles(opts.Dir) {
		testutil.RequireNoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}

	s = openStore(t, opts)
	open, busy := testutil.Must(s.Open("open", new(countingState))), testutil.Must(s.Open("busy", new(countingState)))
	appendNumberedEvents(busy, 200, 1000)
	testutil.WaitUntil(t, "the logs are within their limit", func() bool { return measureSegmentBytes(opts.Dir) <= opts.MaxTotalBytes })

	newReader(t, busy, 0).expectSpans(buildSpan(1, 200)...)
	if first, _ := open.Bounds(); first == 1 {
		t.Error("the old open log was not pruned")
	}
	state := new(countingState)
	reopened := testutil.Must(s.Open("closed", state))
	if first, last := reopened.Bounds(); first != 101 || last != 100 || state.total != 100 || reopened.Epoch() != closed.Epoch() {
		t.Errorf("the oldest log has the bounds %d and %d, and a state of %d events", first, last, state.total)
	}
}

func TestWritesAreSyncedWithinOneSecondAndTimerStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := openLog(t, Options{})
		appendNumberedEvents(l, 1, 0)
		time.Sleep(time.Second)
		synctest.Wait()
		if l.durableSegment != 1 || l.dirty || l.store.syncTimer.Stop() {
			t.Errorf("durable segment %d, dirty %v, or the timer still runs", l.durableSegment, l.dirty)
		}
	})
}

func TestLastWriteIsTheTimeOfTheLastEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, Options{})
		testutil.RequireNoError(t, testutil.Must(s.Open("s", new(countingState))).Close())
		if writeTime := s.ReadLastWriteTime("s"); !writeTime.IsZero() {
			t.Errorf("a log with no event was written at %v", writeTime)
		}
		l := testutil.Must(s.Open("s", new(countingState)))
		appendNumberedEvents(l, 1, minSegmentBytes)
		expected := time.Now()
		time.Sleep(time.Hour)
		whileOpen := s.ReadLastWriteTime("s")
		testutil.RequireNoError(t, l.Close())
		if !whileOpen.Equal(expected) || !s.ReadLastWriteTime("s").Equal(expected) {
			t.Errorf("ReadLastWriteTime =  %v while open and %v once closed, expected %v", whileOpen, s.ReadLastWriteTime("s"), expected)
		}
	})
}

func TestOpenRejectsOpenLogAndClosedStore(t *testing.T) {
	l, _ := openLog(t, Options{})
	if _, err := l.store.Open("s", new(countingState)); err == nil {
		t.Error("the log was opened twice")
	}
	testutil.RequireNoError(t, l.store.Close())
	if _, err := l.store.Open("other", new(countingState)); !errors.Is(err, ErrClosed) {
		t.Errorf("Open on a closed store: %v", err)
	}
}

func TestUnknownFormatIsRejectedAndNotModified(t *testing.T) {
	s := openStore(t, Options{})
	testutil.RequireNoError(t, os.Mkdir(s.getLogDir("s"), 0o700))
	data := append(appendRecord(nil, &wire.Event{Type: "qwend-log/2"}), "what a later version writes"...)
	testutil.RequireNoError(t, os.WriteFile(buildSegmentPath(s.getLogDir("s"), 1), data, 0o600))

	if _, err := s.Open("s", new(countingState)); !strings.Contains(fmt.Sprint(err), "qwend-log/2") {
		t.Errorf("Open: %v, expected an error that names the format", err)
	}
	if measureSegmentBytes(s.opts.Dir) != int64(len(data)) {
		t.Error("the file was changed")
	}
}
