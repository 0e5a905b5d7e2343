package filesync

import (
	"bytes"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// expectNoSecretInWorkspace searches the workspace's files, and the daemon's store for the blob of the line "secret".
func (f *fixture) expectNoSecretInWorkspace() {
	f.Helper()
	testutil.ExpectEqual(f.T, "copies of the secret", f.runScript("remote", `grep -rl '^secret' . --exclude-dir=.git || :
		export GIT_OBJECT_DIRECTORY=`+f.daemon.StateDir+`/checkpoints/store/objects
		git cat-file --batch-all-objects --batch | grep -a '^secret' || :`), "")
}

func TestIncomingRuleNeverMakesIgnoredFileEligible(t *testing.T) {
	for name, scripts := range map[string][]string{
		"a removed rule":        {"edit /env/d .gitignore"},
		"a negated rule":        {"echo '!.env' >> .gitignore"},
		"a deleted file":        {"rm .gitignore"},
		"a link":                {"ln -sf lines .gitignore"},
		"a nested file":         {"echo '!.env' > src/.gitignore"},
		"a series of changes":   {"edit /env/d .gitignore", "echo '!.env' > src/.gitignore", "rm .gitignore"},
		"a file to fill in":     {"edit /env/d .gitignore; echo KEY= | tee .env > src/.env", "mv .env exposed"},
		"an extended last line": {"printf .env > .gitignore", "echo x >> .gitignore"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runScript("local", "echo secret > .env")
			for _, script := range scripts {
				f.runScript("remote", script)
				f.syncFiles()
			}
			f.restartClient()
			f.runScript("local", "echo secret > src/.env; test -L .gitignore || echo mine >> .gitignore")
			f.syncFiles()
			f.expectNoSecretInWorkspace()
			f.expectNotice("accept-rules")
			f.runScript("local", "grep -x secret .env; rm .env src/.env")
			f.syncFiles()
			f.expectNoSecretInWorkspace()
		})
	}
}

func TestUserCanAcceptIncomingRules(t *testing.T) {
	f := newFixture(t)
	f.runScript(".", "echo local > local/local.log; echo remote > remote/remote.log; echo .env > remote/.gitignore")
	f.syncFiles()
	f.runScript(".", "test ! -e remote/local.log; test ! -e local/remote.log")
	f.getConflicts(f.client.AcceptRules(t.Context()))
	f.expectSameFiles()
}

func TestSyncedFileStaysLocalOnceItIsIgnored(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "seq 1 30 > settings")
	f.syncFiles()
	f.runScript(".", "echo settings >> local/.git/info/exclude; echo secret >> local/settings; mv remote/settings remote/exposed")
	f.syncFiles()
	f.syncFiles()
	f.expectNoSecretInWorkspace()
	f.runScript("local", "grep secret settings")
}

func TestChangesThatGitDisregardsStayLocal(t *testing.T) {
	f := newFixture(t)
	expected := f.readFiles("remote")
	for _, script := range []string{
		"git update-index --assume-unchanged lines; git update-index --skip-worktree image; echo secret | tee -a lines > image",
		"echo secret >> lines",
		"git update-index --no-assume-unchanged lines; git update-index --no-skip-worktree image; git checkout -q .",
		"git sparse-checkout set other; test ! -e src",
	} {
		f.runScript("local", script)
		f.syncFiles()
		f.expectNoSecretInWorkspace()
		testgit.ExpectFiles(t, f.readFiles("remote"), expected)
	}
}

func TestUnrelatedRepositoryInsideCheckoutStaysLocal(t *testing.T) {
	f := newFixture(t)
	for _, script := range []string{"git init -q nested; echo secret > nested/file", "echo secret >> nested/file", "rm -rf nested"} {
		f.runScript("local", script)
		f.syncFiles()
		f.expectNoSecretInWorkspace()
	}
}

func TestIncomingFilesRunNoProgram(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", `git config filter.crypt.clean 'touch ../ran; cat'; git config filter.crypt.smudge 'touch ../ran; cat'
		git config filter.lfs.smudge 'touch ../ran; cat'; git config merge.custom.driver 'touch ../ran'; git config include.path ../shared.gitconfig
		echo 'vault filter=crypt' > .gitattributes; echo secret > vault; echo local >> lines`)
	f.syncFiles()
	f.runScript("remote", `printf '* merge=custom\nlines filter=lfs\nimage filter=crypt\n' > .gitattributes
		printf '[core]\nfsmonitor = touch ../ran\n' > shared.gitconfig; edit s/^2$/remote/ lines`)
	f.syncFiles()
	f.runScript(".", "echo secret >> local/vault; echo more | tee -a local/lines remote/image; edit s/^5$/more/ remote/lines")
	f.syncFiles()
	f.expectNoSecretInWorkspace()
	f.runScript(".", "test ! -e ran; test ! -e local/shared.gitconfig; cmp local/lines remote/lines")
	f.expectNotice("git filter: vault")
	f.expectNotice("configuration from them: shared.gitconfig")
}

func TestMalformedResponseChangesNoFile(t *testing.T) {
	f := newFixture(t)
	f.runScript("local", "git switch -qc private; echo secret > private; git add .; git commit -qm private; git switch -q main; git gc -q; ln -s .. up")
	f.syncFiles()
	repo := gitrepo.Repository{Dir: f.getPath("local")}
	readEntry := func(name string) gitrepo.Entry {
		return gitrepo.Entry{Mode: gitrepo.ModeRegular, ID: testutil.Must(repo.Run(t.Context(), "rev-parse", name))}
	}
	before := testgit.ReadFiles(t, f.rootDir)
	for path, expected := range map[string]string{
		"../outside": "malformed", "/outside": "malformed", "copy-of-private": "lacks blob", ".git/hooks/pre-commit": "reserved", "src/.Git/config": "reserved", "up/outside": "would overwrite up",
	} {
		f.intercept = func(op *wire.Operation, result any, send func() error) error {
			err := send()
			if op == wire.PullSyncChanges.Operation {
				response := result.(*wire.SyncResponse)
				payload, _, _ := filesync.ReadPayload(bytes.NewReader(response.Data))
				change := gitrepo.Change{Path: path, Old: filesync.Absent, New: readEntry("main:lines")}
				if payload.Blobs = []string{change.New.ID}; path == "copy-of-private" {
					change.New = readEntry("private:private")
				}
				payload.Cursor.Pending = []gitrepo.Change{change}
				var encoded bytes.Buffer
				err = filesync.WritePayload(t.Context(), repo, payload, &encoded)
				*response = wire.SyncResponse{Size: int64(encoded.Len()), Data: encoded.Bytes()}
			}
			return err
		}
		report, err := f.client.PullChanges(t.Context(), false)
		var actual string
		if err != nil {
			actual = err.Error()
		} else if len(report.Conflicts) == 1 {
			actual = report.Conflicts[0].Reason
		}
		if !strings.Contains(actual, expected) {
			t.Errorf("result for %s = %q, expected %q", path, actual, expected)
		}
	}
	testgit.ExpectFiles(t, testgit.ReadFiles(t, f.rootDir), before)
	f.runScript("local", "test ! -e .git/hooks/pre-commit")
}
