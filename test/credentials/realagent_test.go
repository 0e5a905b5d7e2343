//go:build conformance

package credentials

import (
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func buildRealAgentOptions(p *pod) testdaemon.Options {
	return testdaemon.Options{
		Agent: []string{}, Workspace: p.checkoutDir, Flags: []string{"--approval-mode=yolo", "--initialize-timeout-ms=120000"},
		Env: []string{"GIT_CONFIG_SYSTEM=" + filepath.Join(p.sharedDir, "gitconfig"), "XDG_CACHE_HOME=" + testutil.Must(filepath.Abs("../../bin/test/cache"))},
	}
}

func TestRealAgentUsesEachProtocolThroughSeparateProxy(t *testing.T) {
	for _, testCase := range []struct{ protocol, basePath, keyHeader string }{
		{"OpenAI", "/v1", "Authorization"}, {"Anthropic", "", "X-Api-Key"}, {"Gemini", "", "X-Goog-Api-Key"},
	} {
		t.Run(testCase.protocol, func(t *testing.T) {
			p := startModelPod(t, testCase.protocol, testCase.basePath)
			daemon := p.startDaemon(t, buildRealAgentOptions(p.pod))
			sessionID := daemon.CreateSession().SessionID
			submitPrompt(daemon, sessionID, "@shell echo matches=$(env | grep -c sesam[e])")
			expectContains(t, waitForLoggedText(daemon, sessionID, "turn_complete"), "tool said: ", "matches=0")
			expectContains(t, p.model.Requests()[0].Header.Get(testCase.keyHeader), modelKey)

			submitPrompt(daemon, sessionID, "@fail 403")
			log := waitForLoggedText(daemon, sessionID, "turn_error")
			// The notice, and the error of the turn.
			testutil.ExpectEqual(t, "mentions of the cause", strings.Count(log, `answered HTTP 403 Forbidden: scripted failure"`), 2)
			testutil.ExpectEqual(t, "the log has a generic error", strings.Contains(log, "Internal error"), false)
		})
	}
}

func TestRealAgentCommitsAndPushes(t *testing.T) {
	p, f := startModelPod(t, "OpenAI", "/v1"), startMockForge(t)
	f.createRepositories(t)
	url := f.sshPrefix + "shop.git"
	p.writeSecret(f.buildSSHSecret())
	p.runClone(url)
	p.proxy.killProcess()
	p.proxy = p.startGitProxy(url, append(p.modelFlags, "--git-push-branch=qwen/*")...)
	daemon := p.startDaemon(t, buildRealAgentOptions(p.pod))
	sessionID := daemon.CreateSession().SessionID
	submitPrompt(daemon, sessionID, "@shell echo edited >data.bin && git commit -qam edit && git push origin HEAD:qwen/edit && git push origin HEAD:main")
	expectContains(t, waitForLoggedText(daemon, sessionID, "turn_complete"), "[remote rejected]", "spec.git.pushBranches")
	testutil.ExpectEqual(t, "the pushed file", f.runAsDeveloper(t, "git clone -q -b qwen/edit ${FORGE}shop.git .; git lfs ls-files -n; cat data.bin"), "data.bin\nedited")
}
