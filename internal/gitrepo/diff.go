package gitrepo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// fileStatOptions make `git diff-tree` write what parseFileStats reads.
var fileStatOptions = []string{"-z", "--raw", "--numstat"}

// FileStat summarizes the change of one file.
type FileStat struct {
	// OldPath is set for a rename.
	Path, OldPath string
	// Status is git's letter: A, D, M, R, or T for a change between a file and a symbolic link.
	Status               byte
	Additions, Deletions int
	IsBinary             bool
}

func (t TreePair) buildDiffArgs(options ...string) []string {
	return append([]string{"diff-tree", "-r", "--find-renames", t.Old, t.New}, options...)
}

// WriteDiff formats the difference of trees with `git diff-tree` and options, and detects renames.
func (r Repository) WriteDiff(ctx context.Context, trees TreePair, out io.Writer, options ...string) error {
	return r.RunWithStreams(ctx, nil, out, trees.buildDiffArgs(options...)...)
}

// ReadDiff is WriteDiff for a consumer that may stop early.
func (r Repository) ReadDiff(ctx context.Context, trees TreePair, consume func(io.Reader) error, options ...string) error {
	return r.ReadOutput(ctx, "", consume, trees.buildDiffArgs(options...)...)
}

// ReadFileStats returns the changed files of trees, in the order of their patches.
func (r Repository) ReadFileStats(ctx context.Context, trees TreePair) ([]FileStat, error) {
	output, err := r.Run(ctx, trees.buildDiffArgs(fileStatOptions...)...)
	if err != nil {
		return nil, err
	}
	return parseFileStats(output)
}

// CountChangedFiles returns the length of the result of ReadFileStats, without counting lines.
func (r Repository) CountChangedFiles(ctx context.Context, trees TreePair) (int, error) {
	output, err := r.Run(ctx, trees.buildDiffArgs("-z", "--name-only")...)
	return strings.Count(output, "\x00"), err
}

// parseFileStats parses a raw record with its paths for each file, and then a line count for each file.
func parseFileStats(output string) (stats []FileStat, err error) {
	fields := SplitNUL(output)
	for len(fields) >= 2 && strings.HasPrefix(fields[0], ":") { // ":OLDMODE NEWMODE OLDID NEWID STATUS"
		status := fields[0][strings.LastIndexByte(fields[0], ' ')+1:] + " "
		stat := FileStat{Status: status[0], Path: fields[1]}
		if fields = fields[2:]; stat.Status == 'R' && len(fields) > 0 {
			stat.OldPath, stat.Path, fields = stat.Path, fields[0], fields[1:]
		}
		stats = append(stats, stat)
	}
	for i := range stats {
		fieldCount := 1
		if stats[i].Status == 'R' {
			fieldCount = 3 // Both paths follow in fields of their own.
		}
		if len(fields) < fieldCount || strings.Count(fields[0], "\t") < 2 {
			return nil, fmt.Errorf("git's diff has no line count for %q", stats[i].Path)
		}
		counts := strings.SplitN(fields[0], "\t", 3) // "ADDITIONS\tDELETIONS\tPATH", with hyphens for a binary file.
		stats[i].Additions, _ = strconv.Atoi(counts[0])
		stats[i].Deletions, _ = strconv.Atoi(counts[1])
		stats[i].IsBinary, fields = counts[0] == "-", fields[fieldCount:]
	}
	return stats, nil
}

// ReadPatches passes the patch of trees to consume. If paths is not empty, the patch has only those files.
func (r Repository) ReadPatches(ctx context.Context, trees TreePair, paths []string, consume func(*PatchReader) error) error {
	options := []string{"--patch", "--"}
	for _, path := range paths {
		options = append(options, ":(literal)"+path)
	}
	return r.WithConfig("core.quotePath=false").ReadDiff(ctx, trees, func(output io.Reader) error {
		return consume(&PatchReader{bufio.NewReader(output)})
	}, options...)
}

// PatchReader splits a patch into its files, without holding more than a limit of each.
type PatchReader struct{ input *bufio.Reader }

const patchHeader = "diff --git "

// ReadPatch returns the whole lines that fit in maxBytes of the next file's patch. stat describes that file.
func (p *PatchReader) ReadPatch(stat FileStat, maxBytes int) (patch []byte, isTruncated bool, err error) {
	headerCount := 1
	if stat.Status == 'T' {
		headerCount = 2 // git writes a deletion and an addition.
	}
	for lineStart := 0; ; lineStart = len(patch) {
		if prefix, _ := p.input.Peek(len(patchHeader)); string(prefix) == patchHeader {
			if headerCount--; headerCount < 0 {
				return patch, isTruncated, nil
			}
		}
		for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
			var fragment []byte
			fragment, err = p.input.ReadSlice('\n')
			if isTruncated = isTruncated || len(patch)+len(fragment) > maxBytes; isTruncated {
				patch = slices.Clip(patch[:lineStart])
			} else {
				patch = append(patch, fragment...)
			}
		}
		if errors.Is(err, io.EOF) {
			return patch, isTruncated, nil
		} else if err != nil {
			return nil, false, err
		}
	}
}
