package connector_test

import (
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestEpochResetSendsNoDuplicates(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e := f.startConnectorWithSession(connector.Options{})
	e.runTurn("hello")
	id := e.sendPrompt("@chunks 1 @wait")
	e.readUntil(wire.UpdateAgentChunk)
	from := len(e.transcript)
	f.daemon.SimulateMachineCrash(t)
	f.expectSubstrings(string(e.readResponse(id)), wire.CodeDaemonRestarted)
	e.runTurn("again")
	if actual := e.getAgentTextSince(from); actual != "echo: again" {
		t.Errorf("agent text after the crash = %q", actual)
	}
}

func TestTruncatedLogIsReportedToEditor(t *testing.T) {
	f := newFixture(t, testdaemon.Options{Flags: []string{"--max-session-log-bytes", "32768", "--event-ring-size", "16"}})
	e, gate := f.startConnectorWithSession(connector.Options{}), t.TempDir()
	id := e.sendPrompt("@chunks 1 @wait " + gate + "/open @chunks 1000 1ms @say the end")
	e.readUntil(wire.UpdateAgentChunk)
	f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway))
	createFile(gate, "open", "")
	f.waitForStatus(e.session, "the turn ends", isIdle)
	c := f.newDirectClient()
	testutil.WaitUntil(t, "the log is trimmed", func() bool {
		for event, err := range c.Events(t.Context(), e.session, client.SubscribeOptions{Cursor: &wire.Cursor{LastEventID: 10}}) {
			testutil.Must(event, err)
			return event.Type == wire.EventResyncRequired
		}
		return false
	})
	f.endOutage()
	f.expectSubstrings(string(e.readResponse(id)), "end_turn")
	if agentText := e.getAgentTextSince(0); !strings.Contains(agentText, "output is missing") || !strings.HasSuffix(agentText, "the end") {
		t.Errorf("the editor received %.300q", agentText)
	}
}
