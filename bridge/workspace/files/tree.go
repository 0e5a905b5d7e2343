// Package files reads, finds and changes the files under one directory.
//
// No operation escapes the directory. A path's symlinks are resolved first, to report the target,
// and the target is opened through an [os.Root], which stays safe if a symlink changes in between.
package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Tree is a directory and its descendants.
type Tree struct {
	dir     string // Absolute, with no symbolic link in it.
	writeMu sync.Mutex
}

// New returns the tree at dir, which is created by the first write if it is missing.
func New(dir string) (*Tree, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = resolveSymlinks(dir, maxLinks)
	}
	return &Tree{dir: dir}, err
}

// Contains reports whether path resolves to a location inside the tree.
func (t *Tree) Contains(path string) bool {
	_, err := t.resolvePath(path)
	return !wire.HasCode(err, wire.CodePathOutside) && !wire.HasCode(err, wire.CodeSymlinkEscape)
}

// resolvePath resolves the symlinks in path, and returns the result relative to the tree.
func (t *Tree) resolvePath(path string) (string, error) {
	if len(path) > maxPathBytes || strings.ContainsRune(path, 0) {
		return "", newInvalidError("a path must be at most %d bytes, with no NUL", maxPathBytes)
	}
	absolute := t.makeAbsolute(path)
	resolved, err := resolveSymlinks(absolute, maxLinks)
	if name, inside := t.makeRelative(resolved); err == nil && inside {
		return name, nil
	}
	if _, inside := t.makeRelative(absolute); !inside {
		return "", newFileError(wire.CodePathOutside, "%s is outside the workspace", path)
	}
	if err != nil {
		return "", translateError(path, err)
	}
	return "", newFileError(wire.CodeSymlinkEscape, "%s resolves outside the workspace through a symbolic link", path)
}

func (t *Tree) makeAbsolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(t.dir, path)
}

// makeRelative returns path relative to the tree. It treats /proc as outside every tree, because
// /proc exposes secrets of the daemon that the caller cannot otherwise read.
func (t *Tree) makeRelative(path string) (name string, inside bool) {
	name, err := filepath.Rel(t.dir, path)
	return name, err == nil && filepath.IsLocal(name) && !strings.HasPrefix(path+"/", "/proc/")
}

const (
	maxPathBytes = 4096
	maxLinks     = 40
)

// resolveSymlinks is filepath.EvalSymlinks for a path whose last components may not exist. links is
// the number of dangling symlinks that it may still follow.
func resolveSymlinks(path string, links int) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if _, isErrno := errors.AsType[syscall.Errno](err); err != nil && (!isErrno || links == 0) {
		return "", syscall.ELOOP // EvalSymlinks reports a loop without an errno.
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	parent, err := resolveSymlinks(filepath.Dir(path), links)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil {
		return path, nil
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(parent, target)
	}
	return resolveSymlinks(target, links-1)
}

// withResolvedPath calls operation with the resolved path, and translates its error.
func (t *Tree) withResolvedPath(path string, operation func(root *os.Root, name string) error) error {
	name, err := t.resolvePath(path)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(t.dir)
	if err != nil {
		return translateError(path, err)
	}
	defer root.Close()
	return translateError(path, operation(root, name))
}

// File is an open regular file.
type File struct {
	root *os.Root
	file *os.File
	info fs.FileInfo
	name string
}

func openFile(root *os.Root, name string, flag int) (*File, error) {
	file, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, 0) // Opening a named pipe would block.
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = newInvalidError("%s is not a regular file", name)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &File{root: root, file: file, info: info, name: name}, nil
}

// ReadBytes returns the file's content, unless it is longer than limit.
func (f *File) ReadBytes(limit int) ([]byte, error) {
	if f.info.Size() > int64(limit) {
		return nil, newTooLargeError(f.name, f.info.Size(), limit)
	}
	return f.readAt(0, int(f.info.Size()))
}

func (f *File) readAt(offset int64, size int) ([]byte, error) {
	buf := make([]byte, size)
	n, err := f.file.ReadAt(buf, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], err
}

// withOpenFile calls operation with the regular file that path resolves to.
func (t *Tree) withOpenFile(path string, operation func(*File) error) error {
	return t.withResolvedPath(path, func(root *os.Root, name string) error {
		f, err := openFile(root, name, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.file.Close()
		return operation(f)
	})
}
