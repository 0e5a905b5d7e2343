package connector_test

import (
	"context"
	"encoding/json/jsontext"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// runConversation runs a fixed conversation. It calls injectFault after each message that the
// editor reads, and after each permission response. isCheckpoint is true except for notifications.
func runConversation(f *fixture, injectFault func(isCheckpoint bool)) *fakeEditor {
	e := f.startConnector(connector.Options{})
	e.onMessage = func(message jsontext.Value) {
		isPermissionRequest := jsonedit.String(message, "method") == wire.MethodRequestPermission
		if injectFault(isPermissionRequest || jsonedit.Get(message, "result") != nil); isPermissionRequest {
			e.sendResult(message, allowResult)
			injectFault(true)
		}
	}
	e.callMethod(wire.MethodInitialize, initializeParams)
	e.createSession()
	e.runTurn("@chunks 150 1ms @ask @chunks 150 1ms @ask @chunks 50")
	e.callMethod("session/set_mode", `{"sessionId":%q,"modeId":"plan"}`, e.session)
	e.readResponse(e.sendPrompt("@chunks 20 @fail test failure"))
	e.callMethod("session/load", `{"sessionId":%q,"cwd":%q,"mcpServers":[]}`, e.session, e.workDir)
	e.expectSubstrings(e.runTurn("@status"), "mode=plan", "turns=2")
	return e
}

func TestTranscriptWithDisconnectsEqualsBaseline(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		baseline := runConversation(f, func(bool) {})
		if all := strings.Join(baseline.transcript, "\n"); strings.Contains(all, `"qwen"`) || strings.Contains(all, wire.MethodNotify) {
			f.Errorf("the editor received extension members:\n%s", all)
		}
		for seed := range uint64(3) {
			random := rand.New(rand.NewPCG(seed, 0))
			faulted := runConversation(f, func(isCheckpoint bool) {
				if isCheckpoint && seed == 0 || random.IntN(40) == 0 {
					f.proxy.ResetConnections()
				} else if isCheckpoint {
					time.AfterFunc(time.Duration(random.IntN(3000))*time.Microsecond, f.proxy.ResetConnections)
				}
			})
			if err := faulted.compareTranscript(baseline); err != nil {
				f.Fatalf("seed %d: %v", seed, err)
			}
		}
		if list := testutil.Must(f.newDirectClient().ListSessions(f.Context(), wire.ListSessionsParams{})); len(list.Sessions) != 4 || f.proxy.ResetCount() < 10 {
			f.Errorf("4 conversations created %d sessions, with %d disconnects", len(list.Sessions), f.proxy.ResetCount())
		}
	}, "--permission-policy", "designated")
}

func TestRequestWithLostResponseRunsOnce(t *testing.T) {
	f := newFixture(t, testdaemon.Options{}, faultproxy.RejectWebSocket,
		faultproxy.DropFirstResponse("session/new"), faultproxy.DropFirstResponse("session/prompt"), faultproxy.DropFirstResponse("session/close"))
	e := f.startConnectorWithSession(connector.Options{})
	if actual := e.runTurn("hello"); actual != "echo: hello" {
		t.Errorf("unexpected result: %q", actual)
	}
	f.expectSubstrings(e.runTurn("@status"), "turns=1")
	if list := e.callMethod("session/list", `{}`); strings.Count(string(list), "sessionId") != 1 {
		t.Errorf("listed %s", list)
	}
	e.callMethod("session/close", `{"sessionId":%q}`, e.session)
}

func TestTurnEndedDuringOutageGetsOneResponseAfterItsChunks(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e, gate := f.startConnectorWithSession(connector.Options{}), filepath.Join(f.TempDir(), "gate")
		id := e.sendPrompt("@chunks 1 @wait " + gate + " @say the end")
		e.readUntil(wire.UpdateAgentChunk)
		f.startOutage(faultproxy.RespondWithStatus(http.StatusNotFound))
		testutil.Must(0, os.WriteFile(gate, nil, 0o600))
		f.waitForStatus(e.session, "the turn ends", isIdle)
		f.endOutage()
		e.readUntil("the end")
		f.expectSubstrings(string(e.readResponse(id)), "end_turn")
		f.expectSubstrings(e.runTurn("@status"), "turns=1")
		if responseCount := strings.Count(strings.Join(e.transcript, ""), "stopReason"); responseCount != 2 {
			f.Errorf("%d responses to 2 prompts", responseCount)
		}
	})
}

func TestPermissionResponseSurvivesHalfOpenConnection(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		id := e.sendPrompt("@ask")
		request := e.readUntil(wire.MethodRequestPermission)
		f.proxy.BlackholeConnections()
		e.sendResult(request, allowResult)
		e.readResponse(id)
		f.expectSubstrings(e.getAgentTextSince(0), "permission: allow")
	}, "--heartbeat", "200ms")
}

func TestPermissionResolvedByAnotherClientIsWithdrawnOnce(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		for _, disconnect := range []bool{false, true} {
			from, id := len(e.transcript), e.sendPrompt("@ask")
			requestID := jsonedit.String(e.readUntil(wire.MethodRequestPermission), "id")
			if disconnect {
				f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway))
			}
			vote := wire.VoteParams{RequestID: strings.TrimPrefix(requestID, wire.PermissionIDPrefix)}
			vote.Outcome = wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: "reject"}
			testutil.Must(0, f.newDirectClient().Vote(f.Context(), vote))
			f.endOutage()
			e.readResponse(id)
			if turn := strings.Join(e.transcript[from:], "\n"); strings.Count(turn, requestID) != 2 || !strings.Contains(turn, wire.MethodCancelRequest) {
				f.Errorf("disconnect = %v:\n%s", disconnect, turn)
			}
		}
	})
}

func TestCancelDuringAnOutageIsNotLost(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		running := e.sendPrompt("@chunks 1 @wait")
		e.readUntil(wire.UpdateAgentChunk)
		f.startOutage(faultproxy.RespondWithStatus(http.StatusServiceUnavailable))
		e.sendCancel()
		f.endOutage()
		f.expectSubstrings(string(e.readResponse(running)), `"stopReason":"cancelled"`)
		f.expectSubstrings(e.runTurn("hello"), "echo: hello")
	})
}

func TestSessionContinuesAfterDaemonRestart(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		e.runTurn("hello")
		id := e.sendPrompt("@ask")
		e.readUntil(wire.MethodRequestPermission)
		f.daemon.Kill()
		f.daemon.Start()
		e.readUntil(wire.MethodCancelRequest)
		f.expectSubstrings(string(e.readResponse(id)), `"error"`, wire.CodeDaemonRestarted)

		f.daemon.Stop()
		id, from := e.sendPrompt("@status"), len(e.transcript)
		f.daemon.Start()
		e.readResponse(id)
		f.expectSubstrings(e.getAgentTextSince(from), "turns=2")
	})
}

func TestPromptIsRetriedAfterPlannedStop(t *testing.T) {
	stopRequest := filepath.Join(t.TempDir(), "stop")
	f := newFixture(t, testdaemon.Options{Flags: []string{"--stop-request-file", stopRequest}})
	e, c := f.startConnectorWithSession(connector.Options{}), f.newDirectClient()
	other := testutil.Must(c.CreateSession(t.Context(), wire.CreateSessionParams{})).SessionID
	testutil.Must(0, os.WriteFile(stopRequest, []byte("update"), 0o600))
	testutil.WaitUntil(t, "the daemon drains", func() bool {
		_, err := c.Prompt(t.Context(), client.Text(other, "@nop"))
		return wire.HasCode(err, wire.CodeDaemonDraining)
	})
	cancelled := e.sendPrompt("never")
	e.sendCancel()
	f.expectSubstrings(string(e.readResponse(cancelled)), `"stopReason":"cancelled"`)

	id := e.sendPrompt("@status")
	e.callMethod("session/list", `{}`) // Barrier: the prompt has been rejected.
	f.daemon.Stop()
	testutil.Must(0, os.WriteFile(stopRequest, nil, 0o600))
	f.daemon.Start()
	f.expectSubstrings(string(e.readResponse(id))+e.getAgentTextSince(0), "end_turn", "turns=0")
}

func TestOutageFailsPromptWithCauseAndNextPromptRetries(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e, gate := f.startConnectorWithSession(connector.Options{OutageLimit: 3 * time.Second}), filepath.Join(t.TempDir(), "gate")
	id := e.sendPrompt("@chunks 1 @wait " + gate + " @say late output")
	e.readUntil(wire.UpdateAgentChunk)
	f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway))
	f.expectSubstrings(jsonedit.String(e.readResponse(id), "error", "message"), "unreachable after 3s", "502 Bad Gateway")
	testutil.Must(0, os.WriteFile(gate, nil, 0o600))
	f.endOutage()
	f.expectSubstrings(e.runTurn("hello"), "late outputecho: hello")
}

func TestIdleEditorDoesNotWakeWorkspaceUntilItPrompts(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	var passiveCount, wakeCount atomic.Int32
	e := f.startConnectorWithSession(connector.Options{})
	e.runTurn("hello")
	f.startOutage(func(w http.ResponseWriter, request *http.Request, _ http.Handler) bool {
		if request.Header.Get(wire.HeaderPresence) == wire.PresenceOnDemand {
			wakeCount.Add(1)
			return false
		}
		w.Header().Set(wire.HeaderDaemon, "activator")
		httpapi.WriteError(w, wire.AsError(client.ErrAsleep))
		passiveCount.Add(1)
		return true
	})
	testutil.WaitUntil(t, "the connector has made a passive attempt", func() bool { return passiveCount.Load() > 0 })
	time.Sleep(500 * time.Millisecond) // Several backoff delays, during which no request may arrive.
	if passiveCount.Load() != 1 || wakeCount.Load() != 0 {
		t.Errorf("%d passive and %d waking requests from an idle editor", passiveCount.Load(), wakeCount.Load())
	}
	f.expectSubstrings(e.runTurn("@status"), "turns=1")
}

func TestPromptDoesNotWaitForAPassiveAttempt(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	dialStarted := make(chan struct{}, 1)
	e := f.startConnectorWithSession(connector.Options{Resolver: func(ctx context.Context, wake bool) (client.Endpoint, error) {
		if !wake {
			dialStarted <- struct{}{}
			<-ctx.Done()
			return client.Endpoint{}, ctx.Err()
		}
		return f.newResolver()(ctx, wake)
	}})
	f.proxy.ResetConnections()
	<-dialStarted
	f.expectSubstrings(e.runTurn("hello"), "echo: hello")
}

func TestPromptReopensASessionThatWasClosedElsewhere(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		e.runTurn("hello")
		testutil.Must(0, f.newDirectClient().CloseSession(f.Context(), e.session))
		f.expectSubstrings(e.runTurn("@status"), "turns=1")
	})
}

func TestReconnectDoesNotReopenClosedSession(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e, c := f.startConnectorWithSession(connector.Options{}), f.newDirectClient()
		id := e.sendPrompt("@chunks 1 @wait")
		e.readUntil(wire.UpdateAgentChunk)
		f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway))
		testutil.Must(0, c.CloseSession(f.Context(), e.session))
		f.endOutage()
		f.expectSubstrings(string(e.readResponse(id)), `"stopReason":"cancelled"`)
		e.sendCancel()
		e.callMethod("session/list", `{}`)
		if list := testutil.Must(c.ListSessions(f.Context(), wire.ListSessionsParams{})); !list.Sessions[0].Closed {
			f.Error("the session is open again")
		}
		f.expectSubstrings(e.runTurn("@status"), "turns=1")
	})
}

func TestCookiesAreReturnedAcrossReconnects(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		f.proxy.SetRules(append([]faultproxy.Rule{faultproxy.RequireAffinityCookie()}, f.defaultRules...)...)
		e := f.startConnectorWithSession(connector.Options{})
		f.expectSubstrings(e.runTurn("first"), "echo: first")
		f.proxy.ResetConnections()
		f.expectSubstrings(e.runTurn("second"), "echo: second")
	})
}
