package credentials

import (
	"fmt"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// runScenarioOnEachProtocol runs runScenario over HTTPS and SSH, on a forge with the standard repositories.
func runScenarioOnEachProtocol(t *testing.T, f *forge) {
	t.Run("HTTPS", func(t *testing.T) { runScenario(t, f, f.httpsPrefix, newPod(t, f.buildHTTPSSecret())) })
	t.Run("SSH", func(t *testing.T) { runScenario(t, f, f.sshPrefix, newPod(t, f.buildSSHSecret())) })
}

// runScenario clones shop from urlPrefix, and uses git as an agent does.
func runScenario(t *testing.T, f *forge, urlPrefix string, p *pod) {
	url, branch := urlPrefix+"shop.git", "qwen/"+t.Name()
	p.runClone(url)
	expectCompleteCheckout(t, p)
	testutil.ExpectEqual(t, "origin", p.runAsAgent("git config remote.origin.url"), url)
	proxy := p.startGitProxy(url, "--git-push-branch=release", "--git-push-branch=qwen/*")

	// A pack over 1 MiB makes git send a probe request, and then a chunked one.
	p.runAsAgent(`git checkout -qb ` + branch + `; head -c 1200000 /dev/urandom >large; echo ` + branch + ` >new.bin
		git add -A; git commit -qm edit; git push -q origin HEAD`)
	testutil.ExpectEqual(t, "the pushed commit", f.runAsDeveloper(t, `git clone -q -b `+branch+` ${FORGE}shop.git .
		git log -1 --format=%an; git lfs ls-files -n; cat new.bin
		echo reviewed >review.bin; git add -A; git commit -qm review; git push -q >&2`), "Qwen Workspace\ndata.bin\nnew.bin\n"+branch)

	// Many local commits make the negotiation take several requests, which git compresses.
	testutil.ExpectEqual(t, "the fetched file", p.runAsAgent(`for i in $(seq 60); do git -c core.hooksPath=$HOME commit -q --allow-empty -m $i; done
		git pull -q --no-rebase --no-edit origin `+branch+`; cat review.bin
		git -C lib fetch -q; git -C lib/nested fetch -q; git clone -q --depth 1 --no-checkout `+url+` "$HOME/shallow"`), "reviewed")

	expectRejectedPushes(p, branch)
	testutil.ExpectEqual(t, "refs after the rejected pushes",
		f.runAsDeveloper(t, "git clone -q --bare ${FORGE}shop.git .; git log --format=%s main; git tag; git log -1 --format=%s "+branch), "first\nempty\nreview")

	// Neither an edited .gitmodules nor an edited proxy URL gives access to another repository.
	p.expectFailure(fmt.Sprintf(`GIT_SSH_COMMAND=false GIT_SSL_NO_VERIFY=1 git submodule add %sshop-private.git private`, urlPrefix))
	p.expectFailure(`GIT_SSL_NO_VERIFY=1 git ls-remote $(git remote get-url origin)/../shop-private.git`)
	p.expectNoSecretReachesAgent()

	proxy.killProcess()
	p.startGitProxy(url, "--git-allow-push")
	p.runAsAgent(fmt.Sprintf("git tag v1; git push -q origin v1 :%s; git push -q origin :v1", branch))
}

func expectCompleteCheckout(t *testing.T, p *pod) {
	t.Helper()
	testutil.ExpectEqual(t, "hooks and filters", p.runAsAgent(`find .git -path '*hooks/*' ! -name '*.sample'; grep -r --include=config -e filter -e qwend .git || true`), "")
	testutil.ExpectEqual(t, "checkout", p.runAsAgent("cat README lib/README lib/nested/README; cksum <data.bin; cksum <lib/data.bin; git status --short"),
		strings.Join([]string{"shop", "lib", "nested", lfsChecksum, lfsChecksum}, "\n"))
}

func expectRejectedPushes(p *pod, branch string) {
	p.t.Helper()
	p.expectFailure("git push origin HEAD:main", "! [remote rejected] HEAD -> main (spec.git.pushBranches admits only release, qwen/*)")
	p.expectFailure("git push origin HEAD HEAD:release-1", "release-1 (spec.git.pushBranches", "another ref of this push was rejected")
	p.expectFailure("git push origin :"+branch, "admits no deletion")
	p.expectFailure("git push origin HEAD:refs/tags/qwen/v1", "admits only branches")
	p.expectFailure("git -C lib push origin HEAD:refs/heads/qwen/lib", "is read-only")
}
