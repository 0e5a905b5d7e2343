// Package usage reports token usage and budget exhaustion to clients.
//
// It has two sources. The credential proxy counts every request and enforces the
// budget, but a request does not identify its session. The agent reports usage for each
// session, but nothing verifies those reports, so they are used only for attribution.
package usage

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
)

const (
	warningPercent = 80
	// retryDetectionDelay separates an agent's retries of a rejected request from its
	// auxiliary requests, such as for a title, which follow a successful turn's last response immediately.
	retryDetectionDelay = 2 * time.Second
)

type turnKey struct{ sessionID, promptID string }

// BudgetMonitor applies the credential proxy's counts to turns. The zero value has no counts and no budget.
type BudgetMonitor struct {
	mu       sync.Mutex
	snapshot *tokencounter.Snapshot
	turns    map[turnKey]*monitoredTurn
	// warnedSessions holds the sessions that have the warning for warningSubject.
	warnedSessions map[string]bool
	warningSubject warningSubject
}

type monitoredTurn struct {
	notify             func(wire.Notice)
	fail               func(error)
	firstRejectionTime time.Time
}

// warningSubject identifies the budget and the day that a warning is about.
type warningSubject struct {
	budgetTokens int64
	date         string
}

// HandleUsage receives the proxy's state. It warns the running turns, and fails those whose agent keeps retrying.
func (m *BudgetMonitor) HandleUsage(snapshot tokencounter.Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isRejection := m.snapshot != nil && snapshot.RejectedRequests > m.snapshot.RejectedRequests
	m.snapshot = &snapshot
	now := time.Now()
	budgetErr := snapshot.CheckBudget(now)
	for key, running := range m.turns {
		m.publishWarningLocked(key.sessionID, running.notify)
		switch {
		case budgetErr == nil:
			running.firstRejectionTime = time.Time{}
		case !isRejection:
		case running.firstRejectionTime.IsZero():
			running.firstRejectionTime = now
		case now.Sub(running.firstRejectionTime) >= retryDetectionDelay:
			running.fail(budgetErr)
		}
	}
}

// GetSnapshot returns the proxy's last state, and whether the proxy has reported any.
func (m *BudgetMonitor) GetSnapshot() (tokencounter.Snapshot, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.snapshot == nil {
		return tokencounter.Snapshot{}, false
	}
	return *m.snapshot, true
}

func (m *BudgetMonitor) checkBudget() error {
	snapshot, _ := m.GetSnapshot()
	return snapshot.CheckBudget(time.Now())
}

// BuildHooks returns the hooks that apply the budget to each turn.
func (m *BudgetMonitor) BuildHooks() turn.Hooks {
	return turn.Hooks{
		// A slash command may need no model.
		Before: turn.Step{
			IsNeeded: func(info turn.Info) bool { return !info.IsCommand && m.checkBudget() != nil },
			Run:      func(context.Context, turn.Info) error { return m.checkBudget() },
		},
		OnStart: m.startTurn,
		OnEnd:   m.endTurn,
	}
}

func (m *BudgetMonitor) startTurn(info turn.Info) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.turns == nil {
		m.turns = map[turnKey]*monitoredTurn{}
	}
	m.turns[turnKey{info.SessionID, info.PromptID}] = &monitoredTurn{notify: info.Notify, fail: info.Fail}
	m.publishWarningLocked(info.SessionID, info.Notify)
}

// endTurn replaces the agent's error, whose wording differs for each agent and protocol, with that of the budget.
func (m *BudgetMonitor) endTurn(info turn.Info, end *wire.TurnEnd) {
	m.mu.Lock()
	delete(m.turns, turnKey{info.SessionID, info.PromptID})
	m.mu.Unlock()
	if _, err := strconv.Atoi(end.Code); err != nil {
		return // An error of the agent has a JSON-RPC code.
	}
	if err := m.checkBudget(); err != nil {
		end.Code, end.Message = wire.CodeBudgetExceeded, err.Error()
	}
}

func (m *BudgetMonitor) publishWarningLocked(sessionID string, notify func(wire.Notice)) {
	if m.snapshot == nil || m.snapshot.BudgetTokensPerDay == 0 {
		return
	}
	now := time.Now()
	summary := m.snapshot.Summarize(now)
	percent := 100 * summary.Today.Sum() / summary.BudgetTokensPerDay
	if subject := (warningSubject{summary.BudgetTokensPerDay, tokencounter.FormatDate(now)}); subject != m.warningSubject {
		m.warningSubject, m.warnedSessions = subject, map[string]bool{}
	}
	if percent < warningPercent || m.warnedSessions[sessionID] {
		return
	}
	m.warnedSessions[sessionID] = true
	notify(wire.Notice{
		Level: wire.NoticeWarning, Source: wire.NoticeSourceModel, Code: wire.NoticeBudgetWarning,
		Message: fmt.Sprintf("The workspace has used %d of its budget of %d tokens per day (%d%%). Once the budget is exhausted, turns fail until %s.",
			summary.Today.Sum(), summary.BudgetTokensPerDay, percent, summary.ResetsAt.Format(time.RFC3339)),
	})
}
