package eventlog

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

// Defaults for Options.
const (
	DefaultMaxLogBytes   = 512 << 20
	DefaultMaxTotalBytes = 2 << 30
	DefaultTailEvents    = 8000
	DefaultTailBytes     = 128 << 10
)

// A segment is a small fraction of the size limits, so that pruning a segment deletes few events.
const (
	minSegmentBytes = 4 << 10
	maxSegmentBytes = 4 << 20
)

// Options configure a Store. Every field except Dir has a default.
type Options struct {
	// Dir contains a subdirectory for each log.
	Dir string
	// ReserveDir, if set, holds disk space that is freed to close a log on a full volume.
	ReserveDir string
	// MaxLogBytes and MaxTotalBytes limit the disk usage of one log and of all logs. Above a limit,
	// the oldest segments are deleted, except each log's newest segment.
	MaxLogBytes, MaxTotalBytes int64
	// TailEvents and TailBytes limit what each open log caches in memory.
	TailEvents, TailBytes int
	Logger                *slog.Logger
}

// Store is a directory of logs. It is safe for concurrent use.
type Store struct {
	opts         Options
	segmentBytes int64
	bootID       string
	reserve      volume.Reserve

	degradedLogCount atomic.Int64
	// headroomBytes is how many bytes may be written before the logs are measured again. It starts
	// at zero, so that the first measurement follows the first write and does not delay startup.
	headroomBytes atomic.Int64

	syncTimer                    *time.Timer
	syncRequested, stop, stopped chan struct{}

	mu        sync.Mutex
	logs      map[string]*Log
	dirtyLogs []*Log
	closed    bool
	// pruningLog names the unopened log whose segment is being deleted. Opening
	// that log waits on pruningDone, so that it never lists the segment.
	pruningLog  string
	pruningDone *sync.Cond
}

// OpenStore opens the store in opts.Dir without reading any log. The caller must ensure that no
// other process uses the directory.
func OpenStore(opts Options) (*Store, error) {
	if opts.MaxLogBytes < 0 || opts.MaxTotalBytes < 0 {
		return nil, errors.New("the event log size limits must not be negative")
	}
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil && !volume.IsFullError(err) { // On a full volume, each log starts degraded.
		return nil, fmt.Errorf("creating the event log directory: %w", err)
	}
	opts.MaxLogBytes = cmp.Or(opts.MaxLogBytes, DefaultMaxLogBytes)
	opts.MaxTotalBytes = cmp.Or(opts.MaxTotalBytes, DefaultMaxTotalBytes)
	opts.TailEvents = cmp.Or(opts.TailEvents, DefaultTailEvents)
	opts.TailBytes = cmp.Or(opts.TailBytes, DefaultTailBytes)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s := &Store{
		opts:          opts,
		segmentBytes:  max(minSegmentBytes, min(maxSegmentBytes, opts.MaxLogBytes/8, opts.MaxTotalBytes/64)),
		reserve:       volume.Reserve{Dir: opts.ReserveDir},
		bootID:        readBootID(),
		syncTimer:     time.NewTimer(syncDelay),
		syncRequested: make(chan struct{}, 1),
		stop:          make(chan struct{}),
		stopped:       make(chan struct{}),
		logs:          map[string]*Log{},
	}
	s.pruningDone = sync.NewCond(&s.mu)
	s.syncTimer.Stop()
	go s.runMaintenance()
	return s, nil
}

// Open opens or creates the log called name, and replays it into state. name must be a valid file
// name, and must not be open already.
func (s *Store) Open(name string, state State) (*Log, error) {
	l := &Log{store: s, name: name, dir: s.getLogDir(name), state: state}
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()

	err := s.registerLog(l)
	if err == nil {
		if err = l.loadFiles(); err == nil {
			l.loaded.Store(true)
			return l, nil
		}
		if l.closed = true; l.writeErr != nil {
			s.degradedLogCount.Add(-1)
		}
		s.unregisterLog(l)
	}
	return nil, fmt.Errorf("opening the event log %s: %w", name, err)
}

// ReadLastWriteTime returns the time of the last append to the log called name, or the zero time if
// the log has no events.
func (s *Store) ReadLastWriteTime(name string) time.Time {
	s.mu.Lock()
	l := s.logs[name]
	s.mu.Unlock()
	if l != nil && l.loaded.Load() { // Open holds l.mu during an fsync.
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.lastWrite
	}
	if segments, _ := listSegments(s.getLogDir(name)); len(segments) > 0 {
		return segments[len(segments)-1].modified
	}
	return time.Time{}
}

// IsDegraded reports whether writes to any open log are failing.
func (s *Store) IsDegraded() bool { return s.degradedLogCount.Load() > 0 }

// ReleaseReserve frees the disk space in Options.ReserveDir, until the volume has room for it again.
func (s *Store) ReleaseReserve() {
	if err := s.reserve.Release(); err != nil {
		s.opts.Logger.Warn("Cannot free the event logs' reserved disk space", "error", err)
	}
}

// Close closes the logs that are still open.
func (s *Store) Close() (err error) {
	s.mu.Lock()
	logs := slices.Collect(maps.Values(s.logs))
	if !s.closed {
		s.closed = true
		close(s.stop)
	}
	s.mu.Unlock()

	<-s.stopped
	for _, l := range logs {
		err = errors.Join(err, l.Close())
	}
	return err
}

func (s *Store) getLogDir(name string) string { return filepath.Join(s.opts.Dir, name) }

func (s *Store) registerLog(l *Log) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.pruningLog == l.name {
		s.pruningDone.Wait()
	}
	switch {
	case s.closed:
		return ErrClosed
	case s.logs[l.name] != nil:
		return errors.New("the log is already open")
	}
	s.logs[l.name] = l
	return nil
}

func (s *Store) unregisterLog(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l.name)
}
