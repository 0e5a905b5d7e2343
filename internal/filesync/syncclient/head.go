package syncclient

import (
	"context"
	"fmt"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// head is the checkout's HEAD.
type head struct {
	// Branch is empty if HEAD is detached.
	Branch string `json:"branch"`
	Commit string `json:"commit"`
}

func (h head) String() string {
	if h.Branch == "" {
		return fmt.Sprintf("commit %.12s", h.Commit)
	}
	return "branch " + h.Branch
}

// checkBaseCommit keeps a first sync from copying another project, or from reverting commits that the checkout lacks.
func checkBaseCommit(ctx context.Context, checkoutDir, commit string) error {
	if filesync.ContainsCommit(ctx, filesync.OpenSource(checkoutDir), commit) {
		return nil
	}
	return fmt.Errorf("the branch in %s does not contain commit %.12s, which the workspace started from: "+
		"check that it is the same project, then run `git fetch` and `git merge %.12[2]s`", checkoutDir, commit)
}

// checkHead fails after a switch to another branch, whose differences are not edits. It follows
// a branch that continues from the last synced commit, as one from `git switch --create` does.
func (p *pairing) checkHead(ctx context.Context) error {
	// During a rebase, the files are those of an intermediate commit, and --abort would discard the agent's changes.
	if gitrepo.FindUnfinishedOperation(p.checkout.GitDir) == gitrepo.OperationRebase {
		return fmt.Errorf("%s has an unfinished rebase: continue or abort it", p.checkout.Dir)
	}
	repo := filesync.OpenSource(p.checkout.Dir)
	output, err := repo.Run(ctx, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
	if err != nil {
		return err
	}
	commit, ref, _ := strings.Cut(output, "\n")
	current := head{Commit: commit}
	if branch, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch {
		current.Branch = branch
	}
	switch {
	case p.Head.Commit == "", current.Branch != "" && current.Branch == p.Head.Branch:
	case (current.Branch != "" || p.Head.Branch == "") && filesync.ContainsCommit(ctx, repo, p.Head.Commit):
	default:
		return fmt.Errorf("the workspace is synced with %s, and %s is at %s: switch back, or send /sync reset to merge the workspace's changes here",
			p.Head, p.checkout.Dir, current)
	}
	p.Head = current
	return nil
}
