package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/text"
)

// ErrUnchanged is returned by Update's change function to skip the write.
var ErrUnchanged = errors.New("unchanged")

// Update atomically replaces the file at path with the content that change returns; old is nil if
// the file does not exist. An existing file keeps its mode and owner. A new file's mode follows the
// umask, and its parent directories are created.
func (t *Tree) Update(path string, change func(old *File) ([]byte, error)) error {
	return t.updateFile(path, 0o666, func(_ *os.Root, _ string, old *File) ([]byte, error) { return change(old) })
}

// WriteSecret is Update for a file that only its owner may read.
func (t *Tree) WriteSecret(path string, content []byte) error {
	return t.updateFile(path, 0o600, func(*os.Root, string, *File) ([]byte, error) { return content, nil })
}

func (t *Tree) updateFile(path string, mode fs.FileMode, change func(*os.Root, string, *File) ([]byte, error)) error {
	t.writeMu.Lock()
	defer t.writeMu.Unlock()
	if err := os.MkdirAll(t.dir, 0o777); err != nil {
		return translateError(path, err)
	}
	return t.withResolvedPath(path, func(root *os.Root, name string) error {
		// Open for writing to reject a read-only file, which a rename would replace.
		old, err := openFile(root, name, os.O_RDWR)
		if err == nil {
			defer old.file.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		content, err := change(root, name, old)
		if errors.Is(err, ErrUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		return replaceFile(root, name, old, content, mode)
	})
}

func replaceFile(root *os.Root, name string, old *File, content []byte, mode fs.FileMode) error {
	dir := filepath.Dir(name)
	if err := root.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if old != nil && mode&0o077 != 0 {
		mode = old.info.Mode()
	}
	tempName := filepath.Join(dir, ".qwend-"+rand.Text()+".tmp")
	temp, err := root.OpenFile(tempName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return err
	}
	defer root.Remove(tempName) //nolint:errcheck // After the rename there is nothing to remove.
	_, err = temp.Write(content)
	if old != nil {
		owner := old.info.Sys().(*syscall.Stat_t)
		// Ignore errors: only root may change the owner, and some volumes have a fixed mode.
		_, _ = temp.Chown(int(owner.Uid), int(owner.Gid)), temp.Chmod(mode)
	}
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if !isUnmodified(root, name, old) { // The agent's commands do not take writeMu.
		return newChangedError(name)
	}
	if err := root.Rename(tempName, name); err != nil {
		return err
	}
	if parent, err := root.Open(dir); err == nil {
		_, _ = parent.Sync(), parent.Close() // Not every volume can sync a directory.
	}
	return nil
}

func isUnmodified(root *os.Root, name string, old *File) bool {
	current, err := root.Lstat(name)
	if old == nil || err != nil {
		return old == nil && err != nil
	}
	return os.SameFile(current, old.info) && current.Size() == old.info.Size() && current.ModTime().Equal(old.info.ModTime())
}

// BackUp copies the file to the first free name among NAME.bak, NAME.2.bak and so on, and returns that name.
func (f *File) BackUp() (string, error) {
	content, err := f.readAt(0, int(f.info.Size()))
	if err != nil {
		return "", err
	}
	name := f.name + ".bak"
	for n := 2; !isUnmodified(f.root, name, nil); n++ {
		name = fmt.Sprintf("%s.%d.bak", f.name, n)
	}
	return name, replaceFile(f.root, name, nil, content, f.info.Mode())
}

// ReadText returns the file's text and format. If every line ends in CR LF, the
// text has LF instead. A nil file is empty.
func (f *File) ReadText(limit int) (string, text.Format, error) {
	if f == nil {
		return "", text.Format{}, nil
	}
	raw, err := f.ReadBytes(limit)
	if err != nil {
		return "", text.Format{}, err
	}
	content, format, err := text.Decode(raw, "")
	if format.CRLF {
		content = text.ConvertToLF(content)
	}
	return content, format, err
}

// ReadText returns a file's text as File.ReadText does.
func (t *Tree) ReadText(path string, limit int) (content string, err error) {
	err = t.withOpenFile(path, func(f *File) error {
		content, _, err = f.ReadText(limit)
		return err
	})
	return content, err
}

// UpdateText is Update for text, and preserves the file's format. It returns the new size in bytes,
// or -1 if change returned the same text.
func (t *Tree) UpdateText(path string, limit int, change func(old string, exists bool) (string, error)) (int, error) {
	size := -1
	err := t.Update(path, func(old *File) ([]byte, error) {
		before, format, err := old.ReadText(limit)
		if err != nil {
			return nil, err
		}
		after, err := change(before, old != nil)
		if err != nil {
			return nil, err
		}
		if old != nil && after == before {
			return nil, ErrUnchanged
		}
		raw, err := format.Encode(after)
		if size = len(raw); size > limit {
			return nil, newTooLargeError(path, int64(size), limit)
		}
		return raw, err
	})
	return size, err
}

// Remove deletes a file or, if path ends in a symbolic link, the link.
func (t *Tree) Remove(path string) error {
	t.writeMu.Lock()
	defer t.writeMu.Unlock()
	return t.withResolvedPath(filepath.Dir(path), func(root *os.Root, dir string) error {
		return translateError(path, root.Remove(filepath.Join(dir, filepath.Base(path))))
	})
}
