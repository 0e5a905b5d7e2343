package filesync

import (
	"context"
	"errors"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// maxAttempts limits how often a merge is repeated without a file that was saved during it, or that cannot be written.
const maxAttempts = 16

// Merger applies the changes of the other side.
type Merger struct {
	Repo gitrepo.Repository
	// ListAddedFiles is that of merge.Input.
	ListAddedFiles func(context.Context) ([]string, error)
	// ApplyPlan calls Apply, unless it fails.
	ApplyPlan func(context.Context, *merge.Plan) error
}

// MergeChanges applies each of changes that has no conflict.
func (m Merger) MergeChanges(ctx context.Context, changes []gitrepo.Change) (conflicts []merge.Conflict, warnings []string, err error) {
	// With LFSPaths, a pointer replaces no content, whichever side lacks git-lfs.
	plan, err := merge.NewPlan(ctx, m.Repo.Dir, merge.Input{Repo: m.Repo, Changes: changes, ListAddedFiles: m.ListAddedFiles, LFSPaths: ListPaths(changes)})
	if err != nil {
		return nil, nil, err
	}
	defer plan.Close()
	for attempt := 1; ; attempt++ {
		err := m.ApplyPlan(ctx, plan)
		conflictErr, isConflict := errors.AsType[*merge.ConflictError](err)
		if isConflict && attempt < maxAttempts {
			if err = plan.AddConflicts(conflictErr.Conflicts); err == nil {
				continue
			}
		}
		return plan.Conflicts, plan.Warnings, err
	}
}

// compactionIntervalBytes is the growth of a store after which it is compacted.
const compactionIntervalBytes = 128 << 20

// CompactStore compacts store if it has grown enough since it had compactedBytes, which it updates. It calls pin first.
func CompactStore(ctx context.Context, store *snapshot.Store, compactedBytes *int64, pin func() error) error {
	if store.MeasureSize() < *compactedBytes+compactionIntervalBytes {
		return nil
	}
	if err := pin(); err != nil {
		return err
	}
	err := store.Compact(ctx)
	*compactedBytes = store.MeasureSize()
	return err
}
