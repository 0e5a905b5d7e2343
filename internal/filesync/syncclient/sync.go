package syncclient

import (
	"context"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// resumeSync runs the first sync, or finishes the step that was interrupted.
func (p *pairing) resumeSync(ctx context.Context) error {
	if err := p.checkHead(ctx); err != nil {
		return err
	}
	if err := p.store.LoadSettings(ctx); err != nil {
		return err
	}
	if p.Local.Cursor.Tree == "" {
		return p.runFirstPull(ctx)
	}
	if err := p.finishMerge(ctx); err != nil {
		return err
	}
	return p.finishPush(ctx)
}

// runFirstPull gives both cursors the workspace's base commit as their base.
func (p *pairing) runFirstPull(ctx context.Context) error {
	recorded, err := p.store.Record(ctx)
	if err != nil {
		return err
	}
	baseline, err := filesync.ReadBaseline(ctx, p.store, recorded, p.info.BaseCommit)
	if err != nil {
		return err
	}
	changes, submodules, err := p.fetchChanges(ctx, filesync.Payload{BaseCommit: p.info.BaseCommit, Submodules: baseline.Submodules})
	if err != nil {
		return err
	}
	baseline.KeepSubmodules(submodules)
	p.Submodules, p.UnusableSubmodules = baseline.Submodules, baseline.UnusableSubmodules
	cursor, err := baseline.BuildCursor(ctx)
	if err != nil {
		return err
	}
	p.updateLocalState(cursor, recorded)
	return p.startMerge(ctx, changes)
}

func (p *pairing) syncBothWays(ctx context.Context) error {
	if err := p.pushChanges(ctx); err != nil {
		return err
	}
	return p.pullChanges(ctx, false)
}

// resolveConflicts makes the other side's version of each path its base, so that the version of kept is the only change.
func (p *pairing) resolveConflicts(ctx context.Context, kept Side, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	if _, err := p.recordLocalChanges(ctx); err != nil {
		return err
	}
	entries, err := filesync.ReadEntries(ctx, p.store.Repository(), p.Local.Cursor.Tree, paths)
	if err != nil {
		return err
	}
	var localVersions []gitrepo.Change
	for _, path := range paths {
		localVersions = append(localVersions, gitrepo.Change{Path: path, Old: entries[path], New: entries[path]})
	}
	if localVersions, err = p.removeExcludedChanges(ctx, filesync.FilterChanges(localVersions, p.isUnshared)); err != nil {
		return err
	}
	advanceBase(&p.Local, &p.Remote, localVersions)
	changes, _, err := p.fetchChanges(ctx, filesync.Payload{Cursor: p.Remote.Cursor, Submodules: p.Submodules, UnsharedDirs: p.Remote.UnsharedDirs})
	if err != nil {
		return err
	}
	if kept == Local {
		isResolved := filesync.NewSet(filesync.ListPaths(localVersions))
		advanceBase(&p.Remote, &p.Local, filesync.FilterChanges(changes, func(path string) bool { return !isResolved(path) }))
		changes = filesync.FilterChanges(changes, isResolved)
	}
	if err := p.startMerge(ctx, changes); err != nil {
		return err
	}
	return p.pushChanges(ctx)
}
