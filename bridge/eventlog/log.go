package eventlog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// ErrClosed is returned by Cursor.Read after the last event of a closed log.
var ErrClosed = errors.New("the event log is closed")

// State is the value that a log's owner derives from the events. Each segment starts with a
// snapshot of the state, so that the state survives pruning and opening a log reads only one
// segment.
//
// Its methods are called only from Store.Open, Log.Append and Log.Close, and must not call the log.
type State interface {
	// Apply updates the state with the next event. It must not retain the event or its Data.
	Apply(*wire.Event)
	// Snapshot encodes the state.
	Snapshot() []byte
	// Restore replaces the state with a snapshot. It must not retain the slice.
	Restore([]byte) error
}

// Log holds one session's events. It is safe for concurrent use.
type Log struct {
	store *Store
	name  string
	dir   string
	state State
	epoch string

	largeRecords largeRecordCache
	loaded       atomic.Bool // Store.Open has read the files.

	syncMu sync.Mutex // Held during fsync, so that mu need not be.

	mu        sync.Mutex
	lastID    uint64
	lastWrite time.Time
	tail      tail
	cursors   []*Cursor
	closed    bool

	segments       []*segment // Oldest first; never empty.
	file           *os.File   // The newest segment, or nil until snapshotRecord is written.
	snapshotRecord []byte     // The newest segment's first record, until it is written.
	snapshotSize   int64
	unsyncedFiles  []*os.File // Rotated segments that await fsync.
	dirNeedsSync   bool       // The directory has a new entry that awaits fsync.
	durableSegment uint64     // The first ID of the newest segment whose snapshot is synced.
	dirty          bool       // The log is in Store.dirtyLogs.

	writeErr          error // The last write error, while the log is degraded.
	backlogOverflowed bool  // The newest segment lacks events that exceeded maxBacklogBytes.
	syncFailed        bool  // An fsync failed, so the files may lack written data.
}

// Append assigns IDs and a timestamp to events, writes them with one system call, wakes the
// cursors, and returns the last ID. It does not retain events.
//
// Append waits for neither readers nor fsync, and cannot fail: while writes fail, events are served
// from memory. On a closed log it does nothing.
func (l *Log) Append(events ...wire.Event) (lastID uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(events) == 0 {
		return l.lastID
	}
	l.rotateSegmentIfLarger(l.store.segmentBytes)

	l.lastWrite = time.Now()
	now := l.lastWrite.UnixMilli()
	b := l.tail.reserveBlock(events)
	for _, e := range events {
		l.lastID++
		e.ID, e.Time = l.lastID, now
		b.appendEvent(e)
		l.state.Apply(&b.events[len(b.events)-1])
	}
	if l.writeErr != nil {
		l.trimBacklog()
	} else if err := l.writeBlock(b); err != nil {
		l.enterDegradedMode(err)
	}
	l.tail.trimToLimits(l.store.opts.TailBytes, l.store.opts.TailEvents, 1)
	if len(l.cursors) > 0 { // Without a reader, the tail is kept for one that reconnects.
		slowest := slices.MinFunc(l.cursors, func(a, b *Cursor) int { return cmp.Compare(a.requestedID, b.requestedID) })
		l.tail.trimBefore(slowest.requestedID)
	}
	l.markDirty()
	l.wakeCursors()
	return l.lastID
}

// Epoch identifies the log's ID sequence. It survives a restart and a killed process, and changes
// when events that were read may have been lost.
func (l *Log) Epoch() string { return l.epoch }

// Bounds returns the first retained ID and the last assigned ID. In an empty log, first is last+1.
func (l *Log) Bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segments[0].firstID, l.lastID
}

// IsDegraded reports whether writes to the log are failing. Closing a degraded log loses the events
// that are only in memory.
func (l *Log) IsDegraded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writeErr != nil
}

// Close syncs and closes the log. Its cursors return the remaining events, then ErrClosed.
func (l *Log) Close() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.IsDegraded() {
		l.store.ReleaseReserve() // The backlog has no later chance to be written.
	}
	if !l.stopAppends() {
		return nil
	}
	defer l.store.unregisterLog(l)
	err := l.syncFiles()
	l.enforceSizeLimit()

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writeErr != nil {
		l.store.degradedLogCount.Add(-1)
	} else if !l.syncFailed {
		err = l.writeMarker(markerClosed, false)
	}
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	if err = errors.Join(l.writeErr, err); err != nil {
		return fmt.Errorf("closing the event log %s: %w", l.name, err)
	}
	return nil
}

// stopAppends marks the log as closed, and returns false if it was closed already.
func (l *Log) stopAppends() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	l.closed = true
	l.wakeCursors()
	l.retryBacklogWrite()
	// A final snapshot lets the store prune all of this log's events without opening the log.
	if l.rotateSegmentIfLarger(minSegmentBytes); l.writeErr == nil && l.snapshotRecord != nil && l.lastID > 0 {
		if err := l.createSegment(); err != nil {
			l.store.opts.Logger.Warn("Cannot write an event log's final snapshot", "log", l.name, "error", err)
		}
	}
	return true
}

func (l *Log) wakeCursors() {
	for _, c := range l.cursors {
		select {
		case c.ready <- struct{}{}:
		default:
		}
	}
}

func (l *Log) markDirty() {
	if !l.dirty {
		l.dirty = true
		l.store.scheduleSync(l)
	}
}
