package agent_test

import (
	"encoding/json/jsontext"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
)

const testBackoff = 250 * time.Millisecond

// runWithSupervisor runs test in a synctest bubble.
func runWithSupervisor(t *testing.T, factory agent.Factory, test func(*testing.T, *agent.Supervisor)) {
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		supervisor := agent.NewSupervisor(agent.SupervisorOptions{
			Factory: factory, Adapter: agent.StandardAdapter{}, Handler: agent.NewRouter(agent.RouterOptions{Logger: logger}),
			InitializeTimeout: time.Second, Backoff: testBackoff, Logger: logger,
		})
		defer supervisor.Stop(t.Context())
		test(t, supervisor)
	})
}

func TestRestartDelayDoublesAndIsResetByAStableRun(t *testing.T) {
	fake := fakeagent.New(fakeagent.Options{})
	runWithSupervisor(t, fake.Start, func(t *testing.T, supervisor *agent.Supervisor) {
		measureRestart := func() time.Duration {
			fake.Kill()
			synctest.Wait()
			start := time.Now()
			testutil.Must(supervisor.Connect(t.Context()))
			return time.Since(start)
		}
		testutil.Must(supervisor.Connect(t.Context()))
		for _, factor := range []int{0, 1, 2, 4, 8, 16, 32, 32} {
			testutil.ExpectEqual(t, "restart delay", measureRestart(), time.Duration(factor)*testBackoff)
		}
		time.Sleep(time.Minute)
		testutil.ExpectEqual(t, "restart delay after a stable run", measureRestart(), 0)
	})
}

func TestFailedStartIsReportedWithoutARetryDuringTheBackoff(t *testing.T) {
	failToStart := func() (agent.Channel, error) { return nil, errors.New("no such file") }
	runWithSupervisor(t, failToStart, func(t *testing.T, supervisor *agent.Supervisor) {
		expectStartCount := func(expected int) {
			t.Helper()
			for range 5 {
				if _, err := supervisor.Connect(t.Context()); !wire.HasCode(err, wire.CodeAgentUnavailable) || !strings.Contains(err.Error(), "no such file") {
					t.Fatalf("error = %v", err)
				}
			}
			testutil.ExpectEqual(t, "starts", supervisor.Status().StartCount, expected)
		}
		expectStartCount(2)
		time.Sleep(testBackoff)
		expectStartCount(3)
	})
}

func TestResultAfterATimeoutIsPassedToCleanup(t *testing.T) {
	fake := fakeagent.New(fakeagent.Options{})
	runWithSupervisor(t, fake.Start, func(t *testing.T, supervisor *agent.Supervisor) {
		conn := testutil.Must(supervisor.Connect(t.Context()))
		var params wire.PromptParams
		testutil.RequireNoError(t, wire.Unmarshal(testutil.Must(conn.Call(t.Context(), wire.CreateSession.Method, wire.None{})), &params))
		params.Prompt, params.Unknown = []jsontext.Value{wire.TextBlock("@sleep 2s")}, nil

		lateResults := make(chan jsontext.Value)
		_, err := conn.CallWithCleanup(testutil.NewContext(t, time.Second), wire.Prompt.Method, params, func(result jsontext.Value) { lateResults <- result })
		testutil.ExpectEqual(t, "error code", wire.AsError(err).Code, wire.CodeAgentTimeout)
		testutil.ExpectEqual(t, "late result", string(<-lateResults), `{"stopReason":"end_turn"}`)
	})
}
