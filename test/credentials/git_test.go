package credentials

import (
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// startMockForgeWithRepositories marks the test as parallel.
func startMockForgeWithRepositories(t *testing.T) *mockForge {
	t.Parallel()
	f := startMockForge(t)
	f.createRepositories(t)
	return f
}

func TestAgentFetchesAndPushes(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	runScenarioOnEachProtocol(t, &f.forge)
	f.usesProtocolV0.Store(true)
	t.Run("SSH-v0", func(t *testing.T) { runScenario(t, &f.forge, f.sshPrefix, newPod(t, f.buildSSHSecret())) })
}

func TestCloneAndPushGoThroughCompanyProxy(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	proxyURL := startCompanyProxy(t)
	for urlPrefix, secret := range map[string]map[string]string{f.httpsPrefix: f.buildHTTPSSecret(), f.sshPrefix: f.buildSSHSecret()} {
		url := strings.Replace(urlPrefix, "127.0.0.1", companyHost, 1) + "shop.git"
		caBundle := filepath.Join(t.TempDir(), "ca.crt")
		testutil.WriteFile(t, caBundle, secret["ca.crt"])
		delete(secret, "ca.crt")
		p := newPod(t, secret)
		p.env = []string{"HTTPS_PROXY=" + proxyURL, "http_proxy=" + proxyURL, "SSL_CERT_FILE=" + caBundle}
		p.runClone(url, "--submodules=false")
		p.env = append(p.env, "NO_PROXY=127.0.0.1")
		p.startGitProxy(url, "--git-push-branch=*")
		testutil.ExpectEqual(t, url, p.runAsAgent("git push -q origin HEAD:copy; cksum <data.bin; ls lib"), lfsChecksum)
	}
}

func TestPushIsDisabledByDefault(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	url, p := f.httpsPrefix+"shop.git", newPod(t, f.buildHTTPSSecret())
	p.runClone(url, "--lfs=false")
	proxy := p.startGitProxy(url)
	expectContains(t, p.runAsAgent("git fetch; cat data.bin"), "version https://git-lfs")
	p.expectFailure("git push origin HEAD:qwen/a", "remote: this workspace may not push", "spec.git.pushBranches")
	p.expectFailure("echo new >new.bin && git add new.bin && git commit -qm new && git lfs push origin main", "spec.git.pushBranches")

	proxy.killProcess()
	p.startGitProxy(url, "--git-push-branch=qwen/*")
	p.expectFailure("git push -o merge_request.auto_merge origin HEAD:qwen/a", "admits no push options")
	p.expectFailure("GIT_CONFIG_SYSTEM=/dev/null git ls-remote $(git remote get-url origin)", "requires the placeholder")
}

func TestSecretWorksInEachFormAndIsReadOnEachUse(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	for url, secret := range map[string]map[string]string{
		f.httpsPrefix + "nested.git":  {"token": toWindowsText(forgePassword + "\n"), "ca.crt": toWindowsText(f.certificate)},
		f.sshPrefix + "nested.git":    {"ssh-privatekey": strings.TrimSpace(f.privateKey), "known_hosts": f.knownHosts},
		f.sshPrefix + "nested.git/":   {"identity": toWindowsText(f.privateKey), "known_hosts": toWindowsText(f.knownHosts)},
		f.httpsPrefix + "renamed.git": f.buildHTTPSSecret(),
		f.httpsPrefix + "moved.git":   f.buildHTTPSSecret(),
		strings.Replace(f.httpsPrefix, "://", "://"+urlToken+"@", 1) + "nested.git": {"ca.crt": f.certificate},
	} {
		p := newPod(t, secret)
		p.runClone(url)
		testutil.RequireNoError(t, os.RemoveAll(p.secretDir))
		p.startGitProxy(url)
		p.expectFailure("git fetch", "spec.")
		p.writeSecret(secret)
		testutil.ExpectEqual(t, url, p.runAsAgent("git fetch -q; cat README"), "nested")
		p.expectNoSecretReachesAgent()
	}
}

func TestURLThatOnlySharesPrefixIsAccessedDirectlyWithoutCredential(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	p := newPod(t, f.buildHTTPSSecret())
	p.agentEnv = append(p.agentEnv, "GIT_SSL_CAINFO="+filepath.Join(p.secretDir, "ca.crt"))
	proxy := p.startGitProxy(f.httpsPrefix + "shop")
	p.expectFailure("git ls-remote "+f.httpsPrefix+"shop-private.git", "could not read Username for '"+f.server.URL)
	proxy.killProcess()

	publicPrefix := f.storage.URL + "/" + forgeUser + "/"
	p.startGitProxy(publicPrefix + "shop")
	expectContains(t, p.runAsAgent("git ls-remote "+publicPrefix+"shop-private.git"), "refs/heads/main")
}

func TestSubmoduleOnAnotherHostGetsNoCredential(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	f.runAsDeveloper(t, "git clone -q ${FORGE}nested.git .; git submodule -q add "+f.storage.URL+"/"+forgeUser+"/shop-private.git public; git commit -qm public; git push -q")
	p := newPod(t, f.buildHTTPSSecret())
	p.env = []string{"SSL_CERT_FILE=" + filepath.Join(p.secretDir, "ca.crt"), "GIT_SSL_CAINFO=" + filepath.Join(p.secretDir, "ca.crt")}
	p.runClone(f.httpsPrefix + "nested.git")
	p.startGitProxy(f.httpsPrefix + "nested.git")
	testutil.ExpectEqual(t, "submodule", p.runAsAgent("git -C public fetch -q; cat public/README"), "shop-private")
}

func TestExistingCheckoutGetsSubmoduleListFromServer(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	url, p := strings.Replace(f.httpsPrefix, "://", "://"+forgeUser+"@", 1)+"shop.git", newPod(t, f.buildHTTPSSecret())
	// In a pod, qwend install has removed the user from origin.
	f.runAsDeveloper(t, "git clone -q ${FORGE}shop.git "+p.checkoutDir+"; cd "+p.checkoutDir+`
		git config -f .gitmodules submodule.private.path private; git config -f .gitmodules submodule.private.url ../shop-private.git`)
	p.runClone(url)
	p.startGitProxy(url)
	testutil.ExpectEqual(t, "submodule", p.runAsAgent("git fetch -q; git submodule -q update --init --recursive lib; cat lib/nested/README"), "nested")
	p.expectFailure("GIT_SSL_NO_VERIFY=1 git ls-remote "+f.httpsPrefix+"shop-private.git", "could not read Username")
}

func TestLFSResponseHoldsNoCredential(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	for url, secret := range map[string]map[string]string{f.httpsPrefix + "shop.git": f.buildHTTPSSecret(), f.sshPrefix + "shop.git": f.buildSSHSecret()} {
		p := newPod(t, secret)
		p.runClone(url, "--lfs=false", "--submodules=false")
		p.startGitProxy(url)
		trace := p.runAsAgent("GIT_CURL_VERBOSE=1 GIT_TRACE=1 LFS_DEBUG_HTTP=1 git lfs pull 2>&1; cksum <data.bin")
		expectContains(t, trace, `"actions"`, lfsChecksum)
		if strings.Contains(trace, "sesame") || strings.Contains(trace, base64.StdEncoding.EncodeToString([]byte(forgeUser+":"+forgePassword))) {
			t.Errorf("git-lfs saw a credential:\n%s", trace)
		}
	}
}

func TestImageWithoutGitLFSCorruptsNothing(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	f.runAsDeveloper(t, `git clone -q ${FORGE}shop.git .; git update-index --add --cacheinfo 100644,$(echo raw | git hash-object -w --stdin),raw.bin
		git commit -qm raw; git push -q`)
	url, p := f.httpsPrefix+"shop.git", newPod(t, f.buildHTTPSSecret())
	p.runClone(url)
	p.startGitProxy(url, "--git-push-branch=qwen/*")
	pathWithoutLFS := buildPathWithoutLFS(t)
	p.agentEnv = append(p.agentEnv, pathWithoutLFS)

	testutil.ExpectEqual(t, "changed files and sizes", p.runAsAgent(`git checkout -qb qwen/a; touch data.bin raw.bin; cp data.bin copy.bin; echo edit >README
		git add -A; git commit -qm edit; git push -q origin HEAD; git show --format= --name-only
		git cat-file -s HEAD:copy.bin; rm data.bin; git checkout -q data.bin; cksum <data.bin`), "README\ncopy.bin\n131\n"+lfsChecksum)
	p.expectFailure("echo changed >data.bin && git add -A", "data.bin is a new or changed Git LFS file, and git-lfs is not installed")

	for path, expected := range map[string]bool{pathWithoutLFS: true, "PATH=" + os.Getenv("PATH"): false} {
		daemon := testdaemon.Start(t, testdaemon.Options{Workspace: p.checkoutDir, Env: []string{path}})
		response := testutil.Must(http.Get(daemon.AdminURL + "/activity"))
		testutil.ExpectEqual(t, path, strings.Contains(string(testutil.Must(io.ReadAll(response.Body))), `"gitLFSMissing":true`), expected)
		testutil.RequireNoError(t, response.Body.Close())
	}
}

func TestCheckoutWithLFSHooksWorksInImageWithoutGitLFS(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	url, p := f.httpsPrefix+"shop.git", newPod(t, f.buildHTTPSSecret())
	f.runAsDeveloper(t, "git clone -q "+url+" "+p.checkoutDir+"; echo '# edited' >>"+p.checkoutDir+"/.git/hooks/post-merge")
	proxy, pathWithoutLFS := p.startGitProxy(url, "--git-push-branch=qwen/*"), buildPathWithoutLFS(t)
	p.agentEnv = append(p.agentEnv, pathWithoutLFS)
	p.expectFailure("git push origin HEAD:qwen/a", "git-lfs")

	testdaemon.Start(t, testdaemon.Options{
		Workspace: p.checkoutDir, Env: []string{pathWithoutLFS}, Flags: []string{"--credential-proxy-dir", p.sharedDir, "--model-port", proxy.port},
	})
	testutil.ExpectEqual(t, "remaining hooks", p.runAsAgent("git checkout -qb qwen/a; git push -q origin HEAD; ls .git/hooks | grep -v sample"), "post-merge")
}

func TestFailedCloneNamesOnlyTheRelevantSetting(t *testing.T) {
	f, other := startMockForgeWithRepositories(t), startMockForge(t)
	f.runAsDeveloper(t, `git clone -q ${FORGE}nested.git .
		git checkout -qb bad-lfs; echo '*.bin filter=lfs' >.gitattributes; echo lost >lost.bin; git add -A; git commit -qm lfs; git push -q --no-verify origin HEAD
		git checkout -qb bad-submodule main; git submodule -q add ../lib.git; git config -f .gitmodules submodule.lib.url git@other.test:lib.git
		git commit -qam submodule; git push -q origin HEAD`)
	type secret = map[string]string
	httpsURL, sshURL, companyProxy := f.httpsPrefix+"nested.git", f.sshPrefix+"nested.git", startCompanyProxy(t)
	wrongHostKey := strings.Fields(f.knownHosts)[0] + " " + strings.Join(strings.Fields(other.knownHosts)[1:3], " ")
	settingPattern := regexp.MustCompile(`spec\.\w+\.\w+`)
	for _, testCase := range []struct {
		url, ref, proxyURL string
		secret             secret
		setting, cause     string
	}{
		{url: httpsURL, secret: secret{"token": "wrong-sesame", "ca.crt": f.certificate}, setting: "spec.git.secretRef", cause: "401"},
		{url: httpsURL, secret: secret{"ca.crt": f.certificate}, setting: "spec.git.secretRef", cause: "`password` or `token`"},
		{url: httpsURL, secret: secret{"token": "open\nsesame"}, setting: "spec.git.secretRef", cause: "more than one line"},
		{url: httpsURL, secret: secret{"ca.crt": "sesame"}, setting: "spec.git.secretRef", cause: "no PEM certificate"},
		{url: httpsURL + "?private_token=sesame", setting: "spec.network.caBundleRef", cause: "unknown authority"},
		{url: f.httpsPrefix + "missing.git", secret: f.buildHTTPSSecret(), setting: "spec.git.url", cause: "404"},
		{url: httpsURL, ref: "bad-lfs", secret: f.buildHTTPSSecret(), setting: "spec.git.lfs", cause: "no such object"},
		{url: httpsURL, ref: "bad-submodule", secret: f.buildHTTPSSecret(), setting: "spec.git.submodules", cause: "needs an SSH key"},
		{url: "http://127.0.0.1:1/r.git", cause: "connection refused"},
		{url: "https://" + companyHost + "/r.git", proxyURL: "http://127.0.0.1:1", setting: "spec.network.proxy", cause: "connection refused"},
		{url: "https://other.test/r.git", proxyURL: companyProxy, setting: "spec.network.proxy", cause: "407"},
		{url: "git@other.test:r.git", proxyURL: companyProxy, secret: f.buildSSHSecret(), setting: "spec.network.proxy", cause: "407"},
		{url: sshURL, secret: secret{"identity": f.privateKey}, setting: "spec.git.secretRef", cause: "known_hosts"},
		{url: sshURL, secret: secret{"identity": "sesame", "known_hosts": f.knownHosts}, setting: "spec.git.secretRef", cause: "parsing the SSH private key"},
		{url: sshURL, secret: secret{"identity": other.privateKey, "known_hosts": f.knownHosts}, setting: "spec.git.secretRef", cause: "rejected the SSH key"},
		{url: sshURL, secret: secret{"identity": f.privateKey, "known_hosts": other.knownHosts}, cause: "known_hosts has no entry"},
		{url: sshURL, secret: secret{"identity": f.privateKey, "known_hosts": wrongHostKey}, cause: "differs from its entry in known_hosts"},
		{url: f.sshPrefix + "missing.git", secret: f.buildSSHSecret(), setting: "spec.git.secretRef", cause: "does not appear to be a git repository"},
	} {
		p := newPod(t, testCase.secret)
		p.env = []string{"HTTPS_PROXY=" + testCase.proxyURL}
		output, err := p.tryClone(testCase.url, "--ref", testCase.ref)
		expectContains(t, output, testCase.cause)
		if err == nil || strings.Contains(output, "sesame") || strings.Join(settingPattern.FindAllString(output, -1), " ") != testCase.setting {
			t.Errorf("expected an error that names only %q, and no secret: %v\n%s", testCase.setting, err, output)
		}
		testutil.ExpectEqual(t, "entry count after "+testCase.cause, len(testutil.Must(os.ReadDir(p.checkoutDir))), 0)
	}
}

func TestDaemonOutsideClusterProxiesGitInProcess(t *testing.T) {
	f := startMockForgeWithRepositories(t)
	url, p := f.sshPrefix+"nested.git", newPod(t, f.buildSSHSecret())
	p.runClone(url)
	for flag, expected := range map[string]string{"--web": "* [new branch]", "--git-push-branch=qwen/*": "[remote rejected]", "--git-allow-push=false": "may not push"} {
		resultPath := filepath.Join(t.TempDir(), "result")
		daemon := testdaemon.NewFixture(t, testdaemon.Options{
			Workspace: p.checkoutDir, Flags: []string{"--git-url", url, "--git-credentials", p.secretDir, flag},
			Agent: []string{"sh", "-c", `git -C "$2" push origin HEAD:refs/heads/copy$$ >"$1" 2>&1; exec "$0"`, testdaemon.BuildFakeAgent(t), resultPath, p.checkoutDir},
		})
		daemon.CreateSession()
		expectContains(t, string(testutil.Must(os.ReadFile(resultPath))), expected)
	}
}
