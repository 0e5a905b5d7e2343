package acp_test

import (
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestQwenSDKGetsEveryEventAndPromptResponseAfterLongTurn(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(qwenSDKClient)
		c.sendPrompt("prompt", "@sleep 5m @say done")
		c.expectMessages("_qwen/notify turn_started", "user_message_chunk @sleep 5m @say done")
		time.Sleep(6 * time.Minute)
		summaries := map[string]bool{} // Over HTTP, the response and the events use different connections.
		for _, message := range c.takeMessages() {
			summaries[summarizeMessage(message)] = true
		}
		for _, expected := range []string{"agent_message_chunk done", "_qwen/notify turn_complete", "prompt end_turn"} {
			testutil.ExpectEqual(t, expected, summaries[expected], true)
		}
	})
}

func TestLoadResultHasHistoryInRESTDialects(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		f.createSession(standardClient).sendPrompt("prompt", "@size 1000000 @say end")
		for _, initializeParams := range []string{qwenSDKClient, envelopeClient} {
			c := f.connectClient(initializeParams)
			c.sendRequest("load", wire.LoadSession.Method, `{}`)
			var loaded wire.LoadedSession
			testutil.RequireNoError(t, wire.Unmarshal(jsonedit.Get(c.expectMessages("load")[0], "result"), &loaded))
			testutil.ExpectEqual(t, "session id", loaded.SessionID, sessionID)
			testutil.ExpectEqual(t, "event count", len(loaded.CompactedReplay), 5)
			testutil.ExpectEqual(t, "size of the large chunk", len(jsonedit.String(loaded.CompactedReplay[2].Data, "update", "content", "text")), 1_000_000)
		}
	})
}

func TestQwenSDKReachesOperationByRESTPath(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(qwenSDKClient)
		c.sendRequest("list", "_qwen/workspace", `{"path":"%2Fhome/sessions"}`)
		c.sendRequest("unknown", "_qwen/workspace", `{"path":"nothing"}`)
		expectJSON(t, c.expectMessages("list", "unknown route_not_found")[0], "result.sessions.[].sessionId", `"`+sessionID+`"`)
	})
}

func TestQwenSDKGetsSuccessfulDetachAs404(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(qwenSDKClient)
		c.sendRequest("detach", wire.DetachSession.Method, `{}`)
		expectJSON(t, c.expectMessages("detach client_gone")[0], "error.data.httpStatus", "404")
	})
}
