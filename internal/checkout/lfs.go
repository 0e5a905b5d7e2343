package checkout

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

const (
	lfsProgram        = "git-lfs"
	maxSmallFileBytes = 1 << 20
)

// IsLFSInstalled reports whether git-lfs is in one of the directories of pathList, a value of PATH.
func IsLFSInstalled(pathList string) bool {
	return slices.ContainsFunc(filepath.SplitList(pathList), func(dir string) bool {
		_, err := exec.LookPath(dir + "/" + lfsProgram)
		return err == nil
	})
}

// UsesLFS reports whether the checkout in dir, or one of its submodules, uses Git LFS.
// It runs no git and walks no working tree, so that it does not delay the daemon's start.
func UsesLFS(dir string) bool {
	for _, gitDir := range []string{".git", ".git/modules/*", ".git/modules/*/*", ".git/modules/*/modules/*"} {
		if objects, _ := fs.Glob(os.DirFS(dir), gitDir+"/lfs/objects/??"); len(objects) > 0 {
			return true
		}
	}
	return bytes.Contains(readSmallFile(filepath.Join(dir, ".gitattributes")), []byte("filter=lfs"))
}

// lfsHookPattern matches a hook that git-lfs wrote and no user has edited.
var lfsHookPattern = lazyregexp.New(`^#!/bin/sh\ncommand -v git-lfs .*\ngit lfs [a-z-]+ "\$@"\n?$`)

// RemoveLFSHooks deletes the hooks of git-lfs from the checkout in dir. Without
// git-lfs they make every checkout and push fail; with it they are installed again on first use.
func RemoveLFSHooks(dir string) (err error) {
	for _, name := range []string{"pre-push", "post-checkout", "post-commit", "post-merge"} {
		if path := filepath.Join(dir, ".git", "hooks", name); lfsHookPattern().Match(readSmallFile(path)) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// readSmallFile returns nil unless path is a regular file of at most maxSmallFileBytes. Reading a FIFO would block.
func readSmallFile(path string) []byte {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSmallFileBytes {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}

// RunLFSFilter is git's "clean" or "smudge" filter, as direction says, for the
// LFS file path of the repository in the working directory.
//
// It runs git-lfs if that is installed. Otherwise it converts between pointers
// and the objects that the repository already has, and rejects new content:
// with no filter, git would commit the content in place of a pointer.
func RunLFSFilter(ctx context.Context, direction, path string, stdin io.Reader, stdout, stderr io.Writer) error {
	if direction != "clean" && direction != "smudge" {
		return fmt.Errorf("unknown filter %q, expected clean or smudge", direction)
	}
	if IsLFSInstalled(os.Getenv("PATH")) {
		filter := exec.CommandContext(ctx, lfsProgram, direction, "--", path)
		filter.Stdin, filter.Stdout, filter.Stderr = stdin, stdout, stderr
		return filter.Run()
	}
	prefix, err := io.ReadAll(io.LimitReader(stdin, gitlfs.MaxPointerBytes))
	if err != nil {
		return err
	}
	content := io.MultiReader(bytes.NewReader(prefix), stdin)
	switch pointer, isPointer := gitlfs.ParsePointer(prefix); {
	case direction == "clean" && !isPointer && len(prefix) > 0:
		return cleanKnownContent(ctx, path, content, stdout)
	case direction == "smudge" && isPointer:
		if objectPath, exists := findLFSObject(ctx, pointer); exists {
			object, err := os.Open(objectPath)
			if err != nil {
				return err
			}
			defer object.Close()
			content = object
		} else {
			fmt.Fprintf(stderr, "warning: %s is checked out as an LFS pointer, because git-lfs is not installed\n", path)
		}
	}
	_, err = io.Copy(stdout, content)
	return err
}

// cleanKnownContent writes what git stores for content, if the repository already has that content.
func cleanKnownContent(ctx context.Context, path string, content io.Reader, stdout io.Writer) error {
	pointer, err := gitlfs.ComputePointer(content)
	if err != nil {
		return err
	}
	if _, exists := findLFSObject(ctx, pointer); exists {
		_, err = stdout.Write(pointer.Encode())
		return err
	}
	// A file that was committed before its pattern was tracked is stored as it is.
	if hash := sha256.New(); copyIndexBlob(ctx, path, hash) == nil && hex.EncodeToString(hash.Sum(nil)) == pointer.OID {
		return copyIndexBlob(ctx, path, stdout)
	}
	return fmt.Errorf("%s is a new or changed Git LFS file, and git-lfs is not installed: install git-lfs, or remove the file and check it out again", path)
}

func copyIndexBlob(ctx context.Context, path string, destination io.Writer) error {
	git := exec.CommandContext(ctx, "git", "cat-file", "blob", ":0:"+path)
	git.Stdout = destination
	return git.Run()
}

// findLFSObject looks for pointer's object in the repository of the working directory.
func findLFSObject(ctx context.Context, pointer gitlfs.Pointer) (path string, exists bool) {
	gitDir, err := exec.CommandContext(ctx, "git", "rev-parse", "--git-common-dir").Output()
	if err != nil {
		return "", false
	}
	return gitlfs.Store{Dir: filepath.Join(strings.TrimSuffix(string(gitDir), "\n"), "lfs")}.GetObjectPath(pointer)
}
