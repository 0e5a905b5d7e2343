package filesync

import (
	"context"
	"maps"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// Absent is the entry of a missing file in a snapshot.Store.
var Absent = gitrepo.Entry{Mode: gitrepo.ModeAbsent, ID: strings.Repeat("0", 40)}

// Cursor describes the base by one side's snapshot.
type Cursor struct {
	// Tree is the snapshot. It has the base of every path that is not in Pending.
	Tree string `json:"tree"`
	// Pending holds the changes from the base to Tree. After SetBase, only their old entries are exact.
	Pending []gitrepo.Change `json:"pending"`
}

// Advance returns the cursor with the same base for tree.
func (c Cursor) Advance(ctx context.Context, repo gitrepo.Repository, tree string) (Cursor, error) {
	changes := map[string]gitrepo.Change{}
	if c.Tree != tree {
		diff, err := repo.DiffTrees(ctx, c.Tree, tree)
		if err != nil {
			return c, err
		}
		changes = indexChanges(diff)
	}
	var unchangedPaths []string
	for _, pending := range c.Pending {
		if _, isChanged := changes[pending.Path]; !isChanged {
			unchangedPaths = append(unchangedPaths, pending.Path)
		}
	}
	entries, err := ReadEntries(ctx, repo, tree, unchangedPaths)
	if err != nil {
		return c, err
	}
	for _, pending := range c.Pending {
		if change, isChanged := changes[pending.Path]; isChanged {
			pending.New = change.New
		} else {
			pending.New = entries[pending.Path]
		}
		if changes[pending.Path] = pending; pending.Old == pending.New {
			delete(changes, pending.Path)
		}
	}
	return Cursor{Tree: tree, Pending: sortChanges(changes)}, nil
}

// SetBase returns the cursor in which the base of each path of merged is its new entry.
func (c Cursor) SetBase(merged []gitrepo.Change) Cursor {
	pending := indexChanges(c.Pending)
	for _, change := range merged {
		entry := change.Old
		if previous, isPending := pending[change.Path]; isPending {
			entry = previous.New
		}
		pending[change.Path] = gitrepo.Change{Path: change.Path, Old: change.New, New: entry}
	}
	return Cursor{Tree: c.Tree, Pending: sortChanges(pending)}
}

// DropChanges returns the cursor without the pending changes of paths, so that their base is in Tree.
func (c Cursor) DropChanges(isDropped func(path string) bool) Cursor {
	return Cursor{Tree: c.Tree, Pending: FilterChanges(c.Pending, isDropped)}
}

// FilterChanges returns a copy of changes without the paths for which isRemoved is true.
func FilterChanges(changes []gitrepo.Change, isRemoved func(path string) bool) []gitrepo.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change gitrepo.Change) bool { return isRemoved(change.Path) })
}

// ListPaths returns the path of each change.
func ListPaths(changes []gitrepo.Change) []string {
	paths := make([]string, len(changes))
	for i, change := range changes {
		paths[i] = change.Path
	}
	return paths
}

// NewSet returns a function that reports whether an item is in items.
func NewSet(items []string) (contains func(string) bool) {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return func(item string) bool { return set[item] }
}

func indexChanges(changes []gitrepo.Change) map[string]gitrepo.Change {
	byPath := make(map[string]gitrepo.Change, len(changes))
	for _, change := range changes {
		byPath[change.Path] = change
	}
	return byPath
}

func sortChanges(byPath map[string]gitrepo.Change) []gitrepo.Change {
	return slices.SortedFunc(maps.Values(byPath), func(a, b gitrepo.Change) int { return strings.Compare(a.Path, b.Path) })
}

// ReadEntries returns the entry of each of paths in tree, which is Absent for a missing file.
func ReadEntries(ctx context.Context, repo gitrepo.Repository, tree string, paths []string) (gitrepo.Entries, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	entries, err := repo.ListTree(ctx, tree, paths...)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if _, exists := entries[path]; !exists {
			entries[path] = Absent
		}
	}
	return entries, nil
}
