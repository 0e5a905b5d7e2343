package merge

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// workTree accesses the files of a checkout by paths with slashes. It follows no symbolic link.
type workTree struct {
	*os.Root
	// ignoresCase is true if names that differ in case refer to one file.
	ignoresCase bool
}

func openWorkTree(dir string) (workTree, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return workTree{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return workTree{}, err
	}
	lower, _ := root.Lstat(".git")
	upper, _ := root.Lstat(".GIT")
	return workTree{Root: root, ignoresCase: os.SameFile(lower, upper)}, nil
}

// foldPath returns one string for all spellings of filePath.
func (w workTree) foldPath(filePath string) string {
	if w.ignoresCase {
		return strings.ToLower(filePath)
	}
	return filePath
}

// findFirstFile returns the first of filePath and its parents that is not a directory. info is nil if there is none.
func (w workTree) findFirstFile(filePath string) (found string, info fs.FileInfo, err error) {
	for _, prefix := range append(listParents(filePath), filePath) {
		switch info, err := w.Lstat(prefix); {
		case errors.Is(err, fs.ErrNotExist):
			return "", nil, nil
		case err != nil || !info.IsDir():
			return prefix, info, err
		}
	}
	return "", nil, nil
}

// statFile returns nil if filePath is missing, is a directory, or is below a file or a symbolic link.
func (w workTree) statFile(filePath string) (fs.FileInfo, error) {
	found, info, err := w.findFirstFile(filePath)
	if found != filePath {
		return nil, err
	}
	return info, err
}

// hasOtherCase reports whether the existing file filePath is spelled in another case on disk.
func (w workTree) hasOtherCase(filePath string) bool {
	return w.ignoresCase && slices.ContainsFunc(append(listParents(filePath), filePath), func(prefix string) bool {
		entries, _ := w.readDir(path.Dir(prefix))
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
			return entry.Name() != path.Base(prefix) && strings.EqualFold(entry.Name(), path.Base(prefix))
		})
	})
}

func (w workTree) readDir(dir string) ([]fs.DirEntry, error) {
	file, err := w.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.ReadDir(0)
}

// walkTree calls visit for everything below dir, children first, and then for dir.
// Unlike fs.WalkDir, it accepts names that are not UTF-8.
func (w workTree) walkTree(dir string, visit func(path string, isDir bool) error) error {
	entries, err := w.readDir(dir)
	for _, entry := range entries {
		if child := path.Join(dir, entry.Name()); err == nil && entry.IsDir() {
			err = w.walkTree(child, visit)
		} else if err == nil {
			err = visit(child, false)
		}
	}
	if err != nil {
		return err
	}
	return visit(dir, true)
}

// fingerprint identifies the type, the permissions and the bytes of a file.
type fingerprint string

func (f fingerprint) getSHA256() string {
	digest, _, _ := strings.Cut(string(f), " ")
	return digest
}

// readFingerprint also copies the content of the file, or the target of the link, to out.
func (w workTree) readFingerprint(filePath string, info fs.FileInfo, out io.Writer) (fingerprint, error) {
	var content io.Reader = strings.NewReader("")
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := w.Readlink(filePath)
		if err != nil {
			return "", err
		}
		content = strings.NewReader(filepath.ToSlash(target))
	case 0:
		file, err := w.Open(filePath)
		if err != nil {
			return "", err
		}
		defer file.Close()
		content = file
	}
	hash := sha256.New()
	// The struct hides File.WriteTo, which would allocate 32 KiB even for a small file.
	_, err := io.CopyBuffer(io.MultiWriter(hash, out), struct{ io.Reader }{content}, make([]byte, min(info.Size()+bytes.MinRead, 32<<10)))
	return fingerprint(fmt.Sprintf("%x %v", hash.Sum(nil), info.Mode())), err
}

// matchFingerprint returns the metadata that filePath had before it was read, or nil unless its fingerprint is expected.
func (w workTree) matchFingerprint(filePath string, expected fingerprint) fs.FileInfo {
	info, _ := w.statFile(filePath)
	if info == nil {
		return nil
	}
	if actual, err := w.readFingerprint(filePath, info, io.Discard); err != nil || actual != expected {
		return nil
	}
	return info
}

// moveFile creates the parents of newPath. It fails with a ConflictError rather than overwrite a file.
func (w workTree) moveFile(oldPath, newPath string) error {
	if found, info, err := w.findFirstFile(newPath); err != nil {
		return err
	} else if info != nil {
		return newConflictError(newPath, reasonObstructionOf+found)
	}
	if err := w.MkdirAll(path.Dir(newPath), fs.ModePerm); err != nil {
		return err
	}
	if err := w.removeEmptyTree(newPath); err != nil {
		return err
	}
	switch err := w.Link(oldPath, newPath); {
	case errors.Is(err, fs.ErrExist):
		return newConflictError(newPath, reasonSaved)
	case err != nil: // The file system has no hard links.
		return w.Rename(oldPath, newPath)
	}
	return w.Remove(oldPath)
}

// removeEmptyTree removes dir if it is a directory, and fails if it contains a file.
func (w workTree) removeEmptyTree(dir string) error {
	if info, _ := w.Lstat(dir); info == nil || !info.IsDir() {
		return nil
	}
	return w.walkTree(dir, func(path string, isDir bool) error {
		if !isDir {
			return newConflictError(dir, reasonObstructionOf+path)
		}
		return w.Remove(path)
	})
}

// removeEmptyParents removes the empty directories above filePath, as git does.
func (w workTree) removeEmptyParents(filePath string) {
	for _, dir := range slices.Backward(listParents(filePath)) {
		if _, info, err := w.findFirstFile(dir); info != nil || err != nil {
			return
		}
		if err := w.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}

// maxConcurrentSyncs limits the threads that wait in fsync. A file system serves concurrent calls with one commit.
const maxConcurrentSyncs = 32

// syncPaths flushes files and directories to disk. Some systems cannot do so through a read-only handle.
func (w workTree) syncPaths(paths ...string) {
	var group errgroup.Group
	group.SetLimit(maxConcurrentSyncs)
	for _, filePath := range paths {
		group.Go(func() error {
			file, err := w.Open(filePath)
			if err != nil {
				return err
			}
			return errors.Join(file.Sync(), file.Close())
		})
	}
	_ = group.Wait()
}
