package client_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestTurnIsCompleteAcrossDisconnects(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		proxy := testdaemon.NewProxy(f, f.daemon.URL)
		c := f.newReconnectingClient(proxy.URL)
		session, count := f.createSession(c), 0
		disconnectPeriodically := func(event wire.Event) {
			if event.ID%40 == 0 || event.Type == wire.EventPermissionRequest {
				proxy.ResetConnections()
			}
		}
		f.expectResponse(c, session, "@chunks 200 1ms @ask @chunks 200 1ms", "permission: allow", f.newChunkCounter(&count), disconnectPeriodically, f.newPermissionGranter(c))
		if count != 400 || proxy.ResetCount() < 2 {
			f.Errorf("%d chunks across %d disconnects", count, proxy.ResetCount())
		}
		f.expectResponse(c, session, "@status", "turns=1")
	}, "--permission-policy", "designated")
}

func TestLiveSubscriptionResumesAfterDisconnectBeforeFirstEvent(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		proxy := testdaemon.NewProxy(f, f.daemon.URL)
		direct := f.newBasicClient(f.daemon.URL)
		session := f.createSession(direct)
		f.expectResponse(direct, session, "before", "before")
		subscription := testutil.Must(f.newReconnectingClient(proxy.URL).Subscribe(f.ctx, session, client.SubscribeOptions{}))
		proxy.ResetConnections()
		f.expectResponse(direct, session, "during", "during")
		if actual := f.collectAgentText(takeUntil(subscription.Events(), wire.EventTurnComplete)); actual != "echo: during" {
			f.Errorf("unexpected result: %q", actual)
		}
	})
}

func TestCallWithLostResponseRunsOnce(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		if f.transportType == wire.TransportACPWS {
			f.transportType = "" // The proxy cannot drop one response on a WebSocket, so test the fallback.
		}
		proxy := faultproxy.Start(f, f.daemon.URL, faultproxy.RejectWebSocket, faultproxy.DropFirstResponse("sessionScope"),
			faultproxy.DropFirstResponse("hello"), faultproxy.DropFirstResponse("written"), faultproxy.DropFirstResponse("DELETE /session", "session/close"))
		c := f.newReconnectingClient(proxy.URL)
		session := f.createSession(c)
		f.expectResponse(c, session, "hello", "echo: hello")
		f.expectResponse(c, session, "@status", "turns=1")
		if list := testutil.Must(c.ListSessions(f.ctx, wire.ListSessionsParams{})); len(list.Sessions) != 1 {
			f.Errorf("there are %d sessions", len(list.Sessions))
		}
		_, err := c.WriteFile(f.ctx, wire.WriteFileParams{Path: "a.txt", Content: new("written"), Mode: "create"})
		f.expectError(err, client.ErrTransportClosed)
		if file := testutil.Must(c.ReadFile(f.ctx, wire.ReadFileParams{Path: "a.txt"})); file.Content != "written" {
			f.Errorf("the file contains %q", file.Content)
		}
		f.requireNoError(c.CloseSession(f.ctx, session))
	})
}

func TestTurnFallsBackToAnotherTransportAsTheSameClient(t *testing.T) {
	f := newFixture(t, "--permission-policy", "designated")
	proxy := faultproxy.Start(t, f.daemon.URL)
	c := f.newReconnectingClient(proxy.URL)
	onlyREST := func(w http.ResponseWriter, request *http.Request, backend http.Handler) bool {
		return request.URL.Path == wire.PathACP && faultproxy.RespondWithStatus(http.StatusForbidden)(w, request, backend)
	}
	f.expectResponse(c, f.createSession(c), "@ask", "permission: allow", func(event wire.Event) {
		if event.Type == wire.EventPermissionRequest {
			proxy.SetRules(onlyREST)
			proxy.ResetConnections()
		}
	}, f.newPermissionGranter(c))
	if actual := c.Transport().Type(); actual != wire.TransportREST {
		t.Errorf("ended on %s", actual)
	}
}

func TestSessionContinuesAfterDaemonRestart(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newReconnectingClient(faultproxy.Start(f, f.daemon.URL).URL)
		session := f.createSession(c)
		subscription := testutil.Must(c.Subscribe(f.ctx, session, client.SubscribeOptions{Cursor: &wire.Cursor{}}))
		var last error
		for event, err := range c.Turn(f.ctx, client.Text(session, "@chunks 1 @wait")) {
			if _, isAgentText := client.AgentText(event); isAgentText {
				f.daemon.Kill()
				f.daemon.Start()
			}
			last = err
		}
		f.expectDaemonError(last, http.StatusInternalServerError, wire.CodeDaemonRestarted)
		f.daemon.Stop()
		f.daemon.Start()
		f.expectResponse(c, session, "@status", "turns=1")

		var lastID uint64
		f.collectAgentText(takeUntil(subscription.Events(), wire.EventTurnComplete), func(event wire.Event) {
			if event.Type == wire.EventReplayComplete {
				return
			}
			if lastID++; event.ID != lastID {
				f.Fatalf("received event %d (%s), expected %d", event.ID, event.Type, lastID)
			}
		})
	})
}

func TestPromptRejectedWhileDrainingRunsOnNextDaemon(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c, probe := f.newReconnectingClient(f.daemon.URL), f.newBasicClient(f.daemon.URL)
		busy, other, gate := f.createSession(c), f.createSession(c), f.TempDir()+"/gate"
		f.collectAgentText(takeUntil(c.Turn(f.ctx, client.Text(busy, "@wait "+gate)), wire.EventTurnStarted))
		f.daemon.Signal(syscall.SIGTERM)
		testutil.WaitUntil(f, "the daemon drains", func() bool {
			_, err := probe.Prompt(f.ctx, client.Text(other, "@nop"))
			return wire.HasCode(err, wire.CodeDaemonDraining)
		})
		done := make(chan error)
		go func() { done <- getLastError(c.Turn(f.ctx, client.Text(busy, "hello"))) }()
		f.createEmptyFile(gate)
		f.daemon.Wait()
		f.daemon.Start()
		f.requireNoError(<-done)
		f.expectResponse(c, busy, "@status", "turns=2")
	})
}

func TestLargePromptIsRetriedUntilMemoryIsAvailable(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		config, releaseMemory := f.newConfig(f.daemon.URL), f.daemon.ExhaustMemoryBudget()
		config.Logger = slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
			Level: slog.LevelDebug,
			ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
				if err, failed := attr.Value.Any().(error); failed && wire.HasCode(err, wire.CodeMemoryLimit) {
					releaseMemory()
				}
				return attr
			},
		}))
		c := f.newClient(client.NewReconnecting(config, client.Retry{Transports: []string{f.transportType}}))
		f.expectResponse(c, f.createSession(c), "@status\n"+strings.Repeat("x", 300<<10), "turns=0")
	})
}

func TestReconnectUsesRotatedToken(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		var resolved atomic.Int32
		config := f.newConfigWithToken(f.daemon.URL, func() string {
			if resolved.Add(1) <= 3 {
				return testdaemon.Token
			}
			return "\uFEFFthe-next-token-0123456789\r\n"
		})
		c := f.newClient(client.NewReconnecting(config, client.Retry{Transports: []string{f.transportType}}))
		session := f.createSession(c)
		f.daemon.Stop()
		f.daemon.Env = []string{"QWEN_SERVER_TOKEN=the-next-token-0123456789"}
		f.daemon.Start()
		f.expectResponse(c, session, "hello", "echo: hello")
	})
}

func TestOutageErrorWrapsCauseAndNextCallRetries(t *testing.T) {
	f := newFixture(t)
	proxy := faultproxy.Start(t, f.daemon.URL, faultproxy.RespondWithStatus(http.StatusNotFound))
	c := f.newClient(client.NewReconnecting(f.newConfig(proxy.URL), client.Retry{ConnectLimit: 300 * time.Millisecond}))
	_, err := c.GetCapabilities(f.ctx)
	if _, ok := errors.AsType[*client.ProxyError](err); !ok || !errors.Is(err, client.ErrOutage) {
		t.Errorf("unexpected result: %v", err)
	}
	proxy.SetRules()
	f.createSession(c)
}

func TestPermanentFailuresAreNotRetried(t *testing.T) {
	f := newFixture(t)
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	moved := httptest.NewServer(http.RedirectHandler(untrusted.URL, http.StatusPermanentRedirect))
	defer moved.Close()

	for expected, resolve := range map[string]client.Resolver{
		"Unauthorized":                  client.Static(f.daemon.URL, "wrong"),
		"one line":                      client.Static(f.daemon.URL, "two\nlines"),
		"must be http://":               client.Static("localhost:4170", "x"),
		"certificate":                   client.Static(untrusted.URL, "x"),
		"redirects to " + untrusted.URL: client.Static(moved.URL, "x"),
		"no such workspace": func(context.Context, bool) (client.Endpoint, error) {
			return client.Endpoint{}, client.Permanent(errors.New("no such workspace"))
		},
	} {
		attemptCount := 0
		c := f.newClient(client.NewReconnecting(client.Config{Resolver: func(ctx context.Context, wake bool) (client.Endpoint, error) {
			attemptCount++
			return resolve(ctx, wake)
		}}, client.Retry{}))
		_, err := c.GetCapabilities(f.ctx)
		if err == nil || !strings.Contains(err.Error(), expected) || attemptCount != 1 {
			t.Errorf("error = %v after %d attempts, expected %q after 1", err, attemptCount, expected)
		}
		if _, typed := errors.AsType[*tls.CertificateVerificationError](err); typed != (expected == "certificate") {
			t.Errorf("%v: certificate error in the chain: %v", err, typed)
		}
	}
}

func TestTurnEndsWithAnErrorAfterTheMachineCrashes(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		c := f.newReconnectingClient(f.daemon.URL)
		var last error
		crashed, sawResync := false, false
		for event, err := range c.Turn(f.ctx, client.Text(f.createSession(c), "@chunks 1 @wait")) {
			if _, isAgentText := client.AgentText(event); isAgentText && !crashed {
				f.daemon.SimulateMachineCrash(f)
				crashed = true
			}
			last, sawResync = err, sawResync || event.Type == wire.EventResyncRequired
		}
		f.expectDaemonError(last, http.StatusInternalServerError, wire.CodeDaemonRestarted)
		if !sawResync {
			f.Error("events were repeated without a resync")
		}
	})
}

func TestPendingPermissionIsYieldedOnceAcrossDisconnect(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		proxy := testdaemon.NewProxy(f, f.daemon.URL)
		c, direct := f.newReconnectingClient(proxy.URL), f.newBasicClient(f.daemon.URL)
		session, requestCount := f.createSession(direct), 0
		f.collectAgentText(takeUntil(direct.Turn(f.ctx, client.Text(session, "@ask")), wire.EventPermissionRequest))
		var request wire.Event
		f.collectAgentText(takeUntil(c.Events(f.ctx, session, client.SubscribeOptions{}), wire.EventTurnComplete), func(event wire.Event) {
			switch event.Type {
			case wire.EventPermissionRequest:
				if requestCount++; requestCount == 1 {
					request = event
					proxy.ResetConnections()
					// The vote follows one replayed and one live event, between which the daemon
					// repeats the request.
					testutil.Must(direct.UpdateMetadata(f.ctx, wire.MetadataParams{SessionID: session, DisplayName: new("replayed")}))
				}
			case wire.EventMetadataUpdated:
				testutil.Must(direct.SetApprovalMode(f.ctx, wire.SetApprovalModeParams{SessionID: session, Mode: "plan"}))
			case wire.EventApprovalModeChanged:
				f.newPermissionGranter(direct)(request)
			}
		})
		if requestCount != 1 {
			f.Errorf("the request was yielded %d times, expected 1", requestCount)
		}
	})
}

func TestBufferOverflowLongAfterDisconnectIsNotAnOutage(t *testing.T) {
	const limit = 3 * time.Second
	f := newFixture(t)
	f.transportType = wire.TransportACPWS
	proxy, direct := testdaemon.NewProxy(t, f.daemon.URL), f.newBasicClient(f.daemon.URL)
	session := f.createSession(direct)
	c := f.newClient(client.NewReconnecting(f.newConfig(proxy.URL), client.Retry{OutageLimit: limit}))
	subscription := testutil.Must(c.Subscribe(f.ctx, session, client.SubscribeOptions{}))
	proxy.ResetConnections()
	testutil.Must(direct.Submit(f.ctx, client.Text(session, "@wait go "+strings.Repeat("@size 1000000 ", 12))))
	actual := f.collectAgentText(takeUntil(subscription.Events(), wire.EventTurnComplete), func(event wire.Event) {
		if event.Type == wire.EventTurnStarted {
			outageLimitElapsed := time.After(limit)
			f.expectResponse(direct, f.createSession(direct), "@release go", "")
			testutil.WaitUntil(t, "the turn ends", func() bool { return !testutil.Must(c.GetSessionStatus(f.ctx, session)).HasActivePrompt })
			<-outageLimitElapsed
		}
	})
	if len(actual) != 12_000_000 {
		t.Errorf("received %d bytes", len(actual))
	}
}

func TestTurnEndsAfterResyncWhileAnotherTurnRuns(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		for _, endsDuringOutage := range []bool{true, false} {
			proxy := faultproxy.Start(f, f.daemon.URL)
			c, direct := f.newReconnectingClient(proxy.URL), f.newBasicClient(f.daemon.URL)
			session := f.createSession(direct)
			waitForOutage, signalOutage := f.daemon.NewGate()
			waitForResync, signalResync := f.daemon.NewGate()
			// The chunks evict the start of the log: those of the next turn also evict this turn's end.
			prompt, nextPrompt := "@chunks 1"+waitForOutage, "@chunks 1500 1ms @wait"
			if !endsDuringOutage {
				prompt, nextPrompt = prompt+"@chunks 1500 1ms"+waitForResync, "@wait"
			}
			var lastErr error
			outageStarted, resyncCount := false, 0
			for event, err := range c.Turn(f.ctx, client.Text(session, prompt)) {
				if _, isAgentText := client.AgentText(event); isAgentText && !outageStarted {
					outageStarted = true
					proxy.SetRules(faultproxy.RespondWithStatus(http.StatusBadGateway))
					proxy.ResetConnections()
					testutil.Must(direct.Submit(f.ctx, client.Text(session, nextPrompt)))
					signalOutage()
					f.waitUntilEvicted(direct, session, event.ID+20)
					proxy.SetRules()
				}
				if lastErr = err; event.Type == wire.EventResyncRequired {
					resyncCount++
					signalResync()
				}
			}
			if resyncCount == 0 || endsDuringOutage != wire.HasCode(lastErr, wire.CodeTurnOutcomeUnknown) || !endsDuringOutage && lastErr != nil {
				f.Errorf("endsDuringOutage = %v: error = %v after %d resyncs", endsDuringOutage, lastErr, resyncCount)
			}
			testutil.ExpectEqual(f, "HasActivePrompt", testutil.Must(direct.GetSessionStatus(f.ctx, session)).HasActivePrompt, true)
		}
	}, "--max-session-log-bytes", "32768", "--event-ring-size", "16")
}

// waitUntilEvicted waits until the log of session no longer has the event after eventID.
func (f *fixture) waitUntilEvicted(c *client.Client, session string, eventID uint64) {
	testutil.WaitUntil(f, "the log is truncated", func() bool {
		for event, err := range c.Events(f.ctx, session, client.SubscribeOptions{Cursor: &wire.Cursor{}}) {
			testutil.Must(event, err)
			var resync wire.Resync
			return event.Type == wire.EventResyncRequired && wire.Unmarshal(event.Data, &resync) == nil && resync.EarliestAvailableID > eventID
		}
		return false
	})
}

func TestIdempotencyKeyConflictIsNotRetried(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		var logOutput bytes.Buffer
		config := f.newConfig(f.daemon.URL)
		config.Logger = slog.New(slog.NewTextHandler(&logOutput, &slog.HandlerOptions{Level: slog.LevelDebug}))
		c := f.newClient(client.NewReconnecting(config, client.Retry{Transports: []string{f.transportType}}))
		session := f.createSession(c)
		first, second := client.Text(session, "first"), client.Text(session, "second")
		first.Meta.Qwen.PromptID, second.Meta.Qwen.PromptID = "key", "key"
		testutil.Must(c.Prompt(f.ctx, first))
		_, err := c.Prompt(f.ctx, second)
		f.expectDaemonError(err, http.StatusConflict, wire.CodeIdempotencyKeyConflict)
		testutil.ExpectEqual(f, "logged retries", logOutput.String(), "")
	})
}
