package merge

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// repository merges one Input.
type repository struct {
	Input
	plan *Plan
	// isRedirected is true once Repo writes its objects to the plan's scratch directory.
	isRedirected bool
	// absent is the entry of a missing file.
	absent gitrepo.Entry
	// pointerTexts holds, by ID, the blobs that start like an LFS pointer.
	pointerTexts map[string][]byte
	// files holds the working files by path.
	files map[string]*localFile
	// settings caches boolean configuration values.
	settings map[string]bool
}

// mergeChanges returns the updates for the input's changes, and adds its conflicts to the plan.
func (r *repository) mergeChanges(ctx context.Context) ([]*update, error) {
	changes, err := r.validateChanges()
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	r.absent = gitrepo.Entry{Mode: gitrepo.ModeAbsent, ID: strings.Repeat("0", len(changes[0].New.ID))}
	r.files, r.settings = map[string]*localFile{}, map[string]bool{}
	if err := r.readPointerTexts(ctx, changes); err != nil {
		return nil, err
	}
	if err := r.readLocalFiles(ctx, changes); err != nil {
		return nil, err
	}
	merges, err := r.pairRenamedFiles(ctx, changes)
	if err != nil {
		return nil, err
	}
	var updates []*update
	for _, merge := range merges {
		merged, conflict, err := r.mergeEntries(ctx, merge)
		if err != nil {
			return nil, err
		}
		if conflict != "" {
			r.addConflicts(merge.changedPaths, conflict)
			continue
		}
		write := &update{repository: r, local: merge.destination, merged: merged, changedPaths: merge.changedPaths}
		if merge.ours != merge.destination {
			write.rename = &update{repository: r, local: merge.ours, merged: r.absent, rename: write}
			updates = append(updates, write.rename)
		}
		if merged != merge.destination.Entry {
			updates = append(updates, write)
		}
	}
	return updates, r.resolveLFSContent(ctx, updates)
}

// validateChanges returns the changes of files. An unsafe path is a conflict, and a malformed change is an error.
func (r *repository) validateChanges() (valid []gitrepo.Change, err error) {
	isListed := map[string]bool{}
	for _, change := range gitrepo.FilterFileChanges(r.Changes) {
		if isListed[change.Path] || !IsValidEntry(change.Old) || !IsValidEntry(change.New) || len(change.Old.ID) != len(change.New.ID) {
			return nil, fmt.Errorf("the change of %q is malformed or repeated", change.Path)
		}
		isListed[change.Path] = true
		err := ValidatePath(r.getCheckoutPath(change.Path))
		if change.New.Mode == gitrepo.ModeSymlink && strings.EqualFold(path.Base(change.Path), ".gitmodules") {
			err = errReservedPath // git rejects this link.
		}
		if err != nil {
			r.addConflicts([]string{change.Path}, err.Error())
		} else {
			valid = append(valid, change)
		}
	}
	return valid, nil
}

// IsValidEntry reports whether entry is absent, a file or a symbolic link, and has a well-formed ID.
func IsValidEntry(entry gitrepo.Entry) bool {
	if !slices.Contains([]int{40, 64}, len(entry.ID)) {
		return false
	}
	if !entry.Exists() {
		return strings.Trim(entry.ID, "0") == ""
	}
	return (entry.IsRegular() || entry.Mode == gitrepo.ModeSymlink) && strings.Trim(entry.ID, "0123456789abcdef") == ""
}

// getCheckoutPath does not clean filePath, so that ValidatePath checks the unmodified input.
func (r *repository) getCheckoutPath(filePath string) string {
	if r.Path == "" {
		return filePath
	}
	return r.Path + "/" + filePath
}

func (r *repository) addConflicts(paths []string, reason string) {
	for _, filePath := range paths {
		r.plan.Conflicts = append(r.plan.Conflicts, Conflict{Path: r.getCheckoutPath(filePath), Reason: reason})
	}
}

// redirectObjects must precede each command that writes an object. A merge with no local edits has none.
func (r *repository) redirectObjects(ctx context.Context) (err error) {
	if !r.isRedirected {
		r.Repo, err = r.plan.scratch.RedirectObjects(ctx, r.Repo)
		r.isRedirected = err == nil
	}
	return err
}

func (r *repository) writeBlob(ctx context.Context, content string) (id string, err error) {
	if err := r.redirectObjects(ctx); err != nil {
		return "", err
	}
	return r.Repo.RunWithInput(ctx, content, "hash-object", "-w", "--no-filters", "--stdin")
}

func (r *repository) readPointerTexts(ctx context.Context, changes []gitrepo.Change) error {
	var blobIDs []string
	for _, change := range changes {
		for _, entry := range []gitrepo.Entry{change.Old, change.New} {
			if entry.IsRegular() {
				blobIDs = append(blobIDs, entry.ID)
			}
		}
	}
	prefixes, err := r.Repo.ReadBlobPrefixes(ctx, blobIDs, gitlfs.MaxPointerBytes)
	r.pointerTexts = map[string][]byte{}
	for id, prefix := range prefixes {
		if gitlfs.HasPointerPrefix(prefix) {
			r.pointerTexts[id] = prefix
		}
	}
	return err
}
