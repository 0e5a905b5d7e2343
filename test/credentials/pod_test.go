package credentials

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// pod holds the directories of a workspace's pod, and runs its containers as processes.
type pod struct {
	t                                                testing.TB
	qwend                                            string
	sharedDir, proxyStateDir, secretDir, checkoutDir string
	// env is added to every container's environment.
	env []string
	// agentEnv is added to the environment of the agent's commands.
	agentEnv []string
}

// newPod runs qwend install. secret holds the keys of the git Secret.
func newPod(t testing.TB, secret map[string]string) *pod {
	p := &pod{
		t: t, qwend: testdaemon.BuildDaemon(t), sharedDir: filepath.Join(t.TempDir(), "it's 100% shared"),
		proxyStateDir: t.TempDir(), secretDir: t.TempDir(), checkoutDir: t.TempDir(),
	}
	p.writeSecret(secret)
	p.agentEnv = []string{"HOME=" + t.TempDir(), "GIT_CONFIG_SYSTEM=" + filepath.Join(p.sharedDir, "gitconfig")}
	if output, err := p.newCommand("install", p.sharedDir).CombinedOutput(); err != nil {
		t.Fatalf("qwend install: %v\n%s", err, output)
	}
	return p
}

func (p *pod) writeSecret(secret map[string]string) {
	for key, value := range secret {
		testutil.WriteFile(p.t, filepath.Join(p.secretDir, key), value)
	}
}

func (p *pod) newCommand(args ...string) *exec.Cmd {
	command := exec.Command(p.qwend, args...)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.t.TempDir()}, p.env...)
	return command
}

// tryClone returns the output of qwend clone.
func (p *pod) tryClone(url string, flags ...string) (string, error) {
	output, err := p.newCommand(append([]string{
		"clone", "--url", url, "--dir", p.checkoutDir, "--credentials", p.secretDir, "--proxy-state-dir", p.proxyStateDir,
	}, flags...)...).CombinedOutput()
	return string(output), err
}

func (p *pod) runClone(url string, flags ...string) {
	p.t.Helper()
	if output, err := p.tryClone(url, flags...); err != nil || strings.Contains(output, "warning") {
		p.t.Fatalf("qwend clone: %v\n%s", err, output)
	}
}

// proxyProcess is a running qwend proxy.
type proxyProcess struct {
	*exec.Cmd
	port   string
	exited chan struct{}
}

var listeningPattern = regexp.MustCompile(`listening.*127\.0\.0\.1:(\d+)`)

// startProxy returns once qwend proxy listens. The process ends with the test.
func (p *pod) startProxy(flags ...string) *proxyProcess {
	p.t.Helper()
	proxy := &proxyProcess{exited: make(chan struct{})}
	proxy.Cmd = p.newCommand(append([]string{"proxy", "--port=0", "--shared-dir", p.sharedDir, "--state-dir", p.proxyStateDir}, flags...)...)
	stderr := bufio.NewReader(testutil.Must(proxy.StderrPipe()))
	testutil.RequireNoError(p.t, proxy.Start())
	firstLine, _ := stderr.ReadString('\n')
	go func() {
		defer close(proxy.exited)
		var log bytes.Buffer
		if _, _ = log.ReadFrom(stderr); strings.Contains(log.String(), "sesame") {
			p.t.Errorf("the proxy logged a secret:\n%s", &log)
		}
		_ = proxy.Wait()
	}()
	p.t.Cleanup(proxy.killProcess)
	match := listeningPattern.FindStringSubmatch(firstLine)
	if match == nil {
		p.t.Fatalf("qwend proxy: %s", firstLine)
	}
	proxy.port = match[1]
	return proxy
}

func (p *pod) startGitProxy(url string, flags ...string) *proxyProcess {
	p.t.Helper()
	return p.startProxy(append([]string{"--git-url", url, "--git-credentials", p.secretDir}, flags...)...)
}

func (p *proxyProcess) killProcess() {
	_ = p.Process.Kill()
	<-p.exited
}

func (p *proxyProcess) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// runAsAgent runs script in the checkout with the agent's environment, and returns its standard output.
func (p *pod) runAsAgent(script string) string {
	p.t.Helper()
	return runScript(p.t, p.checkoutDir, script, slices.Concat(p.env, p.agentEnv)...)
}

// expectFailure checks that script, run as the agent, fails and prints each of expectedTexts.
func (p *pod) expectFailure(script string, expectedTexts ...string) {
	p.t.Helper()
	expectContains(p.t, p.runAsAgent("exec 2>&1; if "+script+"; then exit 1; fi"), expectedTexts...)
}

// expectNoSecretReachesAgent searches the files that the agent's container mounts.
func (p *pod) expectNoSecretReachesAgent() {
	p.t.Helper()
	if files := runScript(p.t, p.checkoutDir, `grep -rlE --exclude=qwend 'sesame|PRIVATE KEY' . "$SHARED" || true`, "SHARED="+p.sharedDir); files != "" {
		p.t.Errorf("these files hold a secret:\n%s", files)
	}
}

func runScript(t testing.TB, dir, script string, env ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	shell := exec.CommandContext(testutil.NewContext(t, 3*testutil.Timeout), "sh", "-ec", script)
	shell.Stderr, shell.WaitDelay = &stderr, testutil.Timeout
	shell.Dir, shell.Env = dir, append([]string{"PATH=" + os.Getenv("PATH"), "GIT_TERMINAL_PROMPT=0"}, env...)
	output, err := shell.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

func expectContains(t testing.TB, actual string, expectedTexts ...string) {
	t.Helper()
	for _, expected := range expectedTexts {
		if !strings.Contains(actual, expected) {
			t.Errorf("expected %q in:\n%s", expected, actual)
		}
	}
}

// buildPathWithoutLFS returns a PATH variable with git and the shell's tools, but without git-lfs.
func buildPathWithoutLFS(t testing.TB) string {
	dir := t.TempDir()
	for _, name := range strings.Fields("git sh sed basename uname cat cksum cp grep ls rm touch wc") {
		testutil.RequireNoError(t, os.Symlink(testutil.Must(exec.LookPath(name)), filepath.Join(dir, name)))
	}
	return "PATH=" + dir
}
