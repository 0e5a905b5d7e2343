package acp_test

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

func TestEnvelopeSubscriptionReplaysIsReplacedAndEnds(t *testing.T) {
	runOnTransport(t, rawclient.WebSocket, func(t *testing.T, f *fixture) {
		c := f.createSession(envelopeClient)
		c.sendPrompt("prompt", "@nop")
		expectJSON(t, c.expectMessages("prompt")[0], "result.lastEventId", "0")

		c.sendRequest("subscribe", wire.MethodSubscribe, `{"subscriptionId":"s","cursor":{"lastEventId":2}}`)
		c.expectMessages("subscribe", "_qwen/event turn_complete", "_qwen/event replay_complete")
		c.sendRequest("replace", wire.MethodSubscribe, `{"subscriptionId":"s"}`)
		f.bridge.PublishNotice(sessionID, wire.Notice{Message: "text"})
		c.expectMessages("replace", "_qwen/event notice")

		f.connectClient(envelopeClient).sendRequest("delete", wire.DeleteSession.Method, `{}`)
		messages := c.expectMessages("_qwen/event session_closed", "_qwen/event")
		expectJSON(t, messages[0], "params.event.data.reason", `"deleted"`)
		expectJSON(t, messages[1], "params.end", "true")
	})
}

func TestUnsubscribeStopsEvents(t *testing.T) {
	runOnTransport(t, rawclient.WebSocket, func(_ *testing.T, f *fixture) {
		c := f.createSession(envelopeClient)
		c.sendRequest("subscribe", wire.MethodSubscribe, `{"subscriptionId":"s"}`)
		c.sendRequest("unsubscribe", wire.MethodUnsubscribe, `{"subscriptionId":"s"}`)
		c.sendPrompt("prompt", "@nop")
		c.expectMessages("subscribe", "unsubscribe", "prompt")
	})
}
