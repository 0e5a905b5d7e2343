package agent

import (
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// ParseUsage decodes ACP's Usage object. It returns the zero value for anything else.
func ParseUsage(report jsontext.Value) wire.TokenUsage {
	// 32 bits keep any sum of reports from overflowing.
	var counts struct {
		Input      uint32 `json:"inputTokens"`
		Output     uint32 `json:"outputTokens"`
		Total      uint32 `json:"totalTokens"`
		Thought    uint32 `json:"thoughtTokens"`
		CachedRead uint32 `json:"cachedReadTokens"`
	}
	if report == nil || wire.Unmarshal(report, &counts) != nil {
		return wire.TokenUsage{}
	}
	// Some agents and providers leave the reasoning out of the output, or the cache out of the input.
	input, output := int64(counts.Input), int64(counts.Output)
	unassigned := max(int64(counts.Total)-input-output, 0)
	reasoning := min(unassigned, int64(counts.Thought))
	return wire.TokenUsage{InputTokens: input + unassigned - reasoning, OutputTokens: output + reasoning, CachedTokens: int64(counts.CachedRead)}
}
