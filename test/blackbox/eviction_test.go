package blackbox

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestSessionLimitCountsOnlyBusySessions(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--max-sessions", "2")
	var sessions []wire.Session
	for range 5 {
		s, c := d.joinNewSession(rest)
		d.Post("/session/"+s.SessionID+"/approval-mode", object{"mode": "yolo"}, nil)
		c.expectTurn("@nop", "")
		c.Close()
		d.WaitForMetric("subscribers", 0)
		sessions = append(sessions, s)
	}
	testutil.ExpectEqual(t, "sessions in memory", d.ReadMetric("qwend_sessions"), 2)

	d.Post("/session/"+sessions[0].SessionID+"/prompt", buildPromptParams("@wait"), nil)
	d.joinSession(webSocket, sessions[1], joinOptions{}).expectTurn("@status", "mode=yolo model=small turns=1")
	d.Post("/session/"+sessions[1].SessionID+"/prompt", buildPromptParams("@wait"), nil)
	_, err := d.Target.CreateSession(d.Ctx)
	expectRejection(t, err, http.StatusServiceUnavailable, wire.CodeSessionLimit)
}

func TestIdleSubscribedSessionsAreEvictedAndRestored(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t, "--max-sessions", "2")
		var clients []*client
		for range 5 {
			s, c := d.joinNewSession(transport)
			d.Post("/session/"+s.SessionID+"/approval-mode", object{"mode": "plan"}, nil)
			c.expectTurn("@nop", "")
			clients = append(clients, c)
		}
		for _, c := range clients {
			c.expectTurn("@status", "mode=plan model=small turns=1")
		}
		for _, c := range clients {
			c.Close()
		}
		d.WaitForMetric("sessions", 2)
	})
}

func TestSessionIsNotEvictedIfStateWouldBeLost(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		agentFlags []string
		prompt     string
	}{
		"the conversation":  {[]string{"-no-resume", "-no-load"}, "@nop"},
		"a running command": {nil, `@call terminal/create {"command":"sleep 1000"}`},
	} {
		t.Run(name, func(t *testing.T) {
			d := startDaemonWith(t, testdaemon.Options{Flags: []string{"--max-sessions", "1"}, AgentFlags: test.agentFlags})
			_, c := d.joinNewSession(webSocket)
			c.runTurn(test.prompt)
			_, err := d.Target.CreateSession(d.Ctx)
			expectRejection(t, err, http.StatusServiceUnavailable, wire.CodeSessionLimit)
			c.expectTurn("@status", "mode=default model=small turns=1")
		})
	}
}

func TestIdleSessionIsUnloadedAndResumesFromCursor(t *testing.T) {
	t.Parallel()
	agentInput := filepath.Join(t.TempDir(), "heard")
	d := startDaemonWith(t, testdaemon.Options{
		Flags: []string{"--session-idle-timeout-ms", "50"},
		Agent: []string{"sh", "-c", `tee "$1" | "$0"`, testdaemon.BuildFakeAgent(t), agentInput},
	})
	s, c := d.joinNewSession(acpHTTP)
	c.expectTurn("@nop", "")
	c.Close()
	d.WaitForMetric("sessions", 0)
	testutil.WaitUntil(t, "the agent receives the request to close the session", func() bool {
		input, err := os.ReadFile(agentInput)
		return err == nil && bytes.LastIndex(input, []byte("session/close")) > bytes.Index(input, []byte("session/prompt"))
	})

	rejoined := d.joinSession(acpHTTP, s, joinOptions{ConnectionID: c.ConnectionID, After: &c.cursor})
	rejoined.expectTurn("@status", "mode=default model=small turns=1")
	testutil.ExpectEqual(t, "the last id", rejoined.cursor.LastEventID, c.cursor.LastEventID+4)
}

func (d *fixture) measureLogBytes(sessionID string) (total int64) {
	paths, err := filepath.Glob(filepath.Join(d.StateDir, "sessions", sessionID, "*.log"))
	testutil.RequireNoError(d.T, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestLogsArePrunedAndSessionsStayUsable(t *testing.T) {
	t.Parallel()
	const perLogLimit, total = 1 << 20, 2 << 20
	d := startDaemon(t, "--max-session-log-bytes", "1048576", "--max-log-bytes", "2097152", "--max-sessions", "2")
	var sessions []wire.Session
	for i := range 4 {
		s := d.CreateSession()
		d.Post("/session/"+s.SessionID+"/prompt", buildPromptParams("@chunks 8000"), nil, wire.HeaderIdempotencyKey, "first")
		d.WaitForMetric("turns_completed_total", i+1)
		testutil.WaitUntil(t, "the logs are within their limits", func() bool { return d.measureLogBytes(s.SessionID) <= perLogLimit && d.measureLogBytes("*") <= total })
		sessions = append(sessions, s)
	}
	if oldest, newest := d.measureLogBytes(sessions[0].SessionID), d.measureLogBytes(sessions[3].SessionID); oldest > 8192 || newest < perLogLimit/2 {
		t.Errorf("the oldest log has %d bytes and the newest %d", oldest, newest)
	}

	d.Kill()
	d.Start()
	testutil.ExpectEqual(t, "a prompt whose events are gone", d.resendPrompt(rest, sessions[0], "first", "@chunks 8000"), wire.StopEndTurn)
	c := d.joinSession(rest, sessions[0], joinOptions{})
	c.expectTurn("@status", "mode=default model=small turns=1")
	testutil.ExpectEqual(t, "the last id", c.cursor.LastEventID, 8003+4)
}

func TestStartReadsNoStoredSession(t *testing.T) {
	t.Parallel()
	// Opening any of these files would block indefinitely.
	state := t.TempDir()
	for range 50 {
		dir := filepath.Join(state, "sessions", uuid.New().String())
		testutil.RequireNoError(t, os.MkdirAll(dir, 0o700))
		for _, name := range []string{"session.json", "epoch", "00000000000000000001.log"} {
			testutil.RequireNoError(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
		}
	}
	_, c := startDaemonWith(t, testdaemon.Options{StateDir: state}).joinNewSession(webSocket)
	c.expectTurn("@say alive", "alive")
}

func TestDamagedSessionDoesNotAffectOtherSessions(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	var sessions [3]wire.Session
	for i := range sessions {
		s, c := d.joinNewSession(rest)
		c.expectTurn("@say one @say two", "onetwo")
		s.Cursor = c.cursor
		sessions[i] = s
	}
	d.Stop()
	intact, badLog, badRecord := sessions[0], sessions[1], sessions[2]
	testutil.RequireNoError(t, os.Truncate(filepath.Join(d.StateDir, "sessions", badLog.SessionID, "00000000000000000001.log"), d.measureLogBytes(badLog.SessionID)-1))
	testutil.RequireNoError(t, os.Truncate(filepath.Join(d.StateDir, "sessions", badRecord.SessionID, "session.json"), 10))
	d.Start()

	testutil.ExpectEqual(t, "the intact session's first frame", d.joinSession(rest, intact, joinOptions{After: &intact.Cursor}).readFrame().Type, wire.EventReplayComplete)
	c := d.joinSession(rest, badLog, joinOptions{After: &badLog.Cursor})
	testutil.ExpectEqual(t, "the damaged log's first frame", c.readFrame().Reason, wire.ResyncEpochReset)
	replay, _ := c.readUntil(matchType(wire.EventReplayComplete))
	testutil.ExpectEqual(t, "the remaining text", joinAgentText(replay), "onetwo")
	c.expectTurn("@say alive", "alive")

	var list wire.SessionList
	testutil.RequireNoError(t, d.Call(http.MethodGet, "/workspace/-/sessions", nil, &list))
	testutil.ExpectEqual(t, "sessions listed", len(list.Sessions), 3)
	for _, listed := range list.Sessions {
		testutil.ExpectEqual(t, "damaged", listed.Damaged, listed.SessionID == badRecord.SessionID)
	}
	c = d.joinSession(rest, badRecord, joinOptions{After: &wire.Cursor{}})
	replay, _ = c.readUntil(matchType(wire.EventReplayComplete))
	testutil.ExpectEqual(t, "the text of the session with a damaged record", joinAgentText(replay), "onetwo")
}
