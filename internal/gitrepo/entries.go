package gitrepo

import (
	"context"
	"slices"
	"strings"
)

// AddFiles stores the working files at paths, even ignored ones, and returns all entries of the index.
func (x Index) AddFiles(ctx context.Context, paths []string) (Entries, error) {
	if _, err := x.repo.RunWithInput(ctx, JoinNUL(paths), "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return nil, err
	}
	output, err := x.repo.Run(ctx, "ls-files", "-z", "--stage")
	return parseEntries(output, 1), err // The fields are the mode, the ID and the stage.
}

// ListTree returns at least the entries of tree that are at or below paths, and all of them without paths.
func (r Repository) ListTree(ctx context.Context, tree string, paths ...string) (Entries, error) {
	output, err := r.runListing(ctx, paths, "ls-tree", "-r", "-z", tree)
	return parseEntries(output, 2), err // The fields are the mode, the type and the ID.
}

// ListTrackedFiles selects from the index as ListTree does from a tree. A file's value is true
// if git disregards its changes, because of a sparse checkout or a flag of `git update-index`.
func (r Repository) ListTrackedFiles(ctx context.Context, paths ...string) (isDisregarded map[string]bool, err error) {
	output, err := r.runListing(ctx, paths, "ls-files", "-v", "-z")
	isDisregarded = map[string]bool{}
	for _, record := range SplitNUL(output) {
		tag, path, _ := strings.Cut(record, " ")
		isDisregarded[path] = tag == "S" || tag == strings.ToLower(tag)
	}
	return isDisregarded, err
}

// maxPathArguments keeps a command line under the limit of Windows.
const maxPathArguments = 32

// runListing lists everything if there are too many paths.
func (r Repository) runListing(ctx context.Context, paths []string, args ...string) (string, error) {
	if len(paths) > maxPathArguments {
		paths = nil
	}
	return r.WithEnv("GIT_LITERAL_PATHSPECS=1").Run(ctx, slices.Concat(args, []string{"--"}, paths)...)
}

// parseEntries parses records of three fields, a tab and the path.
func parseEntries(output string, idIndex int) Entries {
	entries := Entries{}
	for _, record := range SplitNUL(output) {
		header, path, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(header); len(fields) == 3 {
			entries[path] = Entry{Mode: fields[0], ID: fields[idIndex]}
		}
	}
	return entries
}
