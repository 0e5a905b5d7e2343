package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// The default limits of a Store.
const (
	DefaultMaxBytes     = 1 << 30
	DefaultMaxFileBytes = 32 << 20
)

// StoreOptions configure OpenStore.
type StoreOptions struct {
	// Dir is the store's directory, which is created if necessary. WorkTree is the top directory of a checkout. Both are absolute.
	Dir, WorkTree string
	// ExcludedDirs are not recorded, like Dir, if they are inside WorkTree.
	ExcludedDirs []string
	// MaxBytes is the size that the caller keeps the store under. One recording adds at most half of it, and skips the largest files.
	// The baselines, which are copies of the tracked files from the first recording, may take as much again.
	MaxBytes int64
	// GetFreeBytes, if set, returns the free space for Dir. One recording also adds at most half of that.
	GetFreeBytes func() int64
	// MaxFileBytes is the size above which a file is skipped.
	MaxFileBytes int64
	// NormalizeLineEndings records text files with LF, whatever the checkout's core.autocrlf is, so that the stores of
	// two checkouts agree. Attributes decide what is text. Otherwise blobs are exact.
	NormalizeLineEndings bool
}

// Store records a working tree as git trees, in an object directory and indexes of its own.
// Only one process may use its directory, and only one goroutine its methods, unless a method says otherwise.
type Store struct {
	options StoreOptions
	// trackers holds the checkout and the repositories inside it, by relative directory.
	trackers map[string]*tracker
	latest   *Snapshot
}

// OpenStore opens or creates a store. It runs no process.
func OpenStore(_ context.Context, options StoreOptions) (*Store, error) {
	options.MaxBytes, options.MaxFileBytes = cmp.Or(options.MaxBytes, DefaultMaxBytes), cmp.Or(options.MaxFileBytes, DefaultMaxFileBytes)
	s := &Store{options: options, trackers: map[string]*tracker{}}
	var err error
	if s.latest, err = loadSnapshot(s.getStatePath()); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.getPackDir(), 0o700); err != nil {
		return nil, err
	}
	_, err = s.ensureTracker("")
	return s, err
}

func (s *Store) getStatePath() string { return filepath.Join(s.options.Dir, "snapshot.json") }
func (s *Store) getObjectDir() string { return filepath.Join(s.options.Dir, "objects") }
func (s *Store) getPackDir() string   { return filepath.Join(s.getObjectDir(), "pack") }

// Repository returns a repository with the store's objects and the checkout as its working
// tree. It runs no hook and no filter. It has no index, which even `git diff-tree` would read.
func (s *Store) Repository() gitrepo.Repository {
	root := s.trackers[""]
	return root.repo.WithConfig("core.splitIndex=false").WithEnv("GIT_INDEX_FILE=" + filepath.Join(root.gitDir, "absent-index"))
}

// LoadSettings gives Repository the checkout's settings, such as core.autocrlf. Record also does so.
func (s *Store) LoadSettings(ctx context.Context) error {
	return s.trackers[""].loadSourceSettings(ctx)
}

// Latest returns the last recording, also of an earlier process, or nil.
func (s *Store) Latest() *Snapshot { return s.latest }

// Record records the working tree. If nothing has changed, it runs one process for each repository.
func (s *Store) Record(ctx context.Context) (*Snapshot, error) {
	return s.RecordWithCallback(ctx, func() {})
}

// RecordWithCallback is Record, and calls onFilesRead as soon as the working tree may change without affecting the result.
func (s *Store) RecordWithCallback(ctx context.Context, onFilesRead func()) (*Snapshot, error) {
	snapshot := &Snapshot{StartedAt: time.Now(), Skipped: map[string]FileStamp{}, ignored: map[string]bool{}}
	var trackers []*tracker
	for dirs := []string{""}; len(dirs) > 0; dirs = dirs[1:] {
		t, err := s.ensureTracker(dirs[0])
		if err == nil {
			err = t.stageFiles(ctx)
		}
		if err != nil {
			return nil, err
		}
		for _, dir := range t.status.Repositories {
			dirs = append(dirs, path.Join(t.dir, dir))
		}
		trackers = append(trackers, t)
	}
	onFilesRead()

	snapshot.trees = map[string]string{}
	for _, t := range trackers {
		if err := t.commitIndex(ctx); err != nil {
			return nil, err
		}
		t.addToSnapshot(snapshot)
	}
	if err := s.combineTrees(ctx, snapshot); err != nil {
		return nil, err
	}
	if !snapshot.hasSameContent(s.latest) {
		if err := saveSnapshot(s.getStatePath(), snapshot); err != nil {
			return nil, err
		}
	}
	s.latest = snapshot
	return snapshot, nil
}

// combineTrees sets snapshot.Tree to the checkout's tree, with the tree of each other repository at its directory.
func (s *Store) combineTrees(ctx context.Context, snapshot *Snapshot) error {
	switch {
	case len(snapshot.trees) == 1:
		snapshot.Tree = snapshot.trees[""]
		return nil
	case s.latest != nil && maps.Equal(snapshot.trees, s.latest.trees):
		snapshot.Tree = s.latest.Tree
		return nil
	}
	indexPath := filepath.Join(s.options.Dir, "combined-index")
	defer removeIndex(indexPath)
	removeIndex(indexPath)
	repo := s.Repository().WithEnv("GIT_INDEX_FILE=" + indexPath)
	for _, dir := range slices.Sorted(maps.Keys(snapshot.trees)) {
		args := []string{"read-tree", snapshot.trees[dir]}
		if dir != "" {
			args = append(args, "--prefix="+dir+"/")
		}
		if _, err := repo.Run(ctx, args...); err != nil {
			return err
		}
	}
	var err error
	snapshot.Tree, err = repo.Run(ctx, "write-tree", "--missing-ok")
	return err
}

// Diff returns the changes from before to after. It leaves out the files that either snapshot
// omits, so that a change of an ignore rule or of a file's size neither adds nor deletes a file.
// isComplete is true if it has left out no difference of the two trees.
func (s *Store) Diff(ctx context.Context, before, after *Snapshot) (changes []gitrepo.Change, isComplete bool, err error) {
	if before.Tree == after.Tree {
		return nil, true, nil
	}
	changes, err = s.Repository().DiffTrees(ctx, before.Tree, after.Tree)
	changeCount := len(changes)
	changes = slices.DeleteFunc(changes, func(change gitrepo.Change) bool {
		return !change.Old.Exists() && before.IsOmitted(change.Path) || !change.New.Exists() && s.HasOmittedFile(after, change.Path)
	})
	return changes, len(changes) == changeCount, err
}

// HasOmittedFile reports whether the working tree has a file at filePath that latest omits. A path in an ignored directory may have none.
func (s *Store) HasOmittedFile(latest *Snapshot, filePath string) bool {
	if !latest.IsOmitted(filePath) {
		return false
	}
	_, err := os.Lstat(filepath.Join(s.options.WorkTree, filePath))
	return !errors.Is(err, fs.ErrNotExist)
}

// ResetIndexes forgets which files have been recorded, so that the next recording applies MaxBytes to all of them.
func (s *Store) ResetIndexes() error {
	s.latest = nil
	clear(s.trackers)
	err := os.Remove(s.getStatePath())
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(s.removeUnusedGitDirs(), s.releaseBaselines())
	}
	root, openErr := s.ensureTracker("")
	if err = errors.Join(err, openErr); err != nil {
		return fmt.Errorf("resetting the indexes in %s: %w", s.options.Dir, err)
	}
	root.resetIndex()
	return nil
}
