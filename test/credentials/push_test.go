package credentials

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestPushOperationGoesThroughTheProxy(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	runPushScenario(t, &f.forge, f.httpsPrefix, newPod(t, f.buildHTTPSSecret()))
}

// startDaemon runs the pod's daemon beside proxy.
func (p *pod) startDaemon(t *testing.T, proxy *proxyProcess, env ...string) *testdaemon.Fixture {
	return testdaemon.NewFixture(t, testdaemon.Options{
		Workspace: p.checkoutDir, Env: slices.Concat(p.agentEnv, env), Flags: []string{"--credential-proxy-dir", p.sharedDir, "--model-port", proxy.port},
	})
}

// runPushScenario clones shop from urlPrefix, pushes with the daemon's operation, and returns the pull-request link.
func runPushScenario(t *testing.T, f *forge, urlPrefix string, p *pod) string {
	url, branch := urlPrefix+"shop.git", "qwen/push-"+t.Name()
	p.runClone(url)
	p.runAsAgent("echo edited >README; echo " + branch + " >new.bin")
	var (
		daemon *testdaemon.Fixture
		result wire.PushResult
	)
	push := func(branch string) error {
		result = wire.PushResult{}
		return daemon.Call(http.MethodPost, "/workspace/push", wire.PushParams{Branch: branch, Message: "Edit"}, &result)
	}
	expectRejection := func(branch, code, expectedText string) {
		t.Helper()
		if err := push(branch); !wire.HasCode(err, code) || !strings.Contains(err.Error(), expectedText) {
			t.Errorf("error = %#v, expected %s with %q", err, code, expectedText)
		}
	}

	proxy := p.startGitProxy(url)
	daemon = p.startDaemon(t, proxy, buildPathWithoutLFS(t))
	expectRejection(branch, wire.CodePushRejected, `"new.bin" is a new or changed Git LFS file`)
	daemon = p.startDaemon(t, proxy)
	expectRejection(branch, wire.CodePushRejected, "spec.git.pushBranches")
	proxy.killProcess()
	daemon = p.startDaemon(t, p.startGitProxy(url, "--git-push-branch=qwen/*"))
	expectRejection("main", wire.CodePushRejected, "spec.git.pushBranches admits only qwen/*")
	testutil.ExpectEqual(t, "status after the rejections", p.runAsAgent("git status --short"), "M README\n?? new.bin")

	testutil.RequireNoError(t, push(branch))
	first := result
	testutil.RequireNoError(t, push(branch))
	if first.Outcome != wire.PushUpdated || result.Outcome != wire.PushUpToDate || result.Commit != first.Commit || result.PullRequestURL != first.PullRequestURL {
		t.Errorf("push = %+v, retry = %+v", first, result)
	}
	p.runAsAgent("echo second >>new.bin")
	testutil.RequireNoError(t, push(branch))
	testutil.ExpectEqual(t, "status and warnings", p.runAsAgent("git status --short")+strings.Join(result.Warnings, ""), "")
	testutil.ExpectEqual(t, "the pushed branch", f.runAsDeveloper(t, `git clone -q -b `+branch+` ${FORGE}shop.git .
		git rev-parse HEAD^ HEAD; git lfs ls-files -n; cat README new.bin; git commit -qm review --allow-empty; git push -q >&2`),
		strings.Join([]string{first.Commit, result.Commit, "data.bin", "new.bin", "edited", branch, "second"}, "\n"))

	p.runAsAgent("echo third >>README")
	expectRejection(branch, wire.CodeBranchConflict, "was not changed")
	p.expectNoSecretReachesAgent()
	return first.PullRequestURL
}
