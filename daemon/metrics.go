package daemon

import (
	"net/http"

	"github.com/VictoriaMetrics/metrics"
)

// serveMetrics reads the values at each scrape, so that they add no cost per
// event. Prometheus's own client would add megabytes to every daemon.
func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	metrics.ExposeMetadata(true)
	writeGauge := func(name string, value int) { metrics.WriteGaugeUint64(w, "qwend_"+name, uint64(value)) }
	writeCounter := func(name string, value uint64) { metrics.WriteCounterUint64(w, "qwend_"+name+"_total", value) }
	boolToInt := map[bool]int{true: 1}

	report := s.bridge.GetReport()
	writeGauge("sessions", report.Sessions)
	writeGauge("turns", report.Turns)
	writeGauge("pending_permissions", report.PendingPermissions)
	writeGauge("background_commands", report.BackgroundCommands)
	writeGauge("subscribers", report.Subscribers)
	writeGauge("acp_connections", s.acp.CountConnections())
	writeGauge("agent_up", boolToInt[report.AgentAlive])
	writeGauge("log_degraded", boolToInt[report.Degraded])
	writeCounter("events", report.Events)
	writeCounter("turns_completed", report.TurnsCompleted)
	writeCounter("turns_failed", report.TurnsFailed)
	writeCounter("agent_starts", uint64(report.AgentStarts))
	writeCounter("requests", s.auth.successCount.Load())
	writeCounter("failed_logins", s.auth.failureCount.Load())
	writeUsageMetrics(w, report.Usage)
	metrics.WriteProcessMetrics(w)
	metrics.WriteFDMetrics(w)
}
