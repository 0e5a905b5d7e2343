package checkout

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// The tests of clones over HTTPS and SSH are in test/credentials.

func runClone(t *testing.T, dir, url, ref string) error {
	return Clone{URL: url, Ref: ref, Dir: dir, Submodules: true, LFS: true, Output: io.Discard}.Run(t.Context())
}

func runScript(t *testing.T, dir, script string) string {
	t.Helper()
	shell := exec.Command("sh", "-ec", script)
	shell.Dir, shell.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@example.com")
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// createOrigin returns a bare repository in which the file `at` holds the name of each commit.
func createOrigin(t *testing.T) string {
	dir := t.TempDir()
	runScript(t, dir, `git init -q -b main work; cd work
		create_commit() { echo $1 >at; git add at; git commit -qm $1; }
		create_commit first; git tag -am v1 v1
		git checkout -qb feature/at; create_commit feature; git branch 'a;$(touch${IFS}x)'; git branch at
		git checkout -q --detach; create_commit review; git update-ref refs/pull/1/head HEAD
		git checkout -q main; create_commit main
		git clone -q --mirror . ../repo.git`)
	return filepath.Join(dir, "repo.git")
}

func TestEachKindOfRefIsCheckedOut(t *testing.T) {
	origin := createOrigin(t)
	first, review := runScript(t, origin, "git rev-parse main~"), runScript(t, origin, "git rev-parse refs/pull/1/head")
	for ref, expected := range map[string]string{
		"":                      "main ## main...origin/main",
		"main":                  "main ## main...origin/main",
		"at":                    "feature ## at...origin/at",
		"refs/heads/feature/at": "feature ## feature/at...origin/feature/at",
		"a;$(touch${IFS}x)":     "feature ## a;$(touch${IFS}x)...origin/a;$(touch${IFS}x)",
		"v1\n":                  "first ## HEAD (no branch)",
		first:                   "first ## HEAD (no branch)",
		first[:8]:               "first ## HEAD (no branch)",
		review:                  "review ## HEAD (no branch)",
		"refs/pull/1/head":      "review ## HEAD (no branch)",
	} {
		dir := t.TempDir()
		testutil.RequireNoError(t, runClone(t, dir, "file://"+origin, ref))
		testutil.ExpectEqual(t, ref, runScript(t, dir, `echo $(cat at) "$(git status -sb)"`), expected)
	}
}

func TestInvalidURLOrRefIsRejectedAndLeavesNoFiles(t *testing.T) {
	origin := "file://" + createOrigin(t)
	for _, testCase := range []struct{ url, ref, expected string }{
		{"https://a:sesame@localhost/r.git", "", "holds a password"},
		{origin, "missing", "couldn't find remote ref missing\nCheck spec.git.ref."},
		{origin, "--upload-pack=false", "not the name of a branch"},
		{origin, "main:refs/heads/x", "not the name of a branch"},
		{"--upload-pack=false", "", "must look like"},
		{"ext::sh -c false", "", "remote helper"},
	} {
		dir := t.TempDir()
		err := runClone(t, dir, testCase.url, testCase.ref)
		if err == nil || !strings.Contains(err.Error(), testCase.expected) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("error = %v, expected it to contain %q", err, testCase.expected)
		}
		testutil.ExpectEqual(t, "entry count", len(testutil.Must(os.ReadDir(dir))), 0)
	}
}

func TestGitProtocolFailureAdvisesEgressOnlyForPrivateAddress(t *testing.T) {
	for ip, expected := range map[string]bool{"10.0.0.7": true, "fd00::7": true, "127.0.0.1": false} {
		err := new(cloner).describeGitFailure("fatal: unable to connect to git.test:\ngit.test[0: " + ip + "]: errno=Connection timed out")
		testutil.ExpectEqual(t, ip, strings.Contains(err.Error(), "spec.network.egress"), expected)
	}
}

func TestUndeclaredGitlinkAndDisabledSubmoduleAreSkipped(t *testing.T) {
	origin, work, dir := createOrigin(t), t.TempDir(), t.TempDir()
	runScript(t, work, `git init -q -b main
		for name in 'with space' disabled; do git -c protocol.file.allow=always submodule -q add file://`+origin+` "$name"; done
		git config -f .gitmodules submodule.disabled.update none
		git config -f .gitmodules submodule.removed.path removed; git config -f .gitmodules submodule.removed.url ../removed
		git add .gitmodules; git update-index --add --cacheinfo 160000,$(git -C disabled rev-parse HEAD),undeclared; git commit -qm modules`)
	testutil.RequireNoError(t, runClone(t, dir, "file://"+work, ""))
	testutil.ExpectEqual(t, "files", runScript(t, dir, "ls */at"), "with space/at")
}

func TestNonEmptyDirectoryIsUnchangedAndRunsNoGit(t *testing.T) {
	dir := t.TempDir()
	testutil.WriteFile(t, filepath.Join(dir, "notes"), "text")
	t.Setenv("PATH", "")
	testutil.RequireNoError(t, runClone(t, dir, "file:///nowhere", ""))
	testutil.ExpectEqual(t, "entry count", len(testutil.Must(os.ReadDir(dir))), 1)
}

func TestInterruptedCloneIsRepeatedOrFinished(t *testing.T) {
	origin := createOrigin(t)
	for _, interruption := range []string{
		"mkdir -p lost+found " + partialDirName + "/.git; echo truncated >" + partialDirName + "/.git/HEAD",
		"git clone -q " + origin + " " + completeDirName + "; mv " + completeDirName + "/.git .",
	} {
		dir := t.TempDir()
		runScript(t, dir, interruption)
		testutil.RequireNoError(t, runClone(t, dir, "file://"+origin, ""))
		testutil.ExpectEqual(t, interruption, runScript(t, dir, "cat at; git status -s; ls -A | grep qwend || true"), "main")
	}
}

func TestSymlinkInPlaceOfWorkDirectoryIsNotFollowed(t *testing.T) {
	dir, target := t.TempDir(), t.TempDir()
	testutil.WriteFile(t, filepath.Join(target, "token"), "sesame")
	for _, name := range []string{partialDirName, completeDirName} {
		testutil.RequireNoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	testutil.RequireNoError(t, runClone(t, dir, "file:///nowhere", ""))
	testutil.ExpectEqual(t, "entry count of the target", len(testutil.Must(os.ReadDir(target))), 1)
}
