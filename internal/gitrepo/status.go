package gitrepo

import (
	"context"
	"fmt"
	"strings"
)

// Status is the result of `git status`.
type Status struct {
	// Modified and Deleted list the index entries that differ from the working tree.
	Modified, Deleted []string
	// Untracked lists the files that are neither in the index nor ignored.
	Untracked []string
	// Repositories lists the untracked directories that are repositories.
	Repositories []string
	// Ignored lists the ignored files, and the ignored directories without their content.
	Ignored []string
	// HasStagedChanges is true if the index differs from HEAD.
	HasStagedChanges bool
}

// ReadStatus compares the working tree with the index, in one process. It refreshes the index.
func (r Repository) ReadStatus(ctx context.Context, pathspecs ...string) (Status, error) {
	args := []string{"status", "--porcelain", "-z", "--untracked-files=all", "--ignored=matching", "--no-renames", "--ignore-submodules=all", "--"}
	output, err := r.Run(ctx, append(args, pathspecs...)...)
	if err != nil {
		return Status{}, err
	}
	return parseStatus(output)
}

// parseStatus parses records of the form "XY PATH".
func parseStatus(output string) (status Status, err error) {
	for _, record := range SplitNUL(output) {
		if len(record) < len("XY P") {
			return Status{}, fmt.Errorf("unexpected record in git's status: %q", record)
		}
		path, isDir := strings.CutSuffix(record[len("XY "):], "/")
		switch inIndex, inWorkTree := record[0], record[1]; {
		case inIndex == '!':
			status.Ignored = append(status.Ignored, path)
		case inIndex == '?' && isDir:
			status.Repositories = append(status.Repositories, path)
		case inIndex == '?':
			status.Untracked = append(status.Untracked, path)
		default:
			status.HasStagedChanges = status.HasStagedChanges || inIndex != ' '
			if inWorkTree == 'D' {
				status.Deleted = append(status.Deleted, path)
			} else if inWorkTree != ' ' {
				status.Modified = append(status.Modified, path)
			}
		}
	}
	return status, nil
}

// ListIgnoredEntries returns the paths in the index that match an ignore rule.
func (r Repository) ListIgnoredEntries(ctx context.Context) ([]string, error) {
	output, err := r.Run(ctx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
	return SplitNUL(output), err
}

// SelectIgnoredPaths returns those of paths that match an ignore rule, whether or not they are in the index.
func (r Repository) SelectIgnoredPaths(ctx context.Context, paths []string) ([]string, error) {
	var input strings.Builder
	for _, path := range paths {
		input.WriteString("./" + path + "\x00") // The prefix keeps git from reading a leading colon as pathspec magic.
	}
	output, err := r.RunWithInput(ctx, input.String(), "check-ignore", "--no-index", "-z", "--stdin")
	if HasExitCode(err, 1) { // No path is ignored.
		return nil, nil
	}
	ignored := SplitNUL(output)
	for i, path := range ignored {
		ignored[i] = strings.TrimPrefix(path, "./")
	}
	return ignored, err
}
