package tokenmeter

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const usageOption = `"stream_options":{"include_usage":true}`

func TestStreamingRequestAsksForUsage(t *testing.T) {
	longMember := `"messages":["` + strings.Repeat(`,}\"`, 5000) + `"]`
	for _, c := range []struct {
		body, expected string
		isUsageAdded   bool
	}{
		{`{"stream":true}`, `{"stream":true,` + usageOption + `}`, true},
		{`{"stream":true,` + usageOption + `}`, `{"stream":true,` + usageOption + `}`, false},
		{`{"stream_options":{"include_usage":false},` + longMember + `,"stream":true}`, `{` + longMember + `,"stream":true,` + usageOption + `}`, true},
		{`{"str\u0065am":"yes","stream_\u006fptions":null}`, `{"str\u0065am":"yes",` + usageOption + `}`, true},
		{`{"stream":true,"stream_options":{"a":1}}`, `{"stream":true,"stream_options":{"a":1,"include_usage":true}}`, true},
		{`{"stream":false,"stream_options":null}`, `{"stream":false,"stream_options":null}`, false},
		{`{"a":{"stream":true}}`, `{"a":{"stream":true}}`, false},
		{"\uFEFF{ }", "\uFEFF{ }", false},
		{"not JSON", "not JSON", false},
	} {
		request := NewRequest(iotest.HalfReader(strings.NewReader(c.body)), RequestOptions{RequireUsage: true})
		actual := string(testutil.Must(io.ReadAll(request)))
		testutil.ExpectEqual(t, "body", strings.TrimRight(actual, " "), c.expected)
		testutil.ExpectEqual(t, "length", len(actual), len(c.body)+PaddingBytes)
		testutil.ExpectEqual(t, "IsUsageAdded for "+c.body, request.IsUsageAdded(), c.isUsageAdded)
	}
}

func TestBackgroundRequestFailsBeforeItIsComplete(t *testing.T) {
	for body, isRejected := range map[string]bool{
		`{"background":true,"input":"a"}`: true, `{"background":false}`: false, `{"metadata":{"background":true}}`: false,
		`{` + strings.Repeat(`"a":0,`, maxOutlineBytes) + `"background":true}`: true,
	} {
		forwarded, err := io.ReadAll(NewRequest(strings.NewReader(body), RequestOptions{RejectBackground: true}))
		if errors.Is(err, ErrBackground) != isRejected || (string(forwarded) == body) == isRejected {
			t.Errorf("%.50s: forwarded %.50s with error %v", body, forwarded, err)
		}
	}
}

func TestImageIsEstimatedAtAFixedCost(t *testing.T) {
	image := strings.Repeat("A", 1<<20)
	for body, isImage := range map[string]bool{
		`{"messages":[{"url":"data:image/png;base64,` + image + `"}]}`:     true,
		`{"model":"m","contents":[{"data":"` + image + `"}]}`:              true,
		`{"messages":[{"text":"` + image + `"}]}`:                          false,
		`{"messages":[{"content":"data:image/png;base64,` + image + `"}]}`: false,
		`{"messages":[],"tools":[{"default":{"data":"` + image + `"}}]}`:   false,
	} {
		request := NewRequest(strings.NewReader(body), RequestOptions{})
		testutil.Must(io.Copy(io.Discard, request))
		if tokens := request.EstimateTokens(); (tokens < 2100) != isImage || tokens < 2000 {
			t.Errorf("%.30s: %d tokens", body, tokens)
		}
	}
}

func TestOnlyTheUsageEventIsRemoved(t *testing.T) {
	kept := []string{`{"choices":[{"delta":{"content":"` + strings.Repeat("x", 10_000) + `"}}],"usage":null}`, `{"choices":[{}],"usage":{}}`, "[DONE]"}
	stream := formatEvents(kept[0], kept[1], `{"choices":[],"usage":{"total_tokens":1}}`, kept[2])
	testutil.RequireNoError(t, iotest.TestReader(RemoveUsageEvent(strings.NewReader(stream)), []byte(formatEvents(kept...))))
}

func FuzzEditedRequestKeepsItsLengthAndMembers(f *testing.F) {
	f.Add(`{"stream_options": {"include_usage":0,"include_usage":0}, "stream": true, "a": [",", {}]}`)
	f.Add(`{"stream":1,"stream_options":null,}{`)
	f.Fuzz(func(t *testing.T, body string) {
		request := NewRequest(iotest.OneByteReader(strings.NewReader(body)), RequestOptions{RequireUsage: true})
		edited := testutil.Must(io.ReadAll(request))
		testutil.ExpectEqual(t, "length", len(edited), len(body)+PaddingBytes)
		testutil.Must(io.ReadAll(RemoveUsageEvent(strings.NewReader("data:" + body))))
		var expected, actual map[string]any
		if wire.Unmarshal([]byte(body), &expected) != nil || expected == nil {
			return
		}
		testutil.RequireNoError(t, wire.Unmarshal(edited, &actual))
		if options, isObject := actual["stream_options"].(map[string]any); isObject && request.IsUsageAdded() && options["include_usage"] != true {
			t.Errorf("%s does not ask for usage", edited)
		}
		delete(expected, "stream_options")
		if delete(actual, "stream_options"); !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s became %s", body, edited)
		}
	})
}

func BenchmarkRequest(b *testing.B) {
	body := `{"messages":[` + strings.Repeat(`{"role":"user","content":"`+strings.Repeat(`some text\n`, 100)+`"},`, 400) + `{}],"stream":true}`
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		testutil.Must(io.Copy(io.Discard, NewRequest(strings.NewReader(body), RequestOptions{RequireUsage: true})))
	}
}
