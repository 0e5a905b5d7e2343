package gitlfs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Store is a repository's directory of LFS objects, usually .git/lfs. git-lfs uses the objects that are added to it.
type Store struct{ Dir string }

// GetObjectPath returns the file of the object, and whether that file exists with the expected size.
func (s Store) GetObjectPath(pointer Pointer) (path string, exists bool) {
	path = filepath.Join(s.Dir, "objects", pointer.OID[:2], pointer.OID[2:4], pointer.OID)
	info, err := os.Stat(path)
	return path, err == nil && info.Size() == pointer.Size
}

// AddObject stores content atomically, and fails unless content matches pointer.
func (s Store) AddObject(pointer Pointer, content io.Reader) error {
	path, _ := s.GetObjectPath(pointer)
	if err := os.MkdirAll(filepath.Dir(path), fs.ModePerm); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(s.Dir, "incoming-"+rand.Text()))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	actual, err := ComputePointer(io.TeeReader(io.LimitReader(content, pointer.Size+1), file))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if actual != pointer {
		return fmt.Errorf("the content of LFS object %.12s does not match its hash", pointer.OID)
	}
	return os.Rename(file.Name(), path)
}
