package client_test

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var transportConstructors = map[string]func(client.Config) client.Transport{
	wire.TransportREST:    client.NewREST,
	wire.TransportACPHTTP: client.NewACPHTTP,
	wire.TransportACPWS:   client.NewWebSocket,
}

// fixture is a real daemon with the fake agent, and the transport under test.
type fixture struct {
	*testing.T
	ctx           context.Context
	daemon        *testdaemon.Fixture
	transportType string
}

func newFixture(t *testing.T, flags ...string) *fixture {
	t.Parallel()
	daemon := testdaemon.NewFixture(t, testdaemon.Options{Flags: flags})
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Timeout)
	t.Cleanup(cancel)
	return &fixture{T: t, ctx: ctx, daemon: daemon}
}

func runOnEachTransport(t *testing.T, test func(*fixture), flags ...string) {
	t.Parallel()
	for transportType := range transportConstructors {
		t.Run(transportType, func(t *testing.T) {
			f := newFixture(t, flags...)
			f.transportType = transportType
			test(f)
		})
	}
}

func (f *fixture) newConfig(url string) client.Config {
	return f.newConfigWithToken(url, func() string { return testdaemon.Token })
}

// newConfigWithToken uses its own connection pool, so that parallel tests do not close its idle
// connections.
func (f *fixture) newConfigWithToken(url string, token func() string) client.Config {
	httpClient := &http.Client{Transport: new(http.Transport)}
	return client.Config{Resolver: func(context.Context, bool) (client.Endpoint, error) {
		return client.Endpoint{URL: url, Token: token(), HTTPClient: httpClient}, nil
	}}
}

func (f *fixture) newClient(transport client.Transport) *client.Client {
	c := client.New(transport)
	f.Cleanup(func() { c.Close() })
	return c
}

func (f *fixture) newBasicClient(url string) *client.Client {
	return f.newClient(transportConstructors[f.transportType](f.newConfig(url)))
}

func (f *fixture) newReconnectingClient(url string) *client.Client {
	retry := client.Retry{}
	if f.transportType != "" {
		retry.Transports = []string{f.transportType}
	}
	return f.newClient(client.NewReconnecting(f.newConfig(url), retry))
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) createSession(c *client.Client) string {
	f.Helper()
	session, err := c.CreateSession(f.ctx, wire.CreateSessionParams{Scope: wire.ScopeThread})
	f.requireNoError(err)
	return session.SessionID
}

// collectAgentText passes each event to observers, and returns the concatenated text of the agent.
func (f *fixture) collectAgentText(events iter.Seq2[wire.Event, error], observers ...func(wire.Event)) string {
	f.Helper()
	var agentText strings.Builder
	for event, err := range events {
		f.requireNoError(err)
		for _, observe := range observers {
			observe(event)
		}
		text, _ := client.AgentText(event)
		agentText.WriteString(text)
	}
	return agentText.String()
}

func (f *fixture) expectResponse(c *client.Client, session, prompt, expected string, observers ...func(wire.Event)) {
	f.Helper()
	if actual := f.collectAgentText(c.Turn(f.ctx, client.Text(session, prompt)), observers...); !strings.Contains(actual, expected) {
		f.Errorf("the response to %q is %.200q, expected it to contain %q", prompt, actual, expected)
	}
}

// newPermissionGranter returns an observer that allows each permission request from inside the loop
// over the events.
func (f *fixture) newPermissionGranter(c *client.Client) func(wire.Event) {
	return func(event wire.Event) {
		var request wire.PermissionRequest
		if event.Type != wire.EventPermissionRequest || wire.Unmarshal(event.Data, &request) != nil {
			return
		}
		vote := wire.VoteParams{SessionID: request.SessionID, RequestID: request.RequestID}
		vote.Outcome = wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: "allow"}
		f.requireNoError(c.VoteInSession(f.ctx, vote))
	}
}

// newChunkCounter returns an observer that checks that numbered chunks arrive once and in order.
func (f *fixture) newChunkCounter(count *int) func(wire.Event) {
	return func(event wire.Event) {
		text, _ := client.AgentText(event)
		if chunk, ok := fakeagent.ParseChunk(text); ok {
			if *count++; chunk.Number != *count {
				f.Fatalf("received chunk %d, expected %d", chunk.Number, *count)
			}
		}
	}
}

func (f *fixture) expectDaemonError(err error, status int, code string) {
	f.Helper()
	if daemonErr, ok := errors.AsType[*wire.Error](err); !ok || daemonErr.Status != status || daemonErr.Code != code {
		f.Errorf("actual %#v, expected %d %s", err, status, code)
	}
}

func (f *fixture) expectError(err, expected error) {
	f.Helper()
	if !errors.Is(err, expected) {
		f.Errorf("error = %v, expected %v", err, expected)
	}
}

func getLastError(events iter.Seq2[wire.Event, error]) (last error) {
	for _, err := range events {
		last = err
	}
	return last
}

func takeUntil(events iter.Seq2[wire.Event, error], last wire.EventType) iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) {
		for event, err := range events {
			if !yield(event, err) || event.Type == last {
				return
			}
		}
	}
}

func (f *fixture) createEmptyFile(file string) { f.requireNoError(os.WriteFile(file, nil, 0o600)) }
