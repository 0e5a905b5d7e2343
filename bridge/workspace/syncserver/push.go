package syncserver

import (
	"context"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
)

// servePush records the files only while a turn runs, to keep the push out of that turn's changes.
func (e *exchange) servePush(ctx context.Context) (err error) {
	if err := e.store.LoadSettings(ctx); err != nil {
		return err
	}
	var response filesync.Payload
	changes := e.request.Changes
	if e.tree.HasRunningTurns() {
		if _, err := e.tree.Record(ctx); err != nil {
			return err
		}
		response.DeferredPaths = e.listDeferredPaths(changes)
		changes = filesync.FilterChanges(changes, filesync.NewSet(response.DeferredPaths))
	}
	// Once files change, the response must be stored whether or not the client waits for it.
	ctx = context.WithoutCancel(ctx)
	merger := filesync.Merger{Repo: e.store.Repository(), ListAddedFiles: e.listAddedFiles, ApplyPlan: e.applyPlan}
	if response.Conflicts, response.Warnings, err = merger.MergeChanges(ctx, changes); err != nil {
		response.Failure = err.Error() // An error would make the client repeat the same changes.
	}
	return e.writeResponse(ctx, response, true)
}

// listDeferredPaths returns the changes that must wait for the running turns. In a file with
// edits of both, the turn's undo would also revert the person's. The halves of a rename wait together.
func (e *exchange) listDeferredPaths(changes []gitrepo.Change) (paths []string) {
	mayBeRename := func(change gitrepo.Change) bool { return !change.Old.Exists() || !change.New.Exists() }
	defersRenames := slices.ContainsFunc(changes, func(change gitrepo.Change) bool {
		return mayBeRename(change) && e.tree.IsChangedByRunningTurn(change.Path)
	})
	for _, change := range changes {
		if e.tree.IsChangedByRunningTurn(change.Path) || defersRenames && mayBeRename(change) {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

func (e *exchange) applyPlan(ctx context.Context, plan *merge.Plan) error {
	if len(plan.Changes) == 0 {
		return nil
	}
	return e.tree.ApplyExternalChanges(ctx, filesync.ListPaths(plan.Changes), func() error {
		defer func() { e.server.lastPushTime = time.Now() }()
		return plan.Apply(ctx)
	})
}

// listAddedFiles returns the files that the workspace has added since the checkout's last pull, except by a running turn.
func (e *exchange) listAddedFiles(ctx context.Context) ([]string, error) {
	recorded, err := e.recordFiles(ctx)
	if err != nil {
		return nil, err
	}
	changes, err := e.store.Repository().DiffTrees(ctx, e.request.Cursor.Tree, recorded.Tree)
	if gitrepo.HasExitCode(err, 128) { // The tree does not exist, which the next pull reports.
		return nil, nil
	}
	return slices.DeleteFunc(merge.ListAddedPaths(changes), e.tree.IsChangedByRunningTurn), err
}
