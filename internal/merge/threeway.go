package merge

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// maxTextBytes is the size from which a file that changed on both sides is a conflict.
const maxTextBytes = 32 << 20

// fileMerge is the three versions of one file.
type fileMerge struct {
	base, theirs gitrepo.Entry
	ours         *localFile
	// destination receives the result. It differs from ours if the target renames the file.
	destination *localFile
	// changedPaths are the paths of the input that the merge covers.
	changedPaths []string
}

// mergeEntries returns the merged entry, or the reason for a conflict.
func (r *repository) mergeEntries(ctx context.Context, merge fileMerge) (merged gitrepo.Entry, conflict string, err error) {
	base, ours, theirs := merge.base, merge.ours.Entry, merge.theirs
	if merge.ours.isUnreadable {
		return merged, reasonUnreadable, nil
	}
	if merged, ok := mergeAtomicValues(base, ours, theirs); ok {
		return merged, "", nil
	}
	switch {
	case !base.Exists():
		return merged, reasonBothAdded, nil
	case !ours.Exists() || !theirs.Exists():
		return merged, reasonDeleted, nil
	case !base.IsRegular() || !ours.IsRegular() || !theirs.IsRegular():
		return merged, reasonBothChanged, nil
	}
	merged.Mode, _ = mergeAtomicValues(base.Mode, ours.Mode, theirs.Mode) // Regular files have two modes.
	var isMerged bool
	if merged.ID, isMerged = mergeAtomicValues(base.ID, ours.ID, theirs.ID); !isMerged {
		merged.ID, isMerged, err = r.mergeText(ctx, []string{ours.ID, base.ID, theirs.ID})
	}
	if !isMerged {
		conflict = reasonBothChanged
	}
	return merged, conflict, err
}

// mergeAtomicValues is the three-way merge of atomic values.
func mergeAtomicValues[T comparable](base, ours, theirs T) (merged T, ok bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// mergeText merges the lines of the blobs ours, base and theirs. Binary files and LFS pointers do not merge.
func (r *repository) mergeText(ctx context.Context, blobIDs []string) (mergedID string, ok bool, err error) {
	if slices.ContainsFunc(blobIDs, func(id string) bool { return r.pointerTexts[id] != nil }) {
		return "", false, nil
	}
	texts, err := r.Repo.ReadBlobPrefixes(ctx, blobIDs, maxTextBytes)
	if err != nil {
		return "", false, err
	}
	dir, err := os.MkdirTemp("", "qwen-merge-")
	if err != nil {
		return "", false, err
	}
	defer os.RemoveAll(dir)
	args := []string{"merge-file", "--stdout", "--quiet"}
	for i, id := range blobIDs {
		if len(texts[id]) == maxTextBytes || slices.Contains(texts[id], 0) {
			return "", false, nil
		}
		args = append(args, filepath.Join(dir, strconv.Itoa(i)))
		if err := os.WriteFile(args[len(args)-1], texts[id], 0o600); err != nil {
			return "", false, err
		}
	}
	var merged strings.Builder
	err = r.Repo.RunWithStreams(ctx, nil, &merged, args...)
	// The exit code is the number of conflicts, up to 127.
	if exitErr, isExit := errors.AsType[*exec.ExitError](err); isExit && exitErr.ExitCode() > 0 && exitErr.ExitCode() <= 127 {
		return "", false, nil
	}
	if err == nil {
		mergedID, err = r.writeBlob(ctx, merged.String())
	}
	return mergedID, err == nil, err
}
