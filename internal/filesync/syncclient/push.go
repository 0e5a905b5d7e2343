package syncclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// recordLocalChanges advances the local cursor, and returns the changes that may be sent.
func (p *pairing) recordLocalChanges(ctx context.Context) ([]gitrepo.Change, error) {
	recorded, err := p.store.Record(ctx)
	if err != nil {
		return nil, err
	}
	if recorded.Tree != p.Local.Cursor.Tree { // The branch may have been switched during the recording.
		if err := p.checkHead(ctx); err != nil {
			return nil, err
		}
	}
	cursor, err := p.Local.Cursor.Advance(ctx, p.store.Repository(), recorded.Tree)
	if err != nil {
		return nil, err
	}
	// The files of a repository that has been deleted since the last snapshot stay private too.
	p.updateLocalState(cursor.DropChanges(p.isUnshared), recorded)
	changes := filesync.FilterChanges(p.Local.Cursor.Pending, filesync.NewSet(filesync.ListOmittedPaths(cursor.Pending, recorded)))
	return p.removeExcludedChanges(ctx, p.keepUnsupportedModes(ctx, changes))
}

// keepUnsupportedModes gives a file its base's mode if the checkout cannot represent that mode, as on Windows.
func (p *pairing) keepUnsupportedModes(ctx context.Context, changes []gitrepo.Change) []gitrepo.Change {
	isSupported := map[string]bool{}
	for i, change := range changes {
		if !change.Old.Exists() || !change.New.IsRegular() || change.Old.Mode == change.New.Mode {
			continue
		}
		key := "core.symlinks"
		if change.Old.IsRegular() {
			key = "core.fileMode"
		}
		if _, isRead := isSupported[key]; !isRead {
			isSupported[key] = p.store.Repository().ReadBoolSetting(ctx, key, true)
		}
		if !isSupported[key] {
			changes[i].New.Mode = change.Old.Mode
		}
	}
	return slices.DeleteFunc(changes, func(change gitrepo.Change) bool { return change.Old == change.New })
}

func (p *pairing) updateLocalState(cursor filesync.Cursor, recorded *snapshot.Snapshot) {
	next := sideState{Cursor: cursor, UnsharedDirs: filesync.ListUnsharedDirs(recorded, p.Submodules), Skipped: recorded.Skipped}
	p.report.addSideChanges(p.Local, next)
	p.Local = next
	p.Local.Cursor = cursor.DropChanges(p.isUnshared)
}

func (p *pairing) removeExcludedChanges(ctx context.Context, changes []gitrepo.Change) ([]gitrepo.Change, error) {
	excluded, err := p.checkout.SelectExcluded(ctx, filesync.ListPaths(changes), p.Submodules)
	if err != nil {
		return nil, err
	}
	p.report.addExclusions(excluded)
	return filesync.FilterChanges(changes, func(path string) bool { return excluded[path] != 0 }), nil
}

func (p *pairing) pushChanges(ctx context.Context) error {
	changes, err := p.recordLocalChanges(ctx)
	if err != nil {
		return err
	}
	if p.report.outgoingConflicts, p.report.deferredPaths = nil, nil; len(changes) > 0 {
		p.Outgoing = &outgoingPush{TransferID: rand.Text(), Changes: changes}
	}
	if err := p.saveState(); err != nil {
		return err
	}
	return p.finishPush(ctx)
}

// finishPush sends Outgoing. If the workspace has merged it already, the response is the recorded one.
func (p *pairing) finishPush(ctx context.Context) error {
	if p.Outgoing == nil {
		return nil
	}
	changes := p.Outgoing.Changes
	response, err := p.runTransfer(ctx, wire.PushSyncChanges.Operation, p.Outgoing.TransferID, filesync.Payload{
		Cursor: filesync.Cursor{Tree: p.Remote.Cursor.Tree}, Changes: changes, Blobs: filesync.ListBlobs(changes),
	})
	if err != nil {
		return err
	}
	if p.Outgoing = nil; response.Failure != "" {
		return errors.Join(fmt.Errorf("in the workspace: %s", response.Failure), p.saveState())
	}
	merged := filesync.FilterChanges(changes, filesync.NewSet(append(listConflictPaths(response.Conflicts), response.DeferredPaths...)))
	advanceBase(&p.Local, &p.Remote, merged)
	p.report.addPush(changes, response)
	return p.saveState()
}
