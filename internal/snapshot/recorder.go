package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// recordedRepository is the checkout or one of its submodules.
type recordedRepository struct {
	// path is relative to the checkout, and empty for the checkout itself.
	path string
	repo gitrepo.Repository
	// isCloned is false for a directory with no .git, all of whose files are new.
	isCloned bool
	// head is empty if there is no commit.
	head, base, tree string
	// changes lead from base to tree.
	changes []gitrepo.Change
	// lfsFiles holds, by path, the changed LFS files whose content the workspace has.
	lfsFiles map[string]lfsFile
}

type lfsFile struct {
	pointer     gitlfs.Pointer
	contentPath string
}

// recorder records a checkout and its submodules into scratch.
type recorder struct {
	scratch *gitrepo.Scratch
	// repositories lists each repository before its submodules.
	repositories []*recordedRepository
	warnings     []string
}

func (r *recorder) addWarningf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *recorder) recordCheckout(ctx context.Context, options Options) error {
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return err
	}
	checkout, err := r.openRepository(ctx, dir, "", 0)
	if err != nil {
		return err
	}
	if checkout.base, err = resolveBase(ctx, checkout.repo, checkout.head, options); err != nil {
		return err
	}
	return r.recordRepository(ctx, checkout)
}

// openRepository takes idLength from the parent repository, or 0 for the checkout.
func (r *recorder) openRepository(ctx context.Context, dir, relativePath string, idLength int) (*recordedRepository, error) {
	repo := gitrepo.Repository{Dir: dir}
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	isCloned := err == nil
	if !isCloned {
		if repo, err = r.scratch.InitRepository(ctx, dir, idLength); err != nil {
			return nil, err
		}
	}
	if repo, err = r.scratch.RedirectObjects(ctx, repo); err != nil {
		return nil, err
	}
	head, _ := repo.Run(ctx, "rev-parse", "--quiet", "--verify", "HEAD") // Fails if there is no commit.
	repo.OnWarning = func(message string) { r.addWarningf("%s", message) }
	return &recordedRepository{path: relativePath, repo: repo, isCloned: isCloned, head: head}, nil
}

// recordRepository records the files of recorded, whose base is set, and then its submodules.
func (r *recorder) recordRepository(ctx context.Context, recorded *recordedRepository) error {
	index, err := r.scratch.CopyIndex(ctx, recorded.repo)
	if err != nil {
		return err
	}
	workTree, err := index.RecordWorkTree(ctx, recorded.base)
	if err != nil {
		return err
	}
	recorded.tree = workTree.Tree
	if recorded.changes, err = recorded.repo.DiffTrees(ctx, recorded.base, recorded.tree); err != nil {
		return err
	}
	if recorded.lfsFiles, err = r.findLFSContent(ctx, recorded, index, workTree); err != nil {
		return err
	}
	submodules, err := index.ListSubmodules(ctx)
	if err != nil {
		return err
	}
	r.repositories = append(r.repositories, recorded)
	for _, dir := range workTree.UntrackedRepositories {
		r.addWarningf("%s is a separate repository and not a submodule: its files are left out", path.Join(recorded.path, dir))
	}
	r.recordSubmodules(ctx, recorded, submodules)
	return nil
}

// findLFSContent locates the content of the changed LFS files: in the working tree or,
// for a file that is checked out as a pointer, in the repository's store.
func (r *recorder) findLFSContent(ctx context.Context, recorded *recordedRepository, index gitrepo.Index, workTree gitrepo.WorkTree) (map[string]lfsFile, error) {
	files, blobIDs := map[string]lfsFile{}, map[string]string{}
	for _, change := range recorded.changes {
		if pointer, ok := workTree.LFSFiles[change.Path]; ok {
			files[change.Path] = lfsFile{pointer, filepath.Join(recorded.repo.Dir, change.Path)}
		} else if change.New.IsRegular() {
			blobIDs[change.Path] = change.New.ID
		}
	}
	lfsPaths, err := index.SelectLFSPaths(ctx, slices.Collect(maps.Keys(blobIDs)), false)
	if err != nil || len(lfsPaths) == 0 {
		return files, err
	}
	maps.DeleteFunc(blobIDs, func(path, _ string) bool { return !lfsPaths[path] })
	texts, err := recorded.repo.ReadBlobPrefixes(ctx, slices.Collect(maps.Values(blobIDs)), gitlfs.MaxPointerBytes)
	if err != nil {
		return nil, err
	}
	store, err := recorded.repo.OpenLFSStore(ctx)
	for filePath, id := range blobIDs {
		pointer, isValid := gitlfs.ParsePointer(texts[id])
		if isValid {
			if objectPath, exists := store.GetObjectPath(pointer); exists {
				files[filePath] = lfsFile{pointer, objectPath}
			}
		} else if gitlfs.HasPointerPrefix(texts[id]) {
			r.addWarningf("%s is an edited Git LFS pointer, not the content of the file", path.Join(recorded.path, filePath))
		}
	}
	return files, err
}

// recordSubmodules compares each submodule with the commit that the base of parent
// specifies. A submodule that cannot be recorded causes a warning, so that the rest is still available.
func (r *recorder) recordSubmodules(ctx context.Context, parent *recordedRepository, submodules gitrepo.Entries) {
	for _, change := range parent.changes {
		switch name := path.Join(parent.path, change.Path); {
		case change.Old.IsSubmodule() && change.New.IsSubmodule():
			submodules[change.Path] = change.Old
			r.addWarningf("submodule %s moved from commit %.12s to %.12s: this change of its commit is left out", name, change.Old.ID, change.New.ID)
		case change.New.IsSubmodule():
			r.addWarningf("submodule %s was added at commit %.12s: the files of that commit are left out; use `git submodule add`", name, change.New.ID)
		case change.Old.IsSubmodule():
			r.addWarningf("submodule %s was removed: its removal is left out; use `git rm`", name)
		}
	}
	for _, relativePath := range slices.Sorted(maps.Keys(submodules)) {
		if err := r.recordSubmodule(ctx, parent, relativePath, submodules[relativePath].ID); err != nil {
			r.addWarningf("the files of submodule %s are left out: %v", path.Join(parent.path, relativePath), err)
		}
	}
}

func (r *recorder) recordSubmodule(ctx context.Context, parent *recordedRepository, relativePath, baseCommit string) error {
	dir := filepath.Join(parent.repo.Dir, relativePath)
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil // The submodule is outside a sparse checkout.
	}
	submodule, err := r.openRepository(ctx, dir, path.Join(parent.path, relativePath), len(parent.base))
	if err != nil {
		return err
	}
	if submodule.base = baseCommit; !submodule.isCloned {
		submodule.base, err = submodule.repo.WriteEmptyTree(ctx)
	} else if _, missingErr := submodule.repo.Run(ctx, "cat-file", "-e", baseCommit); missingErr != nil {
		err = fmt.Errorf("it lacks commit %.12s; run `git fetch` in it", baseCommit)
	}
	if err != nil {
		return err
	}
	return r.recordRepository(ctx, submodule)
}
