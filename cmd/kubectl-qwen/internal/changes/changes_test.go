package changes

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync/exclusion"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const everyKindOfChange = `
	edit s/^2$/two/ lines; git commit -qam "The agent's commit"
	mkdir src; git mv moved src/moved; git commit -qm Move
	echo staged > staged; git add staged; echo more >> staged
	rm gone; mkdir gone; echo inside > gone/file
	chmod +x tool; printf 'c\0\377' > image; printf '\0new' > 'new "image" é'
	ln -s lines link; : > empty; printf 'dos  \r\nno end' > src/dos
	echo latin1 > "$(printf 'src/caf\351')"; echo magic > ':(glob)*'`

func TestDiffIsAPatchOfEveryKindOfChange(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", everyKindOfChange)
	f.expectSubstrings(f.getDiff(snapshot.FormatStat), "rename moved => src/moved", "delete mode 100644 gone", "create mode 100644 staged")
	f.expectSubstrings(f.getDiff(snapshot.FormatPatch), "+two", "Binary files")
	f.applyFullPatch()
	f.expectSameFiles()
}

func TestPullAppliesEveryKindOfChangeAndFetchesCommits(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", everyKindOfChange)
	index := f.readFiles("local", true)[".git/index"]
	f.expectSubstrings(f.mustPull(), "rename moved => src/moved")
	f.expectSameFiles()
	if f.readFiles("local", true)[".git/index"] != index {
		t.Error("the local index changed")
	}
	f.expectSubstrings(f.runScript("local", "git log --format=%s refs/qwen/shop/work; git fsck --no-dangling; git rev-list --count HEAD"), "The agent's commit", "\n1\n")
	if diffstat := f.mustPull(); diffstat != "" {
		t.Errorf("a second pull changed %s", diffstat)
	}
}

func TestSnapshotDoesNotModifyWorkspace(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", everyKindOfChange+"; echo secret > ignored.log; git update-index --split-index")
	before := f.readFiles("remote", true)
	if patch := f.getDiff(snapshot.FormatFullPatch); strings.Contains(patch, "ignored.log") {
		t.Error("the diff contains an ignored file")
	}
	f.mustPull()
	f.expectFiles(f.readFiles("remote", true), before)
}

func TestPullMergesAroundLocalEditsAndCommits(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", "edit s/^2$/theirs/ lines; git mv moved renamed; echo same > both")
	f.runScript("local", "edit s/^15$/committed/ lines; git commit -qam local; edit s/^29$/ours/ lines; echo mine >> moved; echo same > both; echo note > untracked")
	f.mustPull()
	f.expectSubstrings(f.runScript("local", "cat lines renamed untracked"), "theirs", "committed", "ours", "mine", "note")
}

func TestPullChangesNothingWhereLocalWorkWouldBeLost(t *testing.T) {
	for name, test := range map[string]struct{ remote, local, path string }{
		"the same line":                {"edit s/^2$/theirs/ lines", "edit s/^2$/ours/ lines", "lines"},
		"a deleted file":               {"rm gone", "echo edit >> gone", "gone"},
		"a new file":                   {"echo theirs > new", "echo ours > new", "new"},
		"a binary file":                {`printf '\0theirs' > image`, `printf '\0ours' > image`, "image"},
		"an ignored file":              {"echo theirs > a.log; git add -f a.log", "echo ours > a.log", "a.log"},
		"a file replacing a directory": {"echo theirs > new", "mkdir new; echo ours > new/file", "new"},
		"an ignored directory":         {"echo theirs > new", "mkdir new; echo ours > new/a.log", "new"},
		"an ignored parent":            {"mkdir a.log; echo theirs > a.log/file; git add -f a.log", "echo ours > a.log", "a.log"},
		"an assume-unchanged edit":     {"rm gone", "git update-index --assume-unchanged gone; echo edit >> gone", "gone"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runScript("remote", test.remote+"; echo harmless > tool")
			f.runScript("local", test.local)
			f.expectRejectedPull(test.path)
		})
	}
}

func TestSecondPullAppliesOnlyNewChanges(t *testing.T) {
	for name, betweenPulls := range map[string]string{
		"left as pulled": ":",
		"committed":      "git add -A; git commit -qm pulled",
		"reverted":       "git checkout -q .; git clean -qfd",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runScript("remote", "edit s/^2$/first/ lines; echo first > new; echo kept > kept; echo draft > draft; rm gone")
			f.mustPull()
			f.runScript("local", betweenPulls)
			f.runScript("remote", "edit s/first/second/ lines; echo second > new; rm draft; git checkout -q gone")
			f.mustPull()
			f.expectSameFiles()
		})
	}
}

func TestEditOfPulledFileSurvivesNextPull(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", "edit s/^2$/first/ lines")
	f.mustPull()
	f.runScript("local", "edit s/first/polished/ lines")
	f.runScript("remote", "edit s/^20$/later/ lines")
	f.mustPull()
	f.expectSubstrings(f.runScript("local", "cat lines"), "polished", "later")

	f.runScript("remote", "edit s/first/redone/ lines")
	_, err := f.tryPull(false)
	if conflict, ok := errors.AsType[*merge.ConflictError](err); !ok || len(conflict.Conflicts) != 1 || conflict.Conflicts[0].Path != "lines" {
		t.Errorf("error = %v, expected a conflict in lines", err)
	}
}

func TestDryRunChangesNoFileAndNoRef(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", "echo new > new")
	before := f.readFiles("local", false)
	planned, err := f.tryPull(true)
	if err != nil || !maps.Equal(before, f.readFiles("local", false)) {
		t.Fatalf("the dry run changed files, or failed: %v", err)
	}
	if done := f.mustPull(); done != planned || done == "" {
		t.Errorf("pulled %q, planned %q", done, planned)
	}
}

func TestBaseIsForkPointOfClonedRef(t *testing.T) {
	const advanceOrigin = "cd ../origin; echo theirs > upstream; git add .; git commit -qm upstream; cd ../remote; "
	for name, test := range map[string]struct{ ref, setup string }{
		"the default branch":     {"", ":"},
		"after merging upstream": {"", advanceOrigin + "git pull -q"},
		"after fetching only":    {"main", advanceOrigin + "git fetch -q"},
		"another branch":         {"dev", "git -C ../origin checkout -qb dev; " + advanceOrigin + "git fetch -q; git checkout -q dev"},
		"a tag":                  {"v1", advanceOrigin + "git fetch -q; git checkout -q v1"},
		"a pull request":         {"refs/pull/1/head", advanceOrigin + "git -C ../origin update-ref refs/pull/1/head main; git fetch -q origin refs/pull/1/head; git checkout -q FETCH_HEAD"},
		"the agent's own branch": {"main", "git checkout -qb feature"},
		"no remote branch left":  {"main", "git remote set-head origin -d; git branch -qdr origin/main"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.workspace.ClonedRef = test.ref
			f.runScript("remote", test.setup+"; echo work > work; git add work; git commit -qm work")
			f.expectSubstrings(f.getDiff(snapshot.FormatStat), "1 file changed", "work")
		})
	}
}

func TestExplicitBaseIsResolvedInWorkspace(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", "echo done > done; git add done; git commit -qm done; echo draft > draft")
	f.workspace.Base = "HEAD"
	f.expectSubstrings(f.getDiff(snapshot.FormatStat), "1 file changed", "draft")
	f.workspace.Base = "--output=x; $(no)"
	f.expectSubstrings(fmt.Sprint(f.workspace.WriteDiff(t.Context(), snapshot.FormatStat, io.Discard)), "has no commit --output=x; $(no)")
}

func TestEveryFileIsNewInUnclonedWorkspace(t *testing.T) {
	for name, setup := range map[string]string{
		"no repository": ":",
		"no commit":     "git init -q",
		"its own":       "git init -q; git add .; git commit -qm start",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runScript(".", "rm -rf remote local; git init -q local; mkdir remote; cd remote; echo one > one; "+setup+"; echo two > two")
			f.expectSubstrings(f.getDiff(snapshot.FormatStat), "2 files changed")
			f.mustPull()
			f.runScript("remote", "echo again > two")
			f.mustPull()
			f.expectSameFiles()
		})
	}
}

func TestPullRejectsAnotherProject(t *testing.T) {
	f := newFixture(t)
	f.runScript(".", "rm -rf local; git init -q local; echo new > remote/new")
	_, err := f.tryPull(false)
	f.expectSubstrings(fmt.Sprint(err), "lacks commit", "git fetch")
	f.runScript(".", "rm -rf local/.git")
	_, err = f.tryPull(false)
	f.expectSubstrings(fmt.Sprint(err), "not a git repository", "--dir")
}

func TestUntrackedRepositoryIsOmittedWithWarning(t *testing.T) {
	for name, setup := range map[string]string{"with a commit": "git add .; git commit -qm start", "with none": ":"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runScript("remote", "echo new > new; git init -q nested; cd nested; echo x > x; "+setup)
			f.expectSubstrings(f.mustPull(), "1 file changed")
			f.expectSubstrings(f.warnings.String(), "nested", "is a separate repository")
		})
	}
}

func TestPullUsesLocalLineEndingsAndIgnoresDiffSettings(t *testing.T) {
	f := newFixture(t)
	f.runScript(".", "rm -rf local; git clone -q -c core.autocrlf=true -c diff.noprefix=true -c color.ui=always -c apply.whitespace=error -c commit.gpgSign=true origin local")
	f.runScript("remote", "edit 's/^2$/two /' lines")
	f.mustPull()
	f.expectSubstrings(f.runScript("local", "cat lines"), "1\r\ntwo \r\n3\r\n")
}

func TestRevertedPullIsAppliedAgainOverLocalCommits(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "edit s/^15$/committed/ lines; git commit -qam local")
	f.runScript("remote", "edit s/^2$/first/ lines")
	f.mustPull()
	f.runScript("remote", "edit s/^29$/second/ lines")
	f.mustPull()
	f.runScript("local", "git checkout -q .")
	f.mustPull()
	f.expectSubstrings(f.runScript("local", "cat lines"), "first", "committed", "second")
}

func TestLocallyIgnoredFileCanBePulledAgain(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "mkdir -p .git/info; echo .vscode >> .git/info/exclude")
	f.runScript("remote", "mkdir .vscode; echo first | tee .vscode/changed .vscode/kept .vscode/dropped")
	f.mustPull()
	f.runScript("local", "rm .vscode/kept")
	f.runScript("remote", "echo second > .vscode/changed; rm .vscode/dropped")
	f.mustPull()
	f.expectSameFiles()
}

func TestPulledIgnoreRuleMakesNoFileEligibleForSync(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", ": > .gitignore")
	f.mustPull()
	dir := filepath.Join(f.rootDir, "local")
	excluded, err := exclusion.Checkout{Dir: dir, GitDir: filepath.Join(dir, ".git")}.SelectExcluded(t.Context(), []string{"a.log", "a.txt"}, nil)
	if expected := map[string]exclusion.Reason{"a.log": exclusion.PreviouslyIgnored}; err != nil || !maps.Equal(excluded, expected) {
		t.Errorf("excluded = %v, %v, expected %v", excluded, err, expected)
	}
}

func TestPullReplacesDirectoriesAndFilesWithEachOther(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", "mkdir -p a/b c d/e; echo x | tee a/b/file c/file d/e/file")
	f.mustPull()
	f.runScript("remote", "rm -r a c d lines; echo file > a; ln -s gone c; mkdir -p lines/deep; echo x > lines/deep/file")
	f.mustPull()
	f.expectSameFiles()
	f.runScript("local", "test ! -e d")
}

func TestPullRunsNoProgramThatItHasWritten(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "git config core.hooksPath hooks; git config core.fsmonitor hooks/monitor")
	f.runScript("remote", `mkdir hooks; for name in reference-transaction post-index-change monitor; do
		printf '#!/bin/sh\necho $0 >> ../ran\n' > hooks/$name; chmod +x hooks/$name; done`)
	f.mustPull()
	f.runScript("remote", "echo more >> lines")
	f.mustPull()
	testutil.ExpectEqual(t, "programs that ran", f.runScript(".", "touch ran; cat ran"), "")
}

// A directory with HEAD, objects and refs is a repository to git, and its configuration comes from the workspace.
func TestPulledDirectoryIsNotOpenedAsARepository(t *testing.T) {
	f := newFixture(t)
	f.runScript("remote", `mkdir -p dir/objects dir/refs; touch dir/objects/keep dir/refs/keep; echo 'ref: refs/heads/main' > dir/HEAD
		printf '[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\n' > dir/config`)
	f.mustPull()
	_, err := OpenCheckout(t.Context(), filepath.Join(f.rootDir, "local", "dir"))
	f.expectSubstrings(fmt.Sprint(err), "cannot use bare repository")
}
