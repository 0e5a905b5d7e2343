package eventlog

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// GapError reports that a cursor's next events were pruned or damaged. The cursor continues at NextID.
type GapError struct{ NextID uint64 }

func (e *GapError) Error() string {
	return fmt.Sprintf("the events before ID %d are missing", e.NextID)
}

// Cursor is one reader's position in a log. It is not safe for concurrent use.
type Cursor struct {
	log    *Log
	nextID uint64
	ready  chan struct{}
	// requestedID is nextID at the start of the last Read. log.mu guards it.
	requestedID uint64

	// These fields are set only while the cursor reads from disk.
	scanner *scanner
	segment uint64       // The first ID of the segment that scanner reads.
	scanned []wire.Event // Events that scanner decoded and Read has not returned.
}

// NewCursor returns a cursor whose first event has the ID after+1. If that ID is beyond the end of
// the log, the cursor waits for it, so validate a client's position against Bounds first.
func (l *Log) NewCursor(after uint64) *Cursor {
	c := &Cursor{log: l, nextID: max(after, after+1), ready: make(chan struct{}, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cursors = append(l.cursors, c)
	return c
}

// Ready is signalled when the log grows or closes. Wait on it only after a
// Read that returned nothing.
func (c *Cursor) Ready() <-chan struct{} { return c.ready }

// Close releases the cursor and invalidates its last batch.
func (c *Cursor) Close() {
	c.closeScanner()
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.log.cursors = slices.DeleteFunc(c.log.cursors, func(other *Cursor) bool { return other == c })
}

// Read returns the next events without blocking, or none at the end of the log; a short batch does
// not imply the end. The events are read-only, and valid until the next Read or Close. If the next
// event is missing, Read returns a *GapError once.
func (c *Cursor) Read() ([]wire.Event, error) {
	events, location, err := c.locateNextEvent()
	if location.endID != 0 {
		events, err = c.readDisk(location)
	} else {
		c.closeScanner()
	}
	c.nextID += uint64(len(events))
	return events, err
}

// diskRange is the part of a segment file that should contain a cursor's next event.
type diskRange struct {
	segment       uint64
	offset, limit int64
	endID         uint64 // The first later ID that is in another segment or in memory.
}

// locateNextEvent returns the next events if they are in memory, and otherwise their diskRange.
func (c *Cursor) locateNextEvent() ([]wire.Event, diskRange, error) {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	c.requestedID = c.nextID
	end := l.tail.getFirstID(l.lastID + 1)
	switch {
	case c.nextID > l.lastID && l.closed:
		return nil, diskRange{}, ErrClosed
	case c.nextID > l.lastID:
		return nil, diskRange{}, nil
	case c.nextID >= end:
		return l.tail.readBatch(c.nextID), diskRange{}, nil
	}
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].firstID > c.nextID })
	if i < len(l.segments) {
		end = min(end, l.segments[i].firstID)
	}
	if i == 0 {
		return nil, diskRange{}, c.skipTo(end)
	}
	seg := l.segments[i-1]
	return nil, diskRange{segment: seg.firstID, offset: seg.findOffset(c.nextID), limit: seg.size, endID: end}, nil
}

func (c *Cursor) readDisk(location diskRange) ([]wire.Event, error) {
	err := c.scanToNextEvent(location)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("reading the event log %s: %w", c.log.name, err)
	case len(c.scanned) == 0:
		return nil, c.skipTo(location.endID)
	case c.scanned[0].ID > c.nextID:
		return nil, c.skipTo(min(c.scanned[0].ID, location.endID))
	}
	n := 1
	for n < len(c.scanned) && c.scanned[n].ID == c.nextID+uint64(n) {
		n++
	}
	events := c.scanned[:n:n]
	c.scanned = c.scanned[n:]
	return events, nil
}

// scanToNextEvent reads until c.scanned starts at or after the next event, or the segment ends.
func (c *Cursor) scanToNextEvent(location diskRange) (err error) {
	if c.scanner == nil || c.segment != location.segment {
		c.closeScanner()
		if c.scanner, err = c.log.openScanner(location.segment, location.offset); err != nil {
			return err
		}
		c.segment = location.segment
	}
	for {
		for len(c.scanned) > 0 && c.scanned[0].ID < c.nextID {
			c.scanned = c.scanned[1:]
		}
		if len(c.scanned) > 0 {
			return nil
		}
		if c.scanned, err = c.scanner.readBatch(location.limit); len(c.scanned) == 0 {
			return err
		}
	}
}

func (c *Cursor) skipTo(id uint64) error {
	c.nextID = id
	return &GapError{NextID: id}
}

func (c *Cursor) closeScanner() {
	if c.scanner != nil {
		c.scanner.close()
		c.scanner, c.scanned = nil, nil
	}
}
