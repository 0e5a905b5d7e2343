package conformance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// expectErrorResponse checks that response has the error code, and that its message contains cause.
func expectErrorResponse(t *testing.T, response reply, code, cause string) {
	t.Helper()
	if message, _ := response.body["error"].(string); response.body["code"] != code || !strings.Contains(message, cause) {
		t.Errorf("actual %d %.300v, expected %s that names %s", response.status, response.body, code, cause)
	}
}

func TestInvalidMessageIsRejectedWithoutClosingSocketOrTurn(t *testing.T) {
	url := testdaemon.Start(t, testdaemon.Options{}).URL
	s, post := newSocket(t, url, buildInitializeParams(nil)), newPostCaller(t, url)
	id := s.createSession()
	s.writeText(encodeRequest(100, wire.Prompt.Method, buildPromptParams(id, "@wait gate")))

	for _, tc := range []struct{ params, code, cause string }{
		{`{"path":"` + strings.Repeat("x", wire.MaxBodyBytes) + `"}`, wire.CodeBodyTooLarge, fmt.Sprint(wire.MaxBodyBytes >> 20)},
		{`{"x":` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + `}`, wire.CodeNestingTooDeep, fmt.Sprint(wire.MaxNesting)},
		{`{"path":`, wire.CodeInvalidJSON, "JSON"},
		{`{"path":"a","mode":"create"}`, wire.CodeParseError, "content"},
		{`{"path":"a","mode":"create","content":1}`, wire.CodeParseError, "content must be a string"},
	} {
		response, _ := sendRequest(t, newRequest(t, http.MethodPost, url+wire.WriteFile.Path(), tc.params))
		expectErrorResponse(t, response, tc.code, tc.cause)
		request := `{"jsonrpc":"2.0","id":1,"method":"` + wire.WriteFile.Method + `","params":` + tc.params + `}`
		expectErrorResponse(t, post.postMessage(request), tc.code, tc.cause)
		s.writeText(request)
		expectErrorResponse(t, s.waitForResponse().toReply(t), tc.code, tc.cause)
	}
	batch := "[" + encodeRequest(1, wire.GetHealth.Method, nil) + "]"
	expectErrorResponse(t, post.postMessage(batch), wire.CodeBatchNotSupported, "batch")
	s.writeText(batch)
	expectErrorResponse(t, s.waitForResponse().toReply(t), wire.CodeBatchNotSupported, "batch")

	post.call(wire.Prompt.Operation, buildPromptParams(post.call(wire.CreateSession.Operation, nil).body["sessionId"], "@release gate"))
	if response := s.waitForResponse(); string(response.ID) != "100" || response.toReply(t).body["stopReason"] != wire.StopEndTurn {
		t.Errorf("the turn ended with %s, %v", response.Result, response.Error)
	}
}

func TestPromptWithATenMegabyteImageRunsOnEveryTransport(t *testing.T) {
	url := testdaemon.Start(t, testdaemon.Options{}).URL
	image := object{"type": "image", "mimeType": "image/png", "data": make([]byte, 10<<20)}
	for _, transport := range transports {
		c := newCaller(t, transport, url)
		session := object{"sessionId": c.call(wire.CreateSession.Operation, object{"sessionScope": "thread"}).body["sessionId"]}
		prompt := withMember(withMember(session, "prompt", []object{image, {"type": "text", "text": "@nop"}}), "_meta", object{"qwen": object{"promptId": "image"}})
		if response := c.call(wire.Prompt.Operation, prompt); response.body["promptId"] != "image" {
			t.Fatalf("%s: %v", transport, response)
		}
		testutil.WaitUntil(t, "the turn ends", func() bool { return c.call(wire.GetSessionStatus.Operation, session).body["hasActivePrompt"] == false })
		if status := c.call(wire.GetSessionStatus.Operation, session); status.body["hasTurnError"] != false {
			t.Errorf("%s: %v", transport, status)
		}
	}
}

func TestLimitErrorsStateTheirLimit(t *testing.T) {
	url := testdaemon.Start(t, testdaemon.Options{Flags: []string{"--max-sessions", "1", "--max-connections", "1", "--max-pending-prompts-per-session", "2"}}).URL
	s, rest := newSocket(t, url, buildInitializeParams(nil, "envelopes")), &restCaller{t: t, url: url}
	id := s.createSession()
	for range 2 {
		s.call(wire.Prompt.Operation, buildPromptParams(id, "@wait"))
	}
	for _, c := range []caller{s, rest} {
		expectErrorResponse(t, c.call(wire.Prompt.Operation, buildPromptParams(id, "@nop")), wire.CodePromptQueueFull, "2")
		expectErrorResponse(t, c.call(wire.CreateSession.Operation, object{"sessionScope": "thread"}), wire.CodeSessionLimit, "1")
		expectErrorResponse(t, c.call(wire.Glob.Operation, object{"pattern": "*", "maxResults": wire.MaxGlobResults + 1}), wire.CodeParseError, fmt.Sprint(wire.MaxGlobResults))
	}
	response, header := sendRequest(t, newRequest(t, http.MethodPost, url+wire.PathACP, encodeRequest(1, wire.MethodInitialize, buildInitializeParams(nil))))
	if expectErrorResponse(t, response, wire.CodeConnectionLimit, "--max-connections"); header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}

	events := url + strings.Replace(wire.PathEvents, "{sessionId}", id.(string), 1)
	for range session.MaxSubscribers {
		response, err := http.DefaultClient.Do(newRequest(t, http.MethodGet, events, ""))
		testutil.RequireNoError(t, err)
		defer response.Body.Close()
	}
	response, _ = sendRequest(t, newRequest(t, http.MethodGet, events, ""))
	expectErrorResponse(t, response, wire.CodeSubscriberLimit, fmt.Sprint(session.MaxSubscribers))
	if status := s.call(wire.GetSessionStatus.Operation, object{"sessionId": id}); status.body["hasActivePrompt"] != true {
		t.Errorf("status = %v", status)
	}
}
