package checkpoint

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// Config holds the dependencies of a Manager.
type Config struct {
	// Dir is the directory of the checkpoints, and WorkTree the workspace. Both are absolute.
	Dir, WorkTree string
	// ExcludedDirs are never recorded.
	ExcludedDirs []string
	// ClonedRef is as in snapshot.Options.
	ClonedRef string
	// MaxBytes limits the stored objects. Zero disables checkpoints.
	MaxBytes int64
	// MaxFileBytes is as in snapshot.StoreOptions.
	MaxFileBytes int64

	// Publish appends event to a session's log, and loads the session if necessary.
	Publish func(ctx context.Context, sessionID string, event wire.Event) error
	// ReadLastEventTime returns when a session's log was last written.
	ReadLastEventTime func(sessionID string) time.Time
	Tasks             *syncutil.TaskGroup
	Logger            *slog.Logger
}

// Manager records the checkpoints of one working tree. Its methods may be called concurrently.
type Manager struct {
	config Config
	// treeLock guards tree. It is held while git runs, and while an event is published.
	treeLock *semaphore.Weighted
	tree     WorkTree
	// diffSlots limits the diffs that are computed concurrently, which viewers can request.
	diffSlots          *semaphore.Weighted
	isSizeCheckPending atomic.Bool

	// mu guards the following fields. No I/O happens under it.
	mu        sync.Mutex
	openTurns map[turnKey]*openTurn
	// lastTurnEnd is when a turn or an undo last stopped changing files.
	lastTurnEnd time.Time
	// lastFailures holds, by session, the cause of the last notice, until a checkpoint succeeds.
	lastFailures map[string]string
}

// NewManager returns a Manager. It must be called before any session is loaded, and followed by Start.
func NewManager(config Config) *Manager {
	m := &Manager{
		config: config, treeLock: semaphore.NewWeighted(1), diffSlots: semaphore.NewWeighted(2),
		openTurns: map[turnKey]*openTurn{}, lastFailures: map[string]string{},
	}
	m.tree = WorkTree{manager: m, history: history{dir: config.Dir}}
	m.tree.loadState()
	return m
}

// Start finishes the turns that an earlier process left running. After waitForSetup, it records
// the working tree, so that the first prompt waits neither for the files to be hashed nor for a cold cache.
func (m *Manager) Start(waitForSetup func(context.Context)) {
	if m.CheckAvailable() != nil {
		return
	}
	hasInterruptedTurns := len(m.tree.history.state.Running) > 0
	m.config.Tasks.Go(func(ctx context.Context) {
		if !hasInterruptedTurns {
			waitForSetup(ctx)
		}
		err := m.runLocked(ctx, func(tree *WorkTree) error {
			_, err := tree.Record(ctx)
			return err
		})
		if err != nil && ctx.Err() == nil {
			m.config.Logger.Warn("Could not record the working tree", "error", err)
		}
	})
}

// CheckAvailable returns why turns have no checkpoints, or nil.
func (m *Manager) CheckAvailable() error {
	if m.config.MaxBytes == 0 {
		return wire.Errorf(wire.CodeCheckpointsUnavailable, "checkpoints are disabled by --max-checkpoint-bytes=0")
	}
	return m.checkIsCheckout()
}

func (m *Manager) checkIsCheckout() error {
	if _, err := os.Lstat(filepath.Join(m.config.WorkTree, ".git")); err != nil {
		return wire.Errorf(wire.CodeCheckpointsUnavailable, "the workspace %s is not the top directory of a git checkout, so its changes are not recorded", m.config.WorkTree)
	}
	return nil
}

// RunExclusive calls use while no checkpoint, undo or other such call is in progress, and
// after the checkpoints of the turns that have ended. Other turns may be running.
func (m *Manager) RunExclusive(ctx context.Context, use func(*WorkTree) error) error {
	for _, finished := range m.listEndingTurns() {
		if err := syncutil.WaitForClose(ctx, finished); err != nil {
			return err
		}
	}
	return m.runLocked(ctx, use)
}

func (m *Manager) runLocked(ctx context.Context, use func(*WorkTree) error) error {
	if err := m.treeLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.treeLock.Release(1)
	return use(&m.tree)
}

// RunExternalEdit calls edit, which changes the file at the path that it returns, so that no running turn is credited with the change.
func (m *Manager) RunExternalEdit(ctx context.Context, edit func() (path string, err error)) error {
	m.mu.Lock()
	hasOpenTurns := len(m.openTurns) > 0
	m.mu.Unlock()
	if !hasOpenTurns {
		_, err := edit()
		return err
	}
	return m.RunExclusive(ctx, func(tree *WorkTree) error {
		_, recordErr := tree.Record(ctx)
		path, err := edit()
		if err == nil && recordErr == nil {
			return tree.ApplyExternalChanges(context.WithoutCancel(ctx), []string{path}, func() error { return nil })
		}
		return err
	})
}

// DeleteSession deletes the turn records of a session. Their objects are deleted with the next compaction.
func (m *Manager) DeleteSession(ctx context.Context, sessionID string) error {
	return m.RunExclusive(ctx, func(tree *WorkTree) error {
		m.mu.Lock()
		delete(m.lastFailures, sessionID)
		m.mu.Unlock()
		if tree.loadErr != nil { // The files belong to another release, or are unreadable.
			return nil //nolint:nilerr // That must not prevent the deletion.
		}
		return tree.history.removeSession(sessionID)
	})
}
