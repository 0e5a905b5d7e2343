package connector_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// startSyncedEditor returns an editor whose working directory is a clone of the workspace.
func startSyncedEditor(t *testing.T, rules ...faultproxy.Rule) *fakeEditor {
	workspace := t.TempDir()
	testgit.RunScript(t, workspace, "git init -q -b main; seq 1 30 > lines; git add .; git commit -qm first")
	e := newFixture(t, testdaemon.Options{Workspace: workspace}, rules...).startConnector(connector.Options{Sync: true})
	testgit.RunScript(t, e.workDir, "git clone -q "+workspace+" .")
	e.callMethod(wire.MethodInitialize, initializeParams)
	e.createSession()
	return e
}

// startGatedTurn returns when the agent has the prompt. The turn continues with directives after openGate.
func (e *fakeEditor) startGatedTurn(directives string) (id string, openGate func()) {
	wait, openGate := e.daemon.NewGate()
	id = e.sendPrompt("@say started\n" + wait + directives)
	e.readUntil("started")
	return id, openGate
}

func (e *fakeEditor) waitForLocalFile(name string) {
	e.Helper()
	testutil.WaitUntil(e, name+" is in the editor's checkout", func() bool {
		_, err := os.Stat(filepath.Join(e.workDir, name))
		return err == nil
	})
}

func TestSyncPrecedesPromptAndItsResponse(t *testing.T) {
	for name, rules := range map[string][]faultproxy.Rule{"websocket": nil, "http": {faultproxy.RejectWebSocket}} {
		t.Run(name, func(t *testing.T) {
			e := startSyncedEditor(t, rules...)
			testgit.RunScript(t, e.workDir, "echo person >> lines; head -c 1500000 /dev/urandom > large")
			id, openGate := e.startGatedTurn("")
			testgit.RunScript(t, e.daemon.Workspace, "grep person lines; edit s/^2$/agent/ lines; cat large large > larger")
			openGate()
			e.expectSubstrings(string(e.readResponse(id)), "end_turn")
			testgit.ExpectFiles(t, testgit.ReadFiles(t, e.workDir), testgit.ReadFiles(t, e.daemon.Workspace))

			e.runTurn("/undo")
			testgit.RunScript(t, e.workDir, "grep person lines; grep -x 2 lines; test ! -e larger")
		})
	}
}

func TestCompletedEditIsPulledDuringTurn(t *testing.T) {
	e := startSyncedEditor(t)
	e.runTurn("@nop")
	_, openGate := e.startGatedTurn(`@update {"sessionUpdate":"tool_call_update","toolCallId":"1","kind":"edit","status":"completed"}` + "\n@wait")
	testgit.RunScript(t, e.daemon.Workspace, "echo agent > new")
	openGate()
	e.waitForLocalFile("new")
}

func TestUndoFromAnotherClientIsPulled(t *testing.T) {
	e := startSyncedEditor(t)
	id, openGate := e.startGatedTurn("")
	testgit.RunScript(t, e.daemon.Workspace, "mv lines renamed")
	openGate()
	e.readResponse(id)
	testutil.Must(e.newDirectClient().Undo(t.Context(), wire.UndoParams{}))
	e.waitForLocalFile("lines")
	e.readUntil("Turn 1 was undone by another client")
}

func TestSyncCatchesUpAfterOutageAndRestart(t *testing.T) {
	e := startSyncedEditor(t)
	id, openGate := e.startGatedTurn("")
	e.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway))
	testgit.RunScript(t, e.daemon.Workspace, "echo agent > during-outage")
	openGate()
	e.waitForStatus(e.session, "the turn has ended", isIdle)
	e.endOutage()
	e.readResponse(id)
	testgit.RunScript(t, e.workDir, "test -f during-outage")

	e.daemon.Kill()
	testgit.RunScript(t, e.daemon.Workspace, "echo terminal > while-stopped")
	e.daemon.Start()
	e.waitForLocalFile("while-stopped")
}

func TestConflictIsShownAndResolvedInEditor(t *testing.T) {
	e := startSyncedEditor(t)
	e.expectSubstrings(e.runTurn("/sync"), "Synced")
	testgit.RunScript(t, e.workDir, "edit s/^2$/person/ lines")
	testgit.RunScript(t, e.daemon.Workspace, "edit s/^2$/agent/ lines")
	e.expectSubstrings(e.runTurn("hello"), "Sync conflict in lines (changed on both sides)", "echo: hello")
	e.expectSubstrings(e.runTurn("/sync both"), "the syntax is")
	e.expectSubstrings(e.runTurn("/sync local lines"), "sent: 1", "in conflict: 0")
	testgit.RunScript(t, e.daemon.Workspace, "grep person lines")
	testutil.ExpectEqual(t, "runs of /sync by the agent", e.daemon.CountPromptRuns("/sync"), 0)

	e.sendPrompt(`@update {"sessionUpdate":"available_commands_update","availableCommands":[{"name":"init","description":""}]}`)
	e.expectSubstrings(string(e.readUntil(`"name":"init"`)), `"name":"sync"`)
}

func TestPromptRunsWithWarningIfSyncIsImpossible(t *testing.T) {
	e := newFixture(t, testdaemon.Options{}).startConnectorWithSession(connector.Options{Sync: true})
	e.expectSubstrings(e.runTurn("hello"), "Your files are not synced", "is not in a git checkout", "echo: hello")
}

func TestPathsOfAnEditorInASubdirectoryAreRelativeToTheCheckout(t *testing.T) {
	e := startSyncedEditor(t)
	checkoutDir := e.workDir
	testgit.RunScript(t, checkoutDir, "mkdir api; echo new > api/new")
	e.workDir = filepath.Join(checkoutDir, "api")
	e.createSession()
	id := e.sendPrompt(fmt.Sprintf(`@update {"sessionUpdate":"tool_call","toolCallId":"1","title":"Read","locations":[{"path":%q}]}`, filepath.Join(e.daemon.Workspace, "api", "new")))
	e.expectSubstrings(string(e.readUntil(`"locations"`)), fmt.Sprintf(`"path":%q`, filepath.Join(e.workDir, "new")))
	e.readResponse(id)
	e.expectSubstrings(string(e.callMethod("session/list", `{"cwd":%q}`, e.workDir)), fmt.Sprintf(`"cwd":%q`, e.workDir))
}

func TestPromptThatWaitsForItsSyncShowsANotice(t *testing.T) {
	workspace := t.TempDir()
	testgit.RunScript(t, workspace, "git init -q -b main; git commit -q --allow-empty -m first")
	flags := []string{"--setup-on-create", "until test -e .git/gate; do sleep 0.1; done"}
	e := newFixture(t, testdaemon.Options{Workspace: workspace, Flags: flags}).startConnector(connector.Options{Sync: true})
	testgit.RunScript(t, e.workDir, "git clone -q "+workspace+" .")
	e.callMethod(wire.MethodInitialize, initializeParams)
	e.createSession()
	id := e.sendPrompt("hello")
	e.readUntil("Waiting for the sync")
	testgit.RunScript(t, workspace, "touch .git/gate")
	e.expectSubstrings(string(e.readResponse(id)), "end_turn")
}
