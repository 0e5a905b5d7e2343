package eventlog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// enforceSizeLimit prunes the oldest segments while the log exceeds MaxLogBytes.
func (l *Log) enforceSizeLimit() {
	l.mu.Lock()
	excess, through := -l.store.opts.MaxLogBytes, uint64(0)
	for _, seg := range l.segments {
		excess += seg.size
	}
	for i := 0; excess > 0; i++ {
		excess, through = excess-l.segments[i].size, l.segments[i].firstID
	}
	l.mu.Unlock()
	l.pruneSegmentsThrough(through)
}

// pruneSegmentsThrough deletes the segments whose first ID is at most first and that precede a
// synced snapshot. It returns the number of bytes freed. The caller holds l.syncMu.
func (l *Log) pruneSegmentsThrough(first uint64) (freed int64) {
	l.mu.Lock()
	n := 0
	for l.segments[n].firstID <= first && l.segments[n].firstID < l.durableSegment {
		n++
	}
	dropped := l.segments[:n]
	l.segments = l.segments[n:]
	l.mu.Unlock()

	for _, seg := range dropped {
		freed += l.store.removeSegment(l.name, seg)
	}
	return freed
}

func (s *Store) removeSegment(name string, seg *segment) (freed int64) {
	err := os.Remove(buildSegmentPath(s.getLogDir(name), seg.firstID))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.opts.Logger.Warn("Cannot delete an old segment of an event log", "log", name, "error", err)
		return 0
	}
	s.headroomBytes.Add(seg.size)
	return seg.size
}

// pruneCandidate is a segment that may be deleted, because a later segment holds a snapshot.
type pruneCandidate struct {
	logName string
	*segment
}

// enforceTotalLimit measures all logs. If they exceed MaxTotalBytes, it prunes the oldest segments
// until a tenth of that limit is free.
func (s *Store) enforceTotalLimit() {
	s.headroomBytes.Store(0)
	candidates, total := s.measureLogs()
	limit := s.opts.MaxTotalBytes
	s.headroomBytes.Add(limit - total)
	if total <= limit {
		return
	}
	slices.SortStableFunc(candidates, func(a, b pruneCandidate) int { return a.modified.Compare(b.modified) })
	for _, c := range candidates {
		if total <= limit-limit/10 {
			break
		}
		total -= s.pruneSegment(c)
	}
	if total > limit {
		// Only each log's newest segment remains, so postpone the next measurement.
		s.headroomBytes.Add(total - limit + s.segmentBytes)
	}
}

func (s *Store) measureLogs() (candidates []pruneCandidate, total int64) {
	entries, err := os.ReadDir(s.opts.Dir)
	if err != nil {
		s.opts.Logger.Warn("Cannot measure the event logs", "error", err)
	}
	for _, entry := range entries {
		segments, _ := listSegments(filepath.Join(s.opts.Dir, entry.Name())) // An entry that is not a log has no segments.
		var previous time.Time
		for i, seg := range segments {
			total += seg.size
			if seg.modified.Before(previous) {
				seg.modified = previous // Keep a log's segments in order even if the clock went backwards.
			}
			previous = seg.modified
			if i+1 < len(segments) && segments[i+1].size > 0 {
				candidates = append(candidates, pruneCandidate{entry.Name(), seg})
			}
		}
	}
	return candidates, total
}

func (s *Store) pruneSegment(c pruneCandidate) (freed int64) {
	s.mu.Lock()
	l := s.logs[c.logName]
	if l == nil {
		s.pruningLog = c.logName
		s.mu.Unlock()
		defer s.finishPruning()
		return s.removeSegment(c.logName, c.segment)
	}
	s.mu.Unlock()

	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.closed { // Written only while l.syncMu is held.
		return 0
	}
	if l.durableSegment <= c.firstID && l.syncFiles() != nil {
		return 0
	}
	return l.pruneSegmentsThrough(c.firstID)
}

func (s *Store) finishPruning() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pruningLog = ""
	s.pruningDone.Broadcast()
}
