package changes

import (
	"fmt"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// newSubmoduleFixture has the submodule "lib/outer", which has the submodule "inner".
func newSubmoduleFixture(t *testing.T, remoteCloneFlags, localCloneFlags string) *fixture {
	f := newEmptyFixture(t)
	f.runScript(".", fmt.Sprintf(`
		for name in inner outer origin; do git init -q -b main $name; seq 1 30 > $name/lines; git -C $name add .; git -C $name commit -qm $name; done
		git -C outer submodule -q add ../inner inner; git -C outer commit -qm inner
		git -C origin submodule -q add ../outer lib/outer; git -C origin commit -qm outer
		git clone -q %s origin remote; git clone -q %s origin local`, remoteCloneFlags, localCloneFlags))
	return f
}

const changesAtEveryLevel = `
	edit s/^2$/top/ lines
	cd lib/outer; edit s/^2$/outer/ lines; git commit -qam "The agent's commit"; echo new > new
	cd inner; edit s/^2$/inner/ lines; printf '\0binary' > image`

func TestDiffIncludesNestedSubmodules(t *testing.T) {
	f := newSubmoduleFixture(t, "--recursive", "--recursive")
	f.runScript("remote", changesAtEveryLevel)
	before := f.readFiles("remote", true)
	f.expectSubstrings(f.getDiff(snapshot.FormatStat), "5 files changed", "lib/outer/inner/lines", "create mode 100644 lib/outer/new")
	f.applyFullPatch()
	f.expectSameFiles()
	f.expectFiles(f.readFiles("remote", true), before)
}

func TestPullMergesNestedSubmodules(t *testing.T) {
	f := newSubmoduleFixture(t, "--recursive", "--recursive")
	f.runScript("remote", changesAtEveryLevel)
	f.expectSubstrings(f.mustPull(), "5 files changed", "lib/outer/inner/image")
	f.expectSameFiles()
	f.expectSubstrings(f.warnings.String(), "submodule lib/outer moved from commit")
	f.expectSubstrings(f.runScript("local/lib/outer", "git log --format=%s refs/qwen/shop/work; git fsck --no-dangling"), "The agent's commit")
	testutil.ExpectEqual(t, "second pull", f.mustPull(), "")

	// Local commits in a submodule are kept, and a change that the agent reverted is reverted.
	f.runScript("local/lib/outer", "edit s/^20$/local/ lines; git commit -qam local")
	f.runScript("remote/lib/outer", "edit s/^29$/later/ lines; git -C inner checkout -q .; rm inner/image")
	f.mustPull()
	f.expectSubstrings(f.runScript("local/lib/outer", "cat lines; test -z \"$(git -C inner status --porcelain)\""), "outer", "local", "later")
}

func TestConflictInSubmoduleChangesNoRepository(t *testing.T) {
	f := newSubmoduleFixture(t, "--recursive", "--recursive")
	f.runScript("remote", changesAtEveryLevel)
	f.runScript("local", "edit s/^2$/ours/ lib/outer/inner/lines")
	f.expectRejectedPull("lib/outer/inner/lines")
}

func TestSubmoduleThatIsNotClonedLocallyIsPulledAfterWarning(t *testing.T) {
	f := newSubmoduleFixture(t, "--recursive", "")
	f.runScript("remote", changesAtEveryLevel)
	f.expectSubstrings(f.mustPull(), "1 file changed")
	f.expectSubstrings(f.warnings.String(), "submodule lib/outer is not cloned", "(lines, new)", "submodule lib/outer/inner is not cloned")
	f.runScript("local", "git submodule -q update --init --recursive")
	f.mustPull()
	f.expectSameFiles()
}

func TestFileInSubmoduleThatWorkspaceHasNotClonedIsNotLost(t *testing.T) {
	f := newSubmoduleFixture(t, "", "")
	f.runScript("remote", "echo new > lib/outer/new")
	f.expectSubstrings(f.getDiff(snapshot.FormatPatch), "+++ b/lib/outer/new")
	f.mustPull()
	f.expectSubstrings(f.warnings.String(), "submodule lib/outer is not cloned", "(new)")
	f.runScript("local", "git submodule -q update --init --recursive")
	f.expectSubstrings(f.mustPull(), "1 file changed")
	testutil.ExpectEqual(t, "status", f.runScript("local/lib/outer", "git status --porcelain"), "?? new\n")
}

func TestDeinitializedSubmoduleDeletesNoPulledFile(t *testing.T) {
	f := newSubmoduleFixture(t, "--recursive", "--recursive")
	f.runScript("remote", "edit s/^2$/outer/ lib/outer/lines")
	f.mustPull()
	f.runScript("remote", "git submodule -q deinit --force lib/outer; echo new > lib/outer/new")
	f.mustPull()
	f.expectSubstrings(f.runScript("local/lib/outer", "cat lines new"), "outer", "new")
}

func TestUnchangedSubmodulesCauseNoWarning(t *testing.T) {
	f := newSubmoduleFixture(t, "--recursive", "")
	testutil.ExpectEqual(t, "diffstat and warnings", f.mustPull()+f.warnings.String(), "")
}

func TestAddedRemovedAndDamagedSubmodulesCauseWarnings(t *testing.T) {
	for expected, script := range map[string]string{
		"submodule added was added":                     "git submodule -q add ../inner added",
		"submodule lib/outer was removed":               "git rm -qf lib/outer",
		"the files of submodule lib/outer are left out": "rm -rf .git/modules",
	} {
		t.Run(expected, func(t *testing.T) {
			f := newSubmoduleFixture(t, "--recursive", "--recursive")
			f.runScript("remote", script+"; echo new > new")
			f.mustPull()
			f.expectSubstrings(f.warnings.String(), expected)
			f.runScript("local", "test -f new; test -f lib/outer/inner/lines")
		})
	}
}

func TestOnlySubmodulesInsideCheckoutAreOpened(t *testing.T) {
	f := newSubmoduleFixture(t, "--recursive", "--recursive")
	f.runScript("local", "ln -s ../remote/lib/outer link; git init -q untracked")
	checkout := testutil.Must(gitrepo.Open(t.Context(), filepath.Join(f.rootDir, "local")))
	for path, expected := range map[string]bool{
		"lib/outer": true, "lib/outer/inner": true,
		".": false, "lib": false, "lib/../lib/outer": false, "../remote/lib/outer": false, "link": false, "untracked": false, ".git/modules/lib/outer": false,
	} {
		_, actual := openSubmodule(t.Context(), checkout, path)
		testutil.ExpectEqual(t, path, actual, expected)
	}
}
