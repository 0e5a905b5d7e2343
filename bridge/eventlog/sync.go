package eventlog

import (
	"errors"
	"os"
	"time"
)

// syncDelay is the interval over which writes share one fsync. It is also the retry interval of a
// degraded log.
const syncDelay = 800 * time.Millisecond

// scheduleSync queues l to be synced within syncDelay.
func (s *Store) scheduleSync(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dirtyLogs = append(s.dirtyLogs, l); len(s.dirtyLogs) == 1 {
		s.syncTimer.Reset(syncDelay)
	}
}

// requestSync makes the maintenance goroutine sync the queued logs immediately.
func (s *Store) requestSync() {
	select {
	case s.syncRequested <- struct{}{}:
	default:
	}
}

// runMaintenance syncs, retries and prunes in the background, so that Append never does. It is idle
// while nothing is written.
func (s *Store) runMaintenance() {
	defer close(s.stopped)
	for {
		select {
		case <-s.stop:
			return
		case <-s.syncRequested:
		case <-s.syncTimer.C:
		}
		s.mu.Lock()
		dirty := s.dirtyLogs
		s.dirtyLogs = nil
		s.mu.Unlock()
		for _, l := range dirty {
			l.runMaintenance()
		}
		if s.headroomBytes.Load() < 0 {
			s.enforceTotalLimit()
		}
		if !s.IsDegraded() {
			if err := s.reserve.Allocate(); err != nil {
				s.opts.Logger.Debug("Cannot reserve disk space for the event logs", "error", err)
			}
		}
	}
}

// runMaintenance writes the log's backlog, syncs its files, and enforces MaxLogBytes.
func (l *Log) runMaintenance() {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()

	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return
	}
	l.dirty = false
	if l.retryBacklogWrite(); l.writeErr != nil {
		l.markDirty()
	}
	l.tail.trimToLimits(l.store.opts.TailBytes, l.store.opts.TailEvents, 0)
	l.mu.Unlock()

	if l.syncFiles() == nil {
		l.enforceSizeLimit()
	}
}

// syncFiles makes all completed writes durable. The caller holds l.syncMu.
func (l *Log) syncFiles() (err error) {
	l.mu.Lock()
	file, retired, created, written := l.file, l.unsyncedFiles, l.dirNeedsSync, l.getLastWrittenSegment()
	l.unsyncedFiles, l.dirNeedsSync = nil, false
	l.mu.Unlock()

	for _, old := range retired {
		err = errors.Join(err, old.Sync(), old.Close())
	}
	if file != nil {
		err = errors.Join(err, file.Sync())
	}
	if created {
		syncDir(l.dir)
		syncDir(l.store.opts.Dir)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.durableSegment = written
		return nil
	}
	l.syncFailed = true
	l.store.opts.Logger.Error("Cannot sync an event log: a restart will change its epoch",
		"log", l.name, "error", errors.Join(err, l.removeMarker()))
	return err
}

// getLastWrittenSegment returns the first ID of the newest segment whose snapshot is written, or 0.
func (l *Log) getLastWrittenSegment() uint64 {
	switch n := len(l.segments); {
	case l.snapshotRecord == nil:
		return l.segments[n-1].firstID
	case n > 1:
		return l.segments[n-2].firstID
	}
	return 0
}

// syncDir makes a directory's entries durable, on file systems that support it.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
