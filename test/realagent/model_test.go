//go:build conformance

package realagent

import (
	"bytes"
	"encoding/json/jsontext"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestAgentUsesEachModelProtocolThroughTheProxy(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		for protocol, keyHeader := range map[string]string{"OpenAI": "Authorization", "Anthropic": "X-Api-Key", "Gemini": "X-Goog-Api-Key"} {
			t.Run(protocol, func(t *testing.T) {
				f := newFixture(t, testdaemon.Options{Agent: agent, Flags: []string{"--model-protocol", protocol, "--approval-mode", "yolo"}})
				reply := f.runTurn(t, f.createSession(t, ""), "@shell env | grep -e _API_KEY= -e _BASE_URL= -e PRELOAD")
				if !strings.Contains(reply, "_BASE_URL=http://127.0.0.1:") || strings.Contains(reply, f.key) || strings.Contains(reply, "QWEND_PRELOAD") {
					t.Errorf("reply: %q", reply)
				}
				testutil.ExpectEqual(t, keyHeader+" has the key", strings.HasSuffix(f.getLastRequest().Header.Get(keyHeader), f.key), true)
			})
		}
	})
}

// The mock is the daemon's HTTP proxy, so no provider's name is resolved or contacted.
func TestProviderFixesApplyBehindTheProxy(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		for _, c := range []struct {
			host, text string
			isExpected bool
		}{
			{"models.invalid", `"reasoning_content"`, true},
			{"api.cerebras.ai", `"reasoning_content"`, false},
			{"api.openai.com", `"prompt_cache_key"`, true},
			{"dashscope.aliyuncs.com", `"cache_control"`, true},
		} {
			t.Run(c.host, func(t *testing.T) {
				model := new(demomodel.Model)
				server := httptest.NewServer(model)
				defer server.Close()
				f := newFixture(t, testdaemon.Options{
					Agent: agent, Flags: []string{"--model-base-url", "http://" + c.host + "/v1"}, Env: []string{"HTTP_PROXY=" + server.URL},
				})
				f.model = model
				sessionID := f.createSession(t, "")
				f.runTurn(t, sessionID, "@think")
				f.runTurn(t, sessionID, "@pong")
				request := f.getLastRequest()
				testutil.ExpectEqual(t, "the request contains "+c.text, strings.Contains(string(request.Body), c.text), c.isExpected)
				testutil.ExpectEqual(t, "Authorization", request.Header.Get("Authorization"), "Bearer "+f.key)
			})
		}
	})
}

func TestContextWindowBoundsTheRequestAndIsNamedInTheError(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		const windowTokens = 32_000
		model := new(demomodel.Model)
		// Like vLLM, the mock counts max_tokens towards the window.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body := testutil.Must(io.ReadAll(r.Body))
			var request struct {
				MaxTokens int `json:"max_tokens"`
			}
			if wire.Unmarshal(body, &request) == nil && len(body)/4+request.MaxTokens > windowTokens {
				http.Error(w, `{"error":{"message":"This model's maximum context length is 32000 tokens."}}`, http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			model.ServeHTTP(w, r)
		}))
		defer server.Close()
		f := newFixture(t, testdaemon.Options{Agent: agent, Flags: []string{"--model-base-url", server.URL + "/v1"}})
		if _, err := f.tryTurn(t, f.createSession(t, ""), "@pong"); err == nil || !strings.Contains(err.Error(), "spec.model.contextWindow") {
			t.Errorf("error = %v", err)
		}
		f.restartDaemon("--model-context-window", strconv.Itoa(windowTokens))
		testutil.ExpectEqual(t, "reply", f.runTurn(t, f.createSession(t, ""), "@pong"), "pong")
	})
}

func TestImageThatTheModelDoesNotGetIsReported(t *testing.T) {
	const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		for _, isSent := range []bool{false, true} {
			if isSent {
				f.restartDaemon("--agent-settings", `{"model":{"generationConfig":{"modalities":{"image":true}}}}`)
			}
			sessionID := f.createSession(t, "")
			f.runTurn(t, sessionID, "@pong")
			prompt := client.Text(sessionID, "@pong")
			prompt.Prompt = append(prompt.Prompt, jsontext.Value(`{"type":"image","mimeType":"image/png","data":"`+png+`"}`))
			f.waitForTurnEnd(t, sessionID, testutil.Must(f.client.Submit(newContext(t), prompt)).Cursor)
			testutil.ExpectEqual(t, "the request has the image", strings.Contains(string(f.getLastRequest().Body), `"image_url"`), isSent)
			testutil.ExpectEqual(t, "a notice names the setting", strings.Contains(f.readNotices(t, sessionID), "modalities.image"), !isSent)
		}
	})
}
