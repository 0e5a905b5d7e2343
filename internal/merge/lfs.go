package merge

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

func (f *localFile) computePointer() gitlfs.Pointer {
	return gitlfs.Pointer{OID: f.fingerprint.getSHA256(), Size: f.info.Size()}
}

// convertLFSFile gives file the ID of its pointer, if a side of change is a pointer.
func (r *repository) convertLFSFile(ctx context.Context, file *localFile, change gitrepo.Change) (err error) {
	if r.pointerTexts[change.Old.ID] == nil && r.pointerTexts[change.New.ID] == nil {
		return nil
	}
	file.lfsPointer = new(file.computePointer())
	for _, id := range []string{change.Old.ID, change.New.ID} {
		if pointer, _ := gitlfs.ParsePointer(r.pointerTexts[id]); pointer == *file.lfsPointer {
			file.ID = id
			return nil
		}
	}
	text := file.lfsPointer.Encode()
	file.ID, err = r.writeBlob(ctx, string(text))
	r.pointerTexts[file.ID] = text
	return err
}

// resolveLFSContent sets lfsObject for each update to an LFS pointer. If the content is unavailable,
// the update is a conflict where content would be lost, and otherwise writes the pointer with a warning.
func (r *repository) resolveLFSContent(ctx context.Context, updates []*update) error {
	var (
		pointerUpdates []*update
		localSources   = map[gitlfs.Pointer]string{}
		deletesContent bool // A deletion can be half of a rename.
	)
	for _, u := range updates {
		if u.merged.IsRegular() && r.pointerTexts[u.merged.ID] != nil {
			pointerUpdates = append(pointerUpdates, u)
		}
		if u.local.lfsPointer != nil {
			localSources[*u.local.lfsPointer] = filepath.Join(r.plan.tree.Name(), u.local.checkoutPath)
			deletesContent = deletesContent || !u.merged.Exists()
		}
	}
	if len(pointerUpdates) == 0 {
		return nil
	}
	isLFSPath, err := r.selectLFSPaths(ctx, updates, pointerUpdates)
	if err != nil {
		return err
	}
	for _, u := range pointerUpdates {
		pointer, isValid := gitlfs.ParsePointer(r.pointerTexts[u.merged.ID])
		if u.lfsObject = localSources[pointer]; u.lfsObject != "" || !isLFSPath[u.local.path] && u.local.lfsPointer == nil {
			continue
		}
		if isValid && u.local.IsRegular() && u.local.computePointer() == pointer {
			u.lfsObject = filepath.Join(r.plan.tree.Name(), u.local.checkoutPath)
			continue
		}
		if isValid && r.FindLFSObject != nil {
			if object, ok := r.FindLFSObject(ctx, pointer, u.local.path); ok {
				u.lfsObject = object
				continue
			}
		}
		replacesContent := u.local.lfsPointer != nil || u.local.IsRegular() && r.pointerTexts[u.local.ID] == nil
		if replacesContent || deletesContent {
			u.conflict = reasonMissingLFS
		} else {
			r.plan.Warnings = append(r.plan.Warnings, fmt.Sprintf("%s is only a Git LFS pointer, because its content is unavailable", u.local.checkoutPath))
		}
	}
	return nil
}

// selectLFSPaths returns the paths of pointerUpdates that have the LFS filter before or after updates.
func (r *repository) selectLFSPaths(ctx context.Context, updates, pointerUpdates []*update) (map[string]bool, error) {
	index, _, err := r.buildMergedIndex(ctx, updates)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, u := range pointerUpdates {
		paths = append(paths, u.local.path)
	}
	isLFSPath := map[string]bool{}
	for _, readsIndex := range []bool{false, true} {
		selected, err := index.SelectLFSPaths(ctx, paths, readsIndex)
		if err != nil {
			return nil, err
		}
		maps.Copy(isLFSPath, selected)
	}
	for _, lfsPath := range r.LFSPaths {
		isLFSPath[lfsPath] = true
	}
	return isLFSPath, nil
}

// buildMergedIndex returns an index with the files that updates write in r, and their paths.
func (r *repository) buildMergedIndex(ctx context.Context, updates []*update) (gitrepo.Index, []string, error) {
	entries := gitrepo.Entries{}
	for _, u := range updates {
		if u.repository == r && u.merged.Exists() {
			entries[u.local.path] = u.merged
		}
	}
	index := r.plan.scratch.NewIndex(r.Repo)
	return index, slices.Sorted(maps.Keys(entries)), index.SetEntries(ctx, entries)
}
