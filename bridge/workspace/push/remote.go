package push

import (
	"context"
	"io"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/shell"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// remoteBranch is a branch of origin.
type remoteBranch struct {
	name string
	repo gitrepo.Repository
	// env is the agent's environment, with which git reaches the credential proxy.
	env []string
}

// pushCommit advances the branch to commit, and returns git's output.
func (b remoteBranch) pushCommit(ctx context.Context, commit string, options ...string) (string, error) {
	output, err := b.runGit(ctx, slices.Concat(
		[]string{"push", "--porcelain", "--no-follow-tags", "--recurse-submodules=check"}, options,
		[]string{"origin", commit + ":refs/heads/" + b.name})...)
	switch {
	case err == nil:
		return output, nil
	case ctx.Err() != nil:
		return "", wire.Errorf(wire.CodePushFailed, "the push to branch %q %v", b.name, err)
	}
	return "", parseFailure(b.name, output)
}

// uploadLFSObjects does the work of git-lfs's pre-push hook, which the checkout need not have.
func (b remoteBranch) uploadLFSObjects(ctx context.Context, commit string) error {
	// The dry run reports a conflict or a missing permission before a long upload does.
	if _, err := b.pushCommit(ctx, commit, "--dry-run", "--no-verify"); err != nil {
		return err
	}
	if output, err := b.runGit(ctx, "lfs", "push", "origin", commit); err != nil {
		return wire.Errorf(wire.CodePushFailed, "the upload of the Git LFS files %v: %s", err, summarizeOutput(output))
	}
	return nil
}

// runGit runs git as the agent does, with its hooks, and returns the end of both its output streams.
func (b remoteBranch) runGit(ctx context.Context, args ...string) (string, error) {
	output := shell.Tail{MaxBytes: wire.MaxCommandOutputBytes}
	env := slices.Concat(b.env, []string{"GIT_TERMINAL_PROMPT=0", "LANGUAGE=C"}) // The messages are parsed.
	git, err := shell.Start("exec git "+process.ShellQuote(args...), b.repo.Dir, env, func(line string, _ bool) {
		_, _ = io.WriteString(&output, line) // A Tail never fails.
	})
	if err != nil {
		return "", err
	}
	defer git.Kill()
	err = git.Wait(ctx)
	text, _ := output.GetText()
	return text, err
}

// wasAdvancedTo reports whether the last known update of the branch was a push of commit from this checkout.
func (b remoteBranch) wasAdvancedTo(ctx context.Context, commit string) bool {
	entry, _ := b.repo.Run(ctx, "log", "--walk-reflogs", "--max-count=1", "--no-show-signature", "--format=%H %gs", "refs/remotes/origin/"+b.name, "--")
	return entry == commit+" update by push"
}

// resolvePullRequestURL returns the link in output. A server prints no link for a push that
// changes nothing, so the link is stored in the checkout's configuration for a retry.
func (b remoteBranch) resolvePullRequestURL(ctx context.Context, output string) string {
	key := "qwen-push." + b.name + ".pullRequestURL"
	if link := findPullRequestURL(output); link != "" {
		_, _ = b.repo.Run(ctx, "config", "--local", key, link) // The push has succeeded regardless.
		return link
	}
	if link, _ := b.repo.Run(ctx, "config", "--local", key); isWebURL(link) {
		return link
	}
	return ""
}
