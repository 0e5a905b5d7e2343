//go:build conformance

package realagent

import (
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/modelcontext"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func newCheckoutFixture(t *testing.T, agent []string) (f *fixture, sessionID string) {
	dir := t.TempDir()
	testgit.RunScript(t, dir, "git init -q . && echo 1 > tracked && git add . && git commit -qm first")
	f = newFixture(t, testdaemon.Options{Agent: agent, Workspace: dir})
	return f, f.createSession(t, "yolo")
}

// listUndoReports returns the reports of undos in the model's last request.
func (f *fixture) listUndoReports() (reports []string) {
	for _, message := range f.getLastRequest().Messages {
		reports = append(reports, strings.Split(message.Text(), modelcontext.UndoTag)[1:]...)
	}
	return reports
}

func TestUndoRewindsTheModelsContext(t *testing.T) {
	t.Parallel()
	f, sessionID := newCheckoutFixture(t, nil)
	f.runTurn(t, sessionID, "MARKER_KEPT @shell echo kept > kept")
	before := testgit.ReadFiles(t, f.Workspace)
	f.runTurn(t, sessionID, "MARKER_WRITE @write "+filepath.Join(f.Workspace, "written")+" text")
	f.runTurn(t, sessionID, "MARKER_SHELL @shell rm tracked")
	f.runTurn(t, sessionID, "/undo")
	f.runTurn(t, sessionID, "/undo")
	testgit.ExpectFiles(t, testgit.ReadFiles(t, f.Workspace), before)
	f.expectContext(t, sessionID, "MARKER_KEPT")
	testutil.ExpectEqual(t, "rewinds", len(f.listNoticesWithCode(sessionID, journal.NoticeContextRewound)), 2)

	f.Stop()
	f.Start()
	f.expectContext(t, sessionID, "MARKER_KEPT")
	testutil.ExpectEqual(t, "rebuilds", len(f.listNoticesWithCode(sessionID, modelcontext.NoticeRebuilt)), 0)
	testutil.ExpectEqual(t, "reports", len(f.listUndoReports()), 0)

	f.runTurn(t, sessionID, "/undo 4")
	f.runTurn(t, sessionID, "@pong")
	if reports := f.listUndoReports(); len(reports) != 1 || !strings.Contains(reports[0], "restored") {
		t.Errorf("reports = %q, expected one of the restored changes", reports)
	}
}

func TestUndoAfterAClearNeedsNoRebuild(t *testing.T) {
	t.Parallel()
	f, sessionID := newCheckoutFixture(t, nil)
	for _, prompt := range []string{"MARKER_OLD @shell touch old", "/clear", "/undo"} {
		f.runTurn(t, sessionID, prompt)
	}
	f.expectContext(t, sessionID)
	testutil.ExpectEqual(t, "rebuilds", len(f.listNoticesWithCode(sessionID, modelcontext.NoticeRebuilt)), 0)
	testutil.ExpectEqual(t, "reports", len(f.listUndoReports()), 1)
}

func TestUndoThatCannotBeRewoundIsReportedOnce(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f, sessionID := newCheckoutFixture(t, agent)
		f.runTurn(t, sessionID, "MARKER_FIRST @shell touch first")
		f.runTurn(t, sessionID, "MARKER_SECOND @shell touch second")
		testutil.Must(f.client.Undo(newContext(t), wire.UndoParams{TurnSelector: wire.TurnSelector{Turn: 1}}))
		f.Kill()
		f.Start()
		f.runTurn(t, sessionID, "@pong")
		f.expectContext(t, sessionID, "MARKER_FIRST", "MARKER_SECOND")
		if reports := f.listUndoReports(); len(reports) != 1 || !strings.Contains(reports[0], `["first"]`) {
			t.Errorf("reports = %q, expected one that names the file", reports)
		}

		const entry = `"name":"undo"`
		report := testutil.Must(f.client.GetSupportedCommands(newContext(t), sessionID))
		testutil.ExpectEqual(t, "entries in the report", strings.Count(string(report["availableCommands"]), entry), 1)
		testutil.WaitUntil(t, "an update advertises /undo", func() bool {
			loaded := testutil.Must(f.client.LoadSession(newContext(t), wire.RestoreParams{SessionID: sessionID}))
			return strings.Contains(string(wire.MustMarshal(loaded)), entry)
		})
	})
}
