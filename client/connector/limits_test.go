package connector_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
)

func TestMoreSessionsThanDaemonLimitResumeAfterRestart(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		var sessionIDs []string
		for range 8 {
			e.createSession()
			e.runTurn("hello")
			sessionIDs = append(sessionIDs, e.session)
		}
		f.daemon.Stop()
		f.daemon.Start()
		e.expectSubstrings(e.runTurn("@status"), "turns=1")

		testutil.WaitUntil(f, "every session is resumed", func() bool { return f.daemon.ReadMetric("qwend_subscribers") == len(sessionIDs)+1 })
		testutil.Must(f.newDirectClient().Prompt(f.Context(), client.Text(sessionIDs[0], "@say from elsewhere")))
		e.readUntil(`"from elsewhere"`)
	}, "--max-sessions", "3")
}

func TestLargePromptWaitsForMemoryAndRunsOnce(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e, gate := f.startConnectorWithSession(connector.Options{}), filepath.Join(f.TempDir(), "gate")
		padding := "\n" + strings.Repeat("x", 300<<10)
		first := e.sendPrompt("@say started @wait " + gate + padding)
		e.readUntil("started")

		releaseMemory := f.daemon.ExhaustMemoryBudget()
		f.proxy.ResetConnections() // The prompt is resent, to join its turn.
		second := e.sendPrompt("@status" + padding)
		e.callMethod("session/list", "{}") // Barrier: the first prompt has been rejected.
		releaseMemory()
		if err := os.WriteFile(gate, nil, 0o600); err != nil {
			f.Fatal(err)
		}
		e.expectSubstrings(string(e.readResponse(first)), "end_turn")
		e.expectSubstrings(string(e.readResponse(second)), "end_turn")
		e.expectSubstrings(e.getAgentTextSince(0), "turns=1")
	})
}

func TestSmallPromptDoesNotOvertakeRejectedLargePrompt(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		releaseMemory := f.daemon.ExhaustMemoryBudget()
		f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway)) // Both prompts are queued when the connector reconnects.
		e.sendPrompt("@say large,\n" + strings.Repeat("x", wire.SmallBodyBytes))
		e.sendPrompt("@say small")
		f.endOutage()
		e.callMethod("session/list", "{}")
		e.callMethod(wire.Heartbeat.Method, `{"sessionId":%q}`, e.session) // Barrier: the large prompt has been rejected.
		releaseMemory()
		for e.getAgentTextSince(0) != "large,small" && e.getAgentTextSince(0) != "smalllarge," {
			e.readUntil(wire.UpdateAgentChunk)
		}
		e.expectSubstrings(e.getAgentTextSince(0), "large,small")
	})
}

func TestCancelReachesResentPromptQueuedAfterLargePrompt(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		e.sendPrompt("@say started @wait\n" + strings.Repeat("x", wire.SmallBodyBytes))
		e.readUntil("started")
		e.callMethod(wire.Heartbeat.Method, `{"sessionId":%q}`, e.session) // Barrier: the connector's own heartbeat has completed.
		f.proxy.BlackholeConnections()
		lost := e.sendPrompt("@sleep 5s")
		e.sendCancel()
		e.writeLine("") // This write returns after the connector has read the earlier lines.
		f.proxy.ResetConnections()
		e.expectSubstrings(string(e.readResponse(lost)), wire.StopCancelled)
	})
}

func TestCloseCancelsPromptsThatWaitForMemory(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e := f.startConnectorWithSession(connector.Options{})
		releaseMemory := f.daemon.ExhaustMemoryBudget()
		prompts := []string{e.sendPrompt("@say large\n" + strings.Repeat("x", wire.SmallBodyBytes)), e.sendPrompt("@sleep 5s")}
		e.callMethod(wire.CloseSession.Method, `{"sessionId":%q}`, e.session)
		releaseMemory()
		for _, id := range prompts {
			e.expectSubstrings(strings.Join(e.transcript, "\n"), `"id":`+id+`,"result":{"stopReason":"cancelled"`)
		}
	})
}
