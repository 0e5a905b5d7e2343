// Package history builds the compact history that a REST load returns. It reads
// the log twice, to select a window and then to write it, so that a load holds
// only a few events in memory however slowly its client reads.
package history

import (
	"context"
	"errors"
	"io"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
)

// estimatedEnvelopeBytes is what each event counts against the window, in addition to its payload.
const estimatedEnvelopeBytes = 128

// Log is the part of *eventlog.Log that a history is read from.
type Log interface {
	NewCursor(after uint64) journal.Cursor
}

// Window is the newest part of a log that fits in a size limit.
type Window struct {
	log      Log
	maxBytes int
	// The window has the events after startAfterID, up to and including lastEventID.
	startAfterID, lastEventID uint64
	entryCount                int
	lastTurnEndID             uint64
	hasGap                    bool
}

// SelectWindow returns the window that ends at lastEventID and fits in maxBytes, or
// has a single event. If maxBytes is zero, the window is the whole log.
func SelectWindow(ctx context.Context, log Log, lastEventID uint64, maxBytes int) (*Window, error) {
	type entrySize struct {
		lastID    uint64
		byteCount int
	}
	w := &Window{log: log, maxBytes: maxBytes, lastEventID: lastEventID}
	var sizes []entrySize
	totalBytes := 0
	err := readEntries(ctx, log, 0, lastEventID, func(entry *wire.Event, lastID uint64) error {
		isGap := entry.ID == 0
		if w.hasGap = w.hasGap || isGap; isGap && len(sizes) == 0 {
			w.startAfterID = lastID // The header reports a gap at the start.
			return nil
		}
		if entry.Type.EndsTurn() {
			w.lastTurnEndID = entry.ID
		}
		size := entrySize{lastID, len(entry.Data) + estimatedEnvelopeBytes}
		sizes, totalBytes = append(sizes, size), totalBytes+size.byteCount
		for maxBytes > 0 && totalBytes > maxBytes && len(sizes) > 1 {
			w.startAfterID, totalBytes, sizes = sizes[0].lastID, totalBytes-sizes[0].byteCount, sizes[1:]
		}
		return nil
	})
	w.entryCount = len(sizes)
	return w, err
}

// WriteMembers writes the JSON members compactedReplay and liveJournal of a wire.LoadedSession.
func (w *Window) WriteMembers(ctx context.Context, out io.Writer) error {
	array := arrayWriter{out: out}
	array.writeDelimiter(`"compactedReplay":[`)
	if w.startAfterID > 0 {
		array.writeEvent(new(wire.NewEvent(wire.EventHistoryTruncated, wire.HistoryTruncated{
			Reason: wire.TruncatedWindowExceeded, TruncatedEvents: w.startAfterID, RetainedEvents: w.entryCount,
			MaxBytes: w.maxBytes, FullTranscriptAvailable: !w.hasGap,
		})))
	}
	const liveJournalStart = `],"liveJournal":[`
	isLive := false
	err := readEntries(ctx, w.log, w.startAfterID, w.lastEventID, func(entry *wire.Event, lastID uint64) error {
		if !isLive && lastID > w.lastTurnEndID {
			isLive = true
			array.writeDelimiter(liveJournalStart)
		}
		array.writeEvent(entry)
		return array.err
	})
	if err != nil {
		return err
	}
	if !isLive {
		array.writeDelimiter(liveJournalStart)
	}
	array.writeDelimiter("]")
	return array.err
}

// readEntries calls visit for each entry after afterID up to lastEventID. An entry is an event, merged
// chunks, or a frame with no id that marks a gap. It is valid during the call, and covers the ids up to lastID.
func readEntries(ctx context.Context, log Log, afterID, lastEventID uint64, visit func(entry *wire.Event, lastID uint64) error) error {
	cursor := log.NewCursor(afterID)
	defer cursor.Close()
	merger := chunkMerger{emit: func(event *wire.Event) error { return visit(event, event.ID) }}
	for position := afterID; position < lastEventID; {
		events, err := cursor.Read()
		if gap, ok := errors.AsType[*eventlog.GapError](err); ok {
			lastMissingID := min(gap.NextID-1, lastEventID)
			marker := wire.NewEvent(wire.EventHistoryTruncated, wire.HistoryTruncated{Reason: wire.TruncatedEventsLost, TruncatedEvents: lastMissingID - position})
			if err = merger.flushChunks(); err == nil {
				err = visit(&marker, lastMissingID)
			}
			position = lastMissingID
		}
		for i := 0; i < len(events) && position < lastEventID && err == nil; i++ {
			position, err = events[i].ID, merger.addEvent(&events[i])
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return merger.flushChunks()
}

// arrayWriter writes JSON arrays of events. After an error it writes nothing.
type arrayWriter struct {
	out        io.Writer
	err        error
	needsComma bool
	scratch    []byte
}

func (a *arrayWriter) writeBytes(data []byte) {
	if a.err == nil {
		_, a.err = a.out.Write(data)
	}
}

func (a *arrayWriter) writeDelimiter(delimiter string) {
	a.writeBytes([]byte(delimiter))
	a.needsComma = false
}

func (a *arrayWriter) writeEvent(event *wire.Event) {
	a.scratch = a.scratch[:0]
	if a.needsComma {
		a.scratch = append(a.scratch, ',')
	}
	a.scratch, a.needsComma = event.AppendAttributes(event.AppendOpening(a.scratch)), true
	a.writeBytes(a.scratch)
	a.writeBytes(event.Data)
	a.writeBytes(event.AppendAfterData(a.scratch[:0]))
}
