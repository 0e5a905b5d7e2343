package syncserver

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

func (e *exchange) servePull(ctx context.Context) error {
	request := e.request
	if (request.BaseCommit == "") == (request.Cursor.Tree == "") {
		return wire.Errorf(wire.CodeInvalidParams, "a pull must have either a cursor or a base commit")
	}
	recorded, err := e.recordFiles(ctx)
	if err != nil {
		return err
	}
	// The checkout repeats its cursor if it does not receive the response.
	var pinning errgroup.Group
	if recorded.Tree != request.Cursor.Tree {
		pinning.Go(func() error {
			return e.store.Pin(ctx, getPinName(filepath.Base(e.transfer.checkoutDir)), recorded.Tree, cmp.Or(request.Cursor.Tree, recorded.Tree))
		})
	}
	response := filesync.Payload{Skipped: recorded.Skipped, Submodules: request.Submodules}
	if request.BaseCommit != "" {
		response.Cursor, response.Submodules, err = e.buildFirstCursor(ctx, recorded)
	} else {
		response.Cursor, err = e.advanceCursor(ctx, recorded)
	}
	if err := cmp.Or(err, pinning.Wait()); err != nil {
		return err
	}
	response.UnsharedDirs = filesync.ListUnsharedDirs(recorded, response.Submodules)
	unsharedDirs := slices.Concat(request.UnsharedDirs, response.UnsharedDirs)
	response.Cursor = response.Cursor.DropChanges(func(path string) bool { return filesync.IsInDirs(path, unsharedDirs) })
	if response.OmittedPaths, err = e.listOmittedPaths(ctx, response.Cursor.Pending, recorded); err != nil {
		return err
	}
	response.Blobs = slices.DeleteFunc(filesync.ListBlobs(response.Cursor.Pending), filesync.NewSet(filesync.ListBlobs(request.Cursor.Pending)))
	defer e.removeOldestCheckouts(ctx)
	return e.writeResponse(ctx, response, false)
}

func (e *exchange) buildFirstCursor(ctx context.Context, recorded *snapshot.Snapshot) (cursor filesync.Cursor, submodules []string, err error) {
	baseline, err := filesync.ReadBaseline(ctx, e.store, recorded, e.request.BaseCommit)
	if err != nil {
		return cursor, nil, err
	}
	baseline.KeepSubmodules(e.request.Submodules)
	cursor, err = baseline.BuildCursor(ctx)
	return cursor, baseline.Submodules, err
}

func (e *exchange) advanceCursor(ctx context.Context, recorded *snapshot.Snapshot) (filesync.Cursor, error) {
	repo := e.store.Repository()
	cursor, err := e.request.Cursor.Advance(ctx, repo, recorded.Tree)
	if gitrepo.HasExitCode(err, 128) {
		if _, missingErr := repo.Run(ctx, "rev-list", "--quiet", "--objects", e.request.Cursor.Tree); gitrepo.HasExitCode(missingErr, 128) {
			err = wire.Errorf(wire.CodeSyncResetRequired, "the workspace no longer has tree %s of the last pull", e.request.Cursor.Tree)
		}
	}
	return cursor, err
}

// listOmittedPaths returns the deletions among changes that are no edits, including those outside a sparse checkout.
func (e *exchange) listOmittedPaths(ctx context.Context, changes []gitrepo.Change, recorded *snapshot.Snapshot) ([]string, error) {
	deletions := slices.DeleteFunc(slices.Clone(changes), func(change gitrepo.Change) bool { return change.New.Exists() })
	if len(deletions) == 0 {
		return nil, nil
	}
	paths := filesync.ListPaths(deletions)
	isDisregarded, err := filesync.OpenSource(e.server.config.WorkTree).ListTrackedFiles(ctx, paths...)
	paths = slices.DeleteFunc(paths, func(path string) bool { return !isDisregarded[path] })
	return append(paths, filesync.ListOmittedPaths(deletions, recorded)...), err
}
