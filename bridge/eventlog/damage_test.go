package eventlog

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// logFixture is a log of two segments, whose newest holds the events 2 to 4.
type logFixture struct {
	files  fstest.MapFS
	epoch  string
	newest string
	ends   []int // The end offset of each record in the newest segment, starting with the snapshot.
}

func newLogFixture(t *testing.T, closed bool) logFixture {
	l, _ := openLog(t, Options{MaxLogBytes: 8 * minSegmentBytes})
	appendNumberedEvents(l, 1, minSegmentBytes)
	appendNumberedEvents(l, 3, 2)
	if closed {
		testutil.RequireNoError(t, l.Close())
	}
	s := logFixture{files: fstest.MapFS{}, epoch: l.Epoch(), newest: buildSegmentPath("s", 2)}
	for _, name := range []string{buildSegmentPath("s", 1), s.newest, "s/" + markerFile} {
		s.files[name] = &fstest.MapFile{Data: testutil.Must(os.ReadFile(filepath.Join(l.store.opts.Dir, name)))}
	}
	for end, data := 0, s.files[s.newest].Data; end < len(data); {
		end += testutil.Must(decodeRecord(data[end:], new(wire.Event)))
		s.ends = append(s.ends, end)
	}
	return s
}

// openWithFileReplaced opens a copy of the fixture in which the file called name holds content.
func (s logFixture) openWithFileReplaced(t *testing.T, name string, content []byte) (*Log, *countingState) {
	dir := t.TempDir()
	testutil.RequireNoError(t, os.CopyFS(dir, s.files))
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	return openLog(t, Options{Dir: dir, TailBytes: 1})
}

// expectAppendSurvivesRestart checks that a repaired log accepts an event, and then reopens undamaged.
func expectAppendSurvivesRestart(t *testing.T, l *Log, state *countingState) {
	t.Helper()
	appendNumberedEvents(l, 1, 0)
	reopened, restored := openLog(t, Options{Dir: copyStoreDir(t, l)})
	_, last := l.Bounds()
	newReader(t, reopened, last-1).expectSpans(buildSpan(last, last)...)
	if reopened.Epoch() != l.Epoch() || restored.total != state.total {
		t.Errorf("a second start changed the epoch, or the state from %d to %d", state.total, restored.total)
	}
	testutil.RequireNoError(t, l.store.Close())
	testutil.RequireNoError(t, reopened.store.Close())
}

func TestTruncationAtAnyByteKeepsCompleteRecords(t *testing.T) {
	for _, closed := range []bool{false, true} {
		s := newLogFixture(t, closed)
		data := s.files[s.newest].Data
		for size := range data {
			records, _ := slices.BinarySearch(s.ends, size+1)
			kept := uint64(max(records, 1))
			l, state := s.openWithFileReplaced(t, s.newest, data[:size])
			newReader(t, l, 0).expectSpans(buildSpan(1, kept)...)

			// SIGKILL can tear only a write that no reader saw, and a closed log has no such write.
			_, last := l.Bounds()
			if (l.Epoch() == s.epoch) == closed || closed && last != 4 || state.total != int(kept) {
				t.Errorf("same epoch: %v, last id %d, state %d", l.Epoch() == s.epoch, last, state.total)
			}
			if expectAppendSurvivesRestart(t, l, state); t.Failed() {
				t.Fatalf("with the file truncated at byte %d, closed: %v", size, closed)
			}
		}
	}
}

func flipBit(data []byte, offset int) []byte {
	data = bytes.Clone(data)
	data[offset] ^= 1 << (offset % 8)
	return data
}

func TestFlippedByteLosesOnlyItsRecordAndChangesTheEpoch(t *testing.T) {
	s := newLogFixture(t, false)
	data := s.files[s.newest].Data
	for offset := range data {
		l, state := s.openWithFileReplaced(t, s.newest, flipBit(data, offset))
		expected := buildSpan(1, 4)
		if record, _ := slices.BinarySearch(s.ends, offset+1); record > 0 {
			expected = append(buildSpan(1, uint64(record)), buildSpan(uint64(record)+2, 4)...)
		}
		newReader(t, l, 0).expectSpans(expected...)
		if l.Epoch() == s.epoch {
			t.Error("the epoch is the same")
		}
		if expectAppendSurvivesRestart(t, l, state); t.Failed() {
			t.Fatalf("with byte %d flipped", offset)
		}
	}
}

func TestDamagedMarkerChangesTheEpochAndLosesNothing(t *testing.T) {
	s := newLogFixture(t, true)
	name := "s/" + markerFile
	for offset := 0; offset < len(s.files[name].Data); offset += 7 {
		l, _ := s.openWithFileReplaced(t, name, flipBit(s.files[name].Data, offset))
		newReader(t, l, 0).expectSpans(buildSpan(1, 4)...)
		if l.Epoch() == s.epoch {
			t.Errorf("the epoch is the same with byte %d flipped", offset)
		}
	}
}

func TestDamageToAnOldSegmentIsAGap(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"removed":   os.Remove,
		"emptied":   func(path string) error { return os.Truncate(path, 0) },
		"truncated": func(path string) error { return os.Truncate(path, 100) },
		"flipped": func(path string) error {
			return os.WriteFile(path, flipBit(testutil.Must(os.ReadFile(path)), 100), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, _ := openLog(t, Options{MaxLogBytes: 64 << 10, TailBytes: 1})
			appendNumberedEvents(l, 4, 10<<10) // Each event fills a segment.
			testutil.RequireNoError(t, damage(buildSegmentPath(l.dir, 2)))
			newReader(t, l, 0).expectSpans([2]uint64{1, 1}, [2]uint64{3, 4})
		})
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("\x1e\x1e"), "session_update", "prompt", []byte(`{"a":1}`))
	f.Add(appendRecord(nil, &wire.Event{ID: 7, Type: "x"})[:25], "", "\x1e", []byte{})
	f.Fuzz(func(t *testing.T, noise []byte, kind, prompt string, data []byte) {
		in := wire.Event{ID: uint64(len(noise)), Time: -int64(len(data)), Type: wire.EventType(kind), PromptID: prompt, Originator: kind, Data: data}
		record := appendRecord(nil, &in)
		var out wire.Event
		if size, err := decodeRecord(record, &out); err != nil || size != len(record) || size > getMaxRecordSize(&in) ||
			!bytes.Equal(out.AppendEnvelope(nil), in.AppendEnvelope(nil)) {
			t.Fatalf("%+v was decoded as %+v: %v", in, out, err)
		}

		// The fuzzer cannot find a checksum, so also test noise with valid checksums.
		checksummed := append(bytes.Clone(record[:headerSize]), noise...)
		le.PutUint32(checksummed[sizeOffset:], uint32(len(noise)))
		le.PutUint32(checksummed[bodyChecksumOffset:], computeChecksum(noise))
		le.PutUint32(checksummed[headerChecksumOffset:], computeChecksum(checksummed[:headerChecksumOffset]))
		for _, file := range [][]byte{slices.Concat(noise, record), slices.Concat(checksummed, record)} {
			var s scanner
			requiredBytes := s.decodeRecords(file)
			if s.validEnd > s.offset || int64(requiredBytes) <= int64(len(file))-s.offset {
				t.Fatalf("the scanner stopped at %d of %d, requiring %d", s.offset, len(file), requiredBytes)
			}
		}
	})
}
