package blackbox

import (
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestDeliveredEventsSurviveSIGKILL(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		s, c := d.joinNewSession(transport)
		c.sendPrompt("broken", "@chunks 1000000 100us")
		seen, _ := c.readUntil(func(f frame) bool { return f.ID > 50 })
		d.Kill()
		last, _ := c.readUntilClosed()
		seen = append(seen, last...)
		d.Start()

		var list wire.SessionList
		testutil.RequireNoError(t, d.Call(http.MethodGet, "/workspace/-/sessions", nil, &list))
		testutil.ExpectEqual(t, "the session is listed", len(list.Sessions) == 1 && list.Sessions[0].SessionID == s.SessionID, true)

		rejoined := d.joinSession(transport, s, joinOptions{After: &c.cursor, ConnectionID: c.ConnectionID})
		remainder, end := rejoined.readUntil(isTurnEnd)
		testutil.ExpectEqual(t, "resyncs", len(filterFrames(remainder, matchType(wire.EventResyncRequired))), 0)
		testutil.ExpectEqual(t, "the end", end.PromptID+" "+end.ResultCode, "broken "+wire.CodeDaemonRestarted)
		log := d.ReadHistory(s.SessionID)
		expectChunks(t, append(seen, remainder...), len(filterFrames(log, isChunk)))
		for _, f := range seen {
			testutil.ExpectEqual(t, "the event under an id that the client saw", log[f.ID-1].Text, f.Text)
		}

		rejoined.expectTurn("@status", "mode=default model=small turns=1")
		testutil.ExpectEqual(t, "the last event ID", rejoined.cursor.LastEventID, end.ID+4)
	})
}

func TestRestartAfterSIGKILLResolvesPendingPermission(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(rest)
	id := c.startPermissionRequest()
	d.Kill()
	d.Start()
	rejoined := d.joinSession(rest, s, joinOptions{After: &c.cursor})
	if resolution := rejoined.readFrame(); resolution.RequestID != id || resolution.Reason != wire.CodeDaemonRestarted {
		t.Errorf("the first event after the restart is %v", resolution)
	}
	expectRejection(t, rejoined.Vote(id, "allow"), http.StatusNotFound, wire.CodePermissionNotFound)
}

func (d *fixture) startDrain() {
	d.T.Helper()
	d.Signal(syscall.SIGTERM)
	testutil.WaitUntil(d.T, "the daemon drains", func() bool {
		_, err := rawclient.Target{URL: d.AdminURL}.Call(d.Ctx, http.MethodGet, "/readyz", nil, nil)
		return err != nil
	})
}

// expectShutdownEvent reads until the connection closes, and checks that a shutdown error was sent.
func (c *client) expectShutdownEvent() []frame {
	c.t.Helper()
	frames, err := c.readUntilClosed()
	if c.Transport == webSocket {
		testutil.ExpectEqual(c.t, "the close code", websocket.CloseStatus(err), websocket.StatusServiceRestart)
	}
	if !slices.ContainsFunc(frames, func(f frame) bool { return f.Type == wire.EventStreamError && f.ResultCode == wire.CodeDaemonShutdown }) {
		c.t.Errorf("the stream ended with %v, %v", frames, err)
	}
	return frames
}

func TestDrainFinishesTurnsAndAcceptsVotesCancelsAndReconnects(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		s, c := d.joinNewSession(transport)
		_, other := d.joinNewSession(transport)
		agent := c.runPIDScript("@pid")
		id := c.startPermissionRequest()
		other.startPermissionRequest()
		d.startDrain()

		header, err := d.Target.Call(d.Ctx, http.MethodPost, "/session/"+s.SessionID+"/prompt", buildPromptParams("@nop"), nil)
		expectRejection(t, err, http.StatusServiceUnavailable, wire.CodeDaemonDraining)
		testutil.ExpectEqual(t, "there is a Retry-After", header.Get("Retry-After") != "", true)
		testutil.RequireNoError(t, other.Cancel())
		testutil.ExpectEqual(t, "the cancelled turn", other.waitForEvent(wire.EventTurnComplete).ResultCode, wire.StopCancelled)

		c.Close()
		rejoined := d.joinSession(transport, s, joinOptions{After: &c.cursor})
		rejoined.waitForEvent(wire.EventPermissionRequest)
		rejoined.sendVote(id, "allow")
		rejoined.expectAgentReceived("allow")
		rejoined.expectShutdownEvent()
		testutil.ExpectEqual(t, "the exit status", d.Wait(), 0)
		waitForProcessExit(t, "the agent", agent)
	})
}

func TestDrainEndsWithItsTimeoutOrASecondSignal(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		for _, timeout := range []string{"100ms", "1h"} {
			d := startDaemon(t, "--drain-timeout", timeout)
			s, c := d.joinNewSession(transport)
			agent := c.runPIDScript("@pid")
			c.sendPrompt("p", "@say a @hang")
			c.readUntil(isChunk)
			cursor := c.cursor
			if d.startDrain(); timeout == "1h" {
				d.Signal(syscall.SIGTERM)
			} else {
				testutil.ExpectEqual(t, "turn ends before the shutdown event", len(filterFrames(c.expectShutdownEvent(), isTurnEnd)), 1)
			}
			d.Wait()
			waitForProcessExit(t, "the agent", agent)

			d.Start()
			testutil.ExpectEqual(t, "the end", d.joinSession(transport, s, joinOptions{After: &cursor}).waitForEvent(wire.EventTurnError).ResultCode, wire.CodeDaemonShutdown)
		}
	})
}

func TestSecondDaemonCannotLockStateDirectory(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	output, err := exec.CommandContext(d.Ctx, testdaemon.BuildDaemon(t), "serve", "--port", "0", "--workspace", d.Workspace, "--state-dir", d.StateDir, "--", d.Agent[0]).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "another daemon") {
		t.Errorf("the second daemon ended with %v: %s", err, output)
	}
	c.expectTurn("@say alive", "alive")
}
