package changes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// fetchedRepository is the checkout or a submodule, with the objects of the workspace's snapshot.
type fetchedRepository struct {
	snapshot.Manifest
	repo     gitrepo.Repository
	lfsStore gitlfs.Store
	refs     pullRefs
	// hasLFSContent is true once findLFSObject has found an object.
	hasLFSContent bool
}

// fetchRepositories stores the workspace's objects in checkout and its submodules. It changes no file and no ref.
func fetchRepositories(ctx context.Context, checkout gitrepo.Repository, options PullOptions) (fetched []*fetchedRepository, err error) {
	var current *fetchedRepository // nil while the parts of a repository are skipped.
	err = options.Source.readSnapshot(ctx, snapshot.FormatPack, func(part snapshot.Part) (err error) {
		switch {
		case part.Kind == snapshot.PartManifest:
			if isFirst := len(fetched) == 0; isFirst != (part.Manifest.Path == "") {
				return errors.New("the workspace's snapshot must list the checkout first, and only once")
			}
			if current, err = openRepository(ctx, checkout, part.Manifest, options); current != nil {
				fetched = append(fetched, current)
			}
		case current == nil:
		case part.Kind == snapshot.PartPack:
			err = current.repo.RunWithStreams(ctx, part.Body, nil, "index-pack", "--stdin", "--strict")
		case part.Kind == snapshot.PartLFSObject:
			if _, exists := current.lfsStore.GetObjectPath(part.Pointer); exists {
				return nil
			}
			if err = current.lfsStore.AddObject(part.Pointer, part.Body); err != nil {
				err = fmt.Errorf("no file was changed: %w; if the agent was writing the file, pull again", err)
			}
		}
		return err
	})
	return fetched, err
}

// openRepository returns the local counterpart of manifest. It returns nil for a
// submodule with nothing to pull, and, with a warning, for one that is not cloned locally.
func openRepository(ctx context.Context, checkout gitrepo.Repository, manifest snapshot.Manifest, options PullOptions) (*fetchedRepository, error) {
	fetched := &fetchedRepository{Manifest: manifest, repo: checkout, refs: newPullRefs(options.SourceID)}
	if manifest.Path != "" {
		if !manifest.IsCloned {
			// Separate refs keep the files that an uncloned submodule lacks from counting as deleted.
			fetched.refs = newPullRefs(options.SourceID + "/uncloned")
		}
		var isClonedLocally bool
		fetched.repo, isClonedLocally = openSubmodule(ctx, checkout, manifest.Path)
		if !isClonedLocally && len(manifest.ChangedPaths) > 0 {
			options.Source.OnWarning(fmt.Sprintf(
				"submodule %s is not cloned in your checkout, so its changes are left out (%s): run `git submodule update --init --recursive`, and pull again",
				manifest.Path, abbreviatePaths(manifest.ChangedPaths)))
		}
		if !isClonedLocally || len(manifest.ChangedPaths) == 0 && !fetched.refs.existIn(ctx, fetched.repo) {
			return nil, nil
		}
	}
	if _, err := fetched.repo.Run(ctx, "rev-parse", "--verify", manifest.Base+"^{tree}"); err != nil {
		return nil, fmt.Errorf("the checkout in %s lacks commit %.12s, which the workspace started from: run `git fetch` there, or check that it is the same project",
			fetched.repo.Dir, manifest.Base)
	}
	var err error
	fetched.lfsStore, err = fetched.repo.OpenLFSStore(ctx)
	return fetched, err
}

// openSubmodule reports whether relativePath, which is not trusted, is the top directory of a cloned submodule inside checkout.
func openSubmodule(ctx context.Context, checkout gitrepo.Repository, relativePath string) (gitrepo.Repository, bool) {
	if !filepath.IsLocal(relativePath) || !fs.ValidPath(strings.ToValidUTF8(relativePath, "_")) || relativePath == "." {
		return gitrepo.Repository{}, false
	}
	dir := filepath.Join(checkout.Dir, relativePath)
	// Open resolves symbolic links, so a path through one differs from repo.Dir.
	repo, err := gitrepo.Open(ctx, dir)
	if err != nil || repo.Dir != dir {
		return repo, false
	}
	superproject, err := repo.Run(ctx, "rev-parse", "--show-superproject-working-tree")
	return repo, err == nil && superproject != ""
}

func abbreviatePaths(paths []string) string {
	const maxCount = 5
	if len(paths) <= maxCount {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:maxCount], ", "), len(paths)-maxCount)
}
