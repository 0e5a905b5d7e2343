package blackbox

import (
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestWrongTokenOrOriginIsRejectedOnEveryTransport(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		s := d.CreateSession()
		for _, authorization := range []string{"", "Bearer", "Bearer wrong", "Bearer " + testdaemon.Token + "x", "Basic " + testdaemon.Token} {
			_, err := d.tryJoinSession(transport, s, joinOptions{Headers: []string{"Authorization", authorization}})
			if expectRejection(t, err, http.StatusUnauthorized, wire.CodeUnauthorized); strings.Contains(wire.AsError(err).Message, testdaemon.Token) {
				t.Error("the rejection contains the token")
			}
		}
		for _, origin := range []string{"https://evil.test", "null", d.URL + ".evil.test", "http://127.0.0.1:1"} {
			_, err := d.tryJoinSession(transport, s, joinOptions{Headers: []string{"Origin", origin}})
			expectRejection(t, err, http.StatusForbidden, wire.CodeForbiddenOrigin)
		}
		behindTLS := joinOptions{Headers: []string{"Origin", strings.Replace(d.URL, "http:", "https:", 1), "X-Forwarded-Proto", "https"}}
		d.joinSession(transport, s, behindTLS).expectTurn("@say alive", "alive")
	})
}

// sendRawPrompt sends params unmodified as a prompt, and returns the daemon's error, if any.
func (c *client) sendRawPrompt(d *fixture, params string) error {
	c.t.Helper()
	if c.Transport == rest {
		return d.Call(http.MethodPost, "/session/"+c.sessionID+"/prompt", params, nil)
	}
	params = strings.Replace(params, "{", `{"sessionId":"`+c.sessionID+`",`, 1)
	if err := c.Send(`{"jsonrpc":"2.0","id":"raw","method":"session/prompt","params":` + params + `}`); err != nil {
		return err
	}
	if reply := c.waitForEvent(rawclient.Response); reply.Err != nil {
		return reply.Err
	}
	return nil
}

func TestInvalidJSONIsRejectedAndConnectionStaysOpen(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		_, c := d.joinNewSession(transport)
		for params, code := range map[string]string{
			`{"prompt":[`:                  wire.CodeInvalidJSON,
			`{"prompt":[]}}x`:              wire.CodeInvalidJSON,
			"{\"prompt\":\"\x00\"}":        wire.CodeInvalidJSON,
			`{"prompt":"hello"}`:           wire.CodeInvalidParams,
			`{"prompt":[]}`:                wire.CodeInvalidParams,
			`{"prompt":[null,1,"a"]}`:      wire.CodeInvalidParams,
			`{"prompt":[{}],"_meta":true}`: wire.CodeInvalidParams,
		} {
			expectRejection(t, c.sendRawPrompt(d, params), http.StatusBadRequest, code)
		}
		c.expectTurn("@say alive", "alive")
	})
}

func TestPromptTextCannotCorruptFramesOfOtherClients(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		s, watcher := d.joinNewSession(transport)
		// The body has several lines, invalid UTF-8, an unpaired surrogate, and text in SSE syntax.
		d.Post("/session/"+s.SessionID+"/prompt", "{\"prompt\":[{\r\n\"type\":\"text\",\n\n\"text\":\"\xff\\ud83d\u2028\\n\\nid: 99\\ndata: {}\"}]}", nil)
		frames, end := watcher.readUntil(isTurnEnd)
		const text = "\ufffd\ufffd\u2028\n\nid: 99\ndata: {}"
		testutil.ExpectEqual(t, "the prompt", frames[1].Text, text)
		testutil.ExpectEqual(t, "the answer", joinAgentText(frames), "echo: "+text)
		testutil.ExpectEqual(t, "the last id", end.ID, 4)
	})
}
