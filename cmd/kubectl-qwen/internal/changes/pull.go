package changes

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync/exclusion"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
)

// Checkout is a local git working tree.
type Checkout struct{ repo gitrepo.Repository }

// OpenCheckout returns the working tree that contains dir.
func OpenCheckout(ctx context.Context, dir string) (Checkout, error) {
	repo, err := gitrepo.Open(ctx, dir)
	if errors.Is(err, exec.ErrNotFound) {
		return Checkout{}, errors.New("git is not on PATH: install git 2.38 or later")
	}
	if err != nil {
		return Checkout{}, fmt.Errorf("%w: run this in your checkout of the project, or pass it with --dir", err)
	}
	return Checkout{repo}, nil
}

// PullOptions configure Checkout.PullChanges.
type PullOptions struct {
	Source Workspace
	// SourceID identifies the workspace in the names of git refs.
	SourceID string
	// DryRun checks and reports the changes, and changes no file.
	DryRun bool
}

// WorkRef returns the ref that holds the workspace's commits and files as last pulled.
func (o PullOptions) WorkRef() string { return newPullRefs(o.SourceID).work }

// PullChanges merges the workspace's changes into the files of the checkout and of
// its submodules, either all or none. It changes no index and no branch. It
// returns a diffstat, which is empty if there is nothing to change.
func (c Checkout) PullChanges(ctx context.Context, options PullOptions) (diffstat string, err error) {
	scratch, err := gitrepo.NewScratch()
	if err != nil {
		return "", err
	}
	defer scratch.Close()
	fetched, err := fetchRepositories(ctx, c.repo, options)
	if err != nil {
		return "", err
	}
	var (
		merges []*repositoryMerge
		inputs []merge.Input
	)
	for _, repository := range fetched {
		prepared, err := prepareMerge(ctx, scratch, repository, options.Source.Base != "")
		if err != nil {
			return "", err
		}
		merges, inputs = append(merges, prepared), append(inputs, prepared.input)
	}
	if diffstat, err = c.applyChanges(ctx, inputs, options); err != nil || options.DryRun {
		return diffstat, err
	}
	var errs []error
	for _, applied := range merges {
		if applied.hasLFSContent && !applied.repo.HasLFSFilter(ctx) {
			options.Source.OnWarning("this pull includes Git LFS files, and git-lfs is not set up in your checkout: run `git lfs install` before you commit them")
		}
		errs = append(errs, applied.updateRefs(context.WithoutCancel(ctx)))
	}
	return diffstat, errors.Join(errs...)
}

func (c Checkout) applyChanges(ctx context.Context, inputs []merge.Input, options PullOptions) (diffstat string, err error) {
	// A later sync must not send the files that this pull stops ignoring.
	checkout, err := exclusion.OpenCheckout(ctx, c.repo)
	if err != nil {
		return "", err
	}
	unlock, err := checkout.Lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	plan, err := merge.NewPlan(ctx, c.repo.Dir, inputs...)
	if err != nil {
		return "", err
	}
	defer plan.Close()
	defer func() {
		for _, warning := range plan.Warnings {
			options.Source.OnWarning(warning)
		}
	}()
	if err := plan.Err(); err != nil {
		return "", fmt.Errorf("%w; stash, revert or move your versions, and pull again", err)
	}
	var output strings.Builder
	if err := plan.WriteDiff(ctx, &output, "--stat", "--summary"); err != nil || options.DryRun {
		return output.String(), err
	}
	if err := checkout.ApplyPlan(ctx, plan); err != nil {
		return "", err
	}
	return output.String(), nil
}
