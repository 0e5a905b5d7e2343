// Package ownership transfers a directory tree to the current user without privileges.
//
// After a pod's user ID changes, fsGroup gives the new user write access to the
// volume. But only a file's owner may chmod it, which Qwen Code does at each
// start and npm does during an install. chown needs a capability that the pod
// lacks, so each entry is replaced with a copy.
//
// Files are replaced atomically, and the root is replaced last. An interrupted
// transfer therefore loses nothing, and the next call completes it.
package ownership

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// concurrentCopies lets the filesystem combine the fsync calls of several files.
const concurrentCopies = 32

// Transfer replaces root, and every entry below it that has the same owner, with
// an equal entry of the current user. Hard links become separate files. If the
// current user already owns root, the cost is one system call.
func Transfer(ctx context.Context, root string) error {
	info, err := os.Lstat(root)
	if err != nil || getOwner(info) == os.Geteuid() {
		return err
	}
	// NFS and SMB servers can map every user to one owner, which no copy would change.
	newOwner, err := probeOwner(filepath.Dir(root))
	if err != nil || newOwner == getOwner(info) {
		return err
	}
	directories, err := replaceFiles(ctx, root, getOwner(info))
	if err != nil {
		return err
	}
	for _, path := range slices.Backward(directories) {
		if err := replaceDirectory(path); err != nil {
			return err
		}
	}
	return nil
}

func getOwner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// probeOwner returns the owner that a new file in dir gets.
func probeOwner(dir string) (int, error) {
	file, err := os.CreateTemp(dir, ".qwend-probe-")
	if err != nil {
		return 0, err
	}
	info, err := file.Stat()
	if err := errors.Join(err, file.Close(), os.Remove(file.Name())); err != nil {
		return 0, err
	}
	return getOwner(info), nil
}

// replaceFiles replaces the files and symbolic links of owner below root, and returns owner's directories, parents first.
func replaceFiles(ctx context.Context, root string, owner int) (directories []string, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCopies)
	walkErr := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		info, err := entry.Info()
		switch {
		case errors.Is(err, fs.ErrNotExist): // A temporary file of an interrupted transfer, which replaceFile has reused.
		case err != nil || getOwner(info) != owner:
			return err
		case info.IsDir():
			directories = append(directories, path)
		case info.Mode().IsRegular() || info.Mode().Type() == fs.ModeSymlink:
			group.Go(func() error { return replaceFile(path, info) })
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return directories, walkErr
}

// getTempPath returns the same sibling of path on each call, so that a later transfer finds it.
func getTempPath(path string) string {
	return filepath.Join(filepath.Dir(path), fmt.Sprintf(".qwend-transfer-%.8x", sha256.Sum256([]byte(filepath.Base(path)))))
}

func replaceFile(path string, info fs.FileInfo) (err error) {
	temp := getTempPath(path)
	_ = os.Remove(temp) // It exists only after an interruption.
	if info.Mode().IsRegular() {
		err = copyFile(path, temp, info)
	} else {
		err = copySymlink(path, temp)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return os.Rename(temp, path)
}

func copySymlink(source, destination string) error {
	target, err := os.Readlink(source)
	if err != nil {
		return err
	}
	return os.Symlink(target, destination)
}

func copyFile(source, destination string, info fs.FileInfo) error {
	input, err := os.Open(source)
	if err != nil {
		return err
	}
	defer input.Close()
	output, err := os.OpenFile(destination, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(output, input)
	return errors.Join(err, copyAttributes(destination, info), output.Sync(), output.Close())
}

func copyAttributes(path string, info fs.FileInfo) error {
	return errors.Join(os.Chmod(path, info.Mode()), os.Chtimes(path, time.Time{}, info.ModTime()))
}

// replaceDirectory moves the entries of path to a new directory, and renames that over path.
// After an error it moves them back, so that the tree is complete.
func replaceDirectory(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	temp := getTempPath(path)
	// The entries must not move through a symbolic link, whose target may be a directory that the agent cannot write.
	if leftover, err := os.Lstat(temp); err == nil && !leftover.IsDir() {
		return fmt.Errorf("replacing %s: %s exists and is not a directory", path, temp)
	}
	if err := os.Mkdir(temp, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err = moveEntries(path, temp); err == nil {
		err = syscall.Rename(temp, path) // os.Rename rejects a directory as the destination, even if it is empty.
	}
	if err != nil {
		return errors.Join(fmt.Errorf("replacing %s: %w", path, err), moveEntries(temp, path), os.Remove(temp))
	}
	return copyAttributes(path, info)
}

func moveEntries(source, destination string) error {
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(source, entry.Name()), filepath.Join(destination, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}
