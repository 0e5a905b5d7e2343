package demomodel_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
)

type message struct {
	Role    string `json:"role"`
	Content any    `json:"content"`
}

func newUserMessage(parts ...string) message {
	var content []map[string]string
	for _, part := range parts {
		content = append(content, map[string]string{"type": "text", "text": part})
	}
	return message{"user", content}
}

// sendOpenAIRequest returns the status, and the streamed text and tool calls joined.
func sendOpenAIRequest(t *testing.T, model *demomodel.Model, messages ...message) (int, string) {
	t.Helper()
	body, err := json.Marshal(map[string]any{"stream": true, "tools": []any{"a tool"}, "messages": messages})
	if err != nil {
		t.Fatal(err)
	}
	request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(string(body)))
	request.Header.Set("Authorization", "Bearer key")
	recorder := httptest.NewRecorder()
	model.ServeHTTP(recorder, request)

	var text strings.Builder
	for line := range strings.Lines(recorder.Body.String()) {
		data, ok := strings.CutPrefix(line, "data: {")
		if !ok {
			continue
		}
		var chunk struct {
			Choices []struct {
				Delta struct {
					Content   string
					ToolCalls []struct {
						Function struct{ Name, Arguments string }
					} `json:"tool_calls"`
				}
			}
		}
		if err := json.Unmarshal([]byte("{"+data), &chunk); err != nil {
			t.Fatal(err)
		}
		text.WriteString(chunk.Choices[0].Delta.Content)
		for _, call := range chunk.Choices[0].Delta.ToolCalls {
			text.WriteString(call.Function.Name + call.Function.Arguments)
		}
	}
	return recorder.Code, text.String()
}

func TestLastDirectiveDeterminesResponse(t *testing.T) {
	for name, test := range map[string]struct {
		messages []message
		status   int
		expected string
	}{
		"no directive":     {[]message{newUserMessage("hello")}, 200, demomodel.Greeting},
		"plain content":    {[]message{{"user", "@pong"}}, 200, "pong"},
		"stream":           {[]message{newUserMessage("@pong", "@stream 3 1")}, 200, "w0 w1 w2 "},
		"write":            {[]message{newUserMessage("@write a b c")}, 200, `write_file{"content":"b c","file_path":"a"}`},
		"any tool":         {[]message{newUserMessage(`@tool glob {"pattern":"*"}`)}, 200, `glob{"pattern":"*"}`},
		"tool result":      {[]message{newUserMessage("@read a"), {"tool", "text"}}, 200, "tool said: text"},
		"history":          {[]message{newUserMessage("<system-reminder>x", "one"), newUserMessage("@history")}, 200, "earlier prompts:\none"},
		"failure":          {[]message{newUserMessage("@fail 503", "<system-reminder>x")}, 503, ""},
		"after a failure":  {[]message{newUserMessage("@fail 503", "hello")}, 200, demomodel.Greeting},
		"invalid number":   {[]message{newUserMessage("@stream many")}, 400, ""},
		"no message given": {nil, 400, ""},
	} {
		t.Run(name, func(t *testing.T) {
			status, actual := sendOpenAIRequest(t, new(demomodel.Model), test.messages...)
			if status != test.status || actual != test.expected {
				t.Errorf("response = %d %q, expected %d %q", status, actual, test.status, test.expected)
			}
		})
	}
}

func TestRequestsCanBeInspected(t *testing.T) {
	var model demomodel.Model
	sendOpenAIRequest(t, &model, newUserMessage("@pong"))
	actual := model.Requests()
	if len(actual) != 1 || actual[0].Header.Get("Authorization") != "Bearer key" || actual[0].Messages[0].Text() != "@pong" {
		t.Errorf("requests = %+v, expected the request that was sent", actual)
	}
}

func TestAnthropicAndGeminiStreamTextAndToolResults(t *testing.T) {
	const anthropicPath, geminiPath = "/v1/messages", "/v1beta/models/demo:streamGenerateContent"
	for _, test := range []struct{ path, body, expected string }{
		{anthropicPath, `{"stream":true,"tools":[{}],"messages":[{"role":"user","content":"@read a"}]}`, `"partial_json":"{\"file_path\":\"a\"}"`},
		{anthropicPath, `{"stream":true,"messages":[{"role":"user","content":[{"type":"tool_result","content":"x"}]}]}`, `"text":"tool said: x"`},
		{geminiPath, `{"tools":[{}],"contents":[{"role":"user","parts":[{"text":"@read a"}]}]}`, `"args":{"file_path":"a"}`},
		{geminiPath, `{"contents":[{"role":"user","parts":[{"functionResponse":{"response":{"output":"x"}}}]}]}`, `"text":"tool said: x"`},
	} {
		recorder := httptest.NewRecorder()
		new(demomodel.Model).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, test.path, strings.NewReader(test.body)))
		if actual := recorder.Body.String(); !strings.Contains(actual, test.expected) {
			t.Errorf("response to %s = %s, expected it to contain %s", test.body, actual, test.expected)
		}
	}
}
