package checkpoint

import (
	"cmp"
	"context"
	"io"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

var errDiffTooLarge = wire.Errorf(wire.CodeDiffTooLarge, "the diff exceeds %d MiB: request its statistics, or the patch of each file", wire.MaxDiffBytes>>20).
	With("limit", wire.MaxDiffBytes)

// GetTurnDiff implements wire.GetTurnDiff.
func (m *Manager) GetTurnDiff(ctx context.Context, params *wire.TurnDiffParams) (*wire.Diff, error) {
	if err := validateDiffParams(params.DiffParams); err != nil {
		return nil, err
	}
	var turn *turnRecord
	var repo gitrepo.Repository
	err := m.RunExclusive(ctx, func(tree *WorkTree) (err error) {
		if err = tree.openHistory(ctx); err == nil {
			repo = tree.store.Repository()
			turn, err = tree.history.selectTurn(params.TurnSelector)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	diff := &wire.Diff{Turn: &turn.TurnChanges, Warnings: listWarnings(&turn.TurnChanges, len(turn.AmbiguousPaths))}
	if turn.FileCount == 0 {
		return diff, nil
	}
	if err := m.diffSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.diffSlots.Release(1)
	return diff, turn.getComparison(repo).fillDiff(ctx, diff, params.DiffParams)
}

// GetWorkspaceDiff implements wire.GetWorkspaceDiff.
func (m *Manager) GetWorkspaceDiff(ctx context.Context, params *wire.DiffParams) (*wire.Diff, error) {
	if err := cmp.Or(validateDiffParams(*params), m.checkIsCheckout()); err != nil {
		return nil, err
	}
	if err := m.diffSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.diffSlots.Release(1)
	diff := new(wire.Diff)
	options := snapshot.Options{Dir: m.config.WorkTree, ClonedRef: m.config.ClonedRef, Format: snapshot.Format(params.Format)}
	return diff, snapshot.CompareWithBase(ctx, options, func(repo gitrepo.Repository, trees gitrepo.TreePair, warnings []string) error {
		for _, warning := range warnings {
			diff.Warnings = append(diff.Warnings, toValidUTF8(warning))
		}
		return comparison{repo: repo, trees: trees}.fillDiff(ctx, diff, *params)
	})
}

func validateDiffParams(params wire.DiffParams) error {
	switch params.Format {
	case "", wire.DiffFiles, wire.DiffSummary:
		return nil
	case wire.DiffPatch, wire.DiffFullPatch, wire.DiffStat:
		if params.Path != "" {
			return wire.Errorf(wire.CodeInvalidParams, "path requires the format files or summary, not %s", params.Format).With("field", "path")
		}
		return nil
	}
	return wire.Errorf(wire.CodeInvalidParams, "format must be files, summary, patch, full-patch or stat, not %.32q", params.Format).With("field", "format")
}

// comparison formats the difference of two trees.
type comparison struct {
	repo  gitrepo.Repository
	trees gitrepo.TreePair
	// ambiguousPaths is sorted.
	ambiguousPaths []snapshot.Path
}

func (r *turnRecord) getComparison(repo gitrepo.Repository) comparison {
	return comparison{repo: repo, trees: r.Trees, ambiguousPaths: r.AmbiguousPaths}
}

var fileStatuses = map[byte]wire.FileStatus{'A': wire.FileAdded, 'D': wire.FileDeleted, 'R': wire.FileRenamed}

func (c comparison) describeFile(stat gitrepo.FileStat) wire.FileChange {
	isAmbiguous := func(path string) bool {
		_, found := slices.BinarySearch(c.ambiguousPaths, snapshot.Path(path))
		return found
	}
	return wire.FileChange{
		Path: toValidUTF8(stat.Path), OldPath: toValidUTF8(stat.OldPath), Status: cmp.Or(fileStatuses[stat.Status], wire.FileModified),
		Additions: stat.Additions, Deletions: stat.Deletions, Binary: stat.IsBinary, Ambiguous: isAmbiguous(stat.Path) || isAmbiguous(stat.OldPath),
	}
}

func (c comparison) buildSummary(ctx context.Context) (wire.ChangeSummary, error) {
	stats, err := c.repo.ReadFileStats(ctx, c.trees)
	return c.summarizeStats(stats), err
}

func (c comparison) summarizeStats(stats []gitrepo.FileStat) wire.ChangeSummary {
	summary := wire.ChangeSummary{FileCount: len(stats)}
	for i, stat := range stats {
		if i < wire.MaxListedFiles {
			summary.Files = append(summary.Files, c.describeFile(stat))
		}
		summary.Additions, summary.Deletions = summary.Additions+stat.Additions, summary.Deletions+stat.Deletions
	}
	return summary
}

func (c comparison) fillDiff(ctx context.Context, diff *wire.Diff, params wire.DiffParams) error {
	if options := snapshot.Format(params.Format).ListDiffOptions(); options != nil {
		return c.fillOutput(ctx, diff, options)
	}
	stats, err := c.repo.ReadFileStats(ctx, c.trees)
	if err != nil {
		return err
	}
	if params.Path != "" {
		stats = slices.DeleteFunc(stats, func(stat gitrepo.FileStat) bool { return toValidUTF8(stat.Path) != params.Path })
	}
	diff.FileCount = len(stats)
	stats = stats[:min(len(stats), wire.MaxDiffFiles)]
	for _, stat := range stats {
		diff.Files = append(diff.Files, wire.FileDiff{FileChange: c.describeFile(stat)})
	}
	if params.Format == wire.DiffSummary || len(stats) == 0 {
		return nil
	}
	return c.addPatches(ctx, diff.Files, stats, params.Path != "")
}

// fillOutput sets diff.Output to what `git diff-tree` writes with options.
func (c comparison) fillOutput(ctx context.Context, diff *wire.Diff, options []string) (err error) {
	if diff.FileCount, err = c.repo.CountChangedFiles(ctx, c.trees); err != nil {
		return err
	}
	return c.repo.ReadDiff(ctx, c.trees, func(output io.Reader) (err error) {
		if diff.Output, err = io.ReadAll(io.LimitReader(output, wire.MaxDiffBytes+1)); len(diff.Output) > wire.MaxDiffBytes {
			return errDiffTooLarge
		}
		return err
	}, options...)
}

// addPatches sets the patch of each of files, which correspond to stats.
func (c comparison) addPatches(ctx context.Context, files []wire.FileDiff, stats []gitrepo.FileStat, isSingleFile bool) error {
	maxFileBytes, remainingBytes := wire.MaxFilePatchBytes, wire.MaxDiffBytes
	var paths []string
	if isSingleFile {
		maxFileBytes, stats = wire.MaxDiffBytes, stats[:1]
		paths = slices.DeleteFunc([]string{stats[0].Path, stats[0].OldPath}, func(path string) bool { return path == "" })
	}
	return c.repo.ReadPatches(ctx, c.trees, paths, func(patches *gitrepo.PatchReader) error {
		for i, stat := range stats {
			text, isTruncated, err := patches.ReadPatch(stat, min(maxFileBytes, remainingBytes))
			if err != nil {
				return err
			}
			files[i].Patch, files[i].Truncated, remainingBytes = toValidUTF8(string(text)), isTruncated, remainingBytes-len(text)
		}
		return nil
	})
}
