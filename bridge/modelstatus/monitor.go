// Package modelstatus reports to the clients of running turns why the model is not
// responding, from the reports of the credential proxy.
//
// A model request does not identify its session, so each report goes to every running turn.
package modelstatus

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
)

// The codes of the notices that a Monitor publishes.
const (
	NoticeRequestFailed    = "model_request_failed"
	NoticeStalled          = "model_stalled"
	NoticeProxyUnavailable = "credential_proxy_unavailable"
)

const (
	// firstRepeatDelay is the shortest time between two notices of one cause in one turn. It doubles with each notice.
	firstRepeatDelay = time.Minute
	maxRepeatDelay   = 15 * time.Minute
)

// genericAgentError is the message of JSON-RPC error -32603.
const genericAgentError = "Internal error"

// proxyUnavailable is the kind of the report that the Monitor itself makes when it loses the proxy.
const proxyUnavailable modelproxy.ReportKind = "proxyUnavailable"

var proxyUnavailableReport = modelproxy.Report{
	Kind:    proxyUnavailable,
	Message: "cannot be reached, because the container credential-proxy is not running. Kubernetes restarts it; its log has the cause.",
}

// Monitor turns reports into notices and into the errors of failed turns.
type Monitor struct {
	subject string // Such as: Model "qwen3" at models.example.com

	mu          sync.Mutex
	turns       map[turnKey]*turnState
	isProxyDown bool
}

// NewMonitor returns a Monitor for the model modelName, which may be empty, at host.
func NewMonitor(modelName, host string) *Monitor {
	subject := fmt.Sprintf("Model %q at %s", modelName, host)
	if modelName == "" {
		subject = "The model at " + host
	}
	return &Monitor{subject: subject, turns: map[turnKey]*turnState{}}
}

type turnKey struct{ sessionID, promptID string }

// turnState holds the failures that were reported during one turn.
type turnState struct {
	notify func(wire.Notice)
	// failures has one entry for each kind and status, the most recent last.
	failures    []*failure
	isRecovered bool
}

type failure struct {
	report         modelproxy.Report // The latest of its kind and status.
	count          int
	nextNoticeTime time.Time
	repeatDelay    time.Duration
}

// BuildHooks returns the hooks that register each turn with the Monitor.
func (m *Monitor) BuildHooks() turn.Hooks { return turn.Hooks{OnStart: m.startTurn, OnEnd: m.endTurn} }

func (m *Monitor) startTurn(info turn.Info) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := &turnState{notify: info.Notify}
	m.turns[turnKey{info.SessionID, info.PromptID}] = state
	if m.isProxyDown {
		m.recordFailureLocked(state, proxyUnavailableReport)
	}
}

// endTurn rewrites end.Message to name the model and the cause, if a model failure ended the turn.
func (m *Monitor) endTurn(info turn.Info, end *wire.TurnEnd) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.turns[turnKey{info.SessionID, info.PromptID}]
	delete(m.turns, turnKey{info.SessionID, info.PromptID})
	if state == nil || len(state.failures) == 0 || end.Message == "" {
		return
	}
	for _, failure := range slices.Backward(state.failures) {
		if _, advice, isQuoted := strings.Cut(end.Message, failure.report.Message); isQuoted && failure.report.Message != "" {
			end.Message = m.describeReport(failure.report) + trimToAdvice(advice)
			return
		}
	}
	// The agent has reworded or omitted the cause, or something else has ended the turn.
	latest := state.failures[len(state.failures)-1].report
	detail, isAgentError := strings.CutPrefix(end.Message, genericAgentError)
	switch detail = strings.TrimLeft(detail, ":. "); {
	case detail == "" && (!state.isRecovered || latest.Kind != modelproxy.Stalled):
		end.Message = m.describeReport(latest) // The recovery may have been another session's.
	case state.isRecovered:
	case isAgentError, end.Code == strconv.Itoa(wire.RPCInternalError):
		end.Message = fmt.Sprintf("%s (%s)", m.describeReport(latest), detail)
	default:
		end.Message = fmt.Sprintf("%s (%s)", end.Message, m.describeReport(latest))
	}
}

// trimToAdvice returns what follows the provider's message in the agent's error, unless it is the rest of a JSON body.
func trimToAdvice(suffix string) string {
	if strings.HasPrefix(suffix, `"`) || strings.HasPrefix(suffix, `\"`) {
		return suffix[strings.LastIndexByte(suffix, '}')+1:]
	}
	return suffix
}

// HandleReport records report in each running turn.
func (m *Monitor) HandleReport(report modelproxy.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, state := range m.turns {
		if report.Kind == modelproxy.Recovered {
			state.isRecovered = true
		} else {
			m.recordFailureLocked(state, report)
		}
	}
}

// SetProxyConnected reports the loss of the proxy to the running turns, and to those that start before it returns.
func (m *Monitor) SetProxyConnected(isConnected bool) {
	m.mu.Lock()
	wasDown := m.isProxyDown
	m.isProxyDown = !isConnected
	m.mu.Unlock()
	if !isConnected {
		m.HandleReport(proxyUnavailableReport)
	} else if wasDown {
		m.HandleReport(modelproxy.Report{Kind: modelproxy.Recovered})
	}
}

// recordFailureLocked publishes a notice immediately for a new kind or status, and
// with exponential backoff for a repeated one, since the agent retries for minutes.
func (m *Monitor) recordFailureLocked(state *turnState, report modelproxy.Report) {
	entry := &failure{repeatDelay: firstRepeatDelay}
	if index := slices.IndexFunc(state.failures, func(f *failure) bool {
		return f.report.Kind == report.Kind && f.report.Status == report.Status
	}); index >= 0 {
		entry = state.failures[index]
		state.failures = slices.Delete(state.failures, index, index+1)
	}
	state.failures, state.isRecovered = append(state.failures, entry), false
	entry.report = report
	entry.count++
	if time.Now().Before(entry.nextNoticeTime) {
		return
	}
	entry.nextNoticeTime = time.Now().Add(entry.repeatDelay)
	entry.repeatDelay = min(2*entry.repeatDelay, maxRepeatDelay)
	state.notify(m.buildNotice(entry))
}

func (m *Monitor) buildNotice(entry *failure) wire.Notice {
	notice := wire.Notice{Level: wire.NoticeWarning, Source: wire.NoticeSourceModel, Code: NoticeRequestFailed, Message: m.describeReport(entry.report)}
	switch {
	case entry.report.Kind == modelproxy.Stalled:
		notice.Code = NoticeStalled
	case entry.report.Kind == proxyUnavailable:
		notice.Code = NoticeProxyUnavailable
	case entry.count > 1:
		notice.Message += fmt.Sprintf(" (%d requests in this turn)", entry.count)
	}
	return notice
}

func (m *Monitor) describeReport(report modelproxy.Report) string {
	return m.subject + " " + report.DescribeCause()
}
