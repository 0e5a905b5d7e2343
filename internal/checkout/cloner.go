package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/gitproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
	"qwenworkspace.dev/qwen-workspaces/internal/gitconfig"
	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

// cloner runs git through an in-process credential proxy. So the clone obeys
// the same rules as the agent's fetches, git holds no credential, and a
// network failure is classified from a Go error instead of git's text.
type cloner struct {
	proxy      *gitproxy.Handler
	server     *credentialproxy.Server
	config     gitconfig.Config
	proxyError atomic.Pointer[string] // The proxy's last error during the current git command.
	close      func()
}

func startCloner(ctx context.Context, clone Clone) (*cloner, error) {
	c := new(cloner)
	var err error
	c.proxy, err = gitproxy.NewHandler(gitproxy.Config{
		URL: clone.URL, CredentialsDir: clone.CredentialsDir, AllowedURLPrefixes: clone.AllowedURLPrefixes,
		OnError: func(message string) { c.proxyError.Store(&message) },
	})
	if err != nil {
		return nil, err
	}
	hooksDir, err := os.MkdirTemp("", "qwend-hooks-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	c.close = func() {
		cancel()
		_ = os.RemoveAll(hooksDir)
	}
	c.server, err = credentialproxy.Start(ctx, credentialproxy.Config{
		Endpoint: credentialproxy.Endpoint{Placeholder: credentialproxy.NewPlaceholder()},
		Git:      c.proxy, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		c.close()
		return nil, err
	}
	c.config = buildCloneConfig(c.proxy.Origin().Scheme, hooksDir, clone.LFS && IsLFSInstalled(os.Getenv("PATH")))
	return c, nil
}

func buildCloneConfig(originScheme, hooksDir string, downloadLFS bool) (config gitconfig.Config) {
	config.Add("advice.detachedHead", "false")
	// Fail after a stall of two minutes, or the pod would never start.
	config.Add("http.lowSpeedLimit", "1")
	config.Add("http.lowSpeedTime", "120")
	// The proxy turns HTTPS and SSH into HTTP. Only a local repository may have local submodules.
	config.Add("protocol.allow", "never")
	config.Add("protocol.http.allow", "always")
	config.Add("protocol.https.allow", "always") // For a redirect by the proxy.
	config.Add("protocol.git.allow", "always")
	if originScheme == "file" {
		config.Add("protocol.file.allow", "always")
	}
	// git-lfs installs hooks whenever it runs, and they fail in an image without git-lfs.
	config.Add("core.hooksPath", hooksDir)
	filterProcess := ""
	if downloadLFS {
		filterProcess = lfsProgram + " filter-process"
	}
	config.Add("filter.lfs.process", filterProcess)
	config.Add("filter.lfs.required", fmt.Sprint(downloadLFS))
	config.Add("filter.lfs.smudge", "")
	config.Add("filter.lfs.clean", "")
	return config
}

// cloneRef clones the repository into dir with cloneOptions, and checks out ref.
func (c *cloner) cloneRef(ctx context.Context, dir, ref string, cloneOptions []string) error {
	ref = strings.TrimSpace(ref)
	if strings.HasPrefix(ref, "-") || strings.HasPrefix(ref, "+") || strings.ContainsAny(ref, " \t\r\n:*?[\\^~") || strings.Contains(ref, "@{") {
		return fmt.Errorf("spec.git.ref %q is not the name of a branch, tag or commit", ref)
	}
	if ref != "" {
		cloneOptions = append(cloneOptions, "--no-checkout")
	}
	if err := c.runGit(ctx, "/", slices.Concat([]string{"clone", "--quiet"}, cloneOptions, []string{"--", c.proxy.Origin().String(), dir})...); err != nil || ref == "" {
		return err
	}
	branch := strings.TrimPrefix(ref, "refs/heads/")
	if c.runGit(ctx, dir, "show-ref", "--verify", "--quiet", "refs/remotes/origin/"+branch) == nil && branch != "HEAD" {
		return c.runGit(ctx, dir, "checkout", "--quiet", "--force", "--track", "-B", branch, "refs/remotes/origin/"+branch, "--")
	}
	if c.runGit(ctx, dir, "rev-parse", "--verify", "--quiet", ref+"^{commit}") != nil {
		// The ref of a pull request, or a commit that is on no branch.
		if err := c.runGit(ctx, dir, "fetch", "--quiet", "origin", ref); err != nil {
			return addAdvice(err, "Check spec.git.ref.")
		}
		ref = "FETCH_HEAD"
	}
	return c.runGit(ctx, dir, "checkout", "--quiet", "--force", "--detach", ref, "--")
}

// cloneSubmodules clones the submodules of the checkout in dir, recursively,
// and returns the URLs of those that are on the repository's server.
func (c *cloner) cloneSubmodules(ctx context.Context, dir string) (admittedURLs []string, err error) {
	if _, err := os.Lstat(filepath.Join(dir, ".gitmodules")); err != nil {
		return nil, nil
	}
	const advice = "To clone without submodules, set spec.git.submodules to false."
	// Git resolves the relative URLs. With submodule.active, it skips a gitlink that .gitmodules does not declare.
	if err := c.runGit(ctx, dir, "-c", "submodule.active=.", "submodule", "--quiet", "init"); err != nil {
		return nil, addAdvice(err, advice)
	}
	entries, _ := c.readGitOutput(ctx, dir, "config", "--local", "--null", "--get-regexp", `^submodule\..*\.url$`) // No match is an error.
	var paths []string
	for _, entry := range entries {
		key, submoduleURL, _ := strings.Cut(entry, "\n")
		if c.proxy.AdmitSubmodule(submoduleURL) {
			admittedURLs = append(admittedURLs, submoduleURL)
		} else {
			c.proxy.AdmitAnonymous(submoduleURL)
		}
		path, err := c.readGitOutput(ctx, dir, "config", "--file", ".gitmodules", "--null", "--get", strings.TrimSuffix(key, "url")+"path")
		if err != nil {
			return nil, addAdvice(err, advice)
		}
		paths = append(paths, path...)
	}
	for _, path := range paths {
		if err := c.runGit(ctx, dir, "--literal-pathspecs", "submodule", "--quiet", "update", "--", path); err != nil {
			return nil, addAdvice(fmt.Errorf("submodule %s: %w", path, err), advice)
		}
		nestedURLs, err := c.cloneSubmodules(ctx, filepath.Join(dir, path))
		if err != nil {
			return nil, err
		}
		admittedURLs = append(admittedURLs, nestedURLs...)
	}
	return admittedURLs, nil
}

func (c *cloner) runGit(ctx context.Context, dir string, args ...string) error {
	_, err := c.readGitOutput(ctx, dir, args...)
	return err
}

// readGitOutput runs git in dir, and returns the NUL-terminated records of its output.
func (c *cloner) readGitOutput(ctx context.Context, dir string, args ...string) ([]string, error) {
	config := slices.Concat(c.config, c.server.BuildGitConfig())
	var stderr bytes.Buffer
	git := exec.CommandContext(ctx, "git", args...)
	git.Dir, git.Stderr = dir, &stderr
	git.Env = slices.Concat(os.Environ(), config.BuildEnv(), credentialproxy.BuildNoProxyEnv(),
		[]string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_TERMINAL_PROMPT=0", "LC_ALL=C"})
	c.proxyError.Store(nil)
	stdout, err := git.Output()
	if err == nil {
		return strings.FieldsFunc(string(stdout), func(r rune) bool { return r == 0 }), nil
	}
	if _, isExit := errors.AsType[*exec.ExitError](err); isExit {
		err = c.describeGitFailure(strings.TrimSpace(stderr.String()))
	}
	return nil, err
}

// gitProtocolFailurePattern matches the address that a git:// connection, which bypasses the proxy, did not reach.
var gitProtocolFailurePattern = lazyregexp.New(`\[\d+: ([0-9a-f.:]+)\]: errno=`)

// describeGitFailure prefers the proxy's error to stderr, which describes only the loopback connection.
func (c *cloner) describeGitFailure(stderr string) error {
	err := fmt.Errorf("git failed:\n%s", stderr)
	if message := c.proxyError.Load(); message != nil {
		err = errors.New(*message)
	}
	if strings.Contains(stderr, "transport 'ssh' not allowed") {
		err = errors.New("its URL needs an SSH key, and the git credentials are sent only to the host of the workspace's repository")
	}
	if match := gitProtocolFailurePattern().FindStringSubmatch(stderr); match != nil {
		ip, _ := netip.ParseAddr(match[1])
		if advice := upstream.GetAdviceForAddress(ip); advice == upstream.AdviceAllowPrivate {
			return addAdvice(err, advice)
		}
	}
	if strings.Contains(stderr, "smudge filter lfs failed") {
		return addAdvice(err, "To clone without the LFS files, set spec.git.lfs to false.")
	}
	return err
}

// addAdvice appends advice to err as its last line, unless err already names a setting.
func addAdvice(err error, advice string) error {
	if strings.Contains(err.Error(), "spec.git.") || strings.Contains(err.Error(), "spec.network.") || strings.Contains(err.Error(), "known_hosts") {
		return err
	}
	return fmt.Errorf("%w\n%s", err, advice)
}
