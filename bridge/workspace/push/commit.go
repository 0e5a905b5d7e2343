package push

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"os"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// checkCommittable returns an error if a commit of repo's files could hold conflict markers or lose a parent.
func checkCommittable(ctx context.Context, repo gitrepo.Repository) error {
	gitDir, err := repo.Run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	if operation := gitrepo.FindUnfinishedOperation(gitDir); operation != "" {
		return fmt.Errorf("the checkout has an unfinished %s: continue or abort it first", operation)
	}
	unmerged, err := repo.Run(ctx, "ls-files", "-z", "--unmerged", "--deduplicate")
	if err == nil && unmerged != "" {
		_, path, _ := strings.Cut(gitrepo.SplitNUL(unmerged)[0], "\t")
		err = fmt.Errorf("%q has an unresolved conflict", path)
	}
	return err
}

// storeLFSObjects puts the content of the changed LFS files where git-lfs uploads it from.
func (c *workingCopy) storeLFSObjects(ctx context.Context, isLFSInstalled bool) error {
	store, err := c.repo.OpenLFSStore(ctx)
	if err != nil {
		return err
	}
	for path, pointer := range c.workTree.LFSFiles {
		if _, exists := store.GetObjectPath(pointer); exists {
			continue
		}
		if !isLFSInstalled {
			return fmt.Errorf("%q is a new or changed Git LFS file, and git-lfs is not installed in the workspace", path)
		}
		if err := storeLFSObject(store, pointer, filepath.Join(c.repo.Dir, path)); err != nil {
			return err
		}
	}
	return nil
}

func storeLFSObject(store gitlfs.Store, pointer gitlfs.Pointer, path string) error {
	content, err := os.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	return store.AddObject(pointer, content)
}

// commitWorkTree commits c.workTree on HEAD, and updates the index. revert restores both.
func (c *workingCopy) commitWorkTree(ctx context.Context, message string, author wire.Actor) (commit string, revert func(context.Context) error, err error) {
	indexTree, err := c.repo.Run(ctx, "write-tree")
	if err != nil {
		return "", nil, err
	}
	args := []string{"commit-tree", c.workTree.Tree}
	if c.head != "" {
		args = append(args, "-p", c.head)
	}
	if commit, err = c.repo.WithEnv(buildAuthorEnv(author)...).RunWithInput(ctx, message, args...); err != nil {
		return "", nil, err
	}
	// The old value makes update-ref fail if the agent has committed in the meantime.
	if _, err := c.repo.Run(ctx, "update-ref", "-m", "commit: push the workspace", "HEAD", commit, c.head); err != nil {
		return "", nil, err
	}
	revertHead := func(ctx context.Context) error {
		args := []string{"update-ref", "-m", "reset: the push was rejected", "HEAD", c.head, commit}
		if c.head == "" {
			args = []string{"update-ref", "-d", "HEAD", commit}
		}
		_, err := c.repo.Run(ctx, args...)
		return err
	}
	if _, err := c.repo.Run(ctx, "read-tree", "--reset", commit); err != nil {
		return "", nil, errors.Join(err, revertHead(context.WithoutCancel(ctx)))
	}
	return commit, func(ctx context.Context) error {
		if err := revertHead(ctx); err != nil {
			return err
		}
		_, err := c.repo.Run(ctx, "read-tree", "--reset", indexTree)
		return err
	}, nil
}

// buildAuthorEnv credits a named user. The address stays that of the
// workspace, unless the user's name is an address with an optional OIDC prefix.
func buildAuthorEnv(author wire.Actor) []string {
	if !author.IsNamed() {
		return nil
	}
	env := []string{"GIT_AUTHOR_NAME=" + author.DisplayName()}
	if address, err := mail.ParseAddress(author.User[strings.LastIndexAny(author.User, ":#")+1:]); err == nil {
		env = append(env, "GIT_AUTHOR_EMAIL="+address.Address)
	}
	return env
}
