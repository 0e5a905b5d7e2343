package gitrepo

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Entries maps paths to their entries.
type Entries map[string]Entry

// Index is a temporary index file.
type Index struct {
	repo Repository
	path string
}

// ReadTree replaces the entries with those of tree.
func (x Index) ReadTree(ctx context.Context, tree string) error {
	_, err := x.repo.Run(ctx, "read-tree", tree)
	return err
}

// SetEntries adds, replaces or removes entries. They have no stat data, so git compares their files by content.
func (x Index) SetEntries(ctx context.Context, entries Entries) error {
	return x.repo.SetEntries(ctx, entries)
}

// SetEntries is Index.SetEntries for the index that r uses.
func (r Repository) SetEntries(ctx context.Context, entries Entries) error {
	if len(entries) == 0 {
		return nil
	}
	var input strings.Builder
	for _, path := range slices.Sorted(maps.Keys(entries)) { // git inserts sorted paths in linear time.
		fmt.Fprintf(&input, "%s %s\t%s\x00", entries[path].Mode, entries[path].ID, path)
	}
	_, err := r.RunWithInput(ctx, input.String(), "update-index", "-z", "--index-info")
	return err
}

// WriteTree applies entries, which may be nil, and returns the tree of the index.
func (x Index) WriteTree(ctx context.Context, entries Entries) (string, error) {
	if err := x.SetEntries(ctx, entries); err != nil {
		return "", err
	}
	return x.repo.Run(ctx, "write-tree", "--missing-ok")
}

// ListSubmodules returns the entries that are submodules.
func (x Index) ListSubmodules(ctx context.Context) (Entries, error) {
	entries, err := x.repo.ListEntries(ctx)
	maps.DeleteFunc(entries, func(_ string, entry Entry) bool { return !entry.IsSubmodule() })
	return entries, err
}

// ListEntries returns the entries of the index that r uses.
func (r Repository) ListEntries(ctx context.Context) (Entries, error) {
	output, err := r.Run(ctx, "ls-files", "-z", "--stage")
	entries := Entries{}
	for _, record := range SplitNUL(output) {
		// A record is "MODE ID STAGE", a tab and the path.
		mode, rest, _ := strings.Cut(record, " ")
		id, _, _ := strings.Cut(rest, " ")
		_, path, _ := strings.Cut(rest, "\t")
		entries[path] = Entry{Mode: mode, ID: id}
	}
	return entries, err
}

// ListModifiedFiles returns the changes from the index to the working tree, by content.
func (x Index) ListModifiedFiles(ctx context.Context) ([]Change, error) {
	if _, err := x.repo.Run(ctx, "update-index", "-q", "--refresh"); err != nil {
		return nil, err
	}
	return x.listDirtyFiles(ctx)
}

// listDirtyFiles compares only stat data, so it reads no file and also lists unchanged files.
func (x Index) listDirtyFiles(ctx context.Context) ([]Change, error) {
	return x.repo.runRawDiff(ctx, "diff-files", "-z", "--ignore-submodules=dirty")
}

// SelectLFSPaths returns those of paths that have the attribute filter=lfs. It reads
// .gitattributes from the index if cached is true, and otherwise from the working tree.
func (x Index) SelectLFSPaths(ctx context.Context, paths []string, cached bool) (map[string]bool, error) {
	lfsPaths := map[string]bool{}
	if len(paths) == 0 {
		return lfsPaths, nil
	}
	args := []string{"check-attr", "-z", "--stdin", "filter"}
	if cached {
		args = append(args, "--cached")
	}
	output, err := x.repo.RunWithInput(ctx, JoinNUL(paths), args...)
	// Each record is the path, the attribute and its value.
	for fields := SplitNUL(output); len(fields) >= 3; fields = fields[3:] {
		if fields[2] == "lfs" {
			lfsPaths[fields[0]] = true
		}
	}
	return lfsPaths, err
}

// CheckOutFiles writes the entries at paths under dir, with the line endings that the repository is configured for.
func (x Index) CheckOutFiles(ctx context.Context, paths []string, dir string) error {
	_, err := x.repo.RunWithInput(ctx, JoinNUL(paths), "checkout-index", "-z", "--stdin", "--prefix="+filepath.ToSlash(dir)+"/")
	return err
}

// TreePair holds the two sides of some changes, as trees that differ in no other path.
type TreePair struct {
	Old string `json:"old"`
	New string `json:"new"`
}

// WriteTreePair writes to repo the trees of changes, which have no other path.
func (s *Scratch) WriteTreePair(ctx context.Context, repo Repository, changes []Change) (trees TreePair, err error) {
	oldEntries, newEntries := Entries{}, Entries{}
	for _, change := range changes {
		if change.Old.Exists() {
			oldEntries[change.Path] = change.Old
		}
		if change.New.Exists() {
			newEntries[change.Path] = change.New
		}
	}
	if trees.Old, err = s.NewIndex(repo).WriteTree(ctx, oldEntries); err == nil {
		trees.New, err = s.NewIndex(repo).WriteTree(ctx, newEntries)
	}
	return trees, err
}

// WriteDiff formats changes with `git diff-tree` and options. Their objects may come
// from several repositories, if repo is a result of RedirectObjects.
func (s *Scratch) WriteDiff(ctx context.Context, repo Repository, changes []Change, out io.Writer, options ...string) error {
	trees, err := s.WriteTreePair(ctx, repo, changes)
	if err != nil {
		return err
	}
	return repo.WriteDiff(ctx, trees, out, options...)
}
