package checkpoint

import (
	"context"
	"errors"

	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// checkSizeInBackground prunes the store if it exceeds MaxBytes. Only the pruning delays a turn.
func (m *Manager) checkSizeInBackground(store *snapshot.Store) {
	if m.isSizeCheckPending.Swap(true) {
		return
	}
	m.config.Tasks.Go(func(ctx context.Context) {
		m.isSizeCheckPending.Store(false)
		if store.MeasureSize() <= m.config.MaxBytes {
			return
		}
		if err := m.runLocked(ctx, func(tree *WorkTree) error { return tree.pruneHistory(ctx) }); err != nil && ctx.Err() == nil {
			m.config.Logger.Warn("Could not prune the checkpoints", "error", err)
		}
	})
}

// pruneHistory compacts the store, and drops the older half of the turns until a quarter of MaxBytes is free.
func (w *WorkTree) pruneHistory(ctx context.Context) error {
	maxBytes := w.manager.config.MaxBytes
	if w.store.MeasureSize() <= maxBytes {
		return nil
	}
	for {
		// A compaction fails if a turn has a damaged object, so an error also drops turns.
		compactErr := w.compactStore(ctx)
		size, turnCount := w.store.MeasureSize(), len(w.history.turns)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case size <= maxBytes/4*3, size <= maxBytes && turnCount <= 1:
			return compactErr
		case turnCount == 0 && w.HasRunningTurns():
			return compactErr // The check after their end continues.
		case turnCount == 0: // The current files alone exceed the limit.
			w.history.state.Base = nil
			return errors.Join(w.store.ResetIndexes(), w.compactStore(ctx))
		}
		err := w.history.dropOldestTurns((turnCount + 1) / 2)
		if w.saveState(); err != nil {
			return err
		}
	}
}

func (w *WorkTree) compactStore(ctx context.Context) error {
	var trees []string
	for _, turn := range w.history.turns {
		if turn.Snapshot != "" {
			trees = append(trees, turn.Trees.Old, turn.Trees.New, turn.Snapshot)
		}
	}
	for _, turn := range w.history.state.Running {
		pair, err := w.writeTreePair(ctx, turn.listChanges())
		if err != nil {
			return err
		}
		trees, turn.startTree = append(trees, pair.Old, pair.New), "" // The compaction may delete startTree.
	}
	if base := w.history.state.Base; base != nil {
		trees = append(trees, base.Tree)
	}
	if err := w.store.Pin(ctx, "turns", trees...); err != nil {
		return err
	}
	return w.store.Compact(ctx)
}
