package history

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func newChunk(kind, text, extraMembers string) wire.Event {
	return wire.Event{Type: wire.EventSessionUpdate, Data: fmt.Appendf(nil,
		`{"sessionId":"s","update":{"sessionUpdate":%q,"content":{"type":"text","text":%s}%s}}`, kind, wire.AppendString(nil, text), extraMembers)}
}

type emptyState struct{}

func (emptyState) Apply(*wire.Event)    {}
func (emptyState) Snapshot() []byte     { return nil }
func (emptyState) Restore([]byte) error { return nil }

func openLog(t *testing.T, dir string) *eventlog.Log {
	store := testutil.Must(eventlog.OpenStore(eventlog.Options{Dir: dir, MaxLogBytes: 1 << 20, TailBytes: 1, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = store.Close() })
	return testutil.Must(store.Open("session", emptyState{}))
}

func loadHistory(t *testing.T, log *eventlog.Log, maxBytes int) (loaded wire.LoadedSession) {
	_, lastID := log.Bounds()
	encoded := bytes.NewBufferString("{")
	testutil.RequireNoError(t, testutil.Must(SelectWindow(t.Context(), journal.FileLog{Log: log}, lastID, maxBytes)).WriteMembers(t.Context(), encoded))
	testutil.RequireNoError(t, wire.Unmarshal(append(encoded.Bytes(), '}'), &loaded))
	return loaded
}

// summarizeHistory logs events, and returns the id and the text, or else the type, of each event of their history.
func summarizeHistory(t *testing.T, maxBytes int, events ...wire.Event) []string {
	log := openLog(t, t.TempDir())
	log.Append(events...)
	loaded := loadHistory(t, log, maxBytes)
	return summarizeEvents(t, append(loaded.CompactedReplay, loaded.LiveJournal...))
}

func summarizeEvents(t *testing.T, events []wire.Event) (summary []string) {
	for _, event := range events {
		var chunk struct {
			Update struct {
				Content *wire.ContentBlock `json:"content"`
			} `json:"update"`
		}
		if err := wire.Unmarshal(event.Data, &chunk); err != nil {
			t.Fatalf("%s: %v", event.Data, err)
		}
		text := string(event.Type)
		if chunk.Update.Content != nil {
			text = chunk.Update.Content.Text
		}
		summary = append(summary, fmt.Sprint(event.ID, " ", text))
	}
	return summary
}

func TestHistoryMergesOnlyChunksThatDifferOnlyInText(t *testing.T) {
	actual := summarizeHistory(t, 0,
		newChunk(wire.UpdateUserChunk, "a", ""), newChunk(wire.UpdateUserChunk, "b", ""),
		newChunk(wire.UpdateThoughtChunk, "c", ""), newChunk(wire.UpdateThoughtChunk, "d", ""),
		newChunk(wire.UpdateAgentChunk, `"e\`, ""), newChunk(wire.UpdateAgentChunk, "f", ""),
		newChunk(wire.UpdateAgentChunk, "g", `,"_meta":{"parentToolCallId":"1"}`),
		wire.NewEvent(wire.EventTurnComplete, wire.TurnEnd{}), newChunk(wire.UpdateAgentChunk, "h", ""),
	)
	if expected := []string{"1 a", "2 b", "4 cd", `6 "e\f`, "7 g", "8 turn_complete", "9 h"}; !slices.Equal(actual, expected) {
		t.Errorf("history = %q, expected %q", actual, expected)
	}
}

func TestHistoryRetainsNewestEventsAndMarksTruncation(t *testing.T) {
	long := strings.Repeat("x", 1000)
	actual := summarizeHistory(t, 1500, newChunk(wire.UpdateUserChunk, long, ""), newChunk(wire.UpdateAgentChunk, long, ""))
	if expected := []string{"0 history_truncated", "2 " + long}; !slices.Equal(actual, expected) {
		t.Errorf("history = %.40q, expected %.40q", actual, expected)
	}
}

func TestHistoryMarksGapAndKeepsEventsOnBothSides(t *testing.T) {
	dir := t.TempDir()
	log := openLog(t, dir)
	for _, text := range []string{"before", "damaged", "after"} {
		log.Append(newChunk(wire.UpdateAgentChunk, text, ""))
	}
	log.Append(wire.NewEvent(wire.EventTurnComplete, wire.TurnEnd{}), newChunk(wire.UpdateAgentChunk, "live", ""))
	testutil.RequireNoError(t, log.Close())
	log = openLog(t, dir) // Read from disk, not from the cache.
	segment := testutil.Must(filepath.Glob(filepath.Join(dir, "session", "*.log")))[0]
	testutil.WriteFile(t, segment, strings.Replace(string(testutil.Must(os.ReadFile(segment))), "damaged", "DAMAGED", 1))

	loaded := loadHistory(t, log, 0)
	actual := fmt.Sprint(summarizeEvents(t, loaded.CompactedReplay), summarizeEvents(t, loaded.LiveJournal))
	testutil.ExpectEqual(t, "history", actual, "[1 before 0 history_truncated 3 after 4 turn_complete] [5 live]")
	testutil.ExpectEqual(t, "gap", wire.Payload[wire.HistoryTruncated](&loaded.CompactedReplay[1]), wire.HistoryTruncated{Reason: wire.TruncatedEventsLost, TruncatedEvents: 1})
}

func FuzzHistoryPreservesText(f *testing.F) {
	f.Add(`\`, `"}}},"content":{"type":"text","text":"`)
	f.Fuzz(func(t *testing.T, first, second string) {
		first, second = strings.ToValidUTF8(first, ""), strings.ToValidUTF8(second, "")
		actual := summarizeHistory(t, 0, newChunk(wire.UpdateAgentChunk, first, ""), newChunk(wire.UpdateAgentChunk, second, ""))
		if expected := []string{"2 " + first + second}; len(first) < maxMergedBytes/8 && !slices.Equal(actual, expected) {
			t.Errorf("history = %q, expected %q", actual, expected)
		}
	})
}
