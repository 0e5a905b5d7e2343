package snapshot

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// fileTimeTolerance covers a file system's clock, which is coarser than the process's.
const fileTimeTolerance = 2 * time.Second

// ListMovedOmittedFiles returns, sorted, the additions among changes that may be files that before omits, under
// a new name. No snapshot has their old names, so deleting them loses data. Such a file was last modified earlier than
// before, and either was also created earlier, or an omitted path has disappeared, as gzip's input does.
func (s *Store) ListMovedOmittedFiles(before, after *Snapshot, changes []gitrepo.Change) (paths []string) {
	hasLostOmittedPath := s.hasLostOmittedPath(before, after)
	isRecorded := map[string]bool{}
	for _, change := range changes {
		isRecorded[change.Old.ID] = true
	}
	startTime := before.StartedAt.Add(-fileTimeTolerance)
	for _, change := range changes {
		if change.Old.Exists() || isRecorded[change.New.ID] {
			continue
		}
		filePath := filepath.Join(s.options.WorkTree, change.Path)
		if info, err := os.Lstat(filePath); err != nil || !info.ModTime().Before(startTime) {
			continue
		}
		// A move out of an ignored directory, or into the checkout, removes no path that before lists.
		if birthTime, isKnown := readBirthTime(filePath); hasLostOmittedPath || isKnown && birthTime.Before(startTime) {
			paths = append(paths, change.Path)
		}
	}
	slices.Sort(paths)
	return paths
}

func (s *Store) hasLostOmittedPath(before, after *Snapshot) bool {
	omittedPaths := slices.AppendSeq(slices.Collect(maps.Keys(before.ignored)), maps.Keys(before.Skipped))
	return slices.ContainsFunc(omittedPaths, func(omittedPath string) bool {
		if after.ignored[omittedPath] {
			return false
		}
		_, err := os.Lstat(filepath.Join(s.options.WorkTree, omittedPath))
		return errors.Is(err, fs.ErrNotExist)
	})
}
