package credentialproxy

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

type countingObserver struct{ reportCount, budgetTokens atomic.Int64 }

func (o *countingObserver) HandleReport(modelproxy.Report) { o.reportCount.Add(1) }
func (o *countingObserver) SetProxyConnected(bool)         {}
func (o *countingObserver) HandleUsage(snapshot tokencounter.Snapshot) {
	o.budgetTokens.Store(snapshot.BudgetTokensPerDay)
}

func TestWaitForReportsReturnsAfterEarlierReportsAndUsage(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	counter, observer := tokencounter.Open("", log), new(countingObserver)
	server := testutil.Must(Start(t.Context(), Config{Endpoint: Endpoint{Placeholder: NewPlaceholder()}, Model: modelproxy.Config{Counter: counter}, Log: log}))
	client := Connect(t.Context(), server.Endpoint(), observer)
	testutil.RequireNoError(t, client.WaitReady(t.Context()))
	for round := range int64(100) {
		server.reports.publishReport(modelproxy.Report{Kind: modelproxy.Stalled})
		counter.SetBudget(round)
		testutil.RequireNoError(t, client.WaitForReports(t.Context()))
		testutil.ExpectEqual(t, "reports", observer.reportCount.Load(), round+1)
		testutil.ExpectEqual(t, "budget", observer.budgetTokens.Load(), round)
	}
}
