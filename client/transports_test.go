package client_test

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestEachOperationHasAMethod(t *testing.T) {
	// The 8 other methods are Submit, Turn, Events, Subscribe, ForwardConnection, OpenChanges, Transport and Close.
	if actual, expected := reflect.TypeFor[*client.Client]().NumMethod()-8, len(wire.Operations()); actual != expected {
		t.Errorf("%d methods for %d operations: run go generate", actual, expected)
	}
}

func TestTransportConnectsLazilyAndStaysClosed(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newBasicClient(f.daemon.URL + "/")
		transport := c.Transport()
		if transport.Alive() || transport.Type() != f.transportType || !transport.SupportsReplay() {
			f.Errorf("before use: alive %v, type %s", transport.Alive(), transport.Type())
		}
		subscription := testutil.Must(c.Subscribe(f.ctx, f.createSession(c), client.SubscribeOptions{}))
		if !transport.Alive() {
			f.Error("not alive after use")
		}
		f.requireNoError(c.Close())
		f.expectError(getLastError(subscription.Events()), client.ErrTransportClosed)
		_, err := c.GetCapabilities(f.ctx)
		f.expectError(err, client.ErrTransportClosed)
		if transport.Alive() {
			f.Error("alive after Close")
		}
	})
}

func TestSessionLifecycleFromCreateToClose(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newBasicClient(f.daemon.URL)
		session := f.createSession(c)
		subscription := testutil.Must(c.Subscribe(f.ctx, session, client.SubscribeOptions{}))
		testutil.Must(c.SetApprovalMode(f.ctx, wire.SetApprovalModeParams{SessionID: session, Mode: "plan"}))
		testutil.Must(c.SetModel(f.ctx, wire.SetModelParams{SessionID: session, ModelID: "large"}))
		testutil.Must(c.UpdateMetadata(f.ctx, wire.MetadataParams{SessionID: session, DisplayName: new("Cart")}))
		f.expectResponse(c, session, "@status", "mode=plan model=large turns=0")
		if list := testutil.Must(c.ListSessions(f.ctx, wire.ListSessionsParams{Size: 5})); len(list.Sessions) != 1 || list.Sessions[0].DisplayName != "Cart" {
			f.Errorf("listed %+v", list)
		}
		if loaded := testutil.Must(c.LoadSession(f.ctx, wire.RestoreParams{SessionID: session})); len(loaded.CompactedReplay) == 0 {
			f.Errorf("loaded %+v", loaded)
		}
		if status := testutil.Must(c.GetSessionStatus(f.ctx, session)); status.ClientCount != 1 {
			f.Errorf("one client counts as %d", status.ClientCount)
		}
		f.requireNoError(c.CloseSession(f.ctx, session))
		var last wire.Event
		if f.collectAgentText(subscription.Events(), func(event wire.Event) { last = event }); last.Type != wire.EventSessionClosed {
			f.Errorf("the subscription ended with %s", last.Type)
		}
	})
}

func TestTransportsReturnEqualResultsEventsAndErrors(t *testing.T) {
	f := newFixture(t)
	f.transportType = wire.TransportREST
	first := f.newBasicClient(f.daemon.URL)
	session := f.createSession(first)
	f.expectResponse(first, session, `@ask @update {"sessionUpdate":"x","n":12345678901234567890,"s":"\ud83d"}`, "allow", f.newPermissionGranter(first))
	const file = "a b/ü&?#%.txt"
	testutil.Must(first.WriteFile(f.ctx, wire.WriteFileParams{Path: file, Content: new("one\ntwo\n"), Mode: "create"}))

	observe := func(c *client.Client) (seen []any) {
		add := func(result any, err error) { seen = append(seen, result, err) }
		for event, err := range takeUntil(c.Events(f.ctx, session, client.SubscribeOptions{Cursor: &wire.Cursor{}, Snapshot: true}), wire.EventSessionSnapshot) {
			add(event, err)
		}
		add(c.GetCapabilities(f.ctx))
		add(c.GetHealth(f.ctx, wire.HealthParams{}))
		add(c.StatFile(f.ctx, wire.PathParams{Path: file}))
		add(c.ReadFile(f.ctx, wire.ReadFileParams{Path: file}))
		add(c.ListDirectory(f.ctx, wire.ListParams{Path: ".", IncludeIgnored: true}))
		add(c.StatFile(f.ctx, wire.PathParams{Path: "missing"}))
		add(c.StatFile(f.ctx, wire.PathParams{Path: "../outside"}))
		add(c.WriteFile(f.ctx, wire.WriteFileParams{Path: file, Content: new(""), Mode: "create"}))
		add(c.GetSessionStatus(f.ctx, "no/such session"))
		add(c.GetSessionStatus(f.ctx, ""))
		add(c.SetApprovalMode(f.ctx, wire.SetApprovalModeParams{SessionID: session, Mode: "unknown"}))
		add(c.Submit(f.ctx, wire.PromptParams{SessionID: session}))
		add(c.GetSessionStats(f.ctx, session))
		add(nil, c.Vote(f.ctx, wire.VoteParams{RequestID: "none", Ballot: wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeCancelled}}}))
		add(nil, getLastError(c.Events(f.ctx, "00000000-0000-4000-8000-000000000000", client.SubscribeOptions{})))
		return seen
	}
	var expected []any
	for _, f.transportType = range []string{wire.TransportREST, wire.TransportACPHTTP, wire.TransportACPWS} {
		actual := observe(f.newBasicClient(f.daemon.URL))
		if expected == nil {
			expected = actual
		}
		for i := range max(len(actual), len(expected)) {
			if i >= min(len(actual), len(expected)) {
				t.Fatalf("%s: %d observations, REST %d", f.transportType, len(actual), len(expected))
			}
			if !reflect.DeepEqual(actual[i], expected[i]) {
				t.Fatalf("%s: %#v\nREST: %#v", f.transportType, actual[i], expected[i])
			}
		}
	}
}

func TestVoteFromInsideTheLoopCountsAsThePromptsClient(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newBasicClient(f.daemon.URL)
		f.expectResponse(c, f.createSession(c), "@chunks 500 @ask 2", "permission: allow", f.newPermissionGranter(c))
	}, "--permission-policy", "designated")
}

func TestFailedTurnIsATypedError(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newBasicClient(f.daemon.URL)
		end, err := c.Prompt(f.ctx, client.Text(f.createSession(c), "@crash"))
		f.expectDaemonError(err, http.StatusInternalServerError, wire.CodeAgentDied)
		if end.Code != wire.CodeAgentDied {
			f.Errorf("ended with %+v", end)
		}
	})
}

func TestCancellingThePromptsContextCancelsTheTurn(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newBasicClient(f.daemon.URL)
		prompt := client.Text(f.createSession(c), "@chunks 1 @wait")
		prompt.Meta.Qwen.PromptID = "named"
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		var last error
		for event, err := range c.Turn(ctx, prompt) {
			if _, isAgentText := client.AgentText(event); isAgentText {
				cancel()
			}
			last = err
		}
		f.expectError(last, context.Canceled)
		if end := testutil.Must(c.Prompt(f.ctx, prompt)); end.StopReason != wire.StopCancelled {
			f.Errorf("the turn ended with %+v", end)
		}
	})
}

func TestBreakingOutOfEventLoopKeepsConnectionAndTurn(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newBasicClient(f.daemon.URL)
		session, gate := f.createSession(c), f.TempDir()+"/gate"
		prompt := client.Text(session, "@wait "+gate+" @say done")
		prompt.Meta.Qwen.PromptID = "named"
		f.collectAgentText(takeUntil(c.Turn(f.ctx, prompt), wire.EventTurnStarted))

		ctx, cancel := context.WithCancel(f.ctx)
		subscription := testutil.Must(c.Subscribe(ctx, session, client.SubscribeOptions{}))
		cancel()
		f.expectError(getLastError(subscription.Events()), context.Canceled)
		if !c.Transport().Alive() {
			f.Error("cancelling the subscription closed the connection")
		}
		f.createEmptyFile(gate)
		if actual := f.collectAgentText(c.Turn(f.ctx, prompt)); actual != "done" {
			f.Errorf("the joined turn returned %q", actual)
		}
	})
}

func TestSlowSubscriberLosesNoEventAndBlocksNoCall(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newBasicClient(f.daemon.URL)
		session := f.createSession(c)
		subscription := testutil.Must(c.Subscribe(f.ctx, session, client.SubscribeOptions{}))
		testutil.Must(c.Prompt(f.ctx, client.Text(session, strings.Repeat("@size 1000000 ", 10)+"@chunks 100")))
		count := 0
		actual := f.collectAgentText(takeUntil(subscription.Events(), wire.EventTurnComplete), f.newChunkCounter(&count), func(event wire.Event) {
			if event.ID == 0 {
				f.Errorf("a live subscription received %s", event.Type)
			}
		})
		if count != 100 || len(actual) != 10_000_000+100*60 {
			f.Errorf("received %d chunks and %d bytes", count, len(actual))
		}
	})
}

func TestLostConnectionFailsPendingSubscription(t *testing.T) {
	for name, breakConnection := range map[string]func(*testdaemon.Proxy){"reset": (*testdaemon.Proxy).ResetConnections, "half-open": (*testdaemon.Proxy).BlackholeConnections} {
		t.Run(name, func(t *testing.T) {
			runOnEachTransport(t, func(f *fixture) {
				proxy := testdaemon.NewProxy(f, f.daemon.URL)
				c := f.newBasicClient(proxy.URL)
				session := f.createSession(c)
				var last error
				for event, err := range c.Turn(f.ctx, client.Text(session, "@chunks 1 @wait")) {
					if _, isAgentText := client.AgentText(event); isAgentText {
						breakConnection(proxy)
					}
					last = err
				}
				f.expectError(last, client.ErrTransportClosed)
				if c.Transport().Alive() {
					f.Error("alive after the loss")
				}
				if !testutil.Must(c.GetSessionStatus(f.ctx, session)).HasActivePrompt {
					f.Error("the disconnect ended the turn")
				}
			}, "--heartbeat", "200ms")
		})
	}
}

func TestProxyResponseIsDistinguishedFromDaemonError(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		proxy := faultproxy.Start(f, f.daemon.URL)
		c := f.newBasicClient(proxy.URL)
		for _, status := range []int{http.StatusOK, http.StatusUnauthorized, http.StatusNotFound, http.StatusServiceUnavailable} {
			proxy.SetRules(faultproxy.RespondWithStatus(status))
			_, err := c.GetSessionStatus(f.ctx, "none")
			if proxyErr, ok := errors.AsType[*client.ProxyError](err); !ok || proxyErr.Status != status {
				f.Errorf("proxy status %d: error = %#v", status, err)
			}
		}
		proxy.SetRules()
		_, err := c.GetSessionStatus(f.ctx, "none")
		f.expectDaemonError(err, http.StatusNotFound, wire.CodeSessionNotFound)
	})
}

func TestNegotiateSelectsFirstWorkingTransport(t *testing.T) {
	f := newFixture(t)
	noACP := func(w http.ResponseWriter, request *http.Request, backend http.Handler) bool {
		return request.URL.Path == wire.PathACP && faultproxy.RespondWithStatus(http.StatusNotFound)(w, request, backend)
	}
	for expected, rules := range map[string][]faultproxy.Rule{
		wire.TransportACPWS: nil, wire.TransportACPHTTP: {faultproxy.RejectWebSocket}, wire.TransportREST: {noACP},
	} {
		c := f.newClient(testutil.Must(client.Negotiate(f.ctx, f.newConfig(faultproxy.Start(t, f.daemon.URL, rules...).URL))))
		if actual := c.Transport().Type(); actual != expected {
			t.Errorf("negotiated %s, expected %s", actual, expected)
		}
		f.expectResponse(c, f.createSession(c), "hello", "echo: hello")
	}
}

func TestCookiesAreReturnedOnEveryRequestAndConnection(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		proxy := faultproxy.Start(f, f.daemon.URL, faultproxy.RequireAffinityCookie())
		c := f.newReconnectingClient(proxy.URL)
		session := f.createSession(c)
		f.expectResponse(c, session, "first", "echo: first")
		proxy.ResetConnections()
		f.expectResponse(c, session, "second", "echo: second")

		_, err := f.newReconnectingClient(proxy.URL).GetCapabilities(f.ctx)
		if proxyErr, ok := errors.AsType[*client.ProxyError](err); !ok || proxyErr.Status != http.StatusMisdirectedRequest {
			f.Errorf("another client must not share the cookie: error = %v", err)
		}
	})
}
