package merge

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func TestMain(m *testing.M) {
	testgit.IsolateConfig()
	os.Exit(m.Run())
}

// fixture is a checkout whose HEAD is the base, with the changes to a target.
type fixture struct {
	*testing.T
	dir   string
	input Input
}

// newFixture runs targetScript to make the target, and then localScript to edit the base.
func newFixture(t *testing.T, targetScript, localScript string) *fixture {
	f := &fixture{T: t, dir: filepath.Join(t.TempDir(), "checkout")}
	testgit.RunScript(t, filepath.Dir(f.dir), `git init -q -b main checkout; cd checkout; mkdir dir
		seq 1 30 > lines; seq 100 140 > dir/file; printf 'a\0b' > image; ln -s lines link; echo '*.log' > .gitignore
		git add .; git commit -qm base; git checkout -qb target
		`+targetScript+`
		git add -Af; git commit -qm target --allow-empty; git checkout -q main
		`+localScript)
	repo := gitrepo.Repository{Dir: f.dir}
	f.input = Input{Repo: repo, Changes: testutil.Must(repo.DiffTrees(t.Context(), "main", "target"))}
	return f
}

func (f *fixture) newPlan() *Plan {
	f.Helper()
	plan, err := NewPlan(f.Context(), f.dir, f.input)
	testutil.RequireNoError(f, err)
	f.Cleanup(func() { plan.Close() })
	return plan
}

// applyChanges returns the paths of the conflicts, separated by spaces.
func (f *fixture) applyChanges() string {
	f.Helper()
	plan := f.newPlan()
	testutil.RequireNoError(f, plan.Apply(f.Context()))
	var paths []string
	for _, conflict := range plan.Conflicts {
		paths = append(paths, conflict.Path)
	}
	return strings.Join(paths, " ")
}

func (f *fixture) runScript(script string) string {
	f.Helper()
	return testgit.RunScript(f, f.dir, script)
}

func (f *fixture) readFiles() map[string]string { return testgit.ReadFiles(f, f.dir) }

func (f *fixture) listUntrackedFiles(ctx context.Context) ([]string, error) {
	output, err := f.input.Repo.Run(ctx, "ls-files", "-z", "--others")
	return gitrepo.SplitNUL(output), err
}
