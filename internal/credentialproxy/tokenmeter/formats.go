package tokenmeter

import (
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// maxReportedTokens bounds each count of one response, so that no sum overflows.
const maxReportedTokens = 1e9

// usagePaths are the locations of a usageReport in a response or an event.
var usagePaths = [][]string{
	{"usage"},             // Chat Completions, embeddings, Responses; Anthropic's message and message_delta.
	{"response", "usage"}, // The last event of a Responses stream.
	{"message", "usage"},  // Anthropic's message_start.
	{"usageMetadata"},     // Gemini.
}

// usageReport has the members of every supported format. Within a stream, each format's counts are cumulative.
type usageReport struct {
	// OpenAI's Chat Completions and embeddings. Some gateways move cached_tokens up one level.
	PromptTokens     float64      `json:"prompt_tokens"`
	CompletionTokens float64      `json:"completion_tokens"`
	TotalTokens      float64      `json:"total_tokens"`
	PromptDetails    cacheDetails `json:"prompt_tokens_details"`
	cacheDetails

	// OpenAI's Responses, whose input_tokens includes the cache; Anthropic, whose input_tokens excludes it.
	InputTokens         float64      `json:"input_tokens"`
	OutputTokens        float64      `json:"output_tokens"`
	InputDetails        cacheDetails `json:"input_tokens_details"`
	CacheReadTokens     float64      `json:"cache_read_input_tokens"`
	CacheCreationTokens float64      `json:"cache_creation_input_tokens"`

	// Gemini, whose candidatesTokenCount excludes thoughts.
	PromptTokenCount        float64 `json:"promptTokenCount"`
	ToolUsePromptTokenCount float64 `json:"toolUsePromptTokenCount"`
	CandidatesTokenCount    float64 `json:"candidatesTokenCount"`
	ThoughtsTokenCount      float64 `json:"thoughtsTokenCount"`
	CachedContentTokenCount float64 `json:"cachedContentTokenCount"`
}

type cacheDetails struct {
	CachedTokens float64 `json:"cached_tokens"`
}

// mergeUsage returns, for each count, the larger of known and the report in outline.
func mergeUsage(known wire.TokenUsage, outline jsontext.Value) wire.TokenUsage {
	for _, path := range usagePaths {
		var r usageReport
		if value := jsonedit.Get(outline, path...); value == nil || wire.Unmarshal(value, &r) != nil {
			continue
		}
		input := max(r.PromptTokens, r.InputTokens+r.CacheReadTokens+r.CacheCreationTokens, r.PromptTokenCount+r.ToolUsePromptTokenCount)
		output := max(r.CompletionTokens, r.OutputTokens, r.CandidatesTokenCount+r.ThoughtsTokenCount)
		if input > 0 {
			output = max(output, r.TotalTokens-input) // Some providers count reasoning only in the total.
		} else {
			input = r.TotalTokens - output // Some providers report only the total of an embedding.
		}
		cached := max(r.PromptDetails.CachedTokens, r.CachedTokens, r.InputDetails.CachedTokens, r.CacheReadTokens, r.CachedContentTokenCount)
		known = wire.TokenUsage{
			InputTokens:  max(known.InputTokens, clampCount(input)),
			OutputTokens: max(known.OutputTokens, clampCount(output)),
			CachedTokens: max(known.CachedTokens, clampCount(cached)),
		}
	}
	return known
}

func clampCount(count float64) int64 {
	if count > 0 { // False for NaN, which the difference of two infinite sums is.
		return int64(min(count, maxReportedTokens))
	}
	return 0
}
