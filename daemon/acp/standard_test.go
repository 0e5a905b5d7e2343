package acp_test

import (
	"encoding/json/jsontext"
	"net/http"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

func TestStandardClientGetsOnlyACPMessagesAndNoEchoOfItsPrompt(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		sender := f.createSession(standardClient)
		observer := f.joinSession(standardClient, wire.ResumeSession.Method)
		sender.sendPrompt("prompt", "@say hello")
		for _, message := range sender.expectMessages("agent_message_chunk hello", "prompt end_turn") {
			expectJSON(t, message, "params._meta", "")
			expectJSON(t, message, "result._meta", "")
		}
		observer.expectMessages("join", "user_message_chunk @say hello", "agent_message_chunk hello")
	})
}

func TestCursorClientGetsEveryEventWithItsCursor(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(cursorClient)
		c.sendPrompt("prompt", "@say hello")
		messages := c.expectMessages("_qwen/notify turn_started", "agent_message_chunk hello", "prompt end_turn")
		expectJSON(t, messages[1], "params._meta.qwen.cursor.lastEventId", "3")
		expectJSON(t, messages[2], "result._meta.qwen.cursor.lastEventId", "4")
	})
}

func TestLoadSendsHistoryThenResponseThenPendingRequestThenLiveEvents(t *testing.T) {
	runOnBothTransports(t, func(_ *testing.T, f *fixture) {
		first := f.createSession(standardClient)
		first.sendPrompt("one", "@say a")
		first.sendPrompt("two", "@ask")
		first.takeMessages()

		second := f.joinSession(standardClient, wire.LoadSession.Method)
		messages := second.expectMessages("user_message_chunk @say a", "agent_message_chunk a", "user_message_chunk @ask", "join", wire.MethodRequestPermission)
		second.respondTo(messages[4], `{"outcome":{"outcome":"selected","optionId":"allow"}}`)
		second.expectMessages("agent_message_chunk permission: allow")
		first.expectMessages(wire.MethodCancelRequest, "agent_message_chunk permission: allow", "two end_turn")
	})
}

func TestPromptResponseFollowsReplayOnReopenedStream(t *testing.T) {
	runOnTransport(t, rawclient.HTTP, func(_ *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendPrompt("prompt", "@say a @sleep 1m @say b")
		c.expectMessages("agent_message_chunk a")
		c.closeSessionStream()
		time.Sleep(2 * time.Minute)
		c.openSessionStream(wire.HeaderLastEventID, "3")
		c.expectMessages("agent_message_chunk b", "prompt end_turn")
	})
}

func TestConnectionIDSurvivesExpiryButNotDeletion(t *testing.T) {
	runOnTransport(t, rawclient.HTTP, func(t *testing.T, f *fixture) {
		initialize := rawclient.EncodeRequest("1", wire.MethodInitialize, wire.None{})
		id := testutil.Must(f.target.Call(t.Context(), http.MethodPost, wire.PathACP, initialize, nil)).Get(wire.HeaderConnectionID)
		callACP := func(method string) error {
			return testutil.GetError(f.target.Call(t.Context(), method, wire.PathACP, rawclient.EncodeRequest("2", wire.GetHealth.Method, wire.None{}), nil, wire.HeaderConnectionID, id))
		}
		time.Sleep(time.Hour)
		testutil.RequireNoError(t, callACP(http.MethodPost))
		testutil.RequireNoError(t, callACP(http.MethodDelete))
		testutil.ExpectEqual(t, "the connection is unknown", wire.HasCode(callACP(http.MethodPost), wire.CodeConnectionNotFound), true)
	})
}

func TestSetTitleReturnsStoredTitle(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendRequest("title", wire.MethodSetTitle, `{"title":"  Cart  "}`)
		expectJSON(t, c.expectMessages("session_info_update Cart", "title")[1], "result", `{"title":"Cart"}`)
	})
}

func TestDetachFailsPromptRequestAndTurnContinues(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendPrompt("prompt", "@wait")
		c.sendRequest("detach", wire.DetachSession.Method, `{}`)
		c.expectMessages("prompt request_cancelled", "detach")
		testutil.ExpectEqual(t, "running turns", f.bridge.GetReport().Turns, 1)
	})
}

func TestCancelRequestCancelsPrompt(t *testing.T) {
	runOnBothTransports(t, func(_ *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendPrompt("prompt", "@wait")
		c.sendMessage(rawclient.EncodeRequest("", wire.MethodCancelRequest, jsontext.Value(`{"requestId":"prompt"}`)))
		c.expectMessages("prompt cancelled")
	})
}

func TestCancelOfRunningTurnBypassesSlowSettingAndQueuedPrompt(t *testing.T) {
	runOnBothTransports(t, func(_ *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendPrompt("running", "@wait")
		f.channel.setDelaying(true)
		c.sendRequest("mode", wire.MethodSetMode, `{"modeId":"plan"}`)
		c.sendPrompt("queued", "@status")
		c.sendRequest("", wire.Cancel.Method, `{}`)
		c.expectMessages("running cancelled")

		f.channel.setDelaying(false)
		var transcript string
		for _, message := range c.takeMessages() {
			transcript += summarizeMessage(message) + "; "
		}
		if !strings.Contains(transcript, "mode=plan") || !strings.Contains(transcript, "queued end_turn") {
			f.t.Errorf("messages = %q, expected the queued prompt to run in the mode plan", transcript)
		}
	})
}

func TestCancelAnswersPromptQueuedBehindSlowSetting(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		f.channel.setDelaying(true)
		c.sendRequest("mode", wire.MethodSetMode, `{"modeId":"plan"}`)
		c.sendPrompt("queued", "@say unexpected")
		c.sendRequest("", wire.Cancel.Method, `{}`)
		c.expectMessages("queued cancelled")

		f.channel.setDelaying(false)
		c.takeMessages()
		testutil.ExpectEqual(t, "prompts that reached the agent", len(f.agent.ListReceivedFrames(wire.Prompt.Method)), 0)
	})
}

func TestDeleteEndsTurnAndRemovesSession(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		owner, other := f.createSession(standardClient), f.connectClient(standardClient)
		owner.sendPrompt("prompt", "@wait")
		other.sendRequest("delete", wire.DeleteSession.Method, `{}`)
		owner.expectMessages("prompt cancelled")

		other.sendRequest("again", wire.DeleteSession.Method, `{}`)
		other.sendRequest("load", wire.LoadSession.Method, `{}`)
		other.sendRequest("list", wire.ListSessions.Method, `{}`)
		expectJSON(t, other.expectMessages("delete", "again", "load session_not_found", "list")[3], "result.sessions", `[]`)
	})
}

func TestEmptyAgentChunkIsNotSentAsMessage(t *testing.T) {
	const script = `@update {"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":""},"_meta":{"usage":{"totalTokens":3}}}` + "\n" + `@say ""`
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		standard, withCursors := f.createSession(standardClient), f.joinSession(cursorClient, wire.ResumeSession.Method)
		standard.sendPrompt("prompt", script)
		standard.expectMessages(`agent_message_chunk ""`, "prompt end_turn")
		messages := withCursors.expectMessages("join", "_qwen/notify turn_started", "user_message_chunk "+script,
			"_qwen/notify session_update", `agent_message_chunk ""`, "_qwen/notify turn_complete")
		expectJSON(t, messages[3], "params.data.update._meta.usage.totalTokens", "3")
		f.joinSession(standardClient, wire.LoadSession.Method).expectMessages("user_message_chunk "+script, `agent_message_chunk ""`, "join")
	})
}
