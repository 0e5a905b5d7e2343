package blackbox

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// startDaemonWithBudget returns a daemon whose budget covers requestCount requests to the demo model.
func startDaemonWithBudget(t *testing.T, options testdaemon.Options, requestCount int) (*fixture, *demomodel.Model) {
	model := new(demomodel.Model)
	server := httptest.NewServer(model)
	t.Cleanup(server.Close)
	options.Flags = []string{"--model-base-url", server.URL, fmt.Sprint("--budget-tokens-per-day=", 15*requestCount)}
	return startDaemonWith(t, options), model
}

func (d *fixture) expectTurnResult(prompt, expected string) wire.Session {
	d.T.Helper()
	session, c := d.joinNewSession(rest)
	_, end := c.runTurn(prompt)
	testutil.ExpectEqual(d.T, "the end of "+prompt, end.ResultCode, expected)
	return session
}

func TestUsageSurvivesKillsAndSessionDeletion(t *testing.T) {
	t.Parallel()
	d, model := startDaemonWithBudget(t, testdaemon.Options{}, 3)
	session := d.expectTurnResult("@model @model", wire.StopEndTurn)
	d.Post("/session/"+session.SessionID+"/delete", nil, nil)
	d.Stop()
	d.Start()
	d.expectTurnResult("@model @model", wire.CodeBudgetExceeded)
	var report wire.UsageReport
	testutil.RequireNoError(t, d.Call(http.MethodGet, "/workspace/usage", nil, &report))
	testutil.ExpectEqual(t, "users", fmt.Sprint(report.Users), "[{token 2 {30 15 0}}]")

	d.Kill()
	d.Start()
	d.expectTurnResult("@model", wire.CodeBudgetExceeded)
	d.WaitForMetric("input_tokens_total", 30)
	testutil.ExpectEqual(t, "model requests", len(model.Requests()), 3)
}

func TestBudgetEndsTheTurnOfAnAgentThatKeepsRetrying(t *testing.T) {
	t.Parallel()
	d, _ := startDaemonWithBudget(t, testdaemon.Options{}, 1)
	d.expectTurnResult("@model @model retry", wire.CodeBudgetExceeded)
}
