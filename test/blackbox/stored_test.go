package blackbox

import (
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// Each directory in testdata/stored holds the state that one version of qwend wrote. Every later
// version must open that state without loss, so the directories must never be modified.
const storedVersions = "testdata/stored"

var storeAs = flag.String("store-as", "", "first add this version's state directory to "+storedVersions+", under this name")

// storedSession holds a session's metadata and events, as clients received them.
type storedSession struct {
	Session wire.Session `json:"session"`
	Events  []string     `json:"events"`
}

type storedSessions struct {
	Shared storedSession `json:"shared"`
	Closed storedSession `json:"closed"`
}

func TestStateDirectoriesOfEarlierVersionsOpenUnchanged(t *testing.T) {
	t.Parallel()
	if *storeAs != "" {
		writeStoredSample(t, filepath.Join(storedVersions, *storeAs))
	}
	versions, err := os.ReadDir(storedVersions)
	testutil.RequireNoError(t, err)
	for _, version := range versions {
		t.Run(version.Name(), func(t *testing.T) { verifyStoredSample(t, filepath.Join(storedVersions, version.Name())) })
	}
}

func verifyStoredSample(t *testing.T, dir string) {
	var expected storedSessions
	data, err := os.ReadFile(filepath.Join(dir, "seen.json"))
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, wire.Unmarshal(data, &expected))
	state := t.TempDir()
	testutil.RequireNoError(t, os.CopyFS(state, os.DirFS(filepath.Join(dir, "state"))))
	d := startDaemonWith(t, testdaemon.Options{StateDir: state})
	testutil.RequireNoError(t, os.CopyFS(d.AgentDir, os.DirFS(filepath.Join(dir, "agent"))))

	var list wire.SessionList
	testutil.RequireNoError(t, d.Call(http.MethodGet, "/workspace/-/sessions", nil, &list))
	testutil.ExpectEqual(t, "sessions", len(list.Sessions), 2)
	for _, listed := range list.Sessions {
		isShared := listed.SessionID == expected.Shared.Session.SessionID
		testutil.ExpectEqual(t, "the session is closed", listed.Closed, !isShared)
		testutil.ExpectEqual(t, "it has its title", listed.DisplayName == "Kept ✓", isShared)
	}

	for _, stored := range []storedSession{expected.Shared, expected.Closed} {
		c := d.joinSession(rest, stored.Session, joinOptions{After: &stored.Session.Cursor})
		for _, event := range stored.Events {
			testutil.ExpectEqual(t, "a stored event", string(c.readFrame().Raw), event)
		}
		c.waitForEvent(wire.EventReplayComplete)
	}

	var shared wire.Session
	d.Post("/session", nil, &shared)
	testutil.ExpectEqual(t, "the shared session", shared.SessionID, expected.Shared.Session.SessionID)
	testutil.ExpectEqual(t, "a prompt that completed", d.resendPrompt(rest, shared, "asked", "@nop"), wire.StopEndTurn)
	testutil.ExpectEqual(t, "a prompt that failed", d.resendPrompt(rest, shared, "failed", "@nop"), "-32603")
	d.joinSession(rest, shared, joinOptions{ClientID: expected.Shared.Session.ClientID}).expectTurn("@status", "mode=plan model=large turns=4")
}

// writeStoredSample stores two sessions in dir, with a snapshot, later events, and most event types.
func writeStoredSample(t *testing.T, dir string) {
	d := startDaemonWith(t, testdaemon.Options{AgentFlags: []string{"-own-ids"}})
	var shared wire.Session
	d.Post("/session", nil, &shared)
	path := "/session/" + shared.SessionID
	c := d.joinSession(rest, shared, joinOptions{ClientID: shared.ClientID})
	d.Post(path+"/approval-mode", object{"mode": "plan"}, nil)
	testutil.RequireNoError(t, d.Call(http.MethodPatch, path+"/metadata", object{"displayName": "Kept ✓"}, nil))
	c.sendPrompt("asked", "@chunks 8 @ask @say \"héllo\" 世界")
	c.sendPrompt("queued", "@nop")
	c.sendVote(c.waitForEvent(wire.EventPermissionRequest).RequestID, "allow")
	c.waitForEvent(wire.EventPendingPromptCompleted)
	d.Stop()

	d.Start()
	d.Post(path+"/model", object{"modelId": "large"}, nil)
	c = d.joinSession(rest, shared, joinOptions{})
	c.sendPrompt("failed", "@fail")
	c.waitForEvent(wire.EventTurnError)
	c.expectTurn("@nop", "")
	closed, other := d.joinNewSession(webSocket)
	other.expectTurn("@say goodbye", "goodbye")
	testutil.RequireNoError(t, d.Call(http.MethodDelete, "/session/"+closed.SessionID, nil, nil))

	captureSession := func(s wire.Session) storedSession {
		stored := storedSession{Session: wire.Session{SessionID: s.SessionID, ClientID: s.ClientID, CreatedAt: s.CreatedAt, Cursor: s.Cursor}}
		for _, event := range d.ReadHistory(s.SessionID) {
			stored.Events = append(stored.Events, string(event.Raw))
		}
		return stored
	}
	data := wire.MustMarshal(storedSessions{captureSession(shared), captureSession(closed)})
	testutil.RequireNoError(t, data.Indent())
	d.Stop()
	testutil.RequireNoError(t, os.RemoveAll(filepath.Join(d.StateDir, "agent"))) // Each start recreates this directory.
	testutil.RequireNoError(t, os.RemoveAll(filepath.Join(d.StateDir, "reserve")))
	testutil.RequireNoError(t, os.CopyFS(filepath.Join(dir, "state"), os.DirFS(d.StateDir)))
	testutil.RequireNoError(t, os.CopyFS(filepath.Join(dir, "agent"), os.DirFS(d.AgentDir)))
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(dir, "seen.json"), append(data, '\n'), 0o600))
}
