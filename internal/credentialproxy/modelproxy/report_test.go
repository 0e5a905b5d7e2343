package modelproxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func (f *fixture) waitForReport() Report {
	f.t.Helper()
	select {
	case report := <-f.reports:
		return report
	case <-time.After(testutil.Timeout):
		f.t.Fatal("no report arrived")
		return Report{}
	}
}

func TestErrorResponseIsReportedAndForwarded(t *testing.T) {
	for body, expected := range map[string]string{
		`{"error":{"message":"Quota used up"}}`:                       "Quota used up",
		`{"type":"error","error":{"type":"x","message":"Slow down"}}`: "Slow down",
		`[{"error":{"code":429,"message":"Resource exhausted"}}]`:     "Resource exhausted",
		`{"detail":"Busy"}`:           "Busy",
		"<h1>Busy</h1>\r\n<p>nginx\n": "<h1>Busy</h1> <p>nginx",
		strings.Repeat("é", 1<<20):    strings.Repeat("é", maxMessageRunes),
	} {
		f := newFixture(t, Config{Key: testKey}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "30")
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprint(w, body)
		})
		if readBody(f.sendRequest(chatRequest)) != body {
			t.Errorf("the body with the message %.40q was changed", expected)
		}
		testutil.ExpectEqual(t, "cause", f.waitForReport().DescribeCause(), "answered HTTP 429 Too Many Requests (Retry-After: 30): "+expected)
	}
}

func TestFailedModelListIsNotReported(t *testing.T) {
	f := newFixture(t, Config{}, http.NotFound)
	readBody(f.sendRequest("GET /api/v1/models"))
	testutil.ExpectEqual(t, "report count", len(f.reports), 0)
}

func TestErrorAfterStatus200IsReported(t *testing.T) {
	for event, expected := range map[string]string{
		`data: {"error":{"message":"Upstream died"}}`:                                "Upstream died",
		"event: error\n" + `data: {"type":"error","error":{"message":"Overloaded"}}`: "Overloaded",
		`data: {"content":"data: {\"error\": 1}"}`:                                   "unexpected EOF",
	} {
		f := newFixture(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadAll(r.Body)
			fmt.Fprint(w, event+"\n\n")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		})
		readBody(f.sendRequest(chatRequest))
		testutil.ExpectEqual(t, "report", f.waitForReport(), Report{Kind: Interrupted, Message: expected})
	}
}

func TestStallIsReportedBeforeHeadersAndBetweenChunks(t *testing.T) {
	resume := make(chan struct{})
	f := newFixture(t, Config{StallTimeout: 20 * time.Millisecond}, func(w http.ResponseWriter, _ *http.Request) {
		for range resume {
			fmt.Fprint(w, "data: {}\n\n")
			_ = http.NewResponseController(w).Flush()
		}
	})
	defer close(resume)
	go func() {
		if response, err := http.Post(f.proxy.URL+"/api/v1/chat", "", nil); err == nil {
			readBody(response)
		}
	}()
	for range 2 {
		testutil.ExpectEqual(t, "cause", f.waitForReport().DescribeCause(), "has sent no data for 20ms")
		resume <- struct{}{}
		for report := f.waitForReport(); report.Kind != Recovered; report = f.waitForReport() {
			testutil.ExpectEqual(t, "report kind", report.Kind, Stalled)
		}
	}
}

func TestStallTimerCountsFromLastRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var messages []string
		timer := startStallTimer(15*time.Second, func(report Report) { messages = append(messages, report.Message) })
		time.Sleep(14 * time.Second)
		timer.restart()
		time.Sleep(31 * time.Second)
		timer.stop()
		time.Sleep(time.Hour)
		testutil.ExpectEqual(t, "messages", strings.Join(messages, "; "), "has sent no data for 15s; has sent no data for 30s")
	})
}

func FuzzErrorMessageIsOneBoundedLine(f *testing.F) {
	f.Add([]byte(`data: {"error":{"message":"a\nb"}}`))
	f.Add([]byte("[[{\"detail\":\"\xff\"}]]"))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, message := range []string{extractErrorMessage(body), findStreamError(body)} {
			if !utf8.ValidString(message) || utf8.RuneCountInString(message) > maxMessageRunes || strings.ContainsAny(message, "\r\n") {
				t.Errorf("message = %q", message)
			}
		}
	})
}
