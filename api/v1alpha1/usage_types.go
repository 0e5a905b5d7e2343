package v1alpha1

import "time"

// Budget limits a workspace's use of its model.
type Budget struct {
	// TokensPerDay limits the input and output tokens of a UTC day together. Once it is reached,
	// turns fail until the next day. A change needs no new pod. 0 means no limit, which is the default.
	// +kubebuilder:validation:Minimum=0
	TokensPerDay *int64 `json:"tokensPerDay,omitempty"`
}

// Usage counts the tokens of a workspace's model requests, over the life of its volume.
type Usage struct {
	// InputTokens includes the cached tokens.
	InputTokens int64 `json:"inputTokens"`
	// OutputTokens includes reasoning.
	OutputTokens int64 `json:"outputTokens"`
	// CachedTokens counts the input that was read from the provider's cache.
	CachedTokens int64 `json:"cachedTokens"`
	// Today counts the input and output tokens of the UTC day in `date`.
	Today int64 `json:"today"`
	// Date is the UTC day on which the operator last saw the counts change. On a later day, nothing has been used yet.
	Date string `json:"date"`
}

// GetTokensToday returns the tokens of the UTC day of now. u may be nil.
func (u *Usage) GetTokensToday(now time.Time) int64 {
	if u == nil || u.Date != now.UTC().Format(time.DateOnly) {
		return 0
	}
	return u.Today
}
