//go:build bench && linux

package bench

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/gitproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// gitComparison collects, by row, the durations in µs of a feature and of the git commands with the same effect.
type gitComparison struct {
	rowNames             []string
	ownTimes, plainTimes map[string][]float64
}

func newGitComparison() *gitComparison {
	return &gitComparison{ownTimes: map[string][]float64{}, plainTimes: map[string][]float64{}}
}

func (c *gitComparison) measurePair(rowName string, runOwn, runPlain func()) {
	if c.ownTimes[rowName] == nil {
		c.rowNames = append(c.rowNames, rowName)
	}
	c.ownTimes[rowName] = append(c.ownTimes[rowName], measureWallTime(1, runOwn))
	c.plainTimes[rowName] = append(c.plainTimes[rowName], measureWallTime(1, runPlain))
}

func (c *gitComparison) printTable() {
	fmt.Print("\n| Operation | qwend | git | Ratio |\n|---|--:|--:|--:|\n")
	for _, name := range c.rowNames {
		own, plain := computeQuantile(c.ownTimes[name], 0.5), computeQuantile(c.plainTimes[name], 0.5)
		fmt.Printf("| %s | %s ms | %s ms | %.2f |\n", name, formatNumber(own/1000), formatNumber(plain/1000), own/plain)
	}
}

// TestChangesAgainstGit compares diff, undo and push with git in a second clone, for a turn that edits few or many files.
func TestChangesAgainstGit(t *testing.T) {
	comparison := newGitComparison()
	for _, editedCount := range []int{1, scaleForShortRun(2000)} {
		t.Run(fmt.Sprint(editedCount), func(t *testing.T) {
			testutil.RequireNoError(t, recoverError(func() { measureChanges(t, comparison, editedCount) }))
		})
	}
	comparison.printTable()
}

func measureChanges(t *testing.T, comparison *gitComparison, editedCount int) {
	source := createCheckout(t, scaleForShortRun(4000))
	createClone := func() string {
		dir := t.TempDir()
		testgit.RunScript(t, dir, "git clone -q --bare "+source+" origin.git; git clone -q -c user.name=a -c user.email=a@example.com -c gc.auto=0 origin.git clone; git -C origin.git config receive.autogc false")
		return filepath.Join(dir, "clone")
	}
	workspace, plain := createClone(), createClone()
	daemon := newCheckpointClient(t, qwend, workspace)
	editFiles := func(dir, label string) {
		for _, path := range testutil.Must(filepath.Glob(filepath.Join(dir, "*/*/*.go")))[:editedCount] {
			panicOnError(os.WriteFile(path, fmt.Appendln(nil, label, filepath.Base(path)), 0o600))
		}
	}
	measure := func(name, method, path, body, expectedText, script string) {
		comparison.measurePair(fmt.Sprintf("%s, %d edited", name, editedCount), func() {
			if response := testutil.Must(fetchBody(t.Context(), method, daemon.server.url+path, body)); !bytes.Contains(response, []byte(expectedText)) {
				panic(fmt.Sprintf("the response of %s lacks %s: %.200s", path, expectedText, response))
			}
		}, func() { testgit.RunScript(t, plain, script) })
	}
	fileCountMember := fmt.Sprintf(`"fileCount":%d,`, editedCount)
	for round := range getRoundCount() {
		editFiles(plain, fmt.Sprint("undone ", round))
		daemon.timeTurn(func() { editFiles(workspace, fmt.Sprint("undone ", round)) })
		measure("Diff of the workspace", http.MethodGet, "/workspace/diff?format=patch", "", `"output"`, "git add -N .; git diff origin/HEAD")
		measure("Diff of a turn", http.MethodGet, "/workspace/turns/diff?format=patch", "", `"output"`, "git diff")
		measure("Undo", http.MethodPost, "/workspace/undo", "{}", fileCountMember, "git restore .")
		editFiles(plain, fmt.Sprint("pushed ", round))
		editFiles(workspace, fmt.Sprint("pushed ", round))
		measure("Push", http.MethodPost, "/workspace/push", `{"branch":"work"}`, `"updated"`, "git add -A; git commit -qm work; git push -q origin HEAD:refs/heads/work")
	}
}

// TestGitProxyAgainstDirectAccess compares git through the credential proxy with git on the same HTTP server directly.
func TestGitProxyAgainstDirectAccess(t *testing.T) {
	comparison := newGitComparison()
	for _, mebibytes := range []int{1, scaleForShortRun(100)} {
		source := t.TempDir()
		testgit.RunScript(t, source, fmt.Sprintf("git init -q; head -c %dM /dev/urandom | split -b 256K; git add -A; git -c core.compression=0 commit -qm initial; git -c core.compression=0 repack -adq --window=0", mebibytes))
		server := httptest.NewServer(&cgi.Handler{
			Path: testutil.Must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + source, "GIT_HTTP_EXPORT_ALL=1"},
		})
		t.Cleanup(server.Close)
		url, configPath := server.URL+"/.git", filepath.Join(t.TempDir(), "gitconfig")
		testutil.Must(credentialproxy.Start(t.Context(), credentialproxy.Config{
			Endpoint: credentialproxy.Endpoint{Placeholder: credentialproxy.NewPlaceholder()}, GitConfigPath: configPath, Log: slog.Default(),
			Git: testutil.Must(gitproxy.NewHandler(gitproxy.Config{URL: url, OnError: func(message string) { t.Error(message) }})),
		}))
		proxiedEnv := "GIT_CONFIG_GLOBAL=" + configPath + " "
		if testgit.RunScript(t, source, proxiedEnv+"git ls-remote --get-url "+url) == url+"\n" {
			t.Fatalf("%s does not redirect %s to the proxy", configPath, url)
		}
		for range getRoundCount() {
			proxied, direct := t.TempDir(), t.TempDir()
			measure := func(name, command string) {
				comparison.measurePair(fmt.Sprintf("%s, %d MiB", name, mebibytes),
					func() { testgit.RunScript(t, proxied, proxiedEnv+command) }, func() { testgit.RunScript(t, direct, command) })
			}
			measure("Clone", "git clone -q --no-checkout "+url+" .")
			measure("Fetch with no new commit", "git fetch -q")
		}
	}
	comparison.printTable()
}
