package modelproxy

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const (
	testKey     = "sk-0123456789abcdefghijklmnop"
	chatRequest = "POST /api/v1/chat/completions"
)

// fixture is a Handler in front of a mock model.
type fixture struct {
	t            *testing.T
	proxy, model *httptest.Server
	reports      chan Report
	counter      *tokencounter.Counter
}

func newFixture(t *testing.T, config Config, model http.HandlerFunc) *fixture {
	f := &fixture{t: t, model: httptest.NewServer(model), reports: make(chan Report, 1000)}
	t.Cleanup(f.model.Close)
	config.BaseURL = f.model.URL + "/api/v1/?version=2"
	handler := testutil.Must(NewHandler(config, upstream.NewTransport(), slog.New(slog.DiscardHandler), func(report Report) {
		select {
		case f.reports <- report:
		default:
		}
	}))
	f.counter = handler.counter
	f.proxy = httptest.NewServer(handler)
	t.Cleanup(f.proxy.Close)
	return f
}

// sendRequest writes requestLine verbatim, which http.Client would normalize.
func (f *fixture) sendRequest(requestLine string, headers ...string) *http.Response {
	conn := testutil.Must(net.Dial("tcp", f.proxy.Listener.Addr().String()))
	f.t.Cleanup(func() { conn.Close() })
	headers = append(headers, "Host: elsewhere.invalid", "Content-Length: 2")
	fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n{}", requestLine, strings.Join(headers, "\r\n"))
	return testutil.Must(http.ReadResponse(bufio.NewReader(conn), nil))
}

func readBody(response *http.Response) string {
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestRequestReachesBaseURLWithTrimmedKey(t *testing.T) {
	f := newFixture(t, Config{Key: "\uFEFF" + testKey + "\r\n"}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Host, r.URL, strings.TrimSpace(string(body)), r.Header.Get("Authorization") == "Bearer "+testKey, r.Header["X-Forwarded-Host"], r.Header["X-Custom"])
	})
	actual := readBody(f.sendRequest(chatRequest+"?a=b", "X-Forwarded-Host: elsewhere.invalid", "X-Custom: kept"))
	testutil.ExpectEqual(t, "request", actual, f.model.Listener.Addr().String()+"/api/v1/chat/completions?version=2&a=b{}true [] [kept]")
}

func TestEachProtocolGetsKeyInItsHeader(t *testing.T) {
	for _, testCase := range []struct {
		protocol                       Protocol
		host, key, presented, expected string
	}{
		{OpenAI, "a.test", "k", "X-Api-Key", "map[Authorization:[Bearer k]]"},
		{OpenAI, "a.test", "", "Authorization", "map[]"},
		{Anthropic, "api.anthropic.com", "k", "Authorization", "map[X-Api-Key:[k]]"},
		{Anthropic, "a.test", "k", "X-Api-Key", "map[X-Api-Key:[k]]"},
		{Anthropic, "a.test", "k", "Authorization", "map[Authorization:[Bearer k] X-Api-Key:[k]]"},
		{Gemini, "a.test", "k", "X-Goog-Api-Key", "map[X-Goog-Api-Key:[k]]"},
	} {
		header := http.Header{testCase.presented: {"placeholder"}}
		testutil.ExpectEqual(t, "presented key", GetPresentedKey(header), "placeholder")
		testCase.protocol.replaceKey(header, testCase.host, testCase.key)
		testutil.ExpectEqual(t, fmt.Sprint(testCase), fmt.Sprint(header), testCase.expected)
	}
}

func TestEventsArriveBeforeResponseEnds(t *testing.T) {
	f := newFixture(t, Config{Key: testKey}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		fmt.Fprint(w, "data: sk-first\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	testutil.ExpectEqual(t, "first line", testutil.Must(bufio.NewReader(f.sendRequest(chatRequest).Body).ReadString('\n')), "data: sk-first\n")
}

func TestRequestOutsideBaseURLIsRejected(t *testing.T) {
	f := newFixture(t, Config{Key: testKey}, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the model received %s %s", r.Method, r.URL) })
	for _, requestLine := range []string{
		"GET /", "GET /api/v1", "GET /api/v10/x", "GET /api/v1/../keys", "GET /api/v1/%2e%2e/keys", "GET /api/v1/a%2f..%2f..%2fkeys",
		"GET /api/v1/%252e%252e/keys", "GET /api/v1/..;/keys", `GET /api/v1/a\..\..\keys`, "GET /api/v1//x", "GET //elsewhere.invalid/api/v1/x",
		"TRACE /api/v1/x", "DELETE /api/v1/files/1", "CONNECT elsewhere.invalid:443",
	} {
		if status := f.sendRequest(requestLine).StatusCode; status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
			t.Errorf("%s: status = %d", requestLine, status)
		}
	}
}

func TestNeitherAbsoluteURLNorRedirectChangesHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host received a request") }))
	defer other.Close()
	f := newFixture(t, Config{Key: testKey}, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
	})
	response := f.sendRequest("POST " + other.URL + "/api/v1/x")
	if body := readBody(response); response.StatusCode != http.StatusFailedDependency || !strings.Contains(body, "redirects (307)") {
		t.Errorf("response = %d %s", response.StatusCode, body)
	}
}

func TestEchoedKeyIsRedacted(t *testing.T) {
	for _, testCase := range []struct {
		key      string
		status   int
		expected string
	}{
		{testKey, 401, "bad Bearer " + strings.Repeat("*", len(testKey))},
		{testKey, 200, "bad Bearer " + strings.Repeat("*", len(testKey))},
		{"EMPTY", 401, "bad Bearer *****"},
		{"EMPTY", 200, "bad Bearer EMPTY"},
	} {
		f := newFixture(t, Config{Key: testCase.key}, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Accept-Encoding") == "br" {
				t.Error("the agent selected an encoding that hides the key")
			}
			w.Header().Set("X-Echo", r.Header.Get("Authorization"))
			w.WriteHeader(testCase.status)
			fmt.Fprint(w, "bad ", r.Header.Get("Authorization"))
		})
		response := f.sendRequest(chatRequest, "Accept-Encoding: br")
		if body := readBody(response); body != testCase.expected || response.StatusCode != testCase.status || strings.Contains(response.Header.Get("X-Echo"), testKey) {
			t.Errorf("%v: response = %d %q, headers %v", testCase, response.StatusCode, body, response.Header)
		}
		if testCase.status != http.StatusOK {
			testutil.ExpectEqual(t, "reported message", f.waitForReport().Message, testCase.expected)
		}
	}
}

func TestEarlyHintsAndTrailersAreDropped(t *testing.T) {
	f := newFixture(t, Config{Key: testKey}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", testKey)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "X-Echo")
		fmt.Fprint(w, "ok")
		w.Header().Set("X-Echo", testKey)
	})
	response := f.sendRequest(chatRequest)
	if body := readBody(response); body != "ok" || strings.Contains(fmt.Sprint(response.Header, response.Trailer), testKey) {
		t.Errorf("response = %d %q, headers %v, trailers %v", response.StatusCode, body, response.Header, response.Trailer)
	}
}

func TestOutageIsRetryableOnlyAfterModelHasResponded(t *testing.T) {
	for hasResponded, expected := range map[bool]int{false: http.StatusFailedDependency, true: http.StatusBadGateway} {
		f := newFixture(t, Config{Key: testKey}, func(http.ResponseWriter, *http.Request) {})
		if hasResponded {
			f.sendRequest(chatRequest)
		}
		f.model.Close()
		response := f.sendRequest(chatRequest)
		if body := readBody(response); response.StatusCode != expected || !strings.Contains(body, "cannot use the model at 127.0.0.1") {
			t.Errorf("hasResponded = %v: response = %d %s", hasResponded, response.StatusCode, body)
		}
		testutil.ExpectEqual(t, "report kind", f.waitForReport().Kind, Unreachable)
	}
}

func TestConnectionSurvivesRequestWhoseBodyWasNotForwarded(t *testing.T) {
	f := newFixture(t, Config{Key: testKey}, func(http.ResponseWriter, *http.Request) {})
	f.model.Close()
	conn := testutil.Must(net.Dial("tcp", f.proxy.Listener.Addr().String()))
	defer conn.Close()
	responses := bufio.NewReader(conn)
	for index := range 50 {
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}", chatRequest)
		response, err := http.ReadResponse(responses, nil)
		if err != nil || !strings.Contains(readBody(response), "cannot use the model") {
			t.Fatalf("request %d: %v", index, err)
		}
	}
}

func TestInvalidConfigIsRejectedWithoutQuotingSecrets(t *testing.T) {
	for _, config := range []Config{
		{BaseURL: "localhost/v1"}, {BaseURL: "https://me:sesame@localhost/v1"}, {BaseURL: "http://localhost", Key: "open\nsesame"},
	} {
		if _, err := NewHandler(config, nil, nil, nil); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%+v: error = %v", config, err)
		}
	}
}

func FuzzAdmittedPathStaysUnderBasePath(f *testing.F) {
	f.Add("/v1/a/../..")
	f.Add("/v1/models/qwen:7b")
	f.Fuzz(func(t *testing.T, requestPath string) {
		if isUnderBasePath("/v1", requestPath) &&
			(path.Clean(requestPath) != requestPath || !strings.HasPrefix(requestPath, "/v1/") || strings.ContainsAny(requestPath, `%\;?#`)) {
			t.Errorf("%q was admitted", requestPath)
		}
	})
}
