package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// resolveBase returns the commit to compare the checkout with, or the empty tree if it was not cloned.
func resolveBase(ctx context.Context, repo gitrepo.Repository, head string, options Options) (string, error) {
	if options.Base != "" {
		base, err := repo.Run(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", options.Base+"^{commit}")
		if err != nil {
			return "", fmt.Errorf("the workspace has no commit %s", options.Base)
		}
		return base, nil
	}
	if head != "" {
		if base := FindForkPoint(ctx, repo, options.ClonedRef); base != "" {
			return base, nil
		}
	}
	return repo.WriteEmptyTree(ctx)
}

// FindForkPoint returns the commit where HEAD diverges from clonedRef, or "".
func FindForkPoint(ctx context.Context, repo gitrepo.Repository, clonedRef string) string {
	branch := strings.TrimPrefix(clonedRef, "refs/heads/")
	upstreams := []string{"refs/remotes/origin/" + cmp.Or(branch, "HEAD")}
	// A local branch moves with the agent's commits, so it does not mark the start.
	if _, err := repo.Run(ctx, "show-ref", "--quiet", "--verify", "refs/heads/"+branch); err != nil && clonedRef != "" {
		upstreams = append(upstreams, clonedRef)
	}
	for _, upstream := range upstreams {
		if base, err := repo.Run(ctx, "merge-base", "--", upstream, "HEAD"); err == nil {
			return base
		}
	}
	if _, err := repo.Run(ctx, "remote", "get-url", "origin"); err != nil {
		return ""
	}
	// No ref names what was cloned, as for a pull request. Use the oldest checkout in the reflog.
	var commits string
	if clonedRef != "" {
		commits, _ = repo.Run(ctx, "log", "--walk-reflogs", "--grep-reflog=^checkout: ", "--format=%H")
	}
	if commits == "" {
		commits, _ = repo.Run(ctx, "log", "--walk-reflogs", "--grep-reflog=^clone: ", "--format=%H")
	}
	return commits[strings.LastIndexByte(commits, '\n')+1:]
}
