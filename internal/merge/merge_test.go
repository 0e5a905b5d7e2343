package merge

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func TestMergeKeepsEditsOfBothSides(t *testing.T) {
	for name, test := range map[string]struct{ target, local, check string }{
		"different lines":          {"edit s/^2$/theirs/ lines", "edit s/^20$/ours/ lines", "grep theirs lines; grep ours lines"},
		"a mode and an edit":       {"chmod +x image", `printf '\0ours' > image`, "test -x image; grep ours image"},
		"a private file":           {"echo theirs >> lines; chmod +x lines", "chmod 600 lines", "ls -l lines | grep ^-rwx------"},
		"a rename in the target":   {"git mv lines moved", "echo ours >> lines", "test ! -e lines; grep ours moved"},
		"a local rename":           {"echo theirs >> lines", "mv lines moved", "test ! -e lines; grep theirs moved"},
		"a rename on both sides":   {"git mv lines moved; edit s/^2$/theirs/ moved", "mv lines moved; echo ours >> moved", "grep theirs moved; grep ours moved"},
		"a directory becomes file": {"rm -r dir; echo theirs > dir", "mkdir dir/empty", "grep theirs dir"},
		"a link becomes directory": {"rm link; mkdir link; echo theirs > link/file", ":", "grep theirs link/file"},
		"a Latin-1 name":           {`echo theirs > "$(printf 'caf\351')"`, ":", "grep theirs caf*"},
		"no executable bits":       {"echo theirs >> lines", "git config core.fileMode false; chmod +x lines", "grep theirs lines; test -x lines"},
		"no symbolic links":        {"ln -sf image link", "git config core.symlinks false; rm link; git checkout -q link", "test ! -L link; grep -x image link"},
		"CRLF that git removes": {
			"edit s/^2$/theirs/ lines", `git config core.autocrlf input; edit 's/^20$/ours/; s/$/\r/' lines`,
			`grep -q ours lines; grep -q theirs lines; test "$(grep -c "$(printf '\r')" lines)" = 30`,
		},
		"a merge driver": {
			"edit s/^2$/theirs/ lines", "git config merge.keep.driver 'touch ran'; echo '* merge=keep' > .gitattributes; echo ours >> lines",
			"test ! -e ran; grep theirs lines",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, test.target, test.local)
			f.input.ListAddedFiles = f.listUntrackedFiles
			objects := testgit.ReadAllFiles(t, filepath.Join(f.dir, ".git"))
			testutil.ExpectEqual(t, "conflicts", f.applyChanges(), "")
			testgit.ExpectFiles(t, testgit.ReadAllFiles(t, filepath.Join(f.dir, ".git")), objects)
			f.runScript(test.check + `; test -z "$(ls -A | grep qwen)"`)
			testutil.ExpectEqual(t, "changes of a repeated merge", len(f.newPlan().Changes), 0)
		})
	}
}

func TestConflictLeavesItsFilesAndAppliesTheRest(t *testing.T) {
	for name, test := range map[string]struct{ target, local, conflicts string }{
		"the same line":            {"edit s/^2$/theirs/ lines", "edit s/^2$/ours/ lines", "lines"},
		"a local deletion":         {"echo theirs >> lines", "rm lines", "lines"},
		"an ignored file":          {"echo theirs > a.log", "echo ours > a.log", "a.log"},
		"a link":                   {"ln -sf image link", "ln -sf dir link", "link"},
		"a named pipe":             {"echo theirs >> lines", "rm lines; mkfifo lines", "lines"},
		"a renamed file":           {"git mv lines moved; edit s/^2$/theirs/ moved", "edit s/^2$/ours/ lines", "lines moved"},
		"a rename onto a file":     {"git mv lines moved", "echo ours > moved", "lines moved"},
		"an obstructed rename":     {"git mv lines moved", "echo ours >> lines; mkdir moved; echo ours > moved/a.log", "lines moved"},
		"an edit in the directory": {"rm -r dir; echo theirs > dir", "echo ours >> dir/file", "dir dir/file"},
		"a linked directory":       {"echo theirs > dir/config; echo theirs >> dir/file", "mv dir ../outside; ln -s ../outside dir", "dir/config dir/file"},
		"a link to .git":           {"mkdir hooks; echo theirs > hooks/pre-commit", "ln -s .git hooks", "hooks/pre-commit"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, test.target+"; echo other > other", test.local)
			before := testgit.ReadAllFiles(t, filepath.Dir(f.dir))
			testutil.ExpectEqual(t, "conflicts", f.applyChanges(), test.conflicts)
			f.runScript("rm other")
			testgit.ExpectFiles(t, testgit.ReadAllFiles(t, filepath.Dir(f.dir)), before)
		})
	}
}

func TestUnsafePathsAreConflicts(t *testing.T) {
	f := newFixture(t, "echo new > new; ln -s .git escape", ":")
	link, file := f.input.Changes[0], f.input.Changes[1]
	paths := []string{
		"../outside", "/outside", "dir/../../outside", "dir//new", "./new", "", ".git/config", "dir/.GIT/config", ".git./config", ".git /config",
		"GIT~1/config", ".g\u200cit/config", `dir\.git\config`, ".git::$INDEX_ALLOCATION/config", ".qwen-merge-a/journal", strings.Repeat("a", 256), "escape/config",
	}
	f.input.Changes = []gitrepo.Change{link}
	for _, file.Path = range paths {
		f.input.Changes = append(f.input.Changes, file)
	}
	before := testgit.ReadAllFiles(t, filepath.Dir(f.dir))
	plan := f.newPlan()
	testutil.ExpectEqual(t, "conflict count", len(plan.Conflicts), len(paths))
	testutil.RequireNoError(t, plan.Apply(t.Context()))
	f.runScript("rm escape")
	testgit.ExpectFiles(t, testgit.ReadAllFiles(t, filepath.Dir(f.dir)), before)
}

func TestNamesThatOnlySomeSystemsSupport(t *testing.T) {
	for name, expected := range map[string]string{"a b.c": "linux darwin windows", "caf\xe9": "linux", "a:b": "linux darwin", `a\b`: "linux darwin", "a.": "linux darwin", "GITIGN~1": "linux darwin"} {
		var actual []string
		for _, system := range []string{"linux", "darwin", "windows"} {
			if isSupportedName(name, system) {
				actual = append(actual, system)
			}
		}
		testutil.ExpectEqual(t, name, strings.Join(actual, " "), expected)
	}
}

const everyOperation = "echo theirs >> lines; rm -r dir image; echo theirs > dir; mkdir -p image/deep; echo theirs > image/deep/new; ln -sf dir link"

// runAtEachStep runs test once for each step of a transaction. In run n, step n calls the function that test passes to interrupt.
func runAtEachStep(t *testing.T, test func(f *fixture, interrupt func(func()))) {
	t.Cleanup(func() { afterStep = func() {} })
	for stepIndex, isReached := 0, true; isReached; stepIndex++ {
		isReached = false
		test(newFixture(t, everyOperation, "edit s/^2$/ours/ lines"), func(action func()) {
			remainingSteps := stepIndex
			afterStep = func() {
				if remainingSteps--; remainingSteps == -1 {
					isReached = true
					action()
				}
			}
		})
	}
}

// killTransaction runs apply until afterStep panics, and releases the lock as the end of a process does.
func (f *fixture) killTransaction(apply func()) (isKilled bool) {
	defer func() {
		if isKilled = recover() != nil; isKilled {
			f.runScript("rm " + stagingPrefix + "*/" + lockFileName)
		}
	}()
	apply()
	return false
}

func TestKilledApplyIsRolledBack(t *testing.T) {
	runAtEachStep(t, func(f *fixture, interrupt func(func())) {
		before, plan := f.readFiles(), f.newPlan()
		interrupt(func() { panic("killed") })
		if !f.killTransaction(func() { testutil.RequireNoError(t, plan.Apply(t.Context())) }) {
			return
		}
		testutil.ExpectEqual(t, "staged files that git lists", f.runScript("git ls-files --others --exclude-standard '.qwen*'"), "")
		interrupt(func() { panic("killed during the recovery") })
		f.killTransaction(func() { testutil.Must(RecoverTransaction(f.dir)) })
		afterStep = func() {}
		testutil.ExpectEqual(t, "warning count", len(testutil.Must(RecoverTransaction(f.dir))), 0)
		testgit.ExpectFiles(t, f.readFiles(), before)
	})
}

func TestFileSavedDuringApplyIsKept(t *testing.T) {
	runAtEachStep(t, func(f *fixture, interrupt func(func())) {
		plan, isSaved := f.newPlan(), false
		interrupt(func() { isSaved = f.runScript("echo saved | tee -a lines") != "" })
		err := plan.Apply(t.Context())
		if _, isConflict := errors.AsType[*ConflictError](err); err != nil && !isConflict {
			t.Fatal(err)
		}
		if isSaved {
			f.runScript("grep saved lines; grep -s ours lines || grep ours " + backupPrefix + "*/old*")
		}
		if err != nil {
			f.runScript("test -f dir/file; test -f image")
		}
	})
}

func TestSaveBetweenPlanAndApplyChangesNothing(t *testing.T) {
	for path, script := range map[string]string{
		"lines":          "touch -r lines ../time; edit s/^1$/9/ lines; touch -r ../time lines",
		"dir":            "echo ours > dir/a.log",
		"link":           "rm link",
		"image/deep/new": "rm image; mkdir -p image/deep; echo ours > image/deep/new",
	} {
		f := newFixture(t, everyOperation, ":")
		plan := f.newPlan()
		f.runScript(script)
		before := f.readFiles()
		conflict, ok := errors.AsType[*ConflictError](plan.Apply(t.Context()))
		if !ok || !strings.HasPrefix(path, conflict.Conflicts[0].Path) {
			t.Errorf("error = %v, expected a conflict in %s", conflict, path)
		}
		testgit.ExpectFiles(t, f.readFiles(), before)
	}
}

func TestWriteThroughOpenFileIsKept(t *testing.T) {
	f := newFixture(t, "echo theirs >> image; echo theirs >> lines", ":")
	plan, file := f.newPlan(), testutil.Must(os.OpenFile(filepath.Join(f.dir, "image"), os.O_APPEND|os.O_WRONLY, 0))
	defer file.Close()
	t.Cleanup(func() { afterStep = func() {} })
	afterStep = func() {
		if _, err := os.Lstat(filepath.Join(f.dir, "lines")); err != nil {
			fmt.Fprint(file, "saved")
		}
	}
	if plan.Apply(t.Context()) == nil {
		t.Error("Apply succeeded, expected a conflict")
	}
	f.runScript("grep saved image; ! grep theirs lines")
}

func FuzzParseJournal(f *testing.F) {
	f.Add(gitrepo.JoinNUL([]string{journalVersion, "dir/file", "", "../file", "0 -rw-------"}))
	f.Fuzz(func(t *testing.T, content string) {
		operations, _ := parseJournal(content)
		for _, op := range operations {
			if !filepath.IsLocal(op.path) || strings.Contains("/"+op.path+"/", "/.git/") {
				t.Errorf("accepted the path %q", op.path)
			}
		}
	})
}
