package eventlog

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"uuid"
)

// loadFiles replays and repairs the log's files, and determines the epoch.
func (l *Log) loadFiles() error {
	stored, err := l.readMarker()
	if err != nil {
		return err
	}
	if l.segments, err = listSegments(l.dir); err != nil {
		return err
	}
	result, err := l.replaySegments()
	if err != nil {
		return err
	}
	eventsLost := result.damaged || l.lastID < stored.lastID
	l.lastID = max(l.lastID, stored.lastID)

	if l.epoch = stored.Epoch; eventsLost || !stored.isValidForBoot(l.store.bootID) {
		l.epoch = uuid.New().String()
		if l.lastID > 0 {
			l.store.opts.Logger.Warn("An event log may have lost events, so its epoch changes", "log", l.name, "damaged", eventsLost)
		}
	}
	// Sync when overwriting a closed marker: if it reappeared after a crash, it would validate the
	// epoch although later events were lost.
	if err := errors.Join(l.createDir(), l.writeMarker(markerOpen, stored.kind == markerClosed)); err != nil {
		l.enterDegradedMode(err)
	}
	if eventsLost || !result.hasSnapshot {
		l.rotateSegment() // The next open skips the damaged segment, so the epoch changes only once.
		return nil
	}
	return l.reopenSegment(result.validEnd)
}

// reopenSegment opens the newest segment for appending, and truncates any torn write after the
// offset end.
func (l *Log) reopenSegment(end int64) (err error) {
	seg := l.getNewestSegment()
	if l.file, err = os.OpenFile(buildSegmentPath(l.dir, seg.firstID), os.O_WRONLY, 0); err != nil || end == seg.size {
		return err
	}
	seg.size = end
	if err := l.file.Truncate(end); err != nil {
		return errors.Join(err, l.file.Close())
	}
	return nil
}

// replayResult describes the segments that replaySegments read.
type replayResult struct {
	damaged bool
	// These fields describe the newest segment.
	hasSnapshot bool
	validEnd    int64
}

// replaySegments restores the newest intact snapshot, and applies the events that follow.
func (l *Log) replaySegments() (result replayResult, err error) {
	start := 0
	for i, seg := range slices.Backward(l.segments) {
		restored, err := l.restoreSnapshot(seg)
		if err != nil {
			return result, err
		}
		if restored {
			start, result.hasSnapshot = i, i == len(l.segments)-1
			break
		}
	}
	for i, seg := range l.segments[start:] {
		if i > 0 && seg.firstID != l.lastID+1 {
			result.damaged = true
		}
		l.lastID, l.lastWrite = max(l.lastID, seg.firstID-1), seg.modified
		if err := l.applySegment(seg, &result); err != nil {
			return result, err
		}
	}
	return result, nil
}

func (l *Log) restoreSnapshot(seg *segment) (restored bool, err error) {
	scan, err := l.openScanner(seg.firstID, 0)
	if err != nil {
		return false, err
	}
	defer scan.close()
	records, err := scan.readBatch(seg.size)
	if err != nil || len(records) == 0 || records[0].ID != 0 {
		return false, err
	}
	head := &records[0]
	if head.Type != formatName {
		return false, fmt.Errorf("unsupported format %q; this version reads %q", head.Type, formatName)
	}
	if err := l.state.Restore(head.Data); err != nil {
		return false, fmt.Errorf("restoring the snapshot: %w", err)
	}
	l.snapshotSize = int64(len(appendRecord(nil, head)))
	return true, nil
}

func (l *Log) applySegment(seg *segment, result *replayResult) error {
	scan, err := l.openScanner(seg.firstID, 0)
	if err != nil {
		return err
	}
	defer scan.close()
	for {
		records, err := scan.readBatch(seg.size)
		if len(records) == 0 {
			result.damaged, result.validEnd = result.damaged || scan.damaged, scan.validEnd
			return err
		}
		for i := range records {
			if e := &records[i]; e.ID > l.lastID {
				result.damaged = result.damaged || e.ID != l.lastID+1
				l.lastID = e.ID
				l.state.Apply(e)
			}
		}
	}
}
