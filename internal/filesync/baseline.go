package filesync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// Baseline is a commit with its submodules, which is the base of a first sync.
type Baseline struct {
	store    *snapshot.Store
	snapshot *snapshot.Snapshot
	// repositories holds the checkout and Submodules, by directory.
	repositories map[string]baselineRepository

	// Submodules are cloned, and their HEAD contains the commit that the baseline specifies. UnusableSubmodules are the others.
	Submodules, UnusableSubmodules []string
}

type baselineRepository struct {
	repo    gitrepo.Repository
	commit  string
	entries gitrepo.Entries
}

// ReadBaseline reads commit from the checkout that store has recorded as recorded.
func ReadBaseline(ctx context.Context, store *snapshot.Store, recorded *snapshot.Snapshot, commit string) (*Baseline, error) {
	b := &Baseline{store: store, snapshot: recorded, repositories: map[string]baselineRepository{}}
	return b, b.readRepository(ctx, "", commit)
}

func (b *Baseline) readRepository(ctx context.Context, dir, commit string) error {
	repo, err := OpenSource(filepath.Join(b.store.Repository().Dir, dir)).DisableFilters(ctx)
	if err != nil {
		return err
	}
	entries, err := repo.ListTree(ctx, commit)
	if err != nil {
		return err
	}
	b.repositories[dir] = baselineRepository{repo: repo, commit: commit, entries: entries}
	for name, entry := range entries {
		if !entry.IsSubmodule() {
			continue
		}
		delete(entries, name)
		submodule := path.Join(dir, name)
		if !slices.Contains(b.snapshot.Repositories, submodule) || !ContainsCommit(ctx, OpenSource(filepath.Join(repo.Dir, name)), entry.ID) {
			b.UnusableSubmodules = append(b.UnusableSubmodules, submodule)
			continue
		}
		b.Submodules = append(b.Submodules, submodule)
		if err := b.readRepository(ctx, submodule, entry.ID); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// KeepSubmodules makes each submodule that is not in shared unusable.
func (b *Baseline) KeepSubmodules(shared []string) {
	b.Submodules = slices.DeleteFunc(b.Submodules, func(dir string) bool {
		if slices.Contains(shared, dir) {
			return false
		}
		b.UnusableSubmodules = append(b.UnusableSubmodules, dir)
		delete(b.repositories, dir)
		return true
	})
}

// BuildCursor returns the cursor whose base is the baseline. git decides which files have changed, because
// an unchanged file need not equal its blob. It writes their old blobs to the store, as a checkout would convert them.
func (b *Baseline) BuildCursor(ctx context.Context) (Cursor, error) {
	storeRepo := b.store.Repository()
	current, err := storeRepo.ListTree(ctx, b.snapshot.Tree)
	if err != nil {
		return Cursor{}, err
	}
	changes := map[string]gitrepo.Change{}
	for filePath, entry := range current {
		changes[filePath] = gitrepo.Change{Path: filePath, Old: Absent, New: entry}
	}
	for dir, repository := range b.repositories {
		for name := range repository.entries {
			delete(changes, path.Join(dir, name))
		}
		oldEntries, err := b.storeChangedFiles(ctx, dir)
		if err != nil {
			return Cursor{}, fmt.Errorf("comparing %s with commit %.12s: %w", repository.repo.Dir, repository.commit, err)
		}
		for name, oldEntry := range oldEntries {
			change := gitrepo.Change{Path: path.Join(dir, name), Old: oldEntry, New: Absent}
			if entry, exists := current[change.Path]; exists {
				change.New = entry
			}
			if change.Old != change.New {
				changes[change.Path] = change
			}
		}
	}
	return Cursor{Tree: b.snapshot.Tree, Pending: sortChanges(changes)}, nil
}

// listChangedFiles returns at least the tracked files that differ from the commit, except those outside a sparse checkout.
func (r baselineRepository) listChangedFiles(ctx context.Context) ([]string, error) {
	output, diffErr := r.repo.Run(ctx, "diff-index", "--name-only", "-z", "--ignore-submodules=all", r.commit, "--")
	names := gitrepo.SplitNUL(output)
	tracked, err := r.repo.ListTrackedFiles(ctx)
	for name, isDisregarded := range tracked {
		if isDisregarded {
			if _, err := os.Lstat(filepath.Join(r.repo.Dir, name)); err == nil {
				names = append(names, name)
			}
		}
	}
	return names, errors.Join(diffErr, err)
}

// storeChangedFiles stores the baseline's version of each file in the repository dir that may have changed.
func (b *Baseline) storeChangedFiles(ctx context.Context, dir string) (gitrepo.Entries, error) {
	repository := b.repositories[dir]
	candidates, err := repository.listChangedFiles(ctx)
	changed := gitrepo.Entries{}
	for _, name := range candidates {
		if entry, exists := repository.entries[name]; exists && !b.snapshot.IsOmitted(path.Join(dir, name)) {
			changed[name] = entry
		}
	}
	if err != nil || len(changed) == 0 {
		return nil, err
	}
	scratch, err := gitrepo.NewScratch()
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	checkoutDir, err := os.MkdirTemp("", "qwen-sync-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(checkoutDir)
	checkedOut := maps.Clone(changed)
	for name, entry := range repository.entries {
		if path.Base(name) == ".gitattributes" { // They decide which line endings are converted.
			checkedOut[name] = entry
		}
	}
	sourceIndex := scratch.NewIndex(repository.repo)
	if err := sourceIndex.SetEntries(ctx, checkedOut); err != nil {
		return nil, err
	}
	if err := sourceIndex.CheckOutFiles(ctx, slices.Sorted(maps.Keys(checkedOut)), checkoutDir); err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(changed)), func(name string) bool {
		info, err := os.Lstat(filepath.Join(checkoutDir, name))
		return err != nil || info.Size() > snapshot.DefaultMaxFileBytes
	})
	storeRepo := b.store.Repository().WithEnv("GIT_WORK_TREE=" + checkoutDir)
	storeRepo.Dir = checkoutDir
	stored, err := scratch.NewIndex(storeRepo).AddFiles(ctx, names)
	for name, entry := range stored { // Not every file system has modes.
		stored[name] = gitrepo.Entry{Mode: changed[name].Mode, ID: entry.ID}
	}
	return stored, err
}

// OpenSource returns the user's repository in dir, for commands that only read it.
func OpenSource(dir string) gitrepo.Repository {
	return gitrepo.Repository{Dir: dir}.
		WithEnv("GIT_DIR="+filepath.Join(dir, ".git"), "GIT_WORK_TREE="+dir, "GIT_OPTIONAL_LOCKS=0")
}

// ContainsCommit reports whether commit is HEAD or one of its ancestors.
func ContainsCommit(ctx context.Context, repo gitrepo.Repository, commit string) bool {
	_, err := repo.WithEnv("GIT_NO_LAZY_FETCH=1").Run(ctx, "merge-base", "--is-ancestor", commit, "HEAD")
	return err == nil
}

// ListUnsharedDirs returns the directories that a side does not sync: its
// repositories that are not shared submodules, and the shared submodules that it no longer has.
func ListUnsharedDirs(recorded *snapshot.Snapshot, submodules []string) []string {
	return slices.DeleteFunc(slices.Concat(recorded.Repositories, submodules), func(dir string) bool {
		return slices.Contains(recorded.Repositories, dir) && slices.Contains(submodules, dir)
	})
}

// IsInDirs reports whether filePath is one of dirs, or is inside one.
func IsInDirs(filePath string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		rest, hasPrefix := strings.CutPrefix(filePath, dir)
		return hasPrefix && (rest == "" || rest[0] == '/')
	})
}

// ListOmittedPaths returns the deletions among changes whose files exist, but are not in recorded.
func ListOmittedPaths(changes []gitrepo.Change, recorded *snapshot.Snapshot) (paths []string) {
	for _, change := range changes {
		if !change.New.Exists() && recorded.IsOmitted(change.Path) {
			paths = append(paths, change.Path)
		}
	}
	return paths
}
