package push

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestMain(m *testing.M) {
	for _, variable := range []string{
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file:http", "EMAIL=workspace@example.com",
		"GIT_AUTHOR_NAME=Workspace", "GIT_COMMITTER_NAME=Workspace",
	} {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// fixture has the directories origin.git, its clone "workspace", and a colleague's clone "other".
type fixture struct {
	t      *testing.T
	root   string
	pusher *Pusher
	events []wire.Event
}

const seedScript = `echo a >a.txt; echo '*.log' >.gitignore; git add -A; git commit -qm first; git push -q origin main`

func newFixture(t *testing.T, seed string) *fixture {
	t.Parallel()
	f := &fixture{t: t, root: t.TempDir()}
	f.runScript(".", "git init -q --bare -b main origin.git; git init -q -b main other; cd other; git remote add origin ../origin.git\n"+seed+
		"\ncd ..; git clone -q --recurse-submodules origin.git workspace")
	f.pusher = NewPusher(Config{
		Dir: filepath.Join(f.root, "workspace"), Env: os.Environ(), DefaultBranch: "qwen/shop",
		StartJob:       func(run func(context.Context)) error { go run(t.Context()); return nil },
		WaitUntilReady: func(context.Context) error { return nil },
		RunExclusive:   func(_ context.Context, record func() error) error { return record() },
		Publish:        func(event wire.Event) { f.events = append(f.events, event) },
	})
	return f
}

func (f *fixture) runScript(dir, script string) string {
	f.t.Helper()
	shell := exec.CommandContext(f.t.Context(), "sh", "-ec", script)
	shell.Dir = filepath.Join(f.root, dir)
	output, err := shell.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (f *fixture) expectOutcome(params wire.PushParams, expected wire.PushOutcome) *wire.PushResult {
	f.t.Helper()
	result, err := f.pusher.Push(f.t.Context(), &params)
	testutil.RequireNoError(f.t, err)
	testutil.ExpectEqual(f.t, "outcome", result.Outcome, expected)
	return result
}

// expectRejection also checks that neither the checkout nor origin has changed.
func (f *fixture) expectRejection(code, expectedText string) {
	f.t.Helper()
	const describeState = "git rev-parse HEAD; git status --short; git ls-files --stage; git ls-remote origin"
	before := f.runScript("workspace", describeState)
	if _, err := f.pusher.Push(f.t.Context(), new(wire.PushParams)); !wire.HasCode(err, code) || !strings.Contains(err.Error(), expectedText) {
		f.t.Errorf("error = %#v, expected %s with %q", err, code, expectedText)
	}
	testutil.ExpectEqual(f.t, "state", f.runScript("workspace", describeState), before)
}

func (f *fixture) expectStatus(expectedReason string) {
	f.t.Helper()
	status, err := f.pusher.GetStatus(f.t.Context(), nil)
	testutil.RequireNoError(f.t, err)
	if status.HasUnpushedWork != (expectedReason != "") || !strings.Contains(status.Reason, expectedReason) {
		f.t.Errorf("status = %+v, expected the reason %q", status, expectedReason)
	}
}

func TestPushKeepsTheAgentsCommitsAndAdvancesItsBranch(t *testing.T) {
	f := newFixture(t, seedScript)
	f.runScript("workspace", "echo ignored >debug.log")
	f.expectStatus("")
	f.expectOutcome(wire.PushParams{}, wire.PushNoChanges)
	testutil.ExpectEqual(t, "branches", f.runScript("origin.git", "git for-each-ref --format='%(refname)'"), "refs/heads/main")

	f.runScript("workspace", "echo b >b.txt; git add b.txt; git commit -qm agent")
	f.expectStatus("has not been pushed")
	f.runScript("workspace", `rm a.txt; echo c >"$(printf 'c\377')"; git tag -am v1 v1; git config push.followTags true`)
	f.expectStatus("uncommitted")
	first := f.expectOutcome(wire.PushParams{Message: "-m $(touch x) `y`\r\n\r\n# Body\r\n"}, wire.PushUpdated)
	testutil.ExpectEqual(t, "retry", f.expectOutcome(wire.PushParams{}, wire.PushUpToDate).Commit, first.Commit)
	testutil.ExpectEqual(t, "pushed", f.runScript("origin.git", "git log --format=%B qwen/shop; git ls-tree --name-only "+first.Commit+"; git tag"),
		"-m $(touch x) `y`\n\n# Body\n\nagent\n\nfirst\n\n.gitignore\nb.txt\n\"c\\377\"")
	testutil.ExpectEqual(t, "git status", f.runScript("workspace", "git status --short"), "")
	f.expectStatus("")

	f.runScript("workspace", "echo more >>b.txt")
	second := f.expectOutcome(wire.PushParams{}, wire.PushUpdated)
	testutil.ExpectEqual(t, "history", f.runScript("origin.git", "git rev-list -2 qwen/shop"), second.Commit+"\n"+first.Commit)
	f.expectOutcome(wire.PushParams{Branch: "x';$(touch${IFS}x)\"é"}, wire.PushUpdated)
	testutil.ExpectEqual(t, "branch", f.runScript("origin.git", "git for-each-ref --format='%(refname:short)' 'refs/heads/x*'"), "x';$(touch${IFS}x)\"é")

	f.runScript("workspace", "echo stashed >>b.txt; git stash -q")
	f.expectStatus("has not been pushed")
}

func TestRetryOfAPushToTheClonedBranchIsUpToDate(t *testing.T) {
	f := newFixture(t, seedScript)
	f.expectOutcome(wire.PushParams{Branch: "main"}, wire.PushNoChanges)
	f.runScript("workspace", "echo b >b.txt")
	f.expectOutcome(wire.PushParams{Branch: "main"}, wire.PushUpdated)
	f.expectOutcome(wire.PushParams{Branch: "main"}, wire.PushUpToDate)
}

func TestCloneOfAnEmptyRepositoryIsPushed(t *testing.T) {
	f := newFixture(t, "")
	f.expectOutcome(wire.PushParams{}, wire.PushNoChanges)
	f.expectStatus("")
	f.runScript("workspace", "echo a >a.txt; git add -A; git commit -qm first")
	f.expectStatus("has not been pushed")
	f.expectOutcome(wire.PushParams{}, wire.PushUpdated)
}

func TestUnchangedCloneOfAnotherRefHasNothingToPush(t *testing.T) {
	f := newFixture(t, seedScript+"; git commit -qm second --allow-empty; git push -q origin HEAD:refs/pull/1/head")
	f.runScript("workspace", "git fetch -q origin refs/pull/1/head; git checkout -q FETCH_HEAD")
	f.pusher.config.ClonedRef = "refs/pull/1/head"
	f.expectOutcome(wire.PushParams{}, wire.PushNoChanges)
	f.expectStatus("")
}

func TestRejectedPushChangesNothing(t *testing.T) {
	f := newFixture(t, seedScript)
	f.runScript("workspace", "echo staged >a.txt; echo forced >kept.log; git add -f a.txt kept.log; echo unstaged >>a.txt; echo new >new.txt")
	const rejectingHook = `printf '#!/bin/sh\necho no secrets please >&2; exit 1' >$hook; chmod +x $hook`
	for _, hook := range []string{"workspace/.git/hooks/pre-push", "origin.git/hooks/pre-receive"} {
		f.runScript(".", "hook="+hook+"; "+rejectingHook)
		f.expectRejection(wire.CodePushRejected, "no secrets please")
		f.runScript(".", "rm "+hook)
	}
	f.runScript("other", "git commit -qm theirs --allow-empty; git push -q origin HEAD:qwen/shop")
	f.expectRejection(wire.CodeBranchConflict, `"qwen/shop"`)
	f.runScript("workspace", "git fetch -q")
	f.expectRejection(wire.CodeBranchConflict, `"qwen/shop"`)
}

func TestConflictMarkersAreNotCommitted(t *testing.T) {
	f := newFixture(t, seedScript)
	f.runScript("other", "echo theirs >a.txt; git commit -qam theirs; git push -q origin main")
	f.runScript("workspace", "echo ours >a.txt; git stash -q; git pull -q; ! git stash pop")
	f.expectRejection(wire.CodePushRejected, `"a.txt" has an unresolved conflict`)
	f.runScript("workspace", "git reset -q --hard HEAD^; echo ours >a.txt; git commit -qam ours; ! git merge origin/main")
	f.expectRejection(wire.CodePushRejected, "unfinished merge")
}

func TestCommitStaysAfterANetworkFailure(t *testing.T) {
	f := newFixture(t, seedScript)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer server.Close()
	f.runScript("workspace", "echo b >b.txt; git config remote.origin.pushurl "+server.URL)
	if _, err := f.pusher.Push(t.Context(), new(wire.PushParams)); !wire.HasCode(err, wire.CodePushFailed) {
		t.Errorf("error = %#v, expected %s", err, wire.CodePushFailed)
	}
	commit := f.runScript("workspace", "git config --unset remote.origin.pushurl; git rev-parse HEAD")
	testutil.ExpectEqual(t, "commit", f.expectOutcome(wire.PushParams{}, wire.PushUpdated).Commit, commit)
}

func TestWorkThatACommitCannotHoldIsReported(t *testing.T) {
	f := newFixture(t, "git init -q ../lib; git -C ../lib commit -qm lib --allow-empty; git submodule -q add ../lib; "+seedScript)
	f.expectStatus("")
	f.runScript("workspace", "echo b >b.txt; echo edit >lib/file; git init -q nested; echo n >nested/file")
	testutil.ExpectEqual(t, "warnings", strings.Join(f.expectOutcome(wire.PushParams{}, wire.PushUpdated).Warnings, "\n"),
		"not pushed: nested is a separate repository and not a submodule\nnot pushed: in submodule lib, there are uncommitted changes")
	f.runScript("workspace", "rm -rf nested")
	f.expectStatus("in submodule lib")
	f.runScript("workspace/lib", "git add -A; git commit -qm edit")
	f.expectRejection(wire.CodePushRejected, "lib")
}

func TestFilesOutsideASparseCheckoutAreNeitherDeletedNorReported(t *testing.T) {
	f := newFixture(t, "mkdir inside outside; echo >inside/file; echo >outside/file; "+seedScript)
	f.runScript("workspace", "git sparse-checkout set --cone --sparse-index inside")
	f.expectStatus("") // A current git prints a hint when it expands a sparse index.
	for range 2 {
		f.runScript("workspace", "echo more >>inside/file")
		testutil.ExpectEqual(t, "warnings", strings.Join(f.expectOutcome(wire.PushParams{}, wire.PushUpdated).Warnings, "\n"), "")
	}
	testutil.ExpectEqual(t, "pushed files", f.runScript("origin.git", "git diff --name-only main qwen/shop"), "inside/file")
}

func TestCommitCreditsTheUser(t *testing.T) {
	f := newFixture(t, seedScript)
	for user, expected := range map[string]string{
		"oidc:alice@example.com": "oidc:alice@example.com <alice@example.com>",
		"bob":                    "bob <workspace@example.com>",
		wire.TokenUser:           "Workspace <workspace@example.com>",
	} {
		f.runScript("workspace", "echo more >>a.txt")
		ctx := wire.WithCaller(t.Context(), wire.Caller{User: user})
		testutil.RequireNoError(t, testutil.GetError(f.pusher.Push(ctx, new(wire.PushParams))))
		testutil.ExpectEqual(t, "author, committer", f.runScript("origin.git", "git log -1 --format='%an <%ae>, %cn' qwen/shop"), expected+", Workspace")
		var pushed wire.Pushed
		testutil.RequireNoError(t, wire.Unmarshal(f.events[len(f.events)-1].Data, &pushed))
		testutil.ExpectEqual(t, "user of the event", pushed.User, user)
	}
}

func TestLinkedWorktreeCanHaveUnpushedWork(t *testing.T) {
	f := newFixture(t, seedScript)
	for _, step := range []struct{ script, expectedReason string }{
		{"git worktree add -q --detach ../linked; git worktree add -q --detach ../deleted; rm -r ../deleted", ""},
		{"echo b >../linked/a.txt", "linked, there are uncommitted changes"},
		{"git -C ../linked commit -qam second", "has not been pushed"},
		{"git -C ../linked push -q $PWD/../origin.git HEAD:refs/heads/linked; git fetch -q", ""},
	} {
		f.runScript("workspace", step.script)
		status := testutil.Must(f.pusher.GetStatus(t.Context(), nil))
		if status.HasUnpushedWork != (step.expectedReason != "") || !strings.HasSuffix(status.Reason, step.expectedReason) {
			t.Errorf("status after %q = %+v, expected the reason %q", step.script, status, step.expectedReason)
		}
	}
}

func TestPushRejectsAnotherTreeThanExpected(t *testing.T) {
	f := newFixture(t, seedScript)
	f.runScript("workspace", "echo checked >a.txt")
	params := wire.PushParams{ExpectedTree: testutil.Must(f.pusher.ComputeTree(t.Context()))}
	f.runScript("workspace", "echo unchecked >b.txt")
	testutil.ExpectEqual(t, "rejected", wire.HasCode(testutil.GetError(f.pusher.Push(t.Context(), &params)), wire.CodeCheckoutChanged), true)
	testutil.ExpectEqual(t, "commit count", f.runScript("workspace", "git rev-list --count --all"), "1")

	f.runScript("workspace", "mv b.txt ignored.log")
	f.expectOutcome(params, wire.PushUpdated)
	f.expectOutcome(params, wire.PushUpToDate)
}
