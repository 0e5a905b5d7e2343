package blackbox

import (
	"encoding/json/jsontext"
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// openInlineACP opens an /acp connection that returns replies in the POST response, and returns a
// function that calls a method on that connection.
func (d *fixture) openInlineACP(initializeParams object) func(method string, params object) string {
	d.T.Helper()
	header, err := d.Target.Call(d.Ctx, http.MethodPost, wire.PathACP, rawclient.EncodeRequest("0", wire.MethodInitialize, initializeParams), nil)
	testutil.RequireNoError(d.T, err)
	return func(method string, params object) string {
		d.T.Helper()
		var reply jsontext.Value
		d.Post(wire.PathACP, rawclient.EncodeRequest("1", method, params), &reply, wire.HeaderConnectionID, header.Get(wire.HeaderConnectionID))
		return string(reply)
	}
}

func TestSetModeOnEnvelopeConnectionSurvivesAgentRestart(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, c := d.joinNewSession(rest)
	call := d.openInlineACP(object{"_meta": object{"qwen": object{"envelopes": true}}})
	call(wire.MethodSetMode, object{"sessionId": s.SessionID, "modeId": "plan"})
	c.runTurn("@crash")
	c.expectTurn("@status", "mode=plan model=small turns=1")
}

func TestSelectingCurrentModeIsLoggedOnce(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	for path, body := range map[string]object{"/approval-mode": {"mode": "default"}, "/config-option": {"configId": "mode", "value": "default"}} {
		s := d.CreateSession()
		d.Post("/session/"+s.SessionID+path, body, nil)
		d.Post("/session/"+s.SessionID+path, body, nil)
		testutil.ExpectEqual(t, "choices logged by "+path, len(filterFrames(d.ReadHistory(s.SessionID), matchType(wire.EventApprovalModeChanged))), 1)
	}
}

func TestPromptFailsWhenRestoredAgentRejectsMode(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	c.runTurn(`@update {"sessionUpdate":"current_mode_update","currentModeId":"strict"}`)
	c.runTurn("@crash")
	if _, end := c.runTurn("@say loose"); end.Type != wire.EventTurnError || !strings.Contains(string(end.Raw), "strict") {
		t.Errorf("the turn ended with %v", end)
	}
	c.expectTurn("@status", "mode=default model=small turns=2")
}

func TestModeChangeBeforePromptIsAppliedDespiteDisconnect(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s, watcher := d.joinNewSession(rest)
	c := d.joinSession(webSocket, s, joinOptions{})
	for range 4 { // The next start backs off, so the change has to wait.
		watcher.runTurn("@crash")
	}
	testutil.RequireNoError(t, c.Send(rawclient.EncodeRequest("mode", wire.MethodSetMode, object{"sessionId": s.SessionID, "modeId": "plan"})))
	c.sendPrompt("", "@status")
	testutil.RequireNoError(t, c.Send(rawclient.EncodeRequest("last", wire.ListSessions.Method, object{})))
	c.readUntil(func(f frame) bool { return f.ResponseID == "last" })
	c.Close()
	frames, _ := watcher.readUntil(isTurnEnd)
	testutil.ExpectEqual(t, "the status", joinAgentText(frames), "mode=plan model=small turns=4")
}

func TestModeThatTheAgentChangesWhileItSwitchesTheModelIsKept(t *testing.T) {
	t.Parallel()
	// The agent's mode update arrives between the set_model request and its response.
	const script = `exec 3>&1; while read -r line; do
		case $line in *set_model*) id=${line#*'"sessionId":"'}; printf "$1\n" "${id%%'"'*}" >&3; esac
		printf '%s\n' "$line"
	done | "$0"`
	const report = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"%s","update":{"sessionUpdate":"current_mode_update","currentModeId":"plan"}}}`
	d := startDaemonWith(t, testdaemon.Options{Agent: []string{"sh", "-c", script, testdaemon.BuildFakeAgent(t), report}})
	s := d.CreateSession()
	d.Post("/session/"+s.SessionID+"/model", object{"modelId": "large"}, nil)
	changes := filterFrames(d.ReadHistory(s.SessionID), matchType(wire.EventApprovalModeChanged))
	if len(changes) != 1 || !strings.Contains(string(changes[0].Raw), `"next":"plan"`) {
		t.Errorf("the changes of mode are %v", changes)
	}
}
