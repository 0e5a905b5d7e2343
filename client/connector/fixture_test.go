package connector_test

import (
	"bufio"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a real daemon behind a proxy.
type fixture struct {
	*testing.T
	daemon       *testdaemon.Fixture
	proxy        *faultproxy.Proxy
	defaultRules []faultproxy.Rule
}

func newFixture(t *testing.T, options testdaemon.Options, rules ...faultproxy.Rule) *fixture {
	t.Parallel()
	daemon := testdaemon.NewFixture(t, options)
	return &fixture{T: t, daemon: daemon, proxy: faultproxy.Start(t, daemon.URL, rules...), defaultRules: rules}
}

func runOnEachTransport(t *testing.T, test func(*fixture), flags ...string) {
	t.Parallel()
	for name, rules := range map[string][]faultproxy.Rule{"websocket": nil, "http": {faultproxy.RejectWebSocket}} {
		t.Run(name, func(t *testing.T) { test(newFixture(t, testdaemon.Options{Flags: flags}, rules...)) })
	}
}

// startOutage resets all connections, and applies rule to every request until endOutage.
func (f *fixture) startOutage(rule faultproxy.Rule) {
	f.proxy.SetRules(rule)
	f.proxy.ResetConnections()
}

func (f *fixture) endOutage() { f.proxy.SetRules(f.defaultRules...) }

// newDirectClient returns a client that bypasses the proxy.
func (f *fixture) newDirectClient() *client.Client {
	c := client.New(client.NewWebSocket(client.Config{Resolver: client.Static(f.daemon.URL, testdaemon.Token)}))
	f.Cleanup(func() { c.Close() })
	return c
}

func (f *fixture) waitForStatus(session, description string, condition func(wire.SessionSummary) bool) {
	f.Helper()
	c := f.newDirectClient()
	testutil.WaitUntil(f, description, func() bool { return condition(testutil.Must(c.GetSessionStatus(f.Context(), session))) })
}

func isIdle(status wire.SessionSummary) bool { return !status.HasActivePrompt }

// fakeEditor drives a connector's standard input and output.
type fakeEditor struct {
	*fixture
	workDir, session string
	in               io.WriteCloser
	out              chan string
	closeAndWait     func() error
	lastID           int
	transcript       []string
	// onMessage, if set, receives each message that readUntil reads.
	onMessage func(message jsontext.Value)
}

func (f *fixture) newResolver() client.Resolver {
	httpClient := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return func(context.Context, bool) (client.Endpoint, error) {
		return client.Endpoint{URL: f.proxy.URL, Token: testdaemon.Token, HTTPClient: httpClient}, nil
	}
}

func (f *fixture) startConnector(options connector.Options) *fakeEditor {
	if options.Resolver == nil {
		options.Resolver = f.newResolver()
	}
	options.Logger = slog.New(slog.NewTextHandler(f.Output(), nil))
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	e := &fakeEditor{fixture: f, workDir: f.TempDir(), in: in, out: make(chan string, 1<<16)}
	done := make(chan error, 1)
	go func() {
		done <- connector.Run(context.Background(), stdin, stdout, options)
		stdout.Close()
	}()
	go func() {
		defer close(e.out)
		lines := bufio.NewScanner(out)
		for lines.Buffer(nil, wire.MaxFrameBytes); lines.Scan(); {
			e.out <- lines.Text()
		}
	}()
	e.closeAndWait = sync.OnceValue(func() error { in.Close(); return <-done })
	f.Cleanup(func() { _ = e.closeAndWait() })
	return e
}

const initializeParams = `{"protocolVersion":1,"clientCapabilities":{"fs":{"readTextFile":true,"writeTextFile":true},"terminal":true}}`

// startConnectorWithSession starts a connector and creates a session.
func (f *fixture) startConnectorWithSession(options connector.Options) *fakeEditor {
	e := f.startConnector(options)
	e.callMethod(wire.MethodInitialize, initializeParams)
	e.createSession()
	return e
}

func (e *fakeEditor) createSession() {
	e.session = jsonedit.String(e.callMethod("session/new", `{"cwd":%q,"mcpServers":[]}`, e.workDir), "sessionId")
}

func (e *fakeEditor) writeLine(format string, args ...any) {
	testutil.Must(fmt.Fprintf(e.in, format+"\n", args...))
}

func (e *fakeEditor) sendRequest(method, params string, args ...any) (id string) {
	e.lastID++
	e.writeLine(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, e.lastID, method, fmt.Sprintf(params, args...))
	return strconv.Itoa(e.lastID)
}

func (e *fakeEditor) sendPrompt(text string) (id string) {
	return e.sendRequest("session/prompt", `{"sessionId":%q,"prompt":[%s]}`, e.session, wire.TextBlock(text))
}

func (e *fakeEditor) sendCancel() {
	e.writeLine(`{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":%q}}`, e.session)
}

func (e *fakeEditor) sendResult(request jsontext.Value, result string) {
	e.writeLine(`{"jsonrpc":"2.0","id":%s,"result":%s}`, jsonedit.Get(request, "id"), result)
}

const allowResult = `{"outcome":{"outcome":"selected","optionId":"allow"}}`

// readUntil returns the next message that contains text.
func (e *fakeEditor) readUntil(text string) jsontext.Value {
	e.Helper()
	for timeout := time.After(testutil.Timeout); ; {
		select {
		case line, open := <-e.out:
			if !open {
				e.Fatalf("the connector ended with %v before %s", e.closeAndWait(), text)
			}
			if e.transcript = append(e.transcript, line); e.onMessage != nil {
				e.onMessage([]byte(line))
			}
			if strings.Contains(line, text) {
				return []byte(line)
			}
		case <-timeout:
			e.Fatalf("no %s after:\n%s", text, strings.Join(e.transcript[max(0, len(e.transcript)-8):], "\n"))
		}
	}
}

func (e *fakeEditor) readResponse(id string) jsontext.Value {
	e.Helper()
	return e.readUntil(`{"jsonrpc":"2.0","id":` + id + `,"`)
}

func (e *fakeEditor) callMethod(method, params string, args ...any) jsontext.Value {
	e.Helper()
	response := e.readResponse(e.sendRequest(method, params, args...))
	if jsonedit.Get(response, "result") == nil {
		e.Fatalf("%s failed: %s", method, response)
	}
	return jsonedit.Get(response, "result")
}

// runTurn runs a turn, and returns the agent's text.
func (e *fakeEditor) runTurn(prompt string) string {
	e.Helper()
	from := len(e.transcript)
	e.expectSubstrings(string(e.readResponse(e.sendPrompt(prompt))), `"stopReason":"end_turn"`)
	return e.getAgentTextSince(from)
}

func (e *fakeEditor) getAgentTextSince(from int) string {
	var text strings.Builder
	for _, line := range e.transcript[from:] {
		if update := jsonedit.Get([]byte(line), "params", "update"); jsonedit.String(update, "sessionUpdate") == wire.UpdateAgentChunk {
			text.WriteString(jsonedit.String(update, "content", "text"))
		}
	}
	return text.String()
}

func (f *fixture) expectSubstrings(actual string, substrings ...string) {
	f.Helper()
	for _, part := range substrings {
		if !strings.Contains(actual, part) {
			f.Errorf("expected %s in %.2000s", part, actual)
		}
	}
}

// nondeterministicPattern matches UUIDs, timestamps, and the time and padding of a chunk.
var nondeterministicPattern = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|\d{19} \.*|\d{4}-\d\d-\d\dT[\d:.]+Z`)

func (e *fakeEditor) compareTranscript(baseline *fakeEditor) error {
	for i := range max(len(e.transcript), len(baseline.transcript)) {
		var lines [2]string
		for side, run := range []*fakeEditor{e, baseline} {
			if i < len(run.transcript) {
				line := jsontext.Value(run.transcript[i])
				_ = line.Canonicalize() // The order of members is insignificant.
				lines[side] = nondeterministicPattern.ReplaceAllString(string(line), "*")
			}
		}
		if lines[0] != lines[1] {
			return errors.New("message " + strconv.Itoa(i) + " is\n" + lines[0] + "\nand in the baseline\n" + lines[1])
		}
	}
	return nil
}
