package blackbox

import (
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/modelcontext"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

var nonResumableAgentFlags = []string{"-no-load", "-no-resume"}

func TestRebuildOfALostContextIsAnnouncedOnEachTransport(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		_, c := startDaemonWith(t, testdaemon.Options{AgentFlags: nonResumableAgentFlags}).joinNewSession(transport)
		c.expectTurn("@say one", "one")
		c.runTurn("@crash")
		c.sendPrompt("next", "@say two")
		frames, end := c.readUntil(func(f frame) bool { return isTurnEnd(f) && f.PromptID == "next" })
		testutil.ExpectEqual(t, "the end", end.ResultCode, wire.StopEndTurn)
		notices := filterFrames(frames, func(f frame) bool { return strings.Contains(string(f.Raw), modelcontext.NoticeRebuilt) })
		testutil.ExpectEqual(t, "the number of notices", len(notices), 1)
	})
}

func TestSessionThatTheAgentCannotRestoreIsNotEvicted(t *testing.T) {
	t.Parallel()
	d := startDaemonWith(t, testdaemon.Options{AgentFlags: nonResumableAgentFlags, Flags: []string{"--max-sessions", "1"}})
	_, c := d.joinNewSession(rest)
	c.expectTurn("@say one", "one")
	err := d.Call(http.MethodPost, "/session", object{"sessionScope": wire.ScopeThread}, nil)
	expectRejection(t, err, http.StatusServiceUnavailable, wire.CodeSessionLimit)
	c.expectTurn("@status", "mode=default model=small turns=1")
}

func TestReusedIdempotencyKeyIsRejectedAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(rest)
	c.sendPrompt("key", "@say one")
	c.readUntil(isTurnEnd)
	for range 2 {
		prompt := object{"prompt": []object{{"type": "text", "text": "@say two"}}}
		err := d.Call(http.MethodPost, "/session/"+s.SessionID+"/prompt", prompt, nil, "Idempotency-Key", "key")
		expectRejection(t, err, http.StatusConflict, wire.CodeIdempotencyKeyConflict)
		d.Stop()
		d.Start()
	}
}

func TestNoClientIsLocalInAPod(t *testing.T) {
	t.Parallel()
	_, c := startDaemon(t, "--permission-policy", string(wire.PolicyLocalOnly), "--no-local-clients").joinNewSession(rest)
	c.startPermissionRequest()
	c.waitForEvent(wire.EventNotice)
	testutil.ExpectEqual(t, "the resolution", c.waitForEvent(wire.EventPermissionResolved).Reason, "no_voter")
}
