package acp_test

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

func TestNoticeIsSentOnceInTheFormThatEachClientDisplays(t *testing.T) {
	const (
		noticeClient = `{"clientCapabilities":{"session":{"notices":{}}}}`
		text         = "429 ![x](http://example.com) <b>\nretry"
		asMessage    = "agent_message_chunk \n\n> **Warning:** 429 !\\[x](http://example.com) \\<b>\n> retry\n\n"
	)
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		qwenSDK := f.createSession(qwenSDKClient)
		expectedByClient := map[*testClient]string{qwenSDK: "_qwen/notify notice"}
		for initializeParams, expected := range map[string]string{standardClient: asMessage, cursorClient: asMessage, noticeClient: "notice " + text} {
			c := f.joinSession(initializeParams, wire.ResumeSession.Method)
			c.expectMessages("join")
			expectedByClient[c] = expected
		}
		f.bridge.PublishNotice(sessionID, wire.Notice{Level: wire.NoticeWarning, Source: wire.NoticeSourceModel, Code: "rate_limited", Message: text})
		for c, expected := range expectedByClient {
			c.expectMessages(expected)
		}
		history := f.joinSession(noticeClient, wire.LoadSession.Method).expectMessages(asMessage, "join")
		expectJSON(t, history[0], "params.update._meta.qwen.notice.code", `"rate_limited"`)
	})
}
