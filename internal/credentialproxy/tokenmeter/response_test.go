package tokenmeter

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const inputEstimate = 777

func formatEvents(events ...string) string {
	return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n"
}

func newUsage(input, output, cached int64) wire.TokenUsage {
	return wire.TokenUsage{InputTokens: input, OutputTokens: output, CachedTokens: cached}
}

func measureResponse(source io.Reader) wire.TokenUsage {
	response := NewResponse(source)
	_, _ = io.Copy(io.Discard, response)
	return response.GetUsage(inputEstimate)
}

var responseCases = map[string]struct {
	body     string
	expected wire.TokenUsage
}{
	"chat completion": {
		"{\n \"choices\": [{\"message\": {\"content\": \"hi\"}}],\n \"usage\": {\"prompt_tokens\": 100, \"completion_tokens\": 20, \"total_tokens\": 120,\n" +
			` "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 5}}}`,
		newUsage(100, 20, 60),
	},
	"chat stream": {
		": keep-alive\r\n\r\n" + formatEvents(`{"choices":[{"delta":{"content":"hi"}}],"usage":null}`,
			`{"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":20,"prompt_tokens_details":null,"cached_tokens":60}}`, "[DONE]"),
		newUsage(100, 20, 60),
	},
	"usage in each chunk": {
		formatEvents(`{"usage":{"prompt_tokens":100,"completion_tokens":1}}`, `{"usage":{"prompt_tokens":100,"completion_tokens":2.0}}`),
		newUsage(100, 2, 0),
	},
	"reasoning only in the total": {`{"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":150}}`, newUsage(100, 50, 0)},
	"embeddings": {
		`{"data":[{"embedding":[` + strings.Repeat("0.123456,", 20_000) + `0]}],"usage":{"prompt_tokens":8,"total_tokens":8}}`,
		newUsage(8, 0, 0),
	},
	"only a total": {`{"usage":{"total_tokens":8}}`, newUsage(8, 0, 0)},
	"responses":    {`{"error":null,"output":[],"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60},"output_tokens":20}}`, newUsage(100, 20, 60)},
	"responses stream": {
		formatEvents(`{"type":"response.created","response":{"usage":null}}`, `{"type":"response.output_text.delta","delta":"hi"}`,
			`{"type":"response.completed","response":{"instructions":"`+strings.Repeat("x", 100_000)+`","metadata":{"usage":{"input_tokens":1}},`+
				`"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60},"output_tokens":20,"total_tokens":120}}}`),
		newUsage(100, 20, 60),
	},
	"anthropic": {
		`{"content":[{"type":"tool_use","input":{"usage":{"input_tokens":999}}}],` +
			`"usage":{"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30,"output_tokens":20}}`,
		newUsage(100, 20, 60),
	},
	"anthropic stream": {
		"event: message_start\n" + formatEvents(
			`{"type":"message_start","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30,"output_tokens":1}}}`,
			`{"type":"message_delta","usage":{"input_tokens":null,"output_tokens":20}}`),
		newUsage(100, 20, 60),
	},
	"anthropic stream that ends with an error": {
		formatEvents(`{"message":{"usage":{"input_tokens":100,"output_tokens":1}}}`, `{"delta":{"text":"123456789"}}`, `{"type":"error","error":{"type":"overloaded_error"}}`),
		newUsage(100, 3, 0),
	},
	"gemini stream": {
		formatEvents(`{"usageMetadata":{"promptTokenCount":90}}`, `{"usageMetadata":{"promptTokenCount":90,"toolUsePromptTokenCount":10,`+
			`"cachedContentTokenCount":60,"candidatesTokenCount":15,"thoughtsTokenCount":5,"totalTokenCount":120}}`),
		newUsage(100, 20, 60),
	},
	"gemini array": {`[{"candidates":[]},` + "\r\n" + `{"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":20}}]`, newUsage(100, 20, 0)},
	"usage quoted by the model": {
		`{"output_text":"\\\"},{\"usage\":{\"prompt_tokens\":999}}\\","usage":{"prompt_tokens":1,"completion_tokens":1}}`,
		newUsage(1, 1, 0),
	},
	"no report":       {formatEvents(`{"choices":[{"delta":{"content":"123456"}}]}`, `{"choices":[{"delta":{"content":"7","role":"assistant"}}]}`), newUsage(inputEstimate, 3, 0)},
	"report of zeros": {`{"choices":[{"text":"123"}],"usage":{"prompt_tokens":0,"completion_tokens":0}}`, newUsage(inputEstimate, 1, 0)},
	"error event":     {formatEvents(`{"error":{"message":"overloaded"}}`), newUsage(0, 0, 0)},
	"invalid counts":  {`{"usage":{"prompt_tokens":1e300,"completion_tokens":-5}}`, newUsage(maxReportedTokens, 0, 0)},
}

func TestUsageOfEachFormatIsCountedHoweverItIsSplit(t *testing.T) {
	for name, c := range responseCases {
		testutil.ExpectEqual(t, name, measureResponse(strings.NewReader(c.body)), c.expected)
		testutil.ExpectEqual(t, name+", byte by byte", measureResponse(iotest.OneByteReader(strings.NewReader(c.body))), c.expected)
	}
}

func TestInterruptedResponseIsEstimated(t *testing.T) {
	body := formatEvents(`{"message":{"usage":{"input_tokens":100,"output_tokens":1}}}`, `{"delta":{"text":"`+strings.Repeat("x", 300)+`"}}`)
	testutil.ExpectEqual(t, "usage", measureResponse(io.MultiReader(strings.NewReader(body), iotest.ErrReader(io.ErrUnexpectedEOF))), newUsage(100, 100, 0))
}

func FuzzResponseUsageIsBoundedAndIndependentOfSplits(f *testing.F) {
	for _, c := range responseCases {
		f.Add(c.body[:min(len(c.body), 500)])
	}
	f.Fuzz(func(t *testing.T, body string) {
		usage := measureResponse(strings.NewReader(body))
		testutil.ExpectEqual(t, "usage byte by byte", measureResponse(iotest.OneByteReader(strings.NewReader(body))), usage)
		if min(usage.InputTokens, usage.OutputTokens, usage.CachedTokens) < 0 || usage.Sum() > 2*maxReportedTokens {
			t.Errorf("usage = %v", usage)
		}
	})
}

// buildExpectedOutline is the outliner for a decoded value without long strings.
func buildExpectedOutline(value any, depth int) any {
	switch value := value.(type) {
	case []any:
		return []any{}
	case map[string]any:
		outline := map[string]any{}
		for name, member := range value {
			if depth <= maxOutlineDepth {
				outline[name] = buildExpectedOutline(member, depth+1)
			}
		}
		return outline
	}
	return value
}

func FuzzOutlineMatchesDecoder(f *testing.F) {
	f.Add(`{"a": [1, {"b": "]"}], "c\"": {"d": {"e": {"f": {"g": 1}, "h": "\\"}}}}`)
	f.Fuzz(func(t *testing.T, document string) {
		var decoded map[string]any
		if len(document) > maxStringBytes || json.Unmarshal([]byte(document), &decoded) != nil || decoded == nil {
			return
		}
		o := outliner{onString: func(_, _ []byte, _ int64) {}}
		var outline jsontext.Value
		for data := []byte(document); len(data) > 0; {
			count, isComplete := o.scanInput(data)
			if data = data[count:]; isComplete {
				outline = o.getOutline()
			}
		}
		var actual any
		if err := json.Unmarshal(outline, &actual); err != nil || !reflect.DeepEqual(actual, buildExpectedOutline(decoded, 1)) {
			t.Errorf("outline of %s = %s (%v)", document, outline, err)
		}
	})
}

func BenchmarkChunk(b *testing.B) {
	chunk := formatEvents(`{"id":"chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT","object":"chat.completion.chunk","created":1741569952,` +
		`"model":"qwen3-coder-plus","choices":[{"index":0,"delta":{"content":" words"},"logprobs":null,"finish_reason":null}],"usage":null}`)
	source := new(strings.Reader)
	response, buffer := NewResponse(source), make([]byte, len(chunk))
	for b.Loop() {
		source.Reset(chunk)
		testutil.Must(response.Read(buffer))
	}
}
