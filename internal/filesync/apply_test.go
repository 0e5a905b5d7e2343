package filesync

import (
	"context"
	"fmt"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func TestFileSavedDuringMergeHoldsBackOnlyItsChange(t *testing.T) {
	repo := gitrepo.Repository{Dir: t.TempDir()}
	testgit.RunScript(t, repo.Dir, `git init -q -b main; seq 1 30 > lines; git add .; git commit -qm base; git switch -qc target
		echo theirs | tee -a lines > other; git add .; git commit -qm target; git switch -q main; mv lines renamed`)
	conflicts, _, err := Merger{
		Repo:           repo,
		ListAddedFiles: func(context.Context) ([]string, error) { return []string{"renamed"}, nil },
		ApplyPlan: func(ctx context.Context, plan *merge.Plan) error {
			testgit.RunScript(t, repo.Dir, "echo saved >> renamed")
			return plan.Apply(ctx)
		},
	}.MergeChanges(t.Context(), testutil.Must(repo.DiffTrees(t.Context(), "main", "target")))
	testutil.RequireNoError(t, err)
	testutil.ExpectEqual(t, "conflicts", fmt.Sprint(conflicts), "[{lines saved during the merge}]")
	testgit.RunScript(t, repo.Dir, "grep theirs other; grep saved renamed; ! grep theirs renamed")
}
