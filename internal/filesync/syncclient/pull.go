package syncclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
)

// fetchChanges advances the workspace's cursor from that of request, and returns the changes that may be merged.
func (p *pairing) fetchChanges(ctx context.Context, request filesync.Payload) (changes []gitrepo.Change, submodules []string, err error) {
	response, err := p.runTransfer(ctx, wire.PullSyncChanges.Operation, rand.Text(), request)
	if err != nil {
		return nil, nil, err
	}
	// The store has the blobs of all local branches, which a bare ID would copy into a synced file.
	isAvailable := filesync.NewSet(slices.Concat(response.Blobs, filesync.ListBlobs(request.Cursor.Pending)))
	for _, id := range filesync.ListBlobs(response.Cursor.Pending) {
		if !isAvailable(id) {
			return nil, nil, fmt.Errorf("%w: it lacks blob %s", filesync.ErrMalformedPayload, id)
		}
	}
	next := sideState{Cursor: response.Cursor, UnsharedDirs: response.UnsharedDirs, Skipped: response.Skipped}
	p.report.addSideChanges(p.Remote, next)
	p.Remote = next
	return filesync.FilterChanges(response.Cursor.Pending, filesync.NewSet(response.OmittedPaths)), response.Submodules, nil
}

func (p *pairing) pullChanges(ctx context.Context, afterTurn bool) error {
	changes, _, err := p.fetchChanges(ctx, filesync.Payload{Cursor: p.Remote.Cursor, Submodules: p.Submodules, UnsharedDirs: p.Remote.UnsharedDirs, AfterTurn: afterTurn})
	if err != nil {
		return err
	}
	return p.startMerge(ctx, changes)
}

func (p *pairing) startMerge(ctx context.Context, changes []gitrepo.Change) error {
	p.Remote.Cursor = p.Remote.Cursor.DropChanges(p.isUnshared)
	p.Incoming, p.report.incomingConflicts = filesync.FilterChanges(changes, p.isUnshared), nil
	if err := p.saveState(); err != nil {
		return err
	}
	return p.finishMerge(ctx)
}

// finishMerge merges Incoming into the local files. Repeating it changes no file.
func (p *pairing) finishMerge(ctx context.Context) error {
	if len(p.Incoming) == 0 {
		return nil
	}
	err := p.mergeChanges(ctx, p.Incoming)
	if err != nil && ctx.Err() != nil {
		return err
	}
	// After another error, the next pull receives the changes as they are then.
	p.Incoming = nil
	return cmp.Or(err, p.saveState())
}

func (p *pairing) mergeChanges(ctx context.Context, incoming []gitrepo.Change) error {
	changes, err := p.removeExcludedChanges(ctx, incoming)
	if err != nil {
		return err
	}
	conflicts, warnings, err := filesync.Merger{
		Repo: p.store.Repository(), ApplyPlan: p.checkout.ApplyPlan,
		ListAddedFiles: func(ctx context.Context) ([]string, error) {
			localChanges, err := p.recordLocalChanges(ctx)
			return merge.ListAddedPaths(localChanges), err
		},
	}.MergeChanges(ctx, changes)
	if p.report.addWarnings(warnings); err != nil {
		return err
	}
	merged := filesync.FilterChanges(changes, filesync.NewSet(listConflictPaths(conflicts)))
	advanceBase(&p.Remote, &p.Local, merged)
	p.report.addPull(len(merged), conflicts)
	return nil
}
