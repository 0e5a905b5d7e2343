// Package memorylog is a session log in memory, for unit tests that need no directory.
package memorylog

import (
	"log/slog"
	"slices"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
)

// Log implements journal.Log. The zero value is an empty log that must be opened before use.
type Log struct {
	mu       sync.Mutex
	state    eventlog.State
	events   []wire.Event
	changed  chan struct{} // Closed and replaced by each Append.
	isClosed bool
}

// Open applies the logged events to state, as opening a stored log does.
func (l *Log) Open(state eventlog.State) *Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state, l.changed, l.isClosed = state, make(chan struct{}), false
	for i := range l.events {
		state.Apply(&l.events[i])
	}
	return l
}

// OpenJournal opens the log as the journal of the session "session".
func (l *Log) OpenJournal() *journal.Journal {
	state := new(journal.State)
	return &journal.Journal{Log: l.Open(state), SessionID: "session", State: state, Counters: new(journal.Counters), Logger: slog.New(slog.DiscardHandler)}
}

// Append implements journal.Log.
func (l *Log) Append(events ...wire.Event) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed {
		return uint64(len(l.events))
	}
	for _, event := range events {
		event.ID, event.Data = uint64(len(l.events)+1), event.Data.Clone()
		l.events = append(l.events, event)
		l.state.Apply(&event)
	}
	close(l.changed)
	l.changed = make(chan struct{})
	return uint64(len(l.events))
}

// Bounds implements journal.Log.
func (l *Log) Bounds() (first, last uint64) { return 1, uint64(len(l.ListEvents())) }

// Epoch implements journal.Log.
func (l *Log) Epoch() string { return "epoch" }

// IsDegraded implements journal.Log.
func (l *Log) IsDegraded() bool { return false }

// Close implements journal.Log.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isClosed = true
	return nil
}

// NewCursor implements journal.Log.
func (l *Log) NewCursor(after uint64) journal.Cursor { return &cursor{log: l, position: after} }

// ListEvents returns the events that have one of types, or all events if types is empty.
func (l *Log) ListEvents(types ...wire.EventType) []wire.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.events), func(event wire.Event) bool { return len(types) > 0 && !slices.Contains(types, event.Type) })
}

// FormatTurnEnds returns "ID=RESULT" for each turn's end, separated by spaces. RESULT is the stop reason or the error code.
func (l *Log) FormatTurnEnds() string {
	var ends []string
	for _, event := range l.ListEvents(wire.EventTurnComplete, wire.EventTurnError) {
		end := wire.Payload[wire.TurnEnd](&event)
		ends = append(ends, end.PromptID+"="+end.StopReason+end.Code)
	}
	return strings.Join(ends, " ")
}

type cursor struct {
	log      *Log
	position uint64
	changed  chan struct{}
}

func (c *cursor) Read() ([]wire.Event, error) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	events := slices.Clip(c.log.events[c.position:])
	c.position, c.changed = uint64(len(c.log.events)), c.log.changed
	if len(events) == 0 && c.log.isClosed {
		return nil, eventlog.ErrClosed
	}
	return events, nil
}

func (c *cursor) Ready() <-chan struct{} { return c.changed }

func (c *cursor) Close() {}
