package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// blockBytes approximates the least disk space that a loose object takes.
const blockBytes = 4 << 10

// minWriteLimit makes a recording fail on a full file system, instead of skipping small files until their next change.
const minWriteLimit = 1 << 20

// pendingFile is a file that is to be added to the index.
type pendingFile struct {
	path  string
	stamp FileStamp
}

// updateIndex applies t.status to the index, or leaves that in t.pending, and recomputes t.skipped.
func (t *tracker) updateIndex(ctx context.Context) error {
	paths, previouslySkipped := slices.Concat(t.status.Modified, t.status.Untracked), t.skipped
	for filePath := range previouslySkipped {
		if t.trackedIgnored[filePath] && t.isInWorkTree(filePath) { // status lists it as ignored.
			paths = append(paths, filePath)
		}
	}
	t.skipped, t.modified = map[string]FileStamp{}, append(t.modified, t.status.Modified...)
	isIgnoreFile := func(filePath string) bool { return path.Base(filePath) == ".gitignore" }
	t.mustApplyIgnoreRules = t.mustApplyIgnoreRules || slices.ContainsFunc(paths, isIgnoreFile)
	addedPaths := t.selectFiles(ctx, paths, previouslySkipped)
	isAdded := newSet(addedPaths)
	removedPaths := slices.DeleteFunc(slices.Clone(t.status.Modified), func(filePath string) bool { return isAdded[filePath] })
	t.pending = indexUpdate{removedPaths: slices.Concat(t.status.Deleted, removedPaths), addedPaths: addedPaths, captured: t.captureFiles(addedPaths)}
	if t.pending.captured != nil && t.trackedIgnored != nil {
		return nil
	}
	return t.applyPendingUpdate(ctx)
}

// selectFiles returns those of paths that can be recorded, and adds those that are too large
// or unreadable to t.skipped. A file that is unchanged since previouslySkipped stays skipped.
func (t *tracker) selectFiles(ctx context.Context, paths []string, previouslySkipped map[string]FileStamp) []string {
	var files []pendingFile
	for _, filePath := range paths {
		info, err := os.Lstat(filepath.Join(t.repo.Dir, filePath))
		switch {
		case errors.Is(err, fs.ErrPermission):
			t.skipped[filePath] = FileStamp{}
		case err != nil || info.Mode().Type()&^fs.ModeSymlink != 0: // It has disappeared, or git cannot store its type.
		case info.Size() > t.store.options.MaxFileBytes || previouslySkipped[filePath] == newFileStamp(info) || !t.isReadable(filePath, info):
			t.skipped[filePath] = newFileStamp(info)
		default:
			files = append(files, pendingFile{filePath, newFileStamp(info)})
		}
	}
	return t.applySizeLimit(ctx, files)
}

func (t *tracker) isReadable(filePath string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return true
	}
	file, err := os.Open(filepath.Join(t.repo.Dir, filePath))
	return err == nil && file.Close() == nil
}

// changeEntries removes and then adds index entries. It sorts both lists into the order in which git takes linear time.
func (t *tracker) changeEntries(ctx context.Context, removedPaths, addedPaths []string) (err error) {
	if len(removedPaths) > 0 {
		t.tree = ""
		slices.SortFunc(removedPaths, func(a, b string) int { return cmp.Compare(b, a) })
		_, err = t.repo.RunWithInput(ctx, gitrepo.JoinNUL(removedPaths), "update-index", "--force-remove", "-z", "--stdin")
	}
	if len(addedPaths) > 0 && err == nil {
		t.tree = ""
		slices.Sort(addedPaths)
		_, err = t.repo.RunWithInput(ctx, gitrepo.JoinNUL(addedPaths), "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
	}
	return err
}

// applySizeLimit returns the paths of the smallest files that fit in half of MaxBytes and of the free space, and skips the others.
func (t *tracker) applySizeLimit(ctx context.Context, files []pendingFile) (paths []string) {
	remainingBytes, totalBytes := t.store.limitToFreeSpace(t.store.options.MaxBytes/2), int64(0)
	for _, file := range files {
		totalBytes += max(file.stamp.Size, blockBytes)
	}
	var isStored map[string]bool
	if totalBytes > remainingBytes || t.isNewIndex && len(files) > minBaselineFiles {
		isStored = t.findStoredFiles(ctx, files)
		slices.SortStableFunc(files, func(a, b pendingFile) int { return cmp.Compare(a.stamp.Size, b.stamp.Size) })
	}
	for _, file := range files {
		cost := max(file.stamp.Size, blockBytes)
		if isStored[file.path] {
			cost = 0
		}
		if cost > remainingBytes {
			t.skipped[file.path] = file.stamp
			continue
		}
		paths, remainingBytes = append(paths, file.path), remainingBytes-cost
	}
	return paths
}

// limitToFreeSpace returns how much of byteCount may be written, so that the store does not fill its file system.
func (s *Store) limitToFreeSpace(byteCount int64) int64 {
	if s.options.GetFreeBytes == nil {
		return byteCount
	}
	return min(byteCount, max(s.options.GetFreeBytes()/2, minWriteLimit))
}
