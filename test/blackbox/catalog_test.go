package blackbox

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// listStoredStates returns the encoded session list, without the counts of connected clients.
func (d *fixture) listStoredStates() string {
	var list wire.SessionList
	testutil.RequireNoError(d.T, d.Call(http.MethodGet, "/workspace/-/sessions", nil, &list))
	for i := range list.Sessions {
		list.Sessions[i].ClientCount = 0
	}
	return string(wire.MustMarshal(list))
}

func TestListedStateDoesNotDependOnMemoryOrReading(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	var sessions []wire.Session
	for _, script := range []string{"@say done", "@fail broken"} {
		s, c := d.joinNewSession(rest)
		c.runTurn(script)
		sessions = append(sessions, s)
	}
	expected := d.listStoredStates()
	testutil.ExpectEqual(t, "listed turn errors", strings.Count(expected, `"hasTurnError":true`), 1)

	d.Stop()
	d.Start()
	testutil.ExpectEqual(t, "the list with no session in memory", d.listStoredStates(), expected)
	for _, s := range slices.Backward(sessions) {
		d.Post("/session/"+s.SessionID+"/load", nil, nil)
	}
	testutil.ExpectEqual(t, "the list after each session was loaded", d.listStoredStates(), expected)
}

func TestTurnOfKilledDaemonIsListedAsFailedWithoutLoadingSession(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(rest)
	c.sendPrompt("", "@wait")
	testutil.WaitUntil(t, "the record shows the turn", func() bool {
		record := testutil.Must(os.ReadFile(filepath.Join(d.StateDir, "sessions", s.SessionID, "session.json")))
		return strings.Contains(string(record), wire.CodeDaemonRestarted)
	})
	testutil.ExpectEqual(t, "the running turn is listed as failed", strings.Contains(d.listStoredStates(), `"hasTurnError":true`), false)
	d.Kill()
	d.Start()
	expected := d.listStoredStates()
	testutil.ExpectEqual(t, "the killed turn is listed as failed", strings.Contains(expected, wire.CodeDaemonRestarted), true)
	d.Post("/session/"+s.SessionID+"/load", nil, nil)
	testutil.ExpectEqual(t, "the list after a load", d.listStoredStates(), expected)
}

func TestDamagedAndRunningSessionsAreDeletedPermanently(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	var shared wire.Session
	d.Post("/session", nil, &shared)
	damagedLog, c := d.joinNewSession(rest)
	c.runTurn("@say text")
	d.Stop()
	sessionsDir := filepath.Join(d.StateDir, "sessions")
	testutil.WriteFile(t, filepath.Join(sessionsDir, shared.SessionID, "session.json"), `{"version":99}`)
	testutil.WriteFile(t, filepath.Join(sessionsDir, damagedLog.SessionID, "00000000000000000001.log"), "garbage")
	d.Start()

	var running wire.Session
	d.Post("/session", nil, &running) // The unreadable shared session is replaced.
	c = d.joinSession(rest, running, joinOptions{})
	c.sendPrompt("", "@ask")
	c.waitForEvent(wire.EventPermissionRequest)

	var result wire.DeleteSessionsResult
	ids := []string{shared.SessionID, damagedLog.SessionID, running.SessionID}
	d.Post("/sessions/delete", wire.DeleteSessionsParams{SessionIDs: append(slices.Clone(ids), "..", running.SessionID)}, &result)
	if !slices.Equal(result.Removed, ids) || !slices.Equal(result.NotFound, []string{"..", running.SessionID}) {
		t.Errorf("result = %+v, expected %q to be removed and the others not found", result, ids)
	}
	testutil.ExpectEqual(t, "the reason in session_closed", c.waitForEvent(wire.EventSessionClosed).Reason, wire.ClosedByDeletion)
	d.Stop()
	testutil.ExpectEqual(t, "session directories", len(testutil.Must(os.ReadDir(sessionsDir))), 0)
}

func TestACPLoadMarksGapBetweenIntactEvents(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(rest)
	c.runTurn("@say first\n@say lost-chunk\n@say last")
	d.Stop()
	segmentPath := filepath.Join(d.StateDir, "sessions", s.SessionID, "00000000000000000001.log")
	testutil.WriteFile(t, segmentPath, strings.Replace(string(testutil.Must(os.ReadFile(segmentPath))), `"lost-chunk"`, `"LOST-CHUNK"`, 1))
	d.Start()

	for _, transport := range []rawclient.Transport{rawclient.HTTP, rawclient.WebSocket} {
		history, _ := d.joinSession(transport, s, joinOptions{Load: true, StandardACP: true}).readUntil(matchType(rawclient.Response))
		var transcript []string
		for _, f := range filterFrames(history, func(f frame) bool { return isChunk(f) || f.Type == wire.EventNotice }) {
			transcript = append(transcript, jsonedit.String(f.Raw, "params", "update", "content", "text"))
		}
		if len(transcript) != 3 || transcript[0] != "first" || !strings.Contains(transcript[1], "Event 4 of this session is missing") || transcript[2] != "last" {
			t.Errorf("%s: history = %q, expected a warning between the intact chunks", transport, transcript)
		}
	}
}
