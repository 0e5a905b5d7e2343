package blackbox

import (
	"net/http"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// resendPrompt sends a prompt with the idempotency key name from a new connection, and returns the
// turn's result code.
func (d *fixture) resendPrompt(transport rawclient.Transport, s wire.Session, name, text string) string {
	d.T.Helper()
	if transport == rest {
		var accepted wire.PromptAccepted
		d.Post("/session/"+s.SessionID+"/prompt", buildPromptParams(text), &accepted, wire.HeaderIdempotencyKey, name)
		if !accepted.Joined || accepted.Outcome == nil {
			d.T.Fatalf("the repeated prompt returned %+v", accepted)
		}
		return accepted.Outcome.StopReason + accepted.Outcome.Code
	}
	c := d.joinSession(transport, s, joinOptions{})
	c.sendPrompt(name, text)
	_, reply := c.readUntil(func(f frame) bool { return f.ResponseID != "" })
	return reply.ResultCode
}

func TestRepeatedPromptJoinsItsTurnFromAnyTransport(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s := d.CreateSession()
	wait, open := d.NewGate()
	script := "@chunks 1" + wait + "@chunks 1"
	var clients []*client
	for _, transport := range rawclient.Transports {
		c := d.joinSession(transport, s, joinOptions{After: &s.Cursor})
		c.sendPrompt("p", script)
		clients = append(clients, c)
	}
	open()
	for _, c := range clients {
		frames, end := c.readUntil(func(f frame) bool { return isTurnEnd(f) && (f.ResponseID != "" || c.Transport == rest) })
		expectChunks(t, frames, 2)
		testutil.ExpectEqual(t, "the end", end.ResultCode, wire.StopEndTurn)
	}
	testutil.ExpectEqual(t, "runs", d.CountPromptRuns(script), 1)
}

func TestRecordedResultIsWithheldAtSubscriberLimit(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, first := d.joinNewSession(rest)
	first.sendPrompt("p", "@chunks 3")
	first.readUntil(isTurnEnd)
	for range session.MaxSubscribers - 1 {
		d.joinSession(rest, s, joinOptions{})
	}
	c := d.joinSession(webSocket, s, joinOptions{After: &s.Cursor})
	c.sendPrompt("p", "@chunks 3")
	_, reply := c.readUntil(func(f frame) bool { return f.ResponseID != "" && f.ResponseID != "join" })
	if reply.Err == nil || reply.Err.Code != wire.CodeSubscriberLimit {
		t.Errorf("the reply is %v", reply)
	}
}

func TestRepeatedPromptGetsItsRecordedResultAfterARestart(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(rest)
	prompts := []struct {
		name, text, resultCode string
		runs                   int
	}{
		{"done", "@say done", wire.StopEndTurn, 1},
		{"failed", "@fail", "-32603", 1},
		{"broken", "@say broken @wait", wire.CodeDaemonRestarted, 1},
		{"queued", "@say queued", wire.CodeDaemonRestarted, 0},
	}
	for _, p := range prompts {
		c.sendPrompt(p.name, p.text)
	}
	c.readUntil(func(f frame) bool { return f.Text == "broken" })
	d.Kill()

	for range 2 { // The first start replays events, and the second restores a snapshot.
		d.Start()
		for _, transport := range rawclient.Transports {
			for _, p := range prompts {
				testutil.ExpectEqual(t, p.name+" on "+string(transport), d.resendPrompt(transport, s, p.name, p.text), p.resultCode)
			}
		}
		d.joinSession(rest, s, joinOptions{}).runTurn("@size 5000")
		d.Stop()
	}
	for _, p := range prompts {
		testutil.ExpectEqual(t, "runs of "+p.name, d.CountPromptRuns(p.text), p.runs)
	}
}

func TestIdenticalPromptOfAStandardClientIsNotTreatedAsRetry(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(rest)
	wait, open := d.NewGate()
	script := "@say go" + wait

	// The Qwen SDK sends a prompt, and loses its connection.
	initializeParams := rawclient.EncodeRequest("0", wire.MethodInitialize, object{"clientInfo": object{"name": "qwen-code-sdk"}})
	header, err := d.Target.Call(d.Ctx, http.MethodPost, wire.PathACP, initializeParams, nil)
	testutil.RequireNoError(t, err)
	prompt := rawclient.EncodeRequest("1", wire.Prompt.Method, object{"sessionId": s.SessionID, "prompt": buildPromptParams(script).Prompt})
	response, err := d.Target.Do(d.Ctx, http.MethodPost, wire.PathACP, prompt, wire.HeaderConnectionID, header.Get(wire.HeaderConnectionID))
	testutil.RequireNoError(t, err)
	d.WaitForMetric("subscribers", 2)
	testutil.RequireNoError(t, response.Body.Close())
	d.WaitForMetric("subscribers", 1)

	d.joinSession(rawclient.WebSocket, s, joinOptions{}).sendPrompt("", script)
	_, queued := c.readUntil(func(f frame) bool { return f.Type == wire.EventPendingPromptAdded })
	open()
	c.readUntil(func(f frame) bool { return isTurnEnd(f) && f.PromptID == queued.PromptID })
	testutil.ExpectEqual(t, "runs", d.CountPromptRuns(script), 2)
}
