package daemon

import (
	"io"

	"github.com/VictoriaMetrics/metrics"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// writeUsageMetrics writes nothing until the credential proxy has reported, since a zero would look like a counter reset.
func writeUsageMetrics(w io.Writer, usage *wire.UsageSummary) {
	if usage == nil {
		return
	}
	metrics.WriteCounterUint64(w, "qwend_input_tokens_total", uint64(usage.Total.InputTokens))
	metrics.WriteCounterUint64(w, "qwend_output_tokens_total", uint64(usage.Total.OutputTokens))
	metrics.WriteCounterUint64(w, "qwend_cached_tokens_total", uint64(usage.Total.CachedTokens))
	metrics.WriteCounterUint64(w, "qwend_budget_rejections_total", uint64(usage.RejectedRequests))
	metrics.WriteGaugeUint64(w, "qwend_today_tokens", uint64(usage.Today.Sum()))
	if usage.BudgetTokensPerDay > 0 {
		metrics.WriteGaugeUint64(w, "qwend_budget_tokens", uint64(usage.BudgetTokensPerDay))
	}
}
