package eventlog

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// countingState is a State that counts the events.
type countingState struct{ total, applied int }

func (c *countingState) Apply(*wire.Event) { c.total++; c.applied++ }
func (c *countingState) Snapshot() []byte  { return strconv.AppendInt(nil, int64(c.total), 10) }
func (c *countingState) Restore(snapshot []byte) (err error) {
	c.total, err = strconv.Atoi(string(snapshot))
	return err
}

func openStore(t testing.TB, opts Options) *Store {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	s := testutil.Must(OpenStore(opts))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openLog(t testing.TB, opts Options) (*Log, *countingState) {
	t.Helper()
	state := new(countingState)
	return testutil.Must(openStore(t, opts).Open("s", state)), state
}

// copyStoreDir returns a copy of the store's directory, as a killed process would leave it.
func copyStoreDir(t testing.TB, l *Log) string {
	t.Helper()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	dir := t.TempDir()
	testutil.RequireNoError(t, os.CopyFS(dir, os.DirFS(l.store.opts.Dir)))
	return dir
}

func listSegmentFiles(dir string) []string {
	return testutil.Must(filepath.Glob(filepath.Join(dir, "*", "*.log")))
}

func measureSegmentBytes(dir string) (total int64) {
	for _, path := range listSegmentFiles(dir) {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// buildNumberedEvent returns the deterministic test event for id, with padding extra bytes.
func buildNumberedEvent(id uint64, padding int) wire.Event {
	return wire.Event{
		Type: wire.EventSessionUpdate, PromptID: fmt.Sprint("prompt-", id/10), Originator: strings.Repeat("c", int(id%3)),
		Data: fmt.Appendf(nil, `[%d,"%s"]`, id, strings.Repeat("x", padding)),
	}
}

func appendNumberedEvents(l *Log, n, padding int) {
	_, last := l.Bounds()
	for range n {
		last = l.Append(buildNumberedEvent(last+1, padding))
	}
}

// reader verifies every event that a cursor returns, and records the ranges of their IDs.
type reader struct {
	t      testing.TB
	cursor *Cursor
	next   uint64
	spans  [][2]uint64
}

func newReader(t testing.TB, l *Log, after uint64) *reader {
	r := &reader{t: t, cursor: l.NewCursor(after), next: after + 1}
	t.Cleanup(r.cursor.Close)
	return r
}

// readAvailable reads to the end of the log, and reports whether the log is closed.
func (r *reader) readAvailable() (closed bool) {
	r.t.Helper()
	for {
		events, err := r.cursor.Read()
		if gap, ok := errors.AsType[*GapError](err); ok && gap.NextID > r.next {
			r.next = gap.NextID
			continue
		}
		if err != nil && !errors.Is(err, ErrClosed) {
			r.t.Errorf("reading event %d: %v", r.next, err)
		}
		if len(events) == 0 {
			return err != nil
		}
		for _, e := range events {
			r.verifyEvent(e)
		}
	}
}

func (r *reader) verifyEvent(e wire.Event) {
	r.t.Helper()
	expected := buildNumberedEvent(r.next, len(e.Data)-len(buildNumberedEvent(r.next, 0).Data))
	if expected.ID, expected.Time = r.next, e.Time; e.Time == 0 || string(e.AppendEnvelope(nil)) != string(expected.AppendEnvelope(nil)) {
		r.t.Errorf("actual %.200s, expected event %d", e.AppendEnvelope(nil), r.next)
	}
	if n := len(r.spans); n > 0 && r.spans[n-1][1] == r.next-1 {
		r.spans[n-1][1]++
	} else {
		r.spans = append(r.spans, [2]uint64{r.next, r.next})
	}
	r.next++
}

func (r *reader) expectSpans(spans ...[2]uint64) {
	r.t.Helper()
	if r.readAvailable(); fmt.Sprint(r.spans) != fmt.Sprint(spans) {
		r.t.Errorf("read the ids %v, expected %v", r.spans, spans)
	}
}

// buildSpan returns the ID range from first to last, or nil if the range is empty.
func buildSpan(first, last uint64) [][2]uint64 {
	if first > last {
		return nil
	}
	return [][2]uint64{{first, last}}
}
