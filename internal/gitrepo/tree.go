package gitrepo

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
)

// Modes of tree entries.
const (
	ModeAbsent     = "000000"
	ModeRegular    = "100644"
	ModeExecutable = "100755"
	ModeSymlink    = "120000"
	ModeSubmodule  = "160000"
)

// Entry is a path's mode and object. An absent path has ModeAbsent and an ID of zeros.
type Entry struct{ Mode, ID string }

// Exists reports whether the path is present.
func (e Entry) Exists() bool { return e.Mode != ModeAbsent }

// IsRegular reports whether the entry is a file, not a symbolic link or a submodule.
func (e Entry) IsRegular() bool { return e.Mode == ModeRegular || e.Mode == ModeExecutable }

// IsSubmodule reports whether ID is a commit of another repository.
func (e Entry) IsSubmodule() bool { return e.Mode == ModeSubmodule }

// Change is the difference of one path between two trees.
type Change struct {
	Path     string
	Old, New Entry
}

// FilterFileChanges returns changes with each submodule entry treated as absent.
func FilterFileChanges(changes []Change) (fileChanges []Change) {
	for _, change := range changes {
		for _, entry := range []*Entry{&change.Old, &change.New} {
			if entry.IsSubmodule() {
				*entry = Entry{Mode: ModeAbsent, ID: strings.Repeat("0", len(entry.ID))}
			}
		}
		if change.Old != change.New {
			fileChanges = append(fileChanges, change)
		}
	}
	return fileChanges
}

// DiffTrees returns the changes from the tree or commit oldTree to newTree.
func (r Repository) DiffTrees(ctx context.Context, oldTree, newTree string) ([]Change, error) {
	return r.runRawDiff(ctx, "diff-tree", "-r", "-z", "--ignore-submodules=none", oldTree, newTree, "--")
}

func (r Repository) runRawDiff(ctx context.Context, args ...string) ([]Change, error) {
	output, err := r.Run(ctx, args...)
	if err != nil {
		return nil, err
	}
	return parseRawDiff(output)
}

// parseRawDiff parses pairs of ":OLDMODE NEWMODE OLDID NEWID STATUS" and a path.
func parseRawDiff(output string) (changes []Change, err error) {
	for records := SplitNUL(output); len(records) > 0; records = records[2:] {
		fields := strings.Fields(strings.TrimPrefix(records[0], ":"))
		if len(fields) != 5 || len(records) < 2 {
			return nil, fmt.Errorf("unexpected record in git's diff: %q", records[0])
		}
		changes = append(changes, Change{Path: records[1], Old: Entry{fields[0], fields[2]}, New: Entry{fields[1], fields[3]}})
	}
	return changes, nil
}

// WriteEmptyTree returns the ID of the empty tree.
func (r Repository) WriteEmptyTree(ctx context.Context) (string, error) {
	return r.Run(ctx, "hash-object", "-w", "-t", "tree", "--stdin")
}

// CommitTree writes a commit of tree that no ref points to. parent may be empty.
func (r Repository) CommitTree(ctx context.Context, tree, parent, message string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", "-m", message, tree + "^{tree}"}
	if parent != "" {
		args = append(args, "-p", parent)
	}
	return r.WithEnv("GIT_AUTHOR_NAME=kubectl-qwen", "GIT_AUTHOR_EMAIL=<>", "GIT_COMMITTER_NAME=kubectl-qwen", "GIT_COMMITTER_EMAIL=<>").Run(ctx, args...)
}

// ReadBlobPrefixes returns at most maxBytes of each blob in ids, keyed by ID.
func (r Repository) ReadBlobPrefixes(ctx context.Context, ids []string, maxBytes int) (map[string][]byte, error) {
	prefixes := map[string][]byte{}
	if len(ids) == 0 {
		return prefixes, nil
	}
	return prefixes, r.ReadOutput(ctx, strings.Join(ids, "\n")+"\n", func(output io.Reader) error {
		reader := bufio.NewReader(output)
		for _, id := range ids {
			var size int
			if _, err := fmt.Fscanln(reader, &size); err != nil {
				return fmt.Errorf("reading blob %s: %w", id, err)
			}
			prefixes[id] = make([]byte, min(size, maxBytes))
			if _, err := io.ReadFull(reader, prefixes[id]); err != nil {
				return err
			}
			if _, err := reader.Discard(size - len(prefixes[id]) + len("\n")); err != nil {
				return err
			}
		}
		return nil
	}, "cat-file", "--buffer", "--batch=%(objectsize)")
}
