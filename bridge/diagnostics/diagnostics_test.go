package diagnostics

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// noticeRecorder collects the codes of notices.
type noticeRecorder struct {
	mu    sync.Mutex
	codes []string
}

func (r *noticeRecorder) recordNotice(notice wire.Notice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.codes = append(r.codes, notice.Code)
}

// expectCodes checks the codes that were recorded since the previous call.
func (r *noticeRecorder) expectCodes(t *testing.T, expected ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	testutil.ExpectEqual(t, "notices", strings.Join(r.codes, " "), strings.Join(expected, " "))
	r.codes = nil
}

// fakeInspector has one MCP server, which connects at readyTime, unless err is set.
type fakeInspector struct {
	readyTime time.Time
	err       error
}

func (f *fakeInspector) InspectSession(_ context.Context, _ agent.Session, mcpTimeout time.Duration) (agent.Inspection, error) {
	if f.err != nil {
		return agent.Inspection{}, f.err
	}
	time.Sleep(min(mcpTimeout, time.Until(f.readyTime)))
	server := agent.MCPServer{Name: "catalog", State: agent.MCPConnected}
	if time.Now().Before(f.readyTime) {
		server.State = agent.MCPStarting
	}
	return agent.Inspection{MCPServers: []agent.MCPServer{server}}, nil
}

func TestOnlyTheFirstTurnWaitsForAnMCPServer(t *testing.T) {
	for _, c := range []struct {
		startupTime, expectedWait time.Duration
		expectedCodes             []string
	}{
		{time.Second, time.Second, nil},
		{5 * time.Second, 5 * time.Second, []string{NoticeMCPStarting}},
		{time.Hour, mcpTimeout, []string{NoticeMCPStarting, NoticeMCPNotReady}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var recorder noticeRecorder
			start := time.Now()
			step := NewReadinessChecker(&fakeInspector{readyTime: start.Add(c.startupTime)}, slog.New(slog.DiscardHandler)).BuildHooks().Before
			for range 2 {
				testutil.RequireNoError(t, step.Run(t.Context(), turn.Info{Notify: recorder.recordNotice}))
			}
			testutil.ExpectEqual(t, "wait", time.Since(start), c.expectedWait)
			recorder.expectCodes(t, c.expectedCodes...)
		})
	}
}

func TestFailedInspectionFailsNoTurnAndIsRepeatedOnlyForAnImage(t *testing.T) {
	checker := NewReadinessChecker(&fakeInspector{err: errors.New("unknown method")}, slog.New(slog.DiscardHandler))
	testutil.RequireNoError(t, checker.checkSession(t.Context(), turn.Info{}))
	for block, expected := range map[string]bool{
		`{"type":"text","text":"image"}`:                          false,
		`{"type":"image","mimeType":"image/png"}`:                 true,
		`{"type":"resource","resource":{"mimeType":"image/png"}}`: true,
	} {
		testutil.ExpectEqual(t, block, checker.isCheckNeeded(turn.Info{Prompt: []jsontext.Value{jsontext.Value(block)}}), expected)
	}
	checker.RemoveSession(agent.Session{})
	testutil.ExpectEqual(t, "a restored session is checked", checker.isCheckNeeded(turn.Info{}), true)
}

func TestOnlyAContextWindowErrorNamesTheSetting(t *testing.T) {
	for message, expected := range map[string]bool{
		"This model's maximum context length is 32768 tokens.":                          true,
		"400 context_length_exceeded":                                                   true,
		"the request exceeds the available context size, try increasing it":             true,
		"prompt is too long: 210000 tokens > 200000 maximum":                            true,
		"The input token count (1200000) exceeds the maximum number of tokens allowed.": true,
		"Range of input length should be [1, 30720]":                                    true,
		"context deadline exceeded":                                                     false,
		"429 Rate limit reached: too many tokens per minute":                            false,
	} {
		for _, configuredTokens := range []uint{0, 32000} {
			end := wire.TurnEnd{Code: wire.CodeAgentError, Message: message}
			BuildContextWindowHooks(configuredTokens).OnEnd(turn.Info{}, &end)
			testutil.ExpectEqual(t, end.Message, strings.Contains(end.Message, "spec.model.contextWindow"), expected)
		}
	}
}

func TestOOMKillIsReportedOnceToTheTurnOrToAllSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var killCount atomic.Uint64
		var inTurn, toAll noticeRecorder
		killCount.Store(7) // Kills before the daemon started are not reported.
		monitor := NewOOMMonitor(killCount.Load)
		go monitor.PollCounter(t.Context(), toAll.recordNotice)
		info := turn.Info{SessionID: "s", PromptID: "p", Notify: inTurn.recordNotice}
		endTurn := func() string {
			end := wire.TurnEnd{Code: wire.CodeAgentDied, Message: "signal 9"}
			monitor.endTurn(info, &end)
			return end.Message
		}
		advanceTime := func() {
			time.Sleep(time.Minute)
			synctest.Wait()
		}

		monitor.startTurn(info)
		advanceTime()
		testutil.ExpectEqual(t, "the error without a kill", endTurn(), "signal 9")
		testutil.ExpectEqual(t, "LastKill is zero", monitor.LastKill().IsZero(), true)

		monitor.startTurn(info)
		killCount.Add(1)
		testutil.ExpectEqual(t, "the error names the limit", strings.Contains(endTurn(), "spec.agent.resources.limits.memory"), true)
		testutil.ExpectEqual(t, "LastKill", monitor.LastKill(), time.Now())
		advanceTime()
		inTurn.expectCodes(t, NoticeOutOfMemory)
		toAll.expectCodes(t)

		killCount.Add(1)
		advanceTime()
		inTurn.expectCodes(t)
		toAll.expectCodes(t, NoticeOutOfMemory)
	})
}
