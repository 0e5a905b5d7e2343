package wire

import "time"

// TokenUsage counts the tokens of model requests.
type TokenUsage struct {
	// InputTokens includes CachedTokens.
	InputTokens int64 `json:"inputTokens"`
	// OutputTokens includes reasoning.
	OutputTokens int64 `json:"outputTokens"`
	// CachedTokens counts the input that was read from the provider's cache.
	CachedTokens int64 `json:"cachedTokens"`
}

// Sum returns the input and output tokens together, which is what a budget limits.
func (u TokenUsage) Sum() int64 { return u.InputTokens + u.OutputTokens }

// Add returns the sum of u and other.
func (u TokenUsage) Add(other TokenUsage) TokenUsage {
	return TokenUsage{u.InputTokens + other.InputTokens, u.OutputTokens + other.OutputTokens, u.CachedTokens + other.CachedTokens}
}

// Bounds of UsageParams.Days.
const (
	DefaultUsageDays = 30
	MaxUsageDays     = 92
)

// UsageParams selects the period of a UsageReport.
type UsageParams struct {
	// Days is the number of UTC days, up to and including today: 30 by default and 92 at most.
	Days int `json:"days,omitzero"`
}

// UsageSummary is a workspace's use of its model, as the credential proxy counts it.
type UsageSummary struct {
	// Total covers the life of the workspace's volume.
	Total TokenUsage `json:"total"`
	// Today covers the UTC day that ends at ResetsAt.
	Today    TokenUsage `json:"today"`
	ResetsAt time.Time  `json:"resetsAt"`
	// BudgetTokensPerDay limits the input and output tokens of Today together. It is absent if there is no budget.
	BudgetTokensPerDay int64 `json:"budgetTokensPerDay,omitzero"`
	// RejectedRequests counts the model requests over the budget, since the credential proxy started.
	RejectedRequests int64 `json:"rejectedRequests,omitzero"`
}

// IsBudgetExhausted reports whether model requests are rejected until ResetsAt.
func (s UsageSummary) IsBudgetExhausted() bool {
	return s.BudgetTokensPerDay > 0 && s.Today.Sum() >= s.BudgetTokensPerDay
}

// UsageReport is a UsageSummary with the usage of a period.
type UsageReport struct {
	UsageSummary
	// Days has the credential proxy's count for each day with usage, newest first.
	Days []DailyUsage `json:"days"`
	// Users has the agent's reports on each user's turns, largest first. Their sum is below that of
	// Days by the requests that the agent does not report, such as those for titles and of commands.
	Users []UserUsage `json:"users"`
}

// DailyUsage is the usage of one UTC day.
type DailyUsage struct {
	// Date has the form 2006-01-02.
	Date string `json:"date"`
	TokenUsage
}

// UserUsage is the usage of one user's turns.
type UserUsage struct {
	// User is empty for the turns that the agent started.
	User  string `json:"user"`
	Turns int64  `json:"turns"`
	TokenUsage
}

// NoticeBudgetWarning is the code of the notice that 80% of the day's budget is used.
const NoticeBudgetWarning = "budget_warning"
