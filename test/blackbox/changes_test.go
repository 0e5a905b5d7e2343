package blackbox

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	goclient "qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// checkoutFixture is a daemon in a git checkout, with one session.
type checkoutFixture struct {
	*testdaemon.Fixture
	client    *goclient.Client
	sessionID string
}

func newCheckoutFixture(t *testing.T, script string, flags ...string) *checkoutFixture {
	t.Parallel()
	dir := t.TempDir()
	testgit.RunScript(t, dir, `git init -q . && seq 1 30 > lines && echo .env > .gitignore && git add . && git commit -qm first
		`+script)
	return openCheckoutFixture(t, testdaemon.Options{Workspace: dir, Flags: flags})
}

func openCheckoutFixture(t *testing.T, options testdaemon.Options) *checkoutFixture {
	f := &checkoutFixture{Fixture: testdaemon.NewFixture(t, options)}
	f.client = goclient.New(goclient.NewREST(goclient.Config{Resolver: goclient.Static(f.URL, testdaemon.Token)}))
	t.Cleanup(func() { f.client.Close() })
	f.sessionID = f.CreateSession().SessionID
	return f
}

func (f *checkoutFixture) runScript(script string) string {
	f.T.Helper()
	return testgit.RunScript(f.T, f.Workspace, script)
}

// startTurn returns when the agent has the prompt. finish ends the turn, and returns its turn_changes.
func (f *checkoutFixture) startTurn(sessionID string) (finish func() wire.TurnChanges) {
	wait, open := f.NewGate()
	accepted := testutil.Must(f.client.Submit(f.Ctx, goclient.Text(sessionID, wait)))
	testutil.WaitUntil(f.T, "the agent has the prompt", func() bool { return f.CountPromptRuns(wait) == 1 })
	return func() wire.TurnChanges {
		open()
		return wire.Payload[wire.TurnChanges](f.waitForEvent(sessionID, accepted.Cursor, wire.EventTurnChanges))
	}
}

func (f *checkoutFixture) waitForEvent(sessionID string, after wire.Cursor, eventType wire.EventType) *wire.Event {
	f.T.Helper()
	for event, err := range f.client.Events(f.Ctx, sessionID, goclient.SubscribeOptions{Cursor: &after}) {
		if testutil.RequireNoError(f.T, err); event.Type == eventType {
			return &event
		}
	}
	f.T.Fatalf("the stream ended with no %s", eventType)
	return nil
}

// runTurn runs script during a turn, as the agent's shell would.
func (f *checkoutFixture) runTurn(script string) wire.TurnChanges {
	finish := f.startTurn(f.sessionID)
	f.runScript(script)
	return finish()
}

func (f *checkoutFixture) sendPrompt(text string) (reply string, err error) {
	for event, err := range f.client.Turn(f.Ctx, goclient.Text(f.sessionID, text)) {
		if err != nil {
			return reply, err
		}
		chunk, _ := goclient.AgentText(event)
		reply += chunk
	}
	return reply, nil
}

func (f *checkoutFixture) undoTurn(turn int) wire.UndoResult {
	f.T.Helper()
	result, err := f.client.Undo(f.Ctx, wire.UndoParams{TurnSelector: wire.TurnSelector{Turn: turn}})
	testutil.RequireNoError(f.T, err)
	return result
}

// expectUndoRejection also checks that no file changes.
func (f *checkoutFixture) expectUndoRejection(params wire.UndoParams, code, text string) {
	f.T.Helper()
	before := testgit.ReadFiles(f.T, f.Workspace)
	if _, err := f.client.Undo(f.Ctx, params); !wire.HasCode(err, code) || !strings.Contains(err.Error(), text) {
		f.T.Errorf("undo returned %v, expected %s with %q", err, code, text)
	}
	testgit.ExpectFiles(f.T, testgit.ReadFiles(f.T, f.Workspace), before)
}

func describeFiles(files []wire.FileChange) string {
	var items []string
	for _, file := range files {
		item := fmt.Sprintf("%s %s +%d -%d", file.Status, file.Path, file.Additions, file.Deletions)
		if file.Ambiguous {
			item += " ambiguous"
		}
		items = append(items, item)
	}
	return strings.Join(items, ", ")
}

func TestUndoRestoresExactBytesAndCanBeUndone(t *testing.T) {
	f := newCheckoutFixture(t, `git init -q lib; echo 1 > lib/x; git -C lib add .; git -C lib commit -qm lib; git submodule -q add ./lib lib
		printf '*.txt text=auto eol=lf\n*.bin filter=lfs -text\n' > .gitattributes; printf 'a\r\nb\n' > mixed.txt; printf 'a\0b' > model.bin
		seq 100 140 > old; echo run > tool; echo file > link; mkdir dir; echo 1 > "dir/$(printf 'n\377')"; echo secret > .env`)
	before := testgit.ReadAllFiles(t, f.Workspace)
	changes := f.runTurn(`edit s/^5$/five/ lines; echo c >> mixed.txt; printf 'c\0d' > model.bin; mv old new; chmod +x tool
		ln -sf lines link; rm -r dir; echo 2 > lib/x`)
	after := testgit.ReadAllFiles(t, f.Workspace)
	testutil.ExpectEqual(t, "files", describeFiles(changes.Files), "deleted dir/n\uFFFD +0 -1, modified lib/x +1 -1, modified lines +1 -1, "+
		"modified link +1 -1, modified mixed.txt +1 -0, modified model.bin +0 -0, renamed new +0 -0, modified tool +0 -0")
	diff := testutil.Must(f.client.GetTurnDiff(f.Ctx, wire.TurnDiffParams{}))
	preview := testutil.Must(f.client.Undo(f.Ctx, wire.UndoParams{DryRun: true, IncludeDiffs: true}))
	testutil.ExpectEqual(t, "count of the preview's diffs", len(preview.Diffs), len(diff.Files))
	for _, file := range append(diff.Files, preview.Diffs...) {
		if header, _, _ := strings.Cut(file.Patch, "\n"); !strings.HasSuffix(header, " b/"+file.Path) {
			t.Errorf("the patch of %s starts with %q", file.Path, header)
		}
	}

	f.expectUndoRejection(wire.UndoParams{IncludeDiffs: true}, wire.CodeInvalidParams, "requires dryRun")
	testgit.ExpectFiles(t, testgit.ReadAllFiles(t, f.Workspace), after)
	undo := f.undoTurn(0)
	testgit.ExpectFiles(t, testgit.ReadAllFiles(t, f.Workspace), before)
	testutil.ExpectEqual(t, "preview", describeFiles(preview.Files), describeFiles(undo.Files))
	testutil.ExpectEqual(t, "undo", fmt.Sprint(undo.Turn, undo.Undoes, undo.User), "2 1token")
	f.expectUndoRejection(wire.UndoParams{TurnSelector: wire.TurnSelector{Turn: 1}}, wire.CodeTurnAlreadyUndone, "undo turn 2")

	testutil.ExpectEqual(t, "redo", f.undoTurn(2).Redo, true)
	testgit.ExpectFiles(t, testgit.ReadAllFiles(t, f.Workspace), after)
	testutil.ExpectEqual(t, "turn that the next undo selects", f.undoTurn(0).Undoes, 1)
}

func TestUndoKeepsOtherEditsAndRejectsAConflict(t *testing.T) {
	f := newCheckoutFixture(t, "")
	f.runTurn("edit s/^1$/first/ lines")
	f.runScript("edit s/^8$/before/ lines")
	f.runTurn("edit s/^15$/second/ lines; echo new > created")
	f.runScript("edit s/^22$/after/ lines; echo mine >> created")
	finish := f.startTurn(f.sessionID)
	f.runScript("edit s/^30$/third/ lines; git commit -qam all; git commit -q --amend -m rewritten; git reflog expire --expire=now --all; git gc -q --prune=now")
	second := wire.UndoParams{TurnSelector: wire.TurnSelector{Turn: 2}}
	f.expectUndoRejection(second, wire.CodeTurnRunning, "turn 3")
	finish()
	f.expectUndoRejection(second, wire.CodeUndoConflict, "created")

	f.runScript("echo new > created; mv lines renamed")
	second.DryRun, second.IncludeDiffs = true, true
	if patch := testutil.Must(f.client.Undo(f.Ctx, second)).Diffs[1].Patch; !strings.Contains(patch, "+++ b/renamed\n") || !strings.Contains(patch, "\n-second\n+15\n") {
		t.Errorf("the preview's patch does not revert line 15 of the renamed file:\n%s", patch)
	}
	f.undoTurn(2)
	testutil.ExpectEqual(t, "words and files", f.runScript("grep '[a-z]' renamed; ls"), "first\nbefore\nafter\nthird\nrenamed\n")
}

func TestIgnoredAndOversizedFilesAreNeitherShownNorUndone(t *testing.T) {
	f := newCheckoutFixture(t, "echo secret > .env")
	changes := f.runTurn(": > .gitignore; echo more >> .env; truncate -s 33M large")
	testutil.ExpectEqual(t, "files", describeFiles(changes.Files)+fmt.Sprint(changes.Skipped), "modified .gitignore +0 -1[large]")
	diff := testutil.Must(f.client.GetTurnDiff(f.Ctx, wire.TurnDiffParams{DiffParams: wire.DiffParams{Format: wire.DiffFullPatch}}))
	testutil.ExpectEqual(t, "the patch has the secret", strings.Contains(string(diff.Output), "secret"), false)
	testutil.ExpectEqual(t, "warnings name the file", strings.Contains(fmt.Sprint(f.undoTurn(0).Warnings), ": large"), true)
	testutil.ExpectEqual(t, "files", f.runScript("cat .gitignore .env; ls large"), ".env\nsecret\nmore\nlarge\n")
}

func TestOverlappingTurnsShareOnlyTheChangesOfTheirOverlap(t *testing.T) {
	f := newCheckoutFixture(t, "")
	otherID := f.CreateSession().SessionID
	finishFirst := f.startTurn(f.sessionID)
	f.runScript("echo 1 > first")
	finishOther := f.startTurn(otherID)
	f.runScript("echo 2 > both")
	first := finishFirst()
	f.runScript("echo 3 > other")
	testutil.ExpectEqual(t, "files of the other turn", describeFiles(finishOther().Files), "added both +1 -0 ambiguous, added other +1 -0")
	testutil.ExpectEqual(t, "files of the first turn", describeFiles(first.Files), "added both +1 -0 ambiguous, added first +1 -0")
	testutil.ExpectEqual(t, "overlaps", fmt.Sprint(first.Overlaps), fmt.Sprint([]wire.TurnNumber{{SessionID: otherID, Turn: 1}}))

	f.expectUndoRejection(wire.UndoParams{}, wire.CodeUndoAmbiguous, "both may have been changed by turn 1 of session "+f.sessionID)
	testutil.Must(f.client.Undo(f.Ctx, wire.UndoParams{Force: true}))
	testutil.ExpectEqual(t, "files", f.runScript("ls"), "first\nlines\n")

	testutil.RequireNoError(t, f.client.DeleteSession(f.Ctx, otherID))
	testutil.ExpectEqual(t, "turns after a deletion", len(testutil.Must(f.client.ListTurnChanges(f.Ctx, wire.ListTurnChangesParams{})).Turns), 1)
}

func TestClientsEditDuringATurnIsNotTheTurns(t *testing.T) {
	f := newCheckoutFixture(t, "")
	finish := f.startTurn(f.sessionID)
	f.runScript("echo agent > both")
	f.Post("/file/write", map[string]string{"path": filepath.Join(f.Workspace, "person"), "mode": "create", "content": "person\n"}, nil)
	hash := testutil.Must(f.client.ReadFile(f.Ctx, wire.ReadFileParams{Path: "both"})).Hash
	f.Post("/file/edit", map[string]string{"path": "both", "oldText": "agent", "newText": "person", "expectedHash": hash}, nil)
	f.runScript("echo agent >> both; echo agent > agent")
	testutil.ExpectEqual(t, "files", describeFiles(finish().Files), "added agent +1 -0, added both +2 -0 ambiguous")
}

func TestKilledUndoIsRolledBackOrRecorded(t *testing.T) {
	f := newCheckoutFixture(t, "for i in $(seq 300); do echo old $i > file$i; done")
	before := testgit.ReadFiles(t, f.Workspace)
	f.runTurn("sed -i s/old/new/ file*")
	after := testgit.ReadFiles(t, f.Workspace)
	for _, path := range []string{"file1", "file99"} { // The first and the last file that the undo replaces.
		done := make(chan struct{})
		go func() {
			defer close(done)
			_ = f.Call(http.MethodPost, "/workspace/undo", wire.UndoParams{}, nil) // The daemon may be killed first.
		}()
		testutil.WaitUntil(t, path+" is reverted", func() bool {
			content, _ := os.ReadFile(filepath.Join(f.Workspace, path))
			return strings.HasPrefix(string(content), "old")
		})
		f.Kill()
		<-done
		f.Start()
		var list wire.TurnChangesList
		testutil.RequireNoError(t, f.Call(http.MethodGet, "/workspace/turns", nil, &list))
		if last := list.Turns[0]; last.Undoes != 0 && !last.Redo {
			testgit.ExpectFiles(t, testgit.ReadFiles(t, f.Workspace), before)
			f.undoTurn(last.Turn)
		}
		testgit.ExpectFiles(t, testgit.ReadFiles(t, f.Workspace), after)
	}
}

func TestChangesFollowTheReplyAndPrecedeTheNextTurn(t *testing.T) {
	f := newCheckoutFixture(t, "")
	finish := f.startTurn(f.sessionID)
	accepted := testutil.Must(f.client.Submit(f.Ctx, goclient.Text(f.sessionID, "queued")))
	finish()
	testutil.Must(f.sendPrompt("@later @say hello"))
	var types []string
	for event, err := range f.client.Events(f.Ctx, f.sessionID, goclient.SubscribeOptions{Cursor: &accepted.Cursor}) {
		if testutil.RequireNoError(t, err); strings.HasPrefix(string(event.Type), "turn_") {
			types = append(types, strings.TrimPrefix(string(event.Type), "turn_"))
		}
		if len(types) == 11 { // The turn that the agent starts does not wait.
			break
		}
	}
	testutil.ExpectEqual(t, "events", strings.Join(types[:7], " "), "complete changes started complete changes started complete")
	testutil.ExpectEqual(t, "turn_changes events", strings.Count(fmt.Sprint(types), "changes"), 4)
}

func TestInterruptedTurnIsRecordedAfterARestart(t *testing.T) {
	f := newCheckoutFixture(t, "")
	f.startTurn(f.sessionID)
	f.runScript("echo 1 > agent")
	testutil.Must(f.client.ListTurnChanges(f.Ctx, wire.ListTurnChangesParams{})) // It waits until the turn's state is saved.
	f.Kill()
	f.runScript("echo 2 > person")
	testutil.RequireNoError(t, os.Chtimes(filepath.Join(f.Workspace, "person"), time.Time{}, time.Now().Add(time.Hour)))
	f.Start()
	changes := wire.Payload[wire.TurnChanges](f.waitForEvent(f.sessionID, wire.Cursor{}, wire.EventTurnChanges))
	testutil.ExpectEqual(t, "files", describeFiles(changes.Files), "added agent +1 -0, added person +1 -0 ambiguous")
	f.expectUndoRejection(wire.UndoParams{}, wire.CodeUndoAmbiguous, "person may have been changed by a client's edit, or while the daemon was not running")
	testutil.ExpectEqual(t, "number of the next turn", f.runTurn("true").Turn, 2)
}

func TestUndoCommandStepsBackThroughTheTurns(t *testing.T) {
	f := newCheckoutFixture(t, "")
	f.runTurn("echo 1 > first")
	f.runTurn("echo 2 > second")
	if _, err := f.sendPrompt("/undo that"); !wire.HasCode(err, wire.CodeInvalidParams) {
		t.Errorf("/undo with a wrong argument returned %v", err)
	}
	testutil.ExpectEqual(t, "preview", testutil.Must(f.sendPrompt("/undo --dry-run")), "Undoing turn 2 would make these changes:\n\n```\ndeleted  second\n```\n")
	testutil.ExpectEqual(t, "reply", testutil.Must(f.sendPrompt("/undo")), "Undid turn 2:\n\n```\ndeleted  second\n```\n\nTo revert this undo, send `/undo 3`.\n")
	testutil.Must(f.sendPrompt("/undo"))
	testutil.Must(f.sendPrompt("/undo 3"))
	testutil.ExpectEqual(t, "files", f.runScript("ls"), "lines\nsecond\n")
	testutil.ExpectEqual(t, "prompts that reached the agent", len(fakeagent.ReadStoredPrompts(f.AgentDir)), 2)
}

func TestFailedCheckpointIsANoticeAndIsNotPassedOver(t *testing.T) {
	f := newCheckoutFixture(t, "")
	f.runTurn("echo 1 > first")
	objectDir := filepath.Join(f.StateDir, "checkpoints", "store", "objects")
	testutil.RequireNoError(t, os.Rename(objectDir, objectDir+".moved"))
	testutil.ExpectEqual(t, "reply", testutil.Must(f.sendPrompt("hello")), "echo: hello")
	notice := wire.Payload[wire.Notice](f.waitForEvent(f.sessionID, wire.Cursor{}, wire.EventNotice))
	testutil.ExpectEqual(t, "code of the notice", notice.Code, "checkpoint_failed")

	testutil.RequireNoError(t, os.Rename(objectDir+".moved", objectDir))
	f.expectUndoRejection(wire.UndoParams{}, wire.CodeTurnNotFound, "turn 2 were not recorded")
	testutil.ExpectEqual(t, "files of the undo", describeFiles(f.undoTurn(1).Files), "deleted first +0 -1")
}

func TestOldestCheckpointsAreDroppedAtTheSizeLimit(t *testing.T) {
	f := newCheckoutFixture(t, "", "--max-checkpoint-bytes", "1000000")
	var contents []string
	for range 8 {
		content := make([]byte, 200_000)
		rand.Read(content)
		finish := f.startTurn(f.sessionID)
		testutil.WriteFile(t, filepath.Join(f.Workspace, "data"), string(content))
		finish()
		contents = append(contents, string(content))
	}
	testutil.WaitUntil(t, "the first turn is dropped", func() bool {
		_, err := f.client.GetTurnDiff(f.Ctx, wire.TurnDiffParams{TurnSelector: wire.TurnSelector{Turn: 1}})
		return strings.Contains(fmt.Sprint(err), "deleted to limit")
	})
	f.undoTurn(8)
	testutil.ExpectEqual(t, "the file has its previous content", f.runScript("cat data") == contents[6], true)
}

func TestDiffsAreLimitedInSize(t *testing.T) {
	f := newCheckoutFixture(t, "git remote add origin .; git fetch -q; git remote set-head origin -a")
	f.runTurn("seq 1 1200000 > large; echo last >> lines; echo secret > .env")
	for _, path := range []string{"/workspace/diff", "/workspace/turns/diff"} {
		var diff, single wire.Diff
		testutil.RequireNoError(t, f.Call(http.MethodGet, path, nil, &diff))
		if len(diff.Files) != 2 || !diff.Files[0].Truncated || len(diff.Files[0].Patch) > wire.MaxFilePatchBytes || !strings.HasSuffix(diff.Files[1].Patch, "+last\n") {
			t.Errorf("%s has %d files: %.300v", path, len(diff.Files), diff.Files)
		}
		testutil.RequireNoError(t, f.Call(http.MethodGet, path+"?path=large", nil, &single))
		testutil.ExpectEqual(t, "the patch of one file has a higher limit", len(single.Files[0].Patch) > wire.MaxFilePatchBytes, true)
		testutil.ExpectEqual(t, "the whole patch is rejected", wire.HasCode(f.Call(http.MethodGet, path+"?format=patch", nil, nil), wire.CodeDiffTooLarge), true)
	}
}

func TestStateDirectoryInsideTheCheckoutIsNotAChange(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testgit.RunScript(t, dir, "git init -q; echo work > work")
	d := testdaemon.NewFixture(t, testdaemon.Options{Workspace: dir, StateDir: filepath.Join(dir, "state")})
	d.CreateSession()
	var diff wire.Diff
	testutil.RequireNoError(t, d.Call(http.MethodGet, "/workspace/diff", nil, &diff))
	testutil.ExpectEqual(t, "changed files", diff.FileCount, 1)
}

func TestMovedIgnoredFileIsNeitherShownNorDeleted(t *testing.T) {
	f := newCheckoutFixture(t, "mkdir config; echo /config/key >> .gitignore; echo secret > config/key; echo public > config/app; touch -d 2020-01-01 config/*")
	changes := f.runTurn("mv config settings; echo new > new")
	testutil.ExpectEqual(t, "files", describeFiles(changes.Files)+fmt.Sprint(changes.Skipped), "added new +1 -0, renamed settings/app +0 -0[settings/key]")
	f.undoTurn(0)
	testutil.ExpectEqual(t, "files", f.runScript("cat config/app settings/key; test ! -e new"), "public\nsecret\n")
}

func TestFileDeletedFromANewlyIgnoredDirectoryIsRestored(t *testing.T) {
	f := newCheckoutFixture(t, "mkdir dist; echo notes > dist/notes")
	changes := f.runTurn("echo dist/ >> .gitignore; rm dist/notes; echo built > dist/app")
	testutil.ExpectEqual(t, "files", describeFiles(changes.Files), "modified .gitignore +1 -0, deleted dist/notes +0 -1")
	f.undoTurn(0)
	testutil.ExpectEqual(t, "files", f.runScript("cat dist/notes dist/app"), "notes\nbuilt\n")
}
