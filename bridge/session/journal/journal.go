// Package journal appends a session's events to its log, and derives from them
// the state that must survive a restart.
package journal

import (
	"context"
	"log/slog"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
)

// Log is the part of *eventlog.Log that a Journal uses. FileLog implements it.
type Log interface {
	Append(events ...wire.Event) (lastID uint64)
	Bounds() (first, last uint64)
	Epoch() string
	NewCursor(after uint64) Cursor
	IsDegraded() bool
	Close() error
}

// Cursor has the contract of *eventlog.Cursor.
type Cursor interface {
	Read() ([]wire.Event, error)
	Ready() <-chan struct{}
	Close()
}

// FileLog adapts an *eventlog.Log to Log.
type FileLog struct{ *eventlog.Log }

// NewCursor implements Log.
func (l FileLog) NewCursor(after uint64) Cursor { return l.Log.NewCursor(after) }

// Counters holds the totals of all sessions, for metrics.
type Counters struct{ Events, TurnsCompleted, TurnsFailed atomic.Uint64 }

// Journal is one session's log. Its methods may be called concurrently.
type Journal struct {
	Log
	SessionID string
	// State is updated by Log with each appended event.
	State    *State
	Counters *Counters
	// Logger is the daemon's log, with the session's id attached.
	Logger *slog.Logger
}

// NewEvent returns an event that the client originator caused in the turn promptID. Both ids may be empty.
func NewEvent(eventType wire.EventType, payload any, promptID, originator string) wire.Event {
	event := wire.NewEvent(eventType, payload)
	event.PromptID, event.Originator = promptID, originator
	return event
}

// Append logs events in one write, and returns the id of the last event.
func (j *Journal) Append(events ...wire.Event) (lastID uint64) {
	j.Counters.Events.Add(uint64(len(events)))
	return j.Log.Append(events...)
}

// AppendTurnEnd logs the end of a turn, followed by trailingEvents in the same write.
func (j *Journal) AppendTurnEnd(promptID, originator string, end wire.TurnEnd, trailingEvents ...wire.Event) {
	end.SessionID, end.PromptID = j.SessionID, promptID
	eventType, counter := wire.EventTurnComplete, &j.Counters.TurnsCompleted
	if end.Code != "" {
		eventType, counter = wire.EventTurnError, &j.Counters.TurnsFailed
	}
	counter.Add(1)
	j.Append(append([]wire.Event{NewEvent(eventType, end, promptID, originator)}, trailingEvents...)...)
}

var logLevels = map[wire.NoticeLevel]slog.Level{wire.NoticeWarning: slog.LevelWarn, wire.NoticeError: slog.LevelError}

// AppendNotice logs notice in the session and in the daemon's log. promptID may be empty.
func (j *Journal) AppendNotice(promptID string, notice wire.Notice) {
	notice.SessionID = j.SessionID
	j.Append(NewEvent(wire.EventNotice, notice, promptID, ""))
	j.Logger.Log(context.Background(), logLevels[notice.Level], "Published a notice",
		"source", notice.Source, "code", notice.Code, "notice", notice.Message)
}

// Head returns the cursor after the last event.
func (j *Journal) Head() wire.Cursor {
	_, last := j.Bounds()
	return j.GetCursorAfter(last)
}

// GetCursorAfter returns the cursor after the event eventID.
func (j *Journal) GetCursorAfter(eventID uint64) wire.Cursor {
	return wire.Cursor{LastEventID: eventID, Epoch: j.Epoch()}
}
