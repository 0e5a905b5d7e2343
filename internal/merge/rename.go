package merge

import (
	"context"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// pairRenamedFiles returns a merge for each change, or one for both changes of a rename.
func (r *repository) pairRenamedFiles(ctx context.Context, changes []gitrepo.Change) ([]fileMerge, error) {
	deleted, added, missing := gitrepo.Entries{}, gitrepo.Entries{}, gitrepo.Entries{}
	for _, change := range changes {
		switch {
		case !change.New.Exists():
			deleted[change.Path] = change.Old
		case !change.Old.Exists():
			added[change.Path] = change.New
		case !r.files[change.Path].Exists() && r.pointerTexts[change.Old.ID] == nil:
			missing[change.Path] = change.Old
		}
	}
	targetRenames, err := r.detectRenames(ctx, deleted, added)
	if err != nil {
		return nil, err
	}
	localRenames, err := r.detectLocalRenames(ctx, missing)
	if err != nil {
		return nil, err
	}

	var merges []fileMerge
	isPaired := map[string]bool{}
	for oldPath, newPath := range targetRenames {
		source, destination := r.files[oldPath], r.files[newPath]
		merge := fileMerge{base: deleted[oldPath], theirs: added[newPath], ours: source, destination: destination, changedPaths: []string{oldPath, newPath}}
		switch {
		case destination.Entry == merge.theirs, !source.Exists() && !destination.Exists(), source.isUnreadable, destination.isUnreadable:
			continue
		case !source.Exists(): // Both sides renamed the file.
			merge.ours = destination
		case destination.Exists(): // The conflict in the new path keeps the old path too.
			merge.base, merge.ours = r.absent, destination
		}
		isPaired[oldPath], isPaired[newPath], merges = true, true, append(merges, merge)
	}
	for _, change := range changes {
		local := r.files[change.Path]
		if newPath, isRenamed := localRenames[change.Path]; isRenamed {
			local = r.files[newPath]
		}
		if !isPaired[change.Path] {
			merges = append(merges, fileMerge{base: change.Old, theirs: change.New, ours: local, destination: local, changedPaths: []string{change.Path}})
		}
	}
	return merges, nil
}

// detectLocalRenames returns the new paths of those missing files that were renamed in the working tree.
func (r *repository) detectLocalRenames(ctx context.Context, missing gitrepo.Entries) (map[string]string, error) {
	if len(missing) == 0 || r.ListAddedFiles == nil {
		return nil, nil
	}
	addedPaths, err := r.ListAddedFiles(ctx)
	if err != nil {
		return nil, err
	}
	var candidates []gitrepo.Change
	for _, addedPath := range addedPaths {
		if r.files[addedPath] == nil && ValidatePath(addedPath) == nil {
			candidates = append(candidates, gitrepo.Change{Path: addedPath, Old: r.absent, New: r.absent})
		}
	}
	if err := r.readLocalFiles(ctx, candidates); err != nil {
		return nil, err
	}
	added := gitrepo.Entries{}
	for _, candidate := range candidates {
		if file := r.files[candidate.Path]; file.Exists() {
			added[file.path] = file.Entry
		}
	}
	return r.detectRenames(ctx, missing, added)
}

// detectRenames maps paths of deleted to the paths of added that have similar content.
func (r *repository) detectRenames(ctx context.Context, deleted, added gitrepo.Entries) (map[string]string, error) {
	if len(deleted) == 0 || len(added) == 0 {
		return nil, nil
	}
	if err := r.redirectObjects(ctx); err != nil {
		return nil, err
	}
	var changes []gitrepo.Change
	for filePath, entry := range deleted {
		changes = append(changes, gitrepo.Change{Path: filePath, Old: entry, New: r.absent})
	}
	for filePath, entry := range added {
		changes = append(changes, gitrepo.Change{Path: filePath, Old: r.absent, New: entry})
	}
	var output strings.Builder
	err := r.plan.scratch.WriteDiff(ctx, r.Repo, changes, &output, "--no-rename-empty", "--diff-filter=R", "--name-status", "-z")
	renames := map[string]string{}
	// Each record is the status, the old path and the new path.
	for fields := gitrepo.SplitNUL(output.String()); len(fields) >= 3; fields = fields[3:] {
		renames[fields[1]] = fields[2]
	}
	return renames, err
}

// ListAddedPaths returns the paths of the files that changes create.
func ListAddedPaths(changes []gitrepo.Change) (paths []string) {
	for _, change := range gitrepo.FilterFileChanges(changes) {
		if !change.Old.Exists() {
			paths = append(paths, change.Path)
		}
	}
	return paths
}
