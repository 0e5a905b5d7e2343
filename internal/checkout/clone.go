// Package checkout clones a workspace's repository with the git program, and
// configures git for the agent that then works in the checkout.
package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/gitproxy"
)

// The target directory may be a mount point, so a clone cannot be renamed over
// it. The clone is made in a subdirectory, whose name records its progress.
const (
	partialDirName  = ".qwend-clone-partial"
	completeDirName = ".qwend-clone-complete"
)

// Clone describes the first clone of a repository.
type Clone struct {
	URL string
	// Ref is a branch, tag or commit; empty for the repository's default branch.
	Ref string
	Dir string
	// CredentialsDir holds the files of the git Secret. It is optional.
	CredentialsDir string
	// AllowedURLPrefixes, unless empty, limits the submodules that are cloned with the credentials.
	AllowedURLPrefixes []string
	// ProxyStateDir receives the list of submodules that the credential proxy admits. It is optional.
	ProxyStateDir   string
	Submodules, LFS bool
	// Output receives warnings.
	Output io.Writer
}

// Run clones into an empty Dir, and repeats or finishes an interrupted clone.
// It runs no git in any other Dir: the agent may have written the
// configuration there, and this process can read the credentials.
func (c Clone) Run(ctx context.Context) error {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	partialDir, completeDir := filepath.Join(dir, partialDirName), filepath.Join(dir, completeDirName)
	if err := os.RemoveAll(partialDir); err != nil {
		return err
	}
	if info, err := os.Lstat(completeDir); err == nil && info.IsDir() {
		return moveEntriesToParent(completeDir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != "lost+found" }) {
		fmt.Fprintf(c.Output, "%s is not empty: nothing to clone\n", dir)
		if err := c.backfillSubmoduleList(ctx); err != nil {
			fmt.Fprintf(c.Output, "warning: the credential proxy will admit no submodule: %v\n", err)
		}
		return nil
	}

	if err := c.cloneAndListSubmodules(ctx, partialDir); err != nil {
		return errors.Join(os.RemoveAll(partialDir), err)
	}
	// Without this, a node crash could leave empty files in a clone that is marked complete.
	if err := syncFilesystem(partialDir); err != nil {
		return err
	}
	if err := os.Rename(partialDir, completeDir); err != nil {
		return err
	}
	return moveEntriesToParent(completeDir)
}

// cloneAndListSubmodules clones into dir, and writes the submodule list to ProxyStateDir.
func (c Clone) cloneAndListSubmodules(ctx context.Context, dir string, cloneOptions ...string) error {
	git, err := startCloner(ctx, c)
	if err != nil {
		return err
	}
	defer git.close()
	if err := git.cloneRef(ctx, dir, c.Ref, cloneOptions); err != nil {
		return err
	}
	var submoduleURLs []string
	if c.Submodules {
		if submoduleURLs, err = git.cloneSubmodules(ctx, dir); err != nil {
			return err
		}
	}
	if c.LFS && UsesLFS(dir) && !IsLFSInstalled(os.Getenv("PATH")) {
		fmt.Fprintln(c.Output, "warning: git-lfs is not installed, so the LFS files are checked out as pointers")
	}
	if c.ProxyStateDir == "" {
		return nil
	}
	return gitproxy.WriteSubmoduleList(c.ProxyStateDir, submoduleURLs)
}

// backfillSubmoduleList writes the submodule list for an existing checkout that
// has none. The agent can edit that checkout, so the list comes from a temporary clone.
func (c Clone) backfillSubmoduleList(ctx context.Context) error {
	if c.ProxyStateDir == "" {
		return nil
	}
	scratchDir := filepath.Join(c.ProxyStateDir, partialDirName)
	if err := os.RemoveAll(scratchDir); err != nil {
		return err
	}
	if _, err := gitproxy.ReadSubmoduleList(c.ProxyStateDir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := os.Lstat(filepath.Join(c.Dir, ".gitmodules")); err != nil || !c.Submodules {
		return gitproxy.WriteSubmoduleList(c.ProxyStateDir, nil)
	}
	c.LFS = false
	err := c.cloneAndListSubmodules(ctx, scratchDir, "--filter=blob:none")
	return errors.Join(os.RemoveAll(scratchDir), err)
}

// moveEntriesToParent moves the entries of dir to its parent, and removes dir.
// It overwrites nothing, so it can be repeated after an interruption.
func moveEntriesToParent(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		target := filepath.Join(filepath.Dir(dir), entry.Name())
		if _, err := os.Lstat(target); err == nil {
			continue
		}
		if err := os.Rename(filepath.Join(dir, entry.Name()), target); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}
