package eventlog

import (
	"errors"
	"os"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// maxBacklogBytes bounds the memory that a degraded log uses for unwritten events.
const maxBacklogBytes = 16 << 20

// The caller of each method in this file holds l.mu.

func (l *Log) getNewestSegment() *segment { return l.segments[len(l.segments)-1] }

// rotateSegmentIfLarger starts a new segment if the newest segment's events occupy at least bytes,
// and at least the size of its snapshot. A degraded log is never rotated, because the snapshot
// would include events that are not yet written.
func (l *Log) rotateSegmentIfLarger(bytes int64) {
	if l.writeErr == nil && l.getNewestSegment().size-l.snapshotSize >= max(bytes, l.snapshotSize) {
		l.rotateSegment()
	}
}

// rotateSegment starts a segment with a snapshot of the current state. The next write creates the file.
func (l *Log) rotateSegment() {
	if l.file != nil {
		l.unsyncedFiles, l.file = append(l.unsyncedFiles, l.file), nil
		l.store.requestSync() // The log may exceed its size limit.
	}
	if n := len(l.segments); n > 0 && l.getNewestSegment().firstID == l.lastID+1 {
		l.segments = l.segments[:n-1] // That segment is empty and has the same file name.
	}
	l.segments = append(l.segments, &segment{firstID: l.lastID + 1})
	l.snapshotRecord = appendRecord(nil, &wire.Event{Type: formatName, Data: l.state.Snapshot()})
	l.snapshotSize, l.backlogOverflowed = int64(len(l.snapshotRecord)), false
}

func (l *Log) createSegment() error {
	path := buildSegmentPath(l.dir, l.getNewestSegment().firstID)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.Write(l.snapshotRecord); err != nil {
		return errors.Join(err, file.Close(), os.Remove(path))
	}
	_ = os.Chtimes(path, l.lastWrite, l.lastWrite) // ReadLastWriteTime must not count a snapshot as a write.
	l.getNewestSegment().size = l.snapshotSize
	l.file, l.snapshotRecord, l.dirNeedsSync = file, nil, true
	l.store.headroomBytes.Add(-l.snapshotSize)
	return nil
}

// writeBlock stores the events of a block that are not on disk yet.
func (l *Log) writeBlock(b *block) error {
	if b.isStored() {
		return nil
	}
	if l.snapshotRecord != nil {
		if err := l.createSegment(); err != nil {
			return err
		}
	}
	seg, records := l.getNewestSegment(), b.records[b.storedBytes:]
	if _, err := l.file.WriteAt(records, seg.size); err != nil {
		return errors.Join(err, l.file.Truncate(seg.size))
	}
	seg.recordWrite(b.events[b.storedEvents].ID, len(records))
	b.storedBytes, b.storedEvents = len(b.records), len(b.events)
	l.store.headroomBytes.Add(-int64(len(records)))
	return nil
}

// enterDegradedMode starts serving events from memory. It removes the marker first, because readers
// are about to receive events that a crash would lose.
func (l *Log) enterDegradedMode(cause error) {
	l.writeErr = cause
	l.store.degradedLogCount.Add(1)
	l.store.opts.Logger.Error("Cannot write an event log: its events are served from memory, and a restart would lose them",
		"log", l.name, "error", errors.Join(cause, l.removeMarker()))
	l.markDirty()
}

func (l *Log) trimBacklog() {
	for l.tail.byteCount > maxBacklogBytes && len(l.tail.blocks) > 1 {
		if !l.tail.blocks[0].isStored() && !l.backlogOverflowed {
			l.backlogOverflowed = true
			l.store.opts.Logger.Error("An event log's backlog is full: its oldest unwritten events are being dropped", "log", l.name)
		}
		l.tail.dropOldestBlock()
	}
}

// retryBacklogWrite tries to write a degraded log's backlog, and leaves degraded mode on success.
func (l *Log) retryBacklogWrite() {
	if l.writeErr == nil {
		return
	}
	if err := l.writeBacklog(); err != nil {
		l.writeErr = err
		return
	}
	l.writeErr = nil
	l.store.degradedLogCount.Add(-1)
	l.store.opts.Logger.Info("An event log is writable again", "log", l.name)
}

func (l *Log) writeBacklog() error {
	if err := l.createDir(); err != nil {
		return err
	}
	for _, b := range l.tail.blocks {
		if err := l.writeBlock(b); err != nil {
			return err
		}
	}
	if l.backlogOverflowed { // The state can no longer be derived from the files.
		l.rotateSegment()
	}
	if l.snapshotRecord != nil {
		if err := l.createSegment(); err != nil {
			return err
		}
	}
	if l.syncFailed {
		return nil
	}
	return l.writeMarker(markerOpen, false)
}

func (l *Log) createDir() error { return os.MkdirAll(l.dir, 0o700) }
