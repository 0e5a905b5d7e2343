package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MeasureSize returns the disk space of the objects outside the baselines. It may be called concurrently.
func (s *Store) MeasureSize() int64 {
	byteCount, _ := s.measureObjects()
	return byteCount
}

func (s *Store) measureObjects() (byteCount, baselineByteCount int64) {
	_ = filepath.WalkDir(s.getObjectDir(), func(filePath string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // A file may disappear during the walk.
		}
		total := &byteCount
		if extension := filepath.Ext(filePath); extension != "" {
			if _, err := os.Stat(strings.TrimSuffix(filePath, extension) + ".keep"); err == nil {
				total = &baselineByteCount
			}
		}
		if info, err := entry.Info(); err == nil {
			*total += (info.Size() + blockBytes - 1) / blockBytes * blockBytes
		}
		return nil
	})
	return byteCount, baselineByteCount
}

// Pin keeps trees and their content from Compact. It replaces the pin of that name, which must be a valid ref name.
func (s *Store) Pin(ctx context.Context, name string, trees ...string) error {
	var entries strings.Builder
	for tree := range newSet(trees) {
		fmt.Fprintf(&entries, "040000 tree %s\t%[1]s\n", tree)
	}
	pinTree, err := s.Repository().RunWithInput(ctx, entries.String(), "mktree")
	if err != nil {
		return err
	}
	refPath := s.getPinPath(name)
	if err := os.MkdirAll(filepath.Dir(refPath), 0o700); err != nil {
		return err
	}
	return ReplaceFile(refPath, []byte(pinTree+"\n"))
}

// Unpin removes a pin, if it exists.
func (s *Store) Unpin(_ context.Context, name string) error { return os.RemoveAll(s.getPinPath(name)) }

func (s *Store) getPinPath(name string) string {
	return filepath.Join(s.trackers[""].gitDir, "refs", "pins", name)
}

// Compact deletes the objects that neither a pin nor the latest snapshot has, and packs the others.
func (s *Store) Compact(ctx context.Context) error {
	var trees []string
	if s.latest != nil {
		trees = append(slices.Collect(maps.Values(s.latest.trees)), s.latest.Tree)
	}
	maps.DeleteFunc(s.trackers, func(dir string, _ *tracker) bool {
		return dir != "" && (s.latest == nil || s.latest.trees[dir] == "")
	})
	if err := errors.Join(s.removeUnusedGitDirs(), s.Pin(ctx, "latest", trees...)); err != nil {
		return err
	}
	// git sees only the checkout's HEAD, so the commits of the other repositories need pins.
	for dir, t := range s.trackers {
		if head, err := os.ReadFile(t.getHeadPath()); dir != "" && err == nil && t.tree != "" {
			refPath := s.getPinPath("head-" + filepath.Base(t.gitDir))
			defer os.Remove(refPath)
			if err := ReplaceFile(refPath, head); err != nil {
				return err
			}
		}
	}
	// The tracker's index keeps the blobs of an interrupted recording.
	repo := s.trackers[""].repo.WithConfig("repack.writeBitmaps=false", "repack.packKeptObjects=false", "repack.updateServerInfo=false")
	// prune comes first, because it needs no free space.
	if _, err := repo.Run(ctx, "prune", "--expire=now"); err != nil {
		return err
	}
	// Without a search for deltas, a repack mostly copies bytes, and needs little memory.
	_, err := repo.Run(ctx, "repack", "-a", "-d", "-q", "--window=0")
	if err != nil {
		_, _ = repo.Run(ctx, "prune", "--expire=now") // It deletes the partial pack, which may have filled the file system.
	}
	return err
}

// removeUnusedGitDirs keeps the git directories of the checkout and of the other trackers.
func (s *Store) removeUnusedGitDirs() error {
	isUsed := map[string]bool{s.getGitDir(""): true}
	for _, t := range s.trackers {
		isUsed[t.gitDir] = true
	}
	parentDir := filepath.Dir(s.getGitDir(""))
	entries, err := os.ReadDir(parentDir)
	for _, entry := range entries {
		if gitDir := filepath.Join(parentDir, entry.Name()); !isUsed[gitDir] {
			err = errors.Join(err, os.RemoveAll(gitDir))
		}
	}
	return err
}
