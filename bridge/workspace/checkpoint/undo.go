package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// Undo reverts a turn. requester has the actor and, for /undo, the prompt that requests it.
func (m *Manager) Undo(ctx context.Context, params *wire.UndoParams, requester Turn) (result *wire.UndoResult, err error) {
	if params.IncludeDiffs && !params.DryRun {
		return nil, wire.Errorf(wire.CodeInvalidParams, "no file was changed: includeDiffs requires dryRun").With("field", "includeDiffs")
	}
	err = m.RunExclusive(ctx, func(tree *WorkTree) error {
		result, err = tree.undoTurn(ctx, params, requester)
		return err
	})
	return result, err
}

func (w *WorkTree) undoTurn(ctx context.Context, params *wire.UndoParams, requester Turn) (*wire.UndoResult, error) {
	if err := w.openHistory(ctx); err != nil {
		return nil, err
	}
	if w.HasRunningTurns() {
		running := w.history.state.Running[0]
		return nil, wire.Errorf(wire.CodeTurnRunning, "no file was changed: turn %d of session %s is running; wait for its end, or cancel it", running.Turn, running.SessionID)
	}
	target, err := w.history.selectTurn(params.TurnSelector)
	if err != nil {
		return nil, err
	}
	if err := checkUndoable(target, params.Force); err != nil {
		return nil, err
	}
	// This recording keeps what the undo replaces, so that the undo can be undone.
	current, err := w.Record(ctx)
	if err != nil {
		return nil, fmt.Errorf("no file was changed: recording the working tree: %w", err)
	}
	plan, skipped, err := w.planUndo(ctx, target, current)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	if err := plan.Err(); err != nil {
		return nil, convertApplyError(target, err)
	}

	var undo wire.TurnChanges
	var diffs []wire.FileDiff
	if params.DryRun {
		undo, diffs, err = previewUndo(ctx, plan, target, skipped, params.IncludeDiffs)
	} else {
		requester.SessionID = target.SessionID
		undo, err = w.applyUndo(context.WithoutCancel(ctx), plan, target, skipped, requester)
	}
	if err != nil {
		return nil, err
	}
	return &wire.UndoResult{TurnChanges: undo, Diffs: diffs, Warnings: slices.Concat(plan.Warnings, listWarnings(&undo, 0))}, nil
}

func checkUndoable(target *turnRecord, isForced bool) error {
	switch {
	case !target.isListed():
		return wire.Errorf(wire.CodeTurnNotFound, "turn %d changed no file", target.Turn)
	case target.UndoneBy != 0:
		return wire.Errorf(wire.CodeTurnAlreadyUndone, "turn %d is already undone; to restore its changes, undo turn %d", target.Turn, target.UndoneBy)
	case len(target.AmbiguousPaths) > 0 && !isForced:
		return wire.Errorf(wire.CodeUndoAmbiguous, "no file was changed: %s may have been changed %s; review the diff of turn %d, and use --force to revert all of it",
			formatPaths(target.AmbiguousPaths), describeOverlaps(target.Overlaps), target.Turn)
	}
	return nil
}

// planUndo merges the reverse of target into the working tree. skipped lists the files that it leaves out.
func (w *WorkTree) planUndo(ctx context.Context, target *turnRecord, current *snapshot.Snapshot) (_ *merge.Plan, skipped []string, err error) {
	input := merge.Input{Repo: w.store.Repository()}
	if target.FileCount > 0 {
		if input.Changes, err = input.Repo.DiffTrees(ctx, target.Trees.New, target.Trees.Old); err != nil {
			return nil, nil, fmt.Errorf("no file was changed: reading the checkpoints of turn %d: %w", target.Turn, err)
		}
	}
	// No checkpoint has the content of these files, so a change of them could not be undone.
	skipped = slices.Clone(target.Skipped)
	input.Changes = slices.DeleteFunc(input.Changes, func(change gitrepo.Change) bool {
		isOmitted := w.store.HasOmittedFile(current, change.Path)
		if isOmitted {
			skipped = append(skipped, change.Path)
		}
		return isOmitted
	})
	input.ListAddedFiles = func(ctx context.Context) (paths []string, err error) {
		changes, err := input.Repo.DiffTrees(ctx, target.Snapshot, current.Tree)
		for _, change := range changes {
			if !change.Old.Exists() {
				paths = append(paths, change.Path)
			}
		}
		return paths, err
	}
	plan, err := merge.NewPlan(ctx, w.manager.config.WorkTree, input)
	if err != nil {
		return nil, nil, fmt.Errorf("no file was changed: merging the undo of turn %d: %w", target.Turn, err)
	}
	return plan, skipped, nil
}

func previewUndo(ctx context.Context, plan *merge.Plan, target *turnRecord, skipped []string, includeDiffs bool) (wire.TurnChanges, []wire.FileDiff, error) {
	preview := runningTurn{TurnNumber: wire.TurnNumber{SessionID: target.SessionID}, undoTarget: newUndoTarget(target)}
	preview.addChanges(nil, skipped, nil)
	undo := preview.buildRecord(time.Now()).TurnChanges
	if len(plan.Changes) == 0 {
		return undo, nil, nil
	}
	repo, trees, err := plan.WriteTreePair(ctx)
	if err != nil {
		return undo, nil, err
	}
	stats, err := repo.ReadFileStats(ctx, trees)
	planned := comparison{repo: repo, trees: trees}
	undo.ChangeSummary = planned.summarizeStats(stats)
	if err != nil || !includeDiffs {
		return undo, nil, err
	}
	diffs := make([]wire.FileDiff, len(undo.Files))
	for i, file := range undo.Files {
		diffs[i].FileChange = file
	}
	return undo, diffs, planned.addPatches(ctx, diffs, stats[:len(diffs)], false)
}

func (w *WorkTree) applyUndo(ctx context.Context, plan *merge.Plan, target *turnRecord, skipped []string, requester Turn) (wire.TurnChanges, error) {
	running := w.addRunningTurn(requester)
	running.undoTarget = newUndoTarget(target)
	running.addChanges(nil, skipped, nil)
	// The saved state lets the next process finish the undo, if this one is killed after Apply.
	err := w.history.saveState()
	if err == nil {
		err = plan.Apply(ctx)
	}
	if err != nil {
		w.history.releaseNumber(running.SessionID)
		w.removeRunningTurn(running)
		return wire.TurnChanges{}, convertApplyError(target, err)
	}
	w.manager.mu.Lock()
	w.manager.lastTurnEnd = time.Now()
	w.manager.mu.Unlock()

	isPlanned := map[string]bool{}
	for _, change := range plan.Changes {
		isPlanned[change.Path] = true
	}
	_, err = w.recordSnapshot(ctx, recordOptions{isExternal: func(path string) bool { return !isPlanned[path] }})
	undo := w.finishTurn(ctx, running, err)
	if undo.Failure != "" {
		return wire.TurnChanges{}, fmt.Errorf("turn %d was undone, but the undo was not recorded, so it cannot be undone: %s", target.Turn, undo.Failure)
	}
	return undo.TurnChanges, nil
}

func convertApplyError(target *turnRecord, err error) error {
	conflictErr, isConflict := errors.AsType[*merge.ConflictError](err)
	if !isConflict {
		return fmt.Errorf("undoing turn %d: %w", target.Turn, err)
	}
	var conflicts []wire.FileConflict
	var descriptions []string
	for i, conflict := range conflictErr.Conflicts {
		if i < wire.MaxListedFiles {
			conflicts = append(conflicts, wire.FileConflict{Path: toValidUTF8(conflict.Path), Reason: toValidUTF8(conflict.Reason)})
		}
		descriptions = append(descriptions, fmt.Sprintf("%s (%s)", conflict.Path, conflict.Reason))
	}
	return wire.Errorf(wire.CodeUndoConflict, "no file was changed: the undo of turn %d conflicts with later edits of %s", target.Turn, formatPaths(descriptions)).
		With("conflicts", conflicts)
}
