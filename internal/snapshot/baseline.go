package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

const (
	// minBaselineFiles is the number of files up to which loose objects are cheaper than a pack.
	minBaselineFiles = 100
	// assumedCompression estimates the packed size of a blob that its source stores as a delta.
	assumedCompression = 4
)

// blobSize holds a blob's size, and the bytes that it takes in its repository.
type blobSize struct{ content, disk int64 }

// readBlobSizes returns the size of each of ids that repo has. After an error it returns nil.
func readBlobSizes(ctx context.Context, repo gitrepo.Repository, ids []string) map[string]blobSize {
	output, err := repo.RunWithInput(ctx, strings.Join(ids, "\n"), "cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize) %(objectsize:disk)")
	if err != nil {
		return nil
	}
	sizes := map[string]blobSize{}
	for line := range strings.Lines(output) {
		var id string
		var size blobSize
		if _, err := fmt.Sscan(line, &id, &size.content, &size.disk); err == nil { // Otherwise the line is "ID missing".
			sizes[id] = size
		}
	}
	return sizes
}

// findStoredFiles returns the paths of those files that the store very likely has already: the blob
// in the source's index has the file's size. If the index is new, it first copies these blobs.
func (t *tracker) findStoredFiles(ctx context.Context, files []pendingFile) (isStored map[string]bool) {
	entries, err := t.source.repo.ListEntries(ctx)
	if err != nil {
		return nil
	}
	fileSizes := map[string]int64{}
	for _, file := range files {
		if entry, isTracked := entries[file.path]; isTracked {
			fileSizes[entry.ID] = file.stamp.Size
		}
	}
	ids := slices.Collect(maps.Keys(fileSizes))
	stored := readBlobSizes(ctx, t.repo, ids)
	if t.isNewIndex {
		maps.DeleteFunc(fileSizes, func(id string, _ int64) bool { return stored[id] != blobSize{} })
		if t.copyBaseline(ctx, fileSizes) == nil { // Otherwise the files are stored like any others.
			stored = readBlobSizes(ctx, t.repo, ids)
		}
	}
	isStored = map[string]bool{}
	for _, file := range files {
		size, found := stored[entries[file.path].ID]
		isStored[file.path] = found && size.content == file.stamp.Size
	}
	return isStored
}

// copyBaseline copies from the source, into one pack, each blob that has the size that fileSizes gives for
// its id. That reuses their compression, and takes one inode. A .keep file exempts the pack from Compact.
func (t *tracker) copyBaseline(ctx context.Context, fileSizes map[string]int64) error {
	// The source's own configuration would make git fetch the blobs that a partial clone lacks.
	repo := t.repo.WithEnv("GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strconv.Quote(t.source.objectDir))
	sizes := readBlobSizes(ctx, repo, slices.Collect(maps.Keys(fileSizes)))
	maps.DeleteFunc(sizes, func(id string, size blobSize) bool { return size.content != fileSizes[id] })
	_, baselineBytes := t.store.measureObjects()
	remainingBytes := t.store.limitToFreeSpace(t.store.options.MaxBytes - baselineBytes)
	var input strings.Builder
	for _, id := range slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[a].content, sizes[b].content) }) {
		if remainingBytes -= max(sizes[id].disk, sizes[id].content/assumedCompression); remainingBytes < 0 {
			break
		}
		input.WriteString(id + "\n")
	}
	if input.Len() == 0 {
		return nil
	}
	prefix := filepath.Join(t.store.getPackDir(), "pack")
	output, err := repo.RunWithInput(ctx, input.String(), "pack-objects", "--quiet", "--window=0", "--delta-base-offset", prefix)
	for name := range strings.FieldsSeq(output) {
		err = errors.Join(err, os.WriteFile(prefix+"-"+name+".keep", nil, 0o600))
	}
	return err
}

// releaseBaselines lets Compact delete what it does not need from the baselines.
func (s *Store) releaseBaselines() error {
	entries, err := os.ReadDir(s.getPackDir())
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".keep" {
			err = errors.Join(err, os.Remove(filepath.Join(s.getPackDir(), entry.Name())))
		}
	}
	return err
}
