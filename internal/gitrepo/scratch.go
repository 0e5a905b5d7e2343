package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// Scratch is a temporary directory for indexes and objects that must not enter a repository.
type Scratch struct {
	dir        string
	pathCount  int
	alternates []byte
}

// NewScratch creates a Scratch, which the caller must close.
func NewScratch() (*Scratch, error) {
	dir, err := os.MkdirTemp("", "qwen-git-")
	if err != nil {
		return nil, err
	}
	return &Scratch{dir: dir}, os.MkdirAll(filepath.Join(dir, "objects", "info"), 0o700)
}

// Close deletes the directory.
func (s *Scratch) Close() error { return os.RemoveAll(s.dir) }

func (s *Scratch) allocatePath() string {
	s.pathCount++
	return filepath.Join(s.dir, strconv.Itoa(s.pathCount))
}

// InitRepository returns an empty repository for the working tree dir, which has none.
// Its object IDs have idLength characters, or the default length if idLength is 0.
func (s *Scratch) InitRepository(ctx context.Context, dir string, idLength int) (Repository, error) {
	gitDir := s.allocatePath()
	args := []string{"init", "--quiet", "--bare", "--template=", gitDir}
	if idLength == sha256IDLength {
		args = append(args, "--object-format=sha256")
	}
	_, err := Repository{Dir: s.dir}.Run(ctx, args...)
	return Repository{Dir: dir}.WithEnv("GIT_DIR="+gitDir, "GIT_WORK_TREE="+dir), err
}

// RedirectObjects returns a copy of repo that writes new objects to the scratch
// directory. All such copies can read the objects of each other's repositories.
func (s *Scratch) RedirectObjects(ctx context.Context, repo Repository) (Repository, error) {
	objectDir, err := repo.ResolveGitPath(ctx, "objects")
	if err != nil {
		return repo, err
	}
	s.alternates = fmt.Appendln(s.alternates, objectDir)
	scratchObjectDir := filepath.Join(s.dir, "objects")
	return repo.WithEnv("GIT_OBJECT_DIRECTORY=" + scratchObjectDir), os.WriteFile(filepath.Join(scratchObjectDir, "info", "alternates"), s.alternates, 0o600)
}

// NewIndex returns an empty index for repo.
func (s *Scratch) NewIndex(repo Repository) Index {
	path := s.allocatePath()
	return Index{repo: repo.WithEnv("GIT_INDEX_FILE=" + path), path: path}
}

// CopyIndex returns a copy of the index of repo.
func (s *Scratch) CopyIndex(ctx context.Context, repo Repository) (Index, error) {
	sourcePath, err := repo.ResolveGitPath(ctx, "index")
	if err != nil {
		return Index{}, err
	}
	index := s.NewIndex(repo)
	if err := copyFileWithModTime(sourcePath, index.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Index{}, err
	}
	return index, nil
}

// copyFileWithModTime keeps the modification time, by which git detects racily clean index entries.
func copyFileWithModTime(sourcePath, targetPath string) error {
	info, err := os.Stat(sourcePath)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(sourcePath)
	if err != nil {
		return err
	}
	if err := os.WriteFile(targetPath, content, 0o600); err != nil {
		return err
	}
	return os.Chtimes(targetPath, info.ModTime(), info.ModTime())
}
