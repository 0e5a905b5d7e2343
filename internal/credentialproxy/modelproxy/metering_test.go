package modelproxy

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const (
	textEvent  = `data: {"choices":[{"delta":{"content":"123456"}}]}` + "\n\n"
	usageEvent = `data: {"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":20}}` + "\n\n"
	doneEvent  = "data: [DONE]\n\n"
	chatPath   = "/chat/completions"
)

func (f *fixture) postBody(path, body string) *http.Response {
	response := testutil.Must(http.Post(f.proxy.URL+"/api/v1"+path, "application/json", strings.NewReader(body)))
	f.t.Cleanup(func() { response.Body.Close() })
	return response
}

func (f *fixture) getTotal() wire.TokenUsage {
	snapshot, _ := f.counter.GetSnapshot()
	return snapshot.Total
}

func (f *fixture) waitForTotal() wire.TokenUsage {
	testutil.WaitUntil(f.t, "tokens are counted", func() bool { return f.getTotal().Sum() > 0 })
	return f.getTotal()
}

// serveChatStream reports usage only on request, and compresses if it may, as OpenAI does.
func serveChatStream(w http.ResponseWriter, r *http.Request) {
	body, events := testutil.Must(io.ReadAll(r.Body)), textEvent+doneEvent
	if r.ContentLength < 0 || r.Header.Get("Accept-Encoding") != "gzip" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if jsonedit.Get(body, "stream_options", "include_usage").Kind() == 't' {
		events = textEvent + usageEvent + doneEvent
	}
	w.Header().Set("Content-Encoding", "gzip")
	compressor := gzip.NewWriter(w)
	defer compressor.Close()
	fmt.Fprint(compressor, events)
}

func TestStreamIsCountedWhetherOrNotTheCallerAsksForUsage(t *testing.T) {
	for options, expected := range map[string]string{
		``: textEvent + doneEvent,
		`,"stream_options":{"include_usage":false}`: textEvent + doneEvent,
		`,"stream_options":{"include_usage":true}`:  textEvent + usageEvent + doneEvent,
	} {
		f := newFixture(t, Config{Key: testKey}, serveChatStream)
		testutil.ExpectEqual(t, "response with "+options, readBody(f.postBody(chatPath, `{"stream":true`+options+`}`)), expected)
		testutil.ExpectEqual(t, "total", f.getTotal(), wire.TokenUsage{InputTokens: 100, OutputTokens: 20})
	}
}

func TestDisconnectBeforeTheUsageEventIsCountedExactly(t *testing.T) {
	disconnected := make(chan struct{})
	f := newFixture(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		fmt.Fprint(w, textEvent)
		_ = http.NewResponseController(w).Flush()
		<-disconnected
		fmt.Fprint(w, strings.Repeat(textEvent, 2000), usageEvent)
	})
	response := f.postBody(chatPath, `{"stream":true}`)
	testutil.Must(bufio.NewReader(response.Body).ReadString('\n'))
	response.Body.Close()
	close(disconnected)
	testutil.ExpectEqual(t, "total", f.waitForTotal(), wire.TokenUsage{InputTokens: 100, OutputTokens: 20})
}

func TestCanceledResponseIsStoppedAndEstimated(t *testing.T) {
	f := newFixture(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		fmt.Fprint(w, textEvent)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	f.postBody(chatPath, `{"stream":true}`).Body.Close()
	testutil.ExpectEqual(t, "total", f.waitForTotal(), wire.TokenUsage{InputTokens: 5, OutputTokens: 2})
}

func TestFailedAndFreeRequestsAreNotCounted(t *testing.T) {
	f := newFixture(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, chatPath) {
			w.WriteHeader(http.StatusTooManyRequests)
		} else if r.Method == http.MethodPost {
			fmt.Fprint(w, `{"input_tokens":100}`)
			return
		}
		fmt.Fprint(w, usageEvent)
	})
	readBody(f.postBody(chatPath, `{}`))
	readBody(f.postBody("/messages/count_tokens", `{}`))
	stored := testutil.Must(http.Get(f.proxy.URL + "/api/v1/responses/1"))
	defer stored.Body.Close()
	readBody(stored)
	f.counter.Flush(t.Context())
	testutil.ExpectEqual(t, "total", f.getTotal(), wire.TokenUsage{})
}

func TestNoRequestReachesTheModelOnceTheBudgetIsExhausted(t *testing.T) {
	var requestCount atomic.Int64
	f := newFixture(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		serveChatStream(w, r)
	})
	f.counter.SetBudget(120)
	readBody(f.postBody(chatPath, `{"stream":true}`))
	response := f.postBody(chatPath, `{"messages":"`+strings.Repeat("x", 4<<20)+`"}`)
	if body := readBody(response); response.StatusCode != http.StatusPaymentRequired || !strings.Contains(body, "budget of 120 tokens per day") {
		t.Errorf("response = %d %s", response.StatusCode, body)
	}
	testutil.ExpectEqual(t, "requests", requestCount.Load(), 1)
	f.counter.SetBudget(121)
	testutil.ExpectEqual(t, "status after a raise", f.postBody(chatPath, `{}`).StatusCode, http.StatusOK)
}

func TestBudgetAdmitsOnlyRequestsThatCanBeCounted(t *testing.T) {
	var requestCount atomic.Int64
	f := newFixture(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			requestCount.Add(1)
			fmt.Fprint(w, usageEvent)
		}
	})
	paths := []string{"/batches", "/responses", "/models/m:batchGenerateContent", "/models/m:generateContent?fields=candidates", "/models/m:generateContent?alt=proto"}
	for _, c := range []struct{ budget, status int }{{0, http.StatusOK}, {1e9, http.StatusForbidden}} {
		f.counter.SetBudget(int64(c.budget))
		for _, path := range paths {
			response := f.postBody(path, `{"background":true}`)
			testutil.ExpectEqual(t, fmt.Sprint("status of ", path, " with ", readBody(response)), response.StatusCode, c.status)
		}
	}
	testutil.ExpectEqual(t, "status of a compressed request", f.sendRequest(chatRequest, "Content-Encoding: gzip").StatusCode, http.StatusForbidden)
	testutil.ExpectEqual(t, "requests", requestCount.Load(), int64(len(paths)))
	testutil.ExpectEqual(t, "total", f.getTotal().Sum(), int64(120*len(paths)))
}

func TestGetThatCanGenerateIsCountedOrRejected(t *testing.T) {
	f := newFixture(t, Config{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, usageEvent) })
	for _, c := range []struct{ budget, status int }{{0, http.StatusOK}, {1e9, http.StatusForbidden}} {
		f.counter.SetBudget(int64(c.budget))
		for path, body := range map[string]string{chatPath: `{}`, "/models/m:generateContent?%24httpMethod=POST": ""} {
			request := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, f.proxy.URL+"/api/v1"+path, strings.NewReader(body)))
			response := testutil.Must(http.DefaultClient.Do(request))
			testutil.ExpectEqual(t, "status of "+path+" with "+readBody(response), response.StatusCode, c.status)
			response.Body.Close()
		}
	}
	f.counter.Flush(t.Context())
	testutil.ExpectEqual(t, "total", f.getTotal().Sum(), 240)
}

func TestUnrequestedEncodingIsNotForwarded(t *testing.T) {
	f := newFixture(t, Config{}, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Encoding", "br") })
	if body := readBody(f.postBody(chatPath, `{}`)); !strings.Contains(body, "Content-Encoding") {
		t.Errorf("response = %q", body)
	}
}
