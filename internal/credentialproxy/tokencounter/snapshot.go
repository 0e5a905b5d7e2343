package tokencounter

import (
	"slices"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Snapshot is the state of a Counter. It does not depend on the current time, so it stays valid across midnight.
type Snapshot struct {
	Total wire.TokenUsage `json:"total"`
	// Days is sorted by date, newest first. It is never modified.
	Days               []wire.DailyUsage `json:"days"`
	BudgetTokensPerDay int64             `json:"budgetTokensPerDay,omitzero"`
	// RejectedRequests counts the requests over the budget since the Counter was opened.
	RejectedRequests int64 `json:"rejectedRequests,omitzero"`
}

// FormatDate returns the UTC day of t, in the form of wire.DailyUsage.Date.
func FormatDate(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// FormatFirstDate returns the first day of the period of dayCount days that ends with the day of now.
func FormatFirstDate(now time.Time, dayCount int) string {
	return FormatDate(now.UTC().AddDate(0, 0, 1-dayCount))
}

// Summarize returns the usage as of now.
func (s Snapshot) Summarize(now time.Time) wire.UsageSummary {
	const day = 24 * time.Hour
	summary := wire.UsageSummary{
		Total: s.Total, BudgetTokensPerDay: s.BudgetTokensPerDay, RejectedRequests: s.RejectedRequests, ResetsAt: now.UTC().Truncate(day).Add(day),
	}
	if index, found := s.findDay(FormatDate(now)); found {
		summary.Today = s.Days[index].TokenUsage
	}
	return summary
}

// CheckBudget returns an error with the code wire.CodeBudgetExceeded if the budget of the day of now is exhausted.
func (s Snapshot) CheckBudget(now time.Time) error {
	summary := s.Summarize(now)
	if !summary.IsBudgetExhausted() {
		return nil
	}
	return wire.Errorf(wire.CodeBudgetExceeded,
		"the workspace's budget of %d tokens per day is exhausted (%d used), and resets at %s; to continue sooner, raise spec.budget.tokensPerDay or --budget-tokens-per-day",
		summary.BudgetTokensPerDay, summary.Today.Sum(), summary.ResetsAt.Format(time.RFC3339))
}

func (s Snapshot) findDay(date string) (index int, found bool) {
	return slices.BinarySearchFunc(s.Days, date, func(day wire.DailyUsage, date string) int { return strings.Compare(date, day.Date) })
}

// addToDay returns s with usage added to its day, and not to Total.
func (s Snapshot) addToDay(usage wire.DailyUsage) Snapshot {
	s.Days = slices.Clone(s.Days)
	if index, found := s.findDay(usage.Date); found {
		s.Days[index].TokenUsage = s.Days[index].Add(usage.TokenUsage)
	} else {
		s.Days = slices.Insert(s.Days, index, usage)
	}
	s.Days = s.Days[:min(len(s.Days), wire.MaxUsageDays)]
	return s
}
