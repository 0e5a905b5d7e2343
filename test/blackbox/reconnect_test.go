package blackbox

import (
	"encoding/json/jsontext"
	"net/http"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestReplyFollowsTheReplayOnceOnANewStream(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	proxy := testdaemon.NewProxy(t, d.URL)
	s, c := d.withProxy(proxy).joinNewSession(acpHTTP)
	wait, open := d.NewGate()
	c.sendPrompt("p", "@chunks 1"+wait+"@chunks 100")
	frames, _ := c.readUntil(isChunk)

	// The daemon writes the rest of the turn, including the reply, to a half-open connection.
	proxy.BlackholeConnections()
	open()
	d.WaitForMetric("turns_completed_total", 1)
	rejoined := d.joinSession(acpHTTP, s, joinOptions{ConnectionID: c.ConnectionID, After: &c.cursor})
	d.WaitForMetric("subscribers", 1)
	replay, end := rejoined.readUntil(isTurnEnd)
	expectChunks(t, append(frames, replay...), 101)
	testutil.ExpectEqual(t, "the end is the reply", end.ResponseID != "" && end.ResultCode == wire.StopEndTurn, true)

	third := d.joinSession(acpHTTP, s, joinOptions{ConnectionID: c.ConnectionID, After: &rejoined.cursor})
	third.expectTurn("@say next", "next")
}

func TestRejectionLostInDisconnectIsResent(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--max-pending-prompts-per-session", "1")
	s, c := d.joinNewSession(acpHTTP)
	c.sendPrompt("running", "@say a @wait")
	c.readUntil(isChunk)
	c.sendPrompt("refused", "@nop")
	c.waitForEvent(rawclient.Response)

	rejection := d.joinSession(acpHTTP, s, joinOptions{ConnectionID: c.ConnectionID, After: &c.cursor}).waitForEvent(rawclient.Response)
	expectRejection(t, rejection.Err, http.StatusServiceUnavailable, wire.CodePromptQueueFull)
}

func TestDeletingAConnectionOnlyDetaches(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(acpHTTP)
	c.sendPrompt("p", "@ask @say done")
	request := c.waitForEvent(wire.EventPermissionRequest)
	testutil.RequireNoError(t, d.Call(http.MethodDelete, wire.PathACP, nil, nil, wire.HeaderConnectionID, c.ConnectionID))
	d.WaitForMetric("subscribers", 0)

	rejoined := d.joinSession(webSocket, s, joinOptions{After: &c.cursor})
	testutil.RequireNoError(t, rejoined.Vote(request.RequestID, "allow"))
	frames, _ := rejoined.readUntil(isTurnEnd)
	testutil.ExpectEqual(t, "the rest of the turn", joinAgentText(frames), "permission: allowdone")
}

func TestGracePeriodCancelsOnlyACPTurnWithoutClients(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--session-grace", "200ms")
	wait, open := d.NewGate()
	startTurn := func(transport rawclient.Transport) (wire.Session, *client) {
		s, c := d.joinNewSession(transport)
		c.sendPrompt("p", "@say a"+wait)
		c.readUntil(isChunk)
		return s, c
	}
	_, watched := startTurn(webSocket)
	unattended, c := startTurn(rest)
	c.Close()
	d.WaitForMetric("subscribers", 1)

	for i, transport := range []rawclient.Transport{acpHTTP, webSocket} {
		s, c := startTurn(transport)
		c.Close()
		d.WaitForMetric("turns_completed_total", i+1)
		frames, end := d.joinSession(rest, s, joinOptions{After: &c.cursor}).readUntil(isTurnEnd)
		if frames[0].Reason != "grace_expired" || end.ResultCode != wire.StopCancelled {
			t.Errorf("on %s the turn ended with %v", transport, frames)
		}
	}
	open()
	testutil.ExpectEqual(t, "the watched turn", watched.waitForEvent(wire.EventTurnComplete).ResultCode, wire.StopEndTurn)
	testutil.ExpectEqual(t, "the REST turn", d.joinSession(rest, unattended, joinOptions{After: &unattended.Cursor}).waitForEvent(wire.EventTurnComplete).ResultCode, wire.StopEndTurn)
}

func TestIdleStreamSendsHeartbeatsAndDisablesProxyBuffering(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--heartbeat", "20ms")
	for _, transport := range []rawclient.Transport{rest, acpHTTP} {
		_, c := d.joinNewSession(transport)
		c.expectTurn("@sleep 300ms", "")
		testutil.ExpectEqual(t, "there were heartbeats", c.Events.HeartbeatCount > 0, true)
		for name, expected := range map[string]string{"Content-Type": "text/event-stream", "Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"} {
			testutil.ExpectEqual(t, name, c.Events.Header.Get(name), expected)
		}
	}
}

func TestUnresponsivePeerIsDisconnectedAndCanResume(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t, "--heartbeat", "100ms", "--writer-idle-timeout-ms", "1000")
		proxy := testdaemon.NewProxy(t, d.URL)
		s, _ := d.withProxy(proxy).joinNewSession(transport)
		proxy.BlackholeConnections()
		// The proxy's kernel still acknowledges heartbeats, until its buffers are full.
		d.Post("/session/"+s.SessionID+"/prompt", buildPromptParams("@size 20000000 @say done"), nil)
		d.WaitForMetric("subscribers", 0)

		d.Stop()
		d.Flags = nil // Restore the default timeouts, so that a slow test client is not disconnected.
		d.Start()
		frames, _ := d.joinSession(transport, s, joinOptions{After: &s.Cursor, RawOnlyBytes: 1 << 20}).readUntil(isTurnEnd)
		testutil.ExpectEqual(t, "the agent's last text", joinAgentText(frames), "done")
	})
}

func buildPromptParams(text string) wire.PromptParams {
	return wire.PromptParams{Prompt: []jsontext.Value{wire.TextBlock(text)}}
}
