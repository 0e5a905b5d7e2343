package filesync

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

const everyKindOfChange = `edit s/^2$/two/ lines; git commit -qam two; mv src/file moved; rmdir src; echo file > src; chmod +x lines
	printf 'c\0\377' > image; ln -s lines link; : > empty; printf 'dos\r\n' > dos; echo latin1 > "$(printf 'caf\351')"; echo magic > ':(glob)*'
	head -c 3000000 /dev/urandom > large`

func TestEveryKindOfChangeIsSyncedFromEitherSide(t *testing.T) {
	for _, side := range []string{"local", "remote"} {
		for name, isPaired := range map[string]bool{" before the first sync": false, " later": true} {
			t.Run(side+name, func(t *testing.T) {
				f := newFixture(t)
				if isPaired {
					f.syncFiles()
				}
				f.runScript(side, everyKindOfChange)
				expected, index := f.readFiles(side), testutil.Must(os.ReadFile(f.getPath("local/.git/index")))
				f.syncFiles()
				f.expectSameFiles()
				testgit.ExpectFiles(t, f.readFiles(side), expected)
				testutil.ExpectEqual(t, "local index", string(testutil.Must(os.ReadFile(f.getPath("local/.git/index")))), string(index))
			})
		}
	}
}

func TestEditsAndRenamesOfBothSidesAreMerged(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "edit s/^2$/local/ lines")
	f.runScript("remote", "edit s/^20$/remote/ lines")
	f.syncFiles()
	f.runScript(".", "mv local/lines local/renamed; echo more >> remote/lines; mv remote/src/file remote/moved; echo more >> local/src/file")
	f.syncFiles()
	f.expectSameFiles()
	f.runScript("local", "grep local renamed; grep remote renamed; grep more renamed; grep more moved; test ! -e lines; test ! -e src")
}

func TestConflictStaysUntilItIsResolved(t *testing.T) {
	resolveWith := func(kept syncclient.Side, path string) func(*fixture) {
		return func(f *fixture) { f.getConflicts(f.client.ResolveConflicts(f.Context(), kept, path)) }
	}
	for name, test := range map[string]struct {
		resolve  func(*fixture)
		expected string
	}{
		"keeping the local file":       {resolveWith(syncclient.Local, "lines"), "local"},
		"keeping the workspace's file": {resolveWith(syncclient.Workspace, "lines"), "remote"},
		"making the files equal":       {func(f *fixture) { f.runScript(".", "echo both | tee local/lines > remote/lines") }, "both"},
		"reverting the local edit":     {func(f *fixture) { f.runScript("local", "git checkout -q lines") }, "remote"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runScript(".", "for side in local remote; do edit s/^2$/$side/ $side/lines; echo $side > $side/$side; done; rm local/image; echo new > remote/image")
			f.syncFiles("image", "lines")
			f.restartClient()
			f.syncFiles("image", "lines")
			f.runScript(".", "grep local local/lines; grep remote remote/lines; test -f local/remote; test -f remote/local")
			test.resolve(f)
			f.syncFiles("image")
			f.runScript("local", "grep "+test.expected+" lines")
			resolveWith(syncclient.Local, "")(f)
			f.runScript("remote", "test ! -e image")
			f.expectSameFiles()
		})
	}
}

func TestFileThatCannotBeWrittenHoldsBackNoOther(t *testing.T) {
	const childVariable = "TEST_WITHOUT_DAC_OVERRIDE"
	if dir := t.TempDir(); os.Chmod(dir, 0o500) == nil && os.Mkdir(filepath.Join(dir, "probe"), 0o700) == nil {
		if os.Getenv(childVariable) != "" {
			t.Fatal("file permissions do not apply to a process without CAP_DAC_OVERRIDE")
		}
		// File permissions do not apply to this process, so a child without that capability runs the test.
		child := exec.CommandContext(t.Context(), "setpriv", "--bounding-set=-dac_override", "--inh-caps=-all", os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), childVariable+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	for sender, receiver := range map[string]string{"local": "remote", "remote": "local"} {
		t.Run(receiver, func(t *testing.T) {
			f := newFixture(t)
			f.runScript(receiver, "chmod a-w src")
			f.runScript(sender, "echo more | tee -a lines src/file; mv image src/image")
			f.syncFiles("image", "src/file", "src/image")
			f.runScript(receiver, "chmod u+w src; grep more lines; test -f image")
			f.syncFiles()
			f.expectSameFiles()
		})
	}
}

func TestConflictSurvivesCompaction(t *testing.T) {
	f := newFixture(t)
	for _, script := range []string{"echo base > local/new", "for side in local remote; do echo $side > $side/new; done"} {
		f.runScript(".", script)
		f.getConflicts(f.client.Sync(t.Context()))
	}
	f.runScript("local/.git/qwen-sync/workspaces", `edit 's/"compactedBytes":0/"compactedBytes":-999999999/' */state.json`)
	f.restartClient()
	f.syncFiles("new")
	f.runScript("local/.git/qwen-sync/workspaces", `test -z "$(find . -path '*/objects/??/*')"`)
	f.runScript("local", "echo base > new")
	f.syncFiles()
	f.runScript("local", "grep remote new")
}

func TestPushWhoseResponseWasLostIsNotMergedAgain(t *testing.T) {
	f := newFixture(t)
	f.syncFiles()
	f.runScript("local", "edit s/^2$/local/ lines")
	f.intercept = func(op *wire.Operation, _ any, send func() error) error {
		return errors.Join(send(), errors.New("connection lost"))
	}
	if _, err := f.client.PushChanges(t.Context()); err == nil {
		t.Fatal("the push succeeded without a response")
	}
	f.intercept = nil
	f.daemon.Kill()
	f.runScript("remote", "edit s/local/improved/ lines")
	f.daemon.Start()
	f.restartClient()
	f.syncFiles()
	f.expectSameFiles()
	f.runScript("local", "grep improved lines")
}

func TestReplacedVolumeDeletesNoLocalWork(t *testing.T) {
	for name, script := range map[string]string{
		"the volume":      `rm -rf remote "$STATE"/*; git clone -q origin remote`,
		"the checkpoints": `rm -rf "$STATE"/checkpoints; echo more >> remote/image`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runScript(".", "echo local >> local/lines; echo remote > remote/new")
			f.syncFiles()
			f.daemon.Stop()
			f.runScript(".", "STATE="+f.daemon.StateDir+"; "+script)
			f.daemon.Start()
			f.syncFiles()
			f.expectSameFiles()
			f.runScript("remote", "grep local lines; grep remote new")
		})
	}
}

func TestTwoClientsShareOneCheckout(t *testing.T) {
	f := newFixture(t)
	first := f.client
	f.restartClient()
	for _, f.client = range []*syncclient.Client{first, f.client, first} {
		f.runScript(".", "edit '2s/$/x/' local/lines; edit '20s/$/y/' remote/lines")
		f.syncFiles()
	}
	f.expectSameFiles()
	f.runScript("local", "grep 2xxx lines; grep 20yyy lines")
}

func TestStateOfAnotherVersionIsRejectedUntilReset(t *testing.T) {
	f := newFixture(t)
	f.syncFiles()
	testutil.WriteFile(t, testutil.Must(filepath.Glob(f.getPath("local/.git/qwen-sync/workspaces/*/state.json")))[0], `{"version":2}`)
	f.restartClient()
	f.expectSyncError("format version 2")
	f.getConflicts(f.client.ResetState(t.Context()))
	f.expectSameFiles()
}

func TestCheckoutWithoutBaseCommitIsNotSynced(t *testing.T) {
	for name, script := range map[string]string{
		"another project": "git clone -q origin remote; git init -q local; echo private > local/file; git -C local add .; git -C local commit -qm other",
		"an older commit": "git clone -q origin local; echo new >> origin/lines; git -C origin commit -qam new; git clone -q origin remote; git -C local fetch -q",
	} {
		t.Run(name, func(t *testing.T) {
			newFixtureWithScript(t, initOrigin+script).expectSyncError("does not contain commit")
		})
	}
}

func TestSwitchToAnotherBranchPausesSync(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "git branch other; echo work > work; git add work; git commit -qm work")
	f.syncFiles()
	f.runScript("local", "git switch -qc feature; echo more >> work; git commit -qam more")
	f.syncFiles()
	f.runScript(".", "git -C local switch -q other; echo agent >> remote/lines")
	f.expectSyncError("synced with branch feature")
	f.runScript("local", "git switch -q feature")
	f.syncFiles()
	f.expectSameFiles()

	f.runScript("local", "git stash -q; git switch -q other")
	f.getConflicts(f.client.ResetState(t.Context()))
	f.expectSameFiles()
	f.runScript("local", "grep more work; grep agent lines")
}

func TestLocalLineEndingsStayLocal(t *testing.T) {
	f := newFixtureWithScript(t, initOrigin+`cd origin; echo '*.bat eol=crlf' > .gitattributes; seq 1 30 > run.bat; git add .; git commit -qm bat; cd ..
		git clone -q origin remote; git clone -q -c core.autocrlf=true origin local`)
	for _, lineNumbers := range [][2]string{{"2", "20"}, {"5", "25"}} {
		f.runScript(".", "for file in lines run.bat; do edit "+lineNumbers[0]+"s/^/local/ local/$file; edit "+lineNumbers[1]+"s/^/remote/ remote/$file; done")
		f.syncFiles()
	}
	f.runScript(".", `cmp local/run.bat remote/run.bat; sed 's/$/\r/' remote/lines | cmp - local/lines; cmp local/lines local/run.bat`)
}

func TestOnlySharedSubmodulesAreSynced(t *testing.T) {
	for name, test := range map[string]struct {
		script   string
		isShared bool
	}{
		"cloned on both sides": {":", true},
		"not cloned locally":   {"git -C local submodule -q deinit lib", false},
		"not cloned remotely":  {"git -C remote submodule -q deinit lib", false},
		"outdated locally":     {"cd local/lib; git checkout -q --orphan old; echo old > lines; git commit -qam old", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureWithScript(t, initOrigin+addSubmodule+cloneOrigin+test.script)
			f.runScript(".", "for side in local remote; do echo $side | tee $side/$side > $side/lib/$side; done")
			local, remote := f.readFiles("local/lib"), f.readFiles("remote/lib")
			f.syncFiles()
			f.runScript(".", "test -f local/remote; test -f remote/local")
			if test.isShared {
				f.expectSameFiles()
				f.runScript("remote", "git submodule -q deinit --force lib")
				local, remote = f.readFiles("local/lib"), f.readFiles("remote/lib")
				f.syncFiles()
			}
			testgit.ExpectFiles(t, f.readFiles("local/lib"), local)
			testgit.ExpectFiles(t, f.readFiles("remote/lib"), remote)
			f.expectNotice("do not share: lib")
		})
	}
}

const addLFSFile = `cd origin; git lfs install --local > /dev/null; git lfs track '*.bin' > /dev/null; head -c 3000 /dev/urandom > model.bin
	git add .; git commit -qm lfs; cd ..; `

// fetchLFSFiles replaces the pointers of the clones in $sides with their content.
const fetchLFSFiles = `for side in $sides; do git -C $side lfs install --local > /dev/null; git -C $side lfs pull; done; `

func TestLFSPointerNeverReplacesContent(t *testing.T) {
	f := newFixtureWithScript(t, initOrigin+addLFSFile+cloneOrigin+"sides=local; "+fetchLFSFiles+"touch -d 2020-01-01 local/model.bin")
	f.syncFiles()
	f.runScript(".", "cmp local/model.bin origin/model.bin; git -C remote show HEAD:model.bin > remote/model.bin")
	f.syncFiles()
	f.runScript(".", "cmp local/model.bin origin/model.bin; git -C remote show HEAD:model.bin | sed 's/size 3000/size 3001/' > remote/model.bin")
	f.syncFiles("model.bin")
	f.runScript(".", "cmp local/model.bin origin/model.bin")
}

func TestFileThatBecomesIgnoredOrTooLargeIsNotDeleted(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "echo small | tee hidden grown > forced.log; git add -f forced.log")
	f.syncFiles()
	f.runScript("remote", "echo hidden >> .git/info/exclude; truncate -s 40M grown")
	f.syncFiles()
	f.runScript("local", "grep small hidden; grep small grown; grep small forced.log")
	f.expectNotice("too large or unreadable: grown")
	f.runScript("remote", "echo shrunk > grown")
	f.syncFiles()
	f.expectSameFiles()
}

func TestEditDuringTurnSurvivesItsUndo(t *testing.T) {
	f := newFixture(t)
	f.syncFiles()
	_, endTurn := f.startTurn()
	f.runScript(".", "edit s/^2$/agent/ remote/lines; echo person | tee -a local/lines local/src/file")
	f.getConflicts(f.client.PushChanges(t.Context()))
	f.expectNotice("changed the same files: lines")
	f.runScript("remote", "grep person src/file; edit s/^102$/agent/ src/file")
	endTurn()
	f.getConflicts(f.client.PullChanges(t.Context(), true))
	f.expectSameFiles()

	undo := testutil.Must(f.api.Undo(t.Context(), wire.UndoParams{}))
	testutil.ExpectEqual(t, "reverted line count", undo.Deletions, 2)
	f.getConflicts(f.client.PullChanges(t.Context(), true))
	f.expectSameFiles()
	testutil.ExpectEqual(t, "edits", f.runScript("local", "grep -e person -e agent lines src/file"), "lines:person\nsrc/file:person\n")
}
