//go:build conformance

package realagent

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// requestUsage is what the demo model reports for each request.
var requestUsage = wire.TokenUsage{InputTokens: 10, OutputTokens: 5}

func (f *fixture) submitAndWait(t *testing.T, sessionID, prompt string) wire.TurnEnd {
	t.Helper()
	return f.waitForTurnEnd(t, sessionID, testutil.Must(f.client.Submit(newContext(t), client.Text(sessionID, prompt))).Cursor)
}

func (f *fixture) setBudget(t *testing.T, path string, tokens int64) {
	t.Helper()
	testutil.WriteFile(t, path, string(wire.MustMarshal(tokens)))
	testutil.WaitUntil(t, "the budget is in effect", func() bool { return f.getActivity(t).Usage.BudgetTokensPerDay == tokens })
}

func (f *fixture) isEveryRequestCounted(t *testing.T) bool {
	return f.getActivity(t).Usage.Total.Sum() == int64(len(f.model.Requests()))*requestUsage.Sum()
}

func TestBudgetEndsTheTurnInEachProtocol(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		for _, protocol := range []string{"OpenAI", "Anthropic", "Gemini"} {
			t.Run(protocol, func(t *testing.T) {
				// The first response, a tool call, exhausts the budget in the middle of the turn.
				budgetFile := filepath.Join(t.TempDir(), "budget")
				f := newFixture(t, testdaemon.Options{Agent: agent, Flags: []string{
					"--model-protocol", protocol, "--approval-mode", "yolo", "--budget-tokens-per-day", "15", "--budget-file", budgetFile,
				}})
				sessionID := f.createSession(t, "")
				end := f.submitAndWait(t, sessionID, "@shell true")
				resetTime := f.getActivity(t).Usage.ResetsAt.Format(time.RFC3339)
				if end.Code != wire.CodeBudgetExceeded || !strings.Contains(end.Message, "15 tokens per day") || !strings.Contains(end.Message, resetTime) {
					t.Errorf("end of the turn = %+v", end)
				}
				testutil.ExpectEqual(t, "usage of the failed turn", end.Usage, requestUsage)
				testutil.ExpectEqual(t, "requests that reached the model", len(f.model.Requests()), 1)
				testutil.ExpectEqual(t, "warnings", strings.Count(f.readNotices(t, sessionID), "of its budget"), 1)
				testutil.ExpectEqual(t, "the agent ended the turn without a retry", f.ReadMetric("qwend_budget_rejections_total") <= 2, true)

				f.setBudget(t, budgetFile, 1000)
				f.runTurn(t, sessionID, "@pong")
				end = f.submitAndWait(t, f.createSession(t, ""), "@shell true")
				testutil.ExpectEqual(t, "usage of two requests", end.Usage, requestUsage.Add(requestUsage))
				testutil.WaitUntil(t, "the proxy has counted every request", func() bool { return f.isEveryRequestCounted(t) })
			})
		}
	})
}

func TestOpenCodeReportsUsageAndStopsAtTheBudget(t *testing.T) {
	t.Parallel()
	budgetFile, options := filepath.Join(t.TempDir(), "budget"), readOpenCodeSample(t)
	options.Flags = []string{"--budget-file", budgetFile}
	f := newFixture(t, options)
	sessionID := f.createSession(t, "")
	testutil.ExpectEqual(t, "usage", f.submitAndWait(t, sessionID, "@pong").Usage, requestUsage)

	testutil.WaitUntil(t, "the proxy has counted every request", func() bool { return f.isEveryRequestCounted(t) })
	f.setBudget(t, budgetFile, f.getActivity(t).Usage.Today.Sum()+1)
	testutil.ExpectEqual(t, "code", f.submitAndWait(t, sessionID, `@tool glob {"pattern":"*"}`).Code, wire.CodeBudgetExceeded)
}
