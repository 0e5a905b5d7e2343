package filesync

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestCommittedCRLFStaysInTheWorkspace(t *testing.T) {
	for name, test := range map[string]struct{ setting, attributes string }{
		"autocrlf":               {"core.autocrlf=true", ""},
		"autocrlf and -text":     {"core.autocrlf=true", "*.bat -text"},
		"eol without attributes": {"core.eol=crlf", ""},
		"eol and text":           {"core.eol=crlf", "lines text"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureWithScript(t, initOrigin+`cd origin; seq 1 30 | sed 's/$/\r/' | tee edited.bat local.bat > remote.bat
				echo '`+test.attributes+`' > .gitattributes; git add .; git commit -qm crlf; cd ..
				git clone -q origin remote; git clone -q -c `+test.setting+` origin local; edit 15s/^/first/ local/edited.bat`)
			f.syncFiles()
			f.restartClient() // The pull precedes the client's first recording.
			f.runScript(".", "edit 2s/^/local/ local/local.bat; edit 2s/^/remote/ remote/remote.bat; edit 2s/^/remote/ remote/lines")
			testutil.ExpectEqual(t, "conflicts", f.getConflicts(f.client.PullChanges(t.Context(), false)), "")
			f.syncFiles()
			f.runScript(".", "for name in edited local remote; do cmp local/$name.bat remote/$name.bat; done")
			testutil.ExpectEqual(t, "changed lines", f.runScript("remote", "git diff --numstat | tr -d '\\t'"), "11edited.bat\n11lines\n11local.bat\n11remote.bat\n")
		})
	}
}

func TestModesThatTheCheckoutCannotRepresentStayInTheWorkspace(t *testing.T) {
	f := newFixtureWithScript(t, initOrigin+`cd origin; seq 1 30 > tool; chmod +x tool; ln -s lines link; git add .; git commit -qm modes; cd ..
		git clone -q origin remote; git clone -q -c core.symlinks=false origin local; git -C local config core.fileMode false; edit 9s/^/first/ local/tool`)
	for _, script := range []string{":", "cd remote; edit 2s/^/remote/ tool; ln -sf image link; ln -s lines new-link; echo new > new-tool; chmod +x new-tool", "edit 20s/^/local/ local/tool"} {
		f.runScript(".", script)
		f.syncFiles()
		f.syncFiles()
		f.runScript(".", "test -x remote/tool; test -L remote/link; cmp local/tool remote/tool")
	}
	f.runScript("remote", "test -x new-tool; test -L new-link")
}

func TestOtherKindsOfCheckoutAreSynced(t *testing.T) {
	for name, script := range map[string]string{
		"linked worktrees": "git clone -q origin main; git -C main worktree add -q ../local; git -C main worktree add -q ../remote",
		"shallow clones":   `for side in local remote; do git clone -q --depth 1 "file://$PWD/origin" $side; done`,
		"detached HEAD":    cloneOrigin + "git -C local switch -q --detach",
		"split index":      cloneOrigin + "git -C local update-index --split-index",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureWithScript(t, initOrigin+"git -C origin commit -qm second --allow-empty; "+script)
			f.runScript(".", "edit 2s/^/local/ local/lines; edit 20s/^/remote/ remote/lines; rm remote/image; mkdir remote/image; echo new > remote/image/new; echo secret > local/.env")
			f.syncFiles()
			f.expectSameFiles(".env")
			f.runScript("remote", "grep local lines; grep remote lines; test ! -e .env")
		})
	}
}

func TestRebasePausesSync(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", `git branch other; echo ours >> lines; git commit -qam ours; git switch -q other; echo theirs >> lines; git commit -qam theirs
		git rebase main > /dev/null 2>&1 || true; echo agent > ../remote/agent`)
	f.expectSyncError("unfinished rebase")
	f.runScript("local", "git rebase --abort")
	f.syncFiles()
	f.expectSameFiles()
}

func TestSparseCheckoutInTheWorkspaceDeletesNoLocalFile(t *testing.T) {
	f := newFixture(t)
	f.syncFiles()
	f.runScript("remote", "git sparse-checkout set other; test ! -e src/file; rm image")
	f.syncFiles()
	f.runScript("local", "test -f src/file; test ! -e image")
}

func TestConflictOfAFileAndADirectoryIsResolved(t *testing.T) {
	for _, side := range []string{"local", "workspace"} {
		t.Run(side, func(t *testing.T) {
			f := newFixture(t)
			f.syncFiles()
			f.runScript(".", "rm local/lines; mkdir local/lines; echo local > local/lines/new; echo remote >> remote/lines")
			f.syncFiles("lines", "lines/new")
			testutil.ExpectEqual(t, "conflicts", f.getConflicts(f.client.ResolveConflicts(t.Context(), syncclient.Side(side), "lines")), "")
			f.expectSameFiles()
		})
	}
}
