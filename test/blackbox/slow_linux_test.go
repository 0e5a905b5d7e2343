//go:build conformance

// These tests wait for the daemon's real timeouts, or need namespaces.

package blackbox

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestIdleConnectionsTimeOut(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	upgrade := "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	for description, conn := range map[string]net.Conn{
		"a silent connection":                    dialAndSend(t, d.URL, ""),
		"an incomplete header":                   dialAndSend(t, d.URL, "GET /capabilities HTTP/1.1\r\n"+authorizationHeader),
		"an incomplete body with no token":       dialAndSend(t, d.URL, formatPostHeader("/session", "Content-Length: 10\r\n")+"{"),
		"an idle connection with no token":       dialAndSend(t, d.URL, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		"an idle HTTP/2 connection":              dialAndSend(t, d.URL, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"),
		"a WebSocket that never initializes":     dialAndSend(t, d.URL, "GET /acp HTTP/1.1\r\nHost: localhost\r\n"+authorizationHeader+upgrade+"\r\n"),
		"an incomplete header on the admin port": dialAndSend(t, d.AdminURL, "GET /metrics HT"),
	} {
		waitForClose(t, description, conn)
	}
	d.expectServing()
}

func TestHungAgentBlocksNeitherCancelNorShutdown(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	agent := c.runPIDScript("@pid")
	c.sendPrompt("", "@say a @hang")
	c.readUntil(isChunk)
	testutil.RequireNoError(t, c.Cancel())
	d.expectServing()
	testutil.ExpectEqual(t, "the end of a turn that ignores its cancel", c.waitForEvent(wire.EventTurnComplete).ResultCode, wire.StopCancelled)
	c.expectTurn("@say next", "next")

	testutil.RequireNoError(t, syscall.Kill(agent, syscall.SIGSTOP))
	startTime := time.Now()
	testutil.ExpectEqual(t, "the exit status", d.Stop(), 0)
	waitForProcessExit(t, "the agent", agent)
	t.Logf("the daemon took %v to stop", time.Since(startTime))
}

func TestTurnsContinueOnFullDisk(t *testing.T) {
	t.Parallel()
	disk := testdaemon.MountTmpfs(t, 4<<20)
	d := startDaemonWith(t, testdaemon.Options{StateDir: disk.MountPoint, Wrapper: disk.Wrapper})
	filler := filepath.Join(disk.Dir, "filler")
	fill := func() {
		testutil.ExpectEqual(t, "the disk is full", os.WriteFile(filler, make([]byte, 4<<20), 0o600) != nil, true)
	}
	runBurst := func(c *client) {
		c.sendPrompt("", "@chunks 2000")
		frames, end := c.readUntil(isTurnEnd)
		expectChunks(t, frames, 2000)
		testutil.ExpectEqual(t, "the end", end.ResultCode, wire.StopEndTurn)
	}
	old, c := d.joinNewSession(webSocket)
	c.expectTurn("@nop", "")

	fill()
	runBurst(c)
	fresh, other := d.joinNewSession(acpHTTP)
	runBurst(other)
	var health wire.Health
	testutil.RequireNoError(t, d.Call(http.MethodGet, "/health?deep=1", nil, &health))
	testutil.ExpectEqual(t, "the daemon reports the full disk", health.RecordingDegraded && strings.Contains(d.Output(), "no space left on device"), true)

	testutil.RequireNoError(t, os.Remove(filler))
	d.WaitForMetric("log_degraded", 0)
	testutil.WaitUntil(t, "the new session's record is written", func() bool {
		_, err := os.Stat(filepath.Join(disk.Dir, "sessions", fresh.SessionID, "session.json"))
		return err == nil
	})
	d.Kill()
	d.Start()
	for _, s := range []wire.Session{old, fresh} {
		replay, _ := d.joinSession(rest, s, joinOptions{After: &s.Cursor}).readUntil(matchType(wire.EventReplayComplete))
		testutil.ExpectEqual(t, "resyncs", len(filterFrames(replay, matchType(wire.EventResyncRequired))), 0)
		expectChunks(t, replay, 2000)
	}

	// SIGKILL loses the events that are only in memory, and the daemon starts although the disk is
	// still full.
	fill()
	c = d.joinSession(rest, old, joinOptions{})
	runBurst(c)
	d.Kill()
	fill()
	d.Start()
	rejoined := d.joinSession(rest, old, joinOptions{After: &c.cursor})
	testutil.ExpectEqual(t, "the first frame", rejoined.readFrame().Reason, wire.ResyncEpochReset)
	rejoined.waitForEvent(wire.EventReplayComplete)
	rejoined.expectTurn("@say alive", "alive")
}
