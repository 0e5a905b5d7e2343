package connector_test

import (
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestNoticeReachesEditorAsAgentText(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		f.expectSubstrings(e.runTurn("hello"), "onStart", "echo: hello")
		if transcript := strings.Join(e.transcript, "\n"); strings.Contains(transcript, wire.MethodNotify) {
			f.Errorf("the editor received an extension message:\n%s", transcript)
		}
	}, "--setup-on-start", "exit 7")
}

func TestDeleteEndsTurnAndRemovesSession(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		f.expectSubstrings(e.transcript[0], `"delete":{}`)
		for _, duringOutage := range []bool{false, true} {
			start, promptID := len(e.transcript), e.sendPrompt("@chunks 1 @wait")
			e.readUntil(wire.UpdateAgentChunk)
			if duringOutage {
				f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway))
			}
			deleteID := e.sendRequest(wire.DeleteSession.Method, `{"sessionId":%q}`, e.session)
			f.endOutage()
			for _, id := range []string{promptID, deleteID} {
				if !strings.Contains(strings.Join(e.transcript[start:], ""), `"id":`+id+`,"`) {
					e.readResponse(id)
				}
			}
			f.expectSubstrings(strings.Join(e.transcript[start:], ""), `"id":`+deleteID+`,"result"`)
			testutil.ExpectEqual(f, "session count", strings.Count(string(e.callMethod("session/list", "{}")), "sessionId"), 0)
			f.expectSubstrings(string(e.readResponse(e.sendPrompt("hello"))), wire.CodeSessionNotFound)
			e.createSession()
		}
	})
}

func TestIdempotencyKeyConflictReachesEditor(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e := f.startConnectorWithSession(connector.Options{})
	const params = `{"sessionId":%q,"prompt":[%s],"_meta":{"qwen":{"promptId":"key"}}}`
	e.callMethod(wire.Prompt.Method, params, e.session, wire.TextBlock("first"))
	f.expectSubstrings(string(e.readResponse(e.sendRequest(wire.Prompt.Method, params, e.session, wire.TextBlock("second")))), wire.CodeIdempotencyKeyConflict)
	f.expectSubstrings(e.runTurn("@status"), "turns=1")
}
