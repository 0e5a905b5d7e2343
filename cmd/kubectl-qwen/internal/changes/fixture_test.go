package changes

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// TestMain removes git-lfs from the PATH of the code under test. A test adds it to one side with installLFS.
func TestMain(m *testing.M) {
	binDir := testutil.Must(os.MkdirTemp("", "bin"))
	defer os.RemoveAll(binDir)
	for _, program := range []string{"git", "go", "sh"} {
		testutil.Must(0, os.Symlink(testutil.Must(exec.LookPath(program)), filepath.Join(binDir, program)))
	}
	os.Setenv("PATH", binDir)
	testgit.IsolateConfig()
	m.Run()
}

// fixture is a repository "origin" with two clones: "remote" is the workspace's, and "local" the user's.
type fixture struct {
	*testing.T
	rootDir   string
	workspace Workspace
	warnings  strings.Builder
}

func newFixture(t *testing.T) *fixture {
	f := newEmptyFixture(t)
	f.runScript(".", `git init -q -b main origin && cd origin
		seq 1 30 > lines; seq 100 140 > moved; echo gone > gone; echo run > tool; printf 'a\0b' > image; echo '*.log' > .gitignore
		git add . && git commit -qm first && git tag v1
		cd .. && git clone -q origin remote && git clone -q origin local`)
	return f
}

func newEmptyFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, rootDir: t.TempDir()}
	daemonPath := testdaemon.BuildDaemon(t)
	f.workspace.OnWarning = func(message string) { fmt.Fprintln(&f.warnings, message) }
	f.workspace.WriteSnapshot = func(ctx context.Context, options snapshot.Options, stdout io.Writer) error {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, daemonPath, BuildSnapshotArgs(options)...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(f.rootDir, "remote"), stdout, &stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%w: %s", err, &stderr)
		}
		return nil
	}
	return f
}

// runScript runs script in dir, and returns its output. The script can call `edit SED-SCRIPT FILE`.
func (f *fixture) runScript(dir, script string) string {
	f.Helper()
	return testgit.RunScript(f, filepath.Join(f.rootDir, dir), script)
}

func (f *fixture) readFiles(dir string, includeGitDirs bool) map[string]string {
	f.Helper()
	if includeGitDirs {
		return testgit.ReadAllFiles(f, filepath.Join(f.rootDir, dir))
	}
	return testgit.ReadFiles(f, filepath.Join(f.rootDir, dir))
}

func (f *fixture) getDiff(format snapshot.Format) string {
	f.Helper()
	var out strings.Builder
	testutil.RequireNoError(f, f.workspace.WriteDiff(f.Context(), format, &out))
	return out.String()
}

// applyFullPatch applies the output of diff to the local clone with `git apply`.
func (f *fixture) applyFullPatch() {
	f.Helper()
	testutil.WriteFile(f, filepath.Join(f.rootDir, "patch"), f.getDiff(snapshot.FormatFullPatch))
	f.runScript("local", "git apply ../patch")
}

func (f *fixture) tryPull(dryRun bool) (string, error) {
	checkout, err := OpenCheckout(f.Context(), filepath.Join(f.rootDir, "local"))
	if err != nil {
		return "", err
	}
	return checkout.PullChanges(f.Context(), PullOptions{Source: f.workspace, SourceID: "shop", DryRun: dryRun})
}

func (f *fixture) mustPull() string {
	f.Helper()
	diffstat, err := f.tryPull(false)
	testutil.RequireNoError(f, err)
	return diffstat
}

// expectRejectedPull checks that a pull fails with each of substrings, and changes no file.
func (f *fixture) expectRejectedPull(substrings ...string) {
	f.Helper()
	before := f.readFiles("local", false)
	_, err := f.tryPull(false)
	f.expectSubstrings(fmt.Sprint(err), append(substrings, "no file was changed")...)
	f.expectFiles(f.readFiles("local", false), before)
}

func (f *fixture) expectSameFiles() {
	f.Helper()
	f.expectFiles(f.readFiles("local", false), f.readFiles("remote", false))
}

func (f *fixture) expectFiles(actual, expected map[string]string) {
	f.Helper()
	testgit.ExpectFiles(f, actual, expected)
}

func (f *fixture) expectSubstrings(actual string, substrings ...string) {
	f.Helper()
	for _, substring := range substrings {
		if !strings.Contains(actual, substring) {
			f.Errorf("expected %q in:\n%.3000s", substring, actual)
		}
	}
}
