package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

// WorkTree is exclusive access to the working tree and its checkpoints. It is valid only inside Manager.RunExclusive.
type WorkTree struct {
	manager *Manager
	history history
	// store is nil until OpenStore has succeeded.
	store *snapshot.Store
	// interrupted holds the turns that an earlier process left running, until they are finished.
	interrupted []*runningTurn
	// unrecorded holds the turns that have ended since the last successful recording.
	unrecorded []wire.TurnNumber
	// loadErr is why the stored state cannot be used.
	loadErr error
}

func (w *WorkTree) loadState() {
	w.loadErr = w.history.loadState()
	w.interrupted = slices.Clone(w.history.state.Running)
	for _, turn := range w.interrupted {
		turn.lastEventTime = w.manager.config.ReadLastEventTime(turn.SessionID)
	}
}

func (w *WorkTree) saveState() {
	if w.loadErr != nil {
		return
	}
	if err := w.history.saveState(); err != nil {
		w.manager.config.Logger.Warn("Could not save the state of the checkpoints", "error", err)
	}
}

// OpenStore returns the store. The caller must neither record with it nor compact it.
func (w *WorkTree) OpenStore(ctx context.Context) (*snapshot.Store, error) {
	if w.store != nil {
		return w.store, nil
	}
	config := &w.manager.config
	if err := errors.Join(w.manager.CheckAvailable(), w.loadErr); err != nil {
		return nil, err
	}
	if err := w.history.loadTurns(); err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("git"); err != nil {
		return nil, wire.Errorf(wire.CodeCheckpointsUnavailable, "git is not installed in the workspace's image")
	}
	warnings, err := merge.RecoverTransaction(config.WorkTree)
	if err != nil {
		return nil, fmt.Errorf("rolling back an interrupted undo or sync: %w", err)
	}
	for _, warning := range warnings {
		config.Logger.Warn("Rolled back an interrupted undo or sync", "warning", warning)
	}
	store, err := snapshot.OpenStore(ctx, snapshot.StoreOptions{
		Dir: filepath.Join(config.Dir, "store"), WorkTree: config.WorkTree, ExcludedDirs: config.ExcludedDirs,
		MaxBytes: config.MaxBytes, MaxFileBytes: config.MaxFileBytes, GetFreeBytes: func() int64 { return volume.GetFreeBytes(config.Dir) },
	})
	if err == nil {
		w.store = store
	}
	return w.store, err
}

// Record records the working tree, and attributes its changes to the running turns.
func (w *WorkTree) Record(ctx context.Context) (*snapshot.Snapshot, error) {
	recorded, err := w.recordSnapshot(ctx, recordOptions{})
	if err == nil && w.HasRunningTurns() {
		w.saveState()
	}
	return recorded, err
}

// ApplyExternalChanges calls apply, which changes paths, and attributes that to no turn, even if the
// daemon is killed. If a turn is running, it must follow Record.
func (w *WorkTree) ApplyExternalChanges(ctx context.Context, paths []string, apply func() error) error {
	if !w.HasRunningTurns() {
		return apply()
	}
	w.history.state.ExternalPaths = map[snapshot.Path]bool{}
	for _, path := range paths {
		w.history.state.ExternalPaths[snapshot.Path(path)] = true
	}
	w.saveState()
	err := apply()
	_, _ = w.Record(ctx) // After an error, ExternalPaths applies to the next recording.
	return err
}

// RecordAfterLastTurn is Record, unless the latest recording started after the end of the last turn or undo.
func (w *WorkTree) RecordAfterLastTurn(ctx context.Context) (*snapshot.Snapshot, error) {
	w.manager.mu.Lock()
	lastTurnEnd := w.manager.lastTurnEnd
	w.manager.mu.Unlock()
	if base := w.history.state.Base; base != nil && !lastTurnEnd.IsZero() && base.StartedAt.After(lastTurnEnd) {
		return base, nil
	}
	return w.Record(ctx)
}

// HasRunningTurns reports whether a turn may be changing files.
func (w *WorkTree) HasRunningTurns() bool { return len(w.history.state.Running) > 0 }

// IsChangedByRunningTurn reports whether a running turn had changed path by the last recording.
func (w *WorkTree) IsChangedByRunningTurn(path string) bool {
	return slices.ContainsFunc(w.history.state.Running, func(turn *runningTurn) bool {
		_, isChanged := turn.Changes[snapshot.Path(path)]
		return isChanged
	})
}

// recordOptions holds optional callbacks.
type recordOptions struct {
	// onFilesRead is called when the working tree may change again.
	onFilesRead func()
	// isExternal reports whether no turn has changed path.
	isExternal func(path string) bool
}

// recordSnapshot does not save the state.
func (w *WorkTree) recordSnapshot(ctx context.Context, options recordOptions) (*snapshot.Snapshot, error) {
	store, err := w.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	if options.onFilesRead == nil || len(w.interrupted) > 0 { // The check of an interrupted turn reads the files again.
		options.onFilesRead = func() {}
	}
	recorded, err := store.RecordWithCallback(ctx, options.onFilesRead)
	if err != nil {
		return nil, err
	}
	state := &w.history.state
	if w.HasRunningTurns() && state.Base != nil {
		if err := w.attributeChanges(ctx, state.Base, recorded, options.isExternal); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			for _, turn := range state.Running {
				turn.Failure = err.Error()
			}
		}
	}
	if state.Base == nil || state.Base.Tree != recorded.Tree {
		w.manager.checkSizeInBackground(store)
	}
	state.Base, state.ExternalPaths, w.unrecorded = recorded, nil, nil
	for _, turn := range w.interrupted {
		turn.markLaterChanges(w.manager.config.WorkTree)
		w.finishTurn(ctx, turn, nil)
	}
	w.interrupted = nil
	return recorded, nil
}

func (w *WorkTree) attributeChanges(ctx context.Context, before, after *snapshot.Snapshot, isExternal func(string) bool) error {
	changes, isComplete, err := w.store.Diff(ctx, before, after)
	if err != nil {
		return err
	}
	moved := w.store.ListMovedOmittedFiles(before, after, changes)
	skipped := append(after.ListSkippedChanges(before), moved...)
	isExcluded := func(path string) bool {
		return w.history.state.ExternalPaths[snapshot.Path(path)] || isExternal != nil && isExternal(path)
	}
	changeCount := len(changes)
	changes = slices.DeleteFunc(changes, func(change gitrepo.Change) bool {
		_, isMoved := slices.BinarySearch(moved, change.Path)
		return isMoved || isExcluded(change.Path)
	})
	skipped = slices.DeleteFunc(skipped, isExcluded)
	candidates := slices.Clone(w.unrecorded)
	for _, turn := range w.history.state.Running {
		candidates = append(candidates, turn.TurnNumber)
	}
	for _, turn := range w.history.state.Running {
		if !isComplete || len(changes) < changeCount {
			turn.startTree = ""
		} else if len(turn.Changes) == 0 {
			turn.startTree = before.Tree
		}
		turn.addChanges(changes, skipped, candidates)
	}
	return nil
}

// addRunningTurn gives turn the next number of its session.
func (w *WorkTree) addRunningTurn(turn Turn) *runningTurn {
	running := &runningTurn{TurnNumber: w.history.allocateNumber(turn.SessionID), PromptID: turn.PromptID, Actor: turn.Actor}
	w.history.state.Running = append(w.history.state.Running, running)
	return running
}

func (w *WorkTree) removeRunningTurn(running *runningTurn) {
	w.history.state.Running = slices.DeleteFunc(w.history.state.Running, func(turn *runningTurn) bool { return turn == running })
	w.saveState()
}

// finishTurn stores and publishes a turn. recordErr is the error of the recording after it.
func (w *WorkTree) finishTurn(ctx context.Context, running *runningTurn, recordErr error) *turnRecord {
	ctx = context.WithoutCancel(ctx)
	defer w.removeRunningTurn(running)
	turn := running.buildRecord(time.Now())
	if recordErr != nil {
		turn.Failure, w.unrecorded = recordErr.Error(), append(w.unrecorded, running.TurnNumber)
	} else if turn.Failure == "" && len(running.Changes) > 0 {
		if err := w.writeTrees(ctx, running, turn); err != nil {
			turn.Failure = err.Error()
		}
	}
	if running.Undoes != 0 && len(running.Changes) == 0 && slices.Contains(w.interrupted, running) {
		return turn // The undo was rolled back, or had not started.
	}
	logger := w.manager.config.Logger.With("session", turn.SessionID, "turn", turn.Turn)
	if w.history.turns != nil && (turn.isListed() || turn.Failure != "") {
		if err := w.history.addTurn(turn); err != nil {
			logger.Warn("Could not save the changes of a turn", "error", err)
		}
	}
	if turn.Failure != "" {
		logger.Warn("A checkpoint failed", "error", turn.Failure)
	}
	if event, isNew := w.manager.buildEvent(turn); isNew {
		if err := w.manager.config.Publish(ctx, turn.SessionID, event); err != nil {
			logger.Warn("Could not log the changes of a turn", "error", err)
		}
	}
	return turn
}

// writeTrees sets the trees and the summary of turn.
func (w *WorkTree) writeTrees(ctx context.Context, running *runningTurn, turn *turnRecord) (err error) {
	turn.Snapshot = w.history.state.Base.Tree
	if running.startTree != "" { // The snapshots' own trees save four processes.
		turn.Trees = gitrepo.TreePair{Old: running.startTree, New: turn.Snapshot}
	} else if turn.Trees, err = w.writeTreePair(ctx, running.listChanges()); err != nil {
		return err
	}
	turn.ChangeSummary, err = turn.getComparison(w.store.Repository()).buildSummary(ctx)
	return err
}

func (w *WorkTree) writeTreePair(ctx context.Context, changes []gitrepo.Change) (gitrepo.TreePair, error) {
	scratch, err := gitrepo.NewScratch()
	if err != nil {
		return gitrepo.TreePair{}, err
	}
	defer scratch.Close()
	return scratch.WriteTreePair(ctx, w.store.Repository(), changes)
}
