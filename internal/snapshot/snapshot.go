package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// Format selects the content of a stream.
type Format string

// The formats.
const (
	// FormatPatch is a patch for reading: it names binary files, and shows LFS files as pointers.
	FormatPatch Format = "patch"
	// FormatFullPatch is a patch for `git apply`, with the content of binary and LFS files.
	FormatFullPatch Format = "full-patch"
	// FormatStat lists the changed files.
	FormatStat Format = "stat"
	// FormatPack has the git objects and the LFS objects of each repository.
	FormatPack Format = "pack"
)

var diffOptions = map[Format][]string{
	FormatPatch:     {"--patch"},
	FormatFullPatch: {"--patch", "--binary"},
	FormatStat:      {"--stat", "--summary"},
}

// ListDiffOptions returns the options of `git diff-tree` for f, or nil if f is not a diff.
func (f Format) ListDiffOptions() []string { return diffOptions[f] }

// Options configure Write.
type Options struct {
	// Dir is the top directory of the checkout.
	Dir string
	// ClonedRef is the branch, tag or commit that was cloned, or "" for the default branch.
	ClonedRef string
	// Base, if not empty, is the revision to compare with.
	Base   string
	Format Format
}

// Write records the checkout, and writes the stream that Read decodes to out.
func Write(ctx context.Context, options Options, out io.Writer) error {
	if options.Format != FormatPack && diffOptions[options.Format] == nil {
		return fmt.Errorf("unknown snapshot format %q", options.Format)
	}
	r, err := recordWorkspace(ctx, options)
	if err != nil {
		return err
	}
	defer r.scratch.Close()
	stream, err := newWriter(out)
	if err != nil {
		return err
	}
	if options.Format == FormatPack {
		err = writePacks(ctx, r.repositories, stream)
	} else {
		err = writeDiff(ctx, r, options.Format, stream)
	}
	if err != nil {
		return err
	}
	return stream.finishStream(r.warnings)
}

// recordWorkspace returns a recorder whose scratch directory the caller must close.
func recordWorkspace(ctx context.Context, options Options) (*recorder, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return nil, errors.New("git is not installed in the workspace's image")
	}
	scratch, err := gitrepo.NewScratch()
	if err != nil {
		return nil, err
	}
	r := &recorder{scratch: scratch}
	if err := r.recordCheckout(ctx, options); err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return r, nil
}

// CompareWithBase records the checkout as Write does, and calls use with the changes of all its repositories.
func CompareWithBase(ctx context.Context, options Options, use func(repo gitrepo.Repository, trees gitrepo.TreePair, warnings []string) error) error {
	r, err := recordWorkspace(ctx, options)
	if err != nil {
		return err
	}
	defer r.scratch.Close()
	trees, err := writeTreePair(ctx, r, options.Format)
	if err != nil {
		return err
	}
	return use(r.repositories[0].repo, trees, r.warnings)
}

// writeDiff writes one diff for all repositories.
func writeDiff(ctx context.Context, r *recorder, format Format, stream *writer) error {
	trees, err := writeTreePair(ctx, r, format)
	if err != nil {
		return err
	}
	body, err := stream.startPart(PartDiff, nil)
	if err != nil {
		return err
	}
	return r.repositories[0].repo.WriteDiff(ctx, trees, body, format.ListDiffOptions()...)
}

// writeTreePair combines the changes of all repositories, with paths relative to the checkout.
func writeTreePair(ctx context.Context, r *recorder, format Format) (gitrepo.TreePair, error) {
	var allChanges []gitrepo.Change
	for _, recorded := range r.repositories {
		changes := gitrepo.FilterFileChanges(recorded.changes)
		if format == FormatFullPatch {
			if err := inlineLFSContent(ctx, recorded, changes); err != nil {
				return gitrepo.TreePair{}, err
			}
		}
		if len(r.repositories) == 1 && slices.Equal(changes, recorded.changes) { // The recorded trees save four processes.
			return gitrepo.TreePair{Old: recorded.base, New: recorded.tree}, nil
		}
		for _, change := range changes {
			change.Path = path.Join(recorded.path, change.Path)
			allChanges = append(allChanges, change)
		}
	}
	return r.scratch.WriteTreePair(ctx, r.repositories[0].repo, allChanges)
}

// inlineLFSContent replaces the new pointers in changes with their content, which no
// LFS server has yet. The pointer of a renamed file stays, so that git detects the rename.
func inlineLFSContent(ctx context.Context, recorded *recordedRepository, changes []gitrepo.Change) (err error) {
	oldIDs := map[string]bool{}
	for _, change := range changes {
		oldIDs[change.Old.ID] = true
	}
	for i, change := range changes {
		if file, ok := recorded.lfsFiles[change.Path]; ok && !oldIDs[change.New.ID] {
			if changes[i].New.ID, err = recorded.repo.Run(ctx, "hash-object", "-w", "--no-filters", "--", file.contentPath); err != nil {
				return err
			}
		}
	}
	return nil
}

func writePacks(ctx context.Context, repositories []*recordedRepository, stream *writer) error {
	for _, recorded := range repositories {
		commit, err := recorded.repo.CommitTree(ctx, recorded.tree, recorded.head, "Uncommitted work in the workspace")
		if err != nil {
			return err
		}
		manifest := Manifest{Path: recorded.path, IsCloned: recorded.isCloned, Base: recorded.base, Commit: commit}
		for _, change := range gitrepo.FilterFileChanges(recorded.changes) {
			manifest.ChangedPaths = append(manifest.ChangedPaths, change.Path)
		}
		manifest.LFSPaths = slices.Sorted(maps.Keys(recorded.lfsFiles))
		body, err := stream.startPack(manifest)
		if err != nil {
			return err
		}
		revisions := strings.NewReader(commit + "\n^" + recorded.base + "\n")
		if err := recorded.repo.RunWithStreams(ctx, revisions, body, "pack-objects", "--quiet", "--revs", "--stdout"); err != nil {
			return err
		}
		sent := map[gitlfs.Pointer]bool{}
		for _, file := range recorded.lfsFiles {
			if !sent[file.pointer] {
				sent[file.pointer] = true
				if err := stream.writeLFSObject(file.pointer, file.contentPath); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
