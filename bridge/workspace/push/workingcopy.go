package push

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

var errNoRepository = errors.New("the directory is not a git checkout")

// workingCopy is the checkout or one of its submodules, with its files recorded as a tree.
type workingCopy struct {
	repo gitrepo.Repository
	// head is empty if there is no commit. headTree is then the empty tree.
	head, headTree string
	workTree       gitrepo.WorkTree
	submodules     gitrepo.Entries
	// warnings are git's messages about files that it could not record.
	warnings []string
}

func requireRepository(dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
		return errNoRepository
	}
	return nil
}

// recordWorkingCopy writes the objects of repo's files, and changes neither its index nor its refs.
func recordWorkingCopy(ctx context.Context, scratch *gitrepo.Scratch, repo gitrepo.Repository) (c *workingCopy, err error) {
	c = &workingCopy{repo: repo}
	if c.head, err = repo.Run(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); gitrepo.HasExitCode(err, 1) {
		c.headTree, err = repo.WriteEmptyTree(ctx)
	} else if err == nil {
		c.headTree, err = repo.Run(ctx, "rev-parse", c.head+"^{tree}")
	}
	if err != nil {
		return nil, err
	}
	repo.OnWarning = func(message string) { c.warnings = append(c.warnings, message) }
	index, err := scratch.CopyIndex(ctx, repo)
	if err != nil {
		return nil, err
	}
	if c.workTree, err = index.RecordWorkTree(ctx, c.headTree); err != nil {
		return nil, err
	}
	c.submodules, err = index.ListSubmodules(ctx)
	return c, err
}

// inspectWorkingCopy is recordWorkingCopy with the objects written to scratch.
func inspectWorkingCopy(ctx context.Context, scratch *gitrepo.Scratch, repo gitrepo.Repository) (*workingCopy, error) {
	repo, err := scratch.RedirectObjects(ctx, repo)
	if err != nil {
		return nil, err
	}
	return recordWorkingCopy(ctx, scratch, repo)
}

func (c *workingCopy) hasUncommittedChanges() bool { return c.workTree.Tree != c.headTree }

// listUnpushedWork describes what origin lacks. base is the commit that was cloned, or "".
func (c *workingCopy) listUnpushedWork(ctx context.Context, scratch *gitrepo.Scratch, base string) (reasons []string, err error) {
	if c.hasUncommittedChanges() {
		reasons = append(reasons, "there are uncommitted changes")
	}
	args := []string{"rev-list", "--max-count=1", "--ignore-missing", "HEAD", "refs/stash", "--branches", "--not", "--remotes"}
	if base != "" {
		args = append(args, base)
	}
	commit, err := c.repo.Run(ctx, append(args, "--")...)
	if err != nil {
		return nil, err
	}
	if commit != "" {
		reasons = append(reasons, fmt.Sprintf("commit %.12s has not been pushed", commit))
	}
	excluded, err := c.listExcludedWork(ctx, scratch, base)
	return append(reasons, excluded...), err
}

// listLinkedWorktreeWork describes what origin lacks of the directories that `git worktree add` has created.
func (c *workingCopy) listLinkedWorktreeWork(ctx context.Context, scratch *gitrepo.Scratch, base string) (reasons []string, err error) {
	listing, err := c.repo.Run(ctx, "worktree", "list", "--porcelain")
	if err != nil {
		return nil, err
	}
	for _, entry := range strings.Split(listing, "\n\nworktree ")[1:] { // The first entry is c.
		dir, _, _ := strings.Cut(entry, "\n")
		if requireRepository(dir) != nil {
			continue // The directory has been deleted.
		}
		worktree, err := inspectWorkingCopy(ctx, scratch, gitrepo.Repository{Dir: dir})
		var worktreeReasons []string
		if err == nil {
			worktreeReasons, err = worktree.listUnpushedWork(ctx, scratch, base)
		}
		if err != nil {
			return nil, fmt.Errorf("worktree %s: %w", dir, err)
		}
		for _, reason := range worktreeReasons {
			reasons = append(reasons, fmt.Sprintf("in worktree %s, %s", dir, reason))
		}
	}
	return reasons, nil
}

// listExcludedWork describes the work that a commit of c.workTree cannot hold.
func (c *workingCopy) listExcludedWork(ctx context.Context, scratch *gitrepo.Scratch, base string) ([]string, error) {
	reasons := c.warnings
	for _, dir := range c.workTree.UntrackedRepositories {
		reasons = append(reasons, dir+" is a separate repository and not a submodule")
	}
	for _, path := range slices.Sorted(maps.Keys(c.submodules)) {
		submoduleReasons, err := c.listSubmoduleWork(ctx, scratch, base, path)
		if err != nil {
			return nil, fmt.Errorf("submodule %s: %w", path, err)
		}
		for _, reason := range submoduleReasons {
			reasons = append(reasons, fmt.Sprintf("in submodule %s, %s", path, reason))
		}
	}
	return reasons, nil
}

func (c *workingCopy) listSubmoduleWork(ctx context.Context, scratch *gitrepo.Scratch, base, path string) ([]string, error) {
	repo := gitrepo.Repository{Dir: filepath.Join(c.repo.Dir, path)}
	if requireRepository(repo.Dir) != nil {
		if entries, _ := os.ReadDir(repo.Dir); len(entries) > 0 { // The directory is absent from a sparse checkout.
			return []string{"there are files but no repository"}, nil
		}
		return nil, nil
	}
	submodule, err := inspectWorkingCopy(ctx, scratch, repo)
	if err != nil {
		return nil, err
	}
	var submoduleBase string
	if base != "" {
		submoduleBase, _ = c.repo.Run(ctx, "rev-parse", "--quiet", "--verify", base+":"+path) // A new submodule has no base.
	}
	return submodule.listUnpushedWork(ctx, scratch, submoduleBase)
}
