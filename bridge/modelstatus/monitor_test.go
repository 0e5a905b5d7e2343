package modelstatus_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/modelstatus"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const rateLimitText = `Model "demo" at model.test answered HTTP 429 Too Many Requests: Slow down`

var (
	rateLimit = modelproxy.Report{Kind: modelproxy.Rejected, Status: 429, Message: "Slow down"}
	stall     = modelproxy.Report{Kind: modelproxy.Stalled, Message: "has sent no data for 15s"}
	recovery  = modelproxy.Report{Kind: modelproxy.Recovered}
)

// testTurn records the notices of one turn.
type testTurn struct {
	hooks   turn.Hooks
	info    turn.Info
	notices []wire.Notice
}

func newMonitor() *modelstatus.Monitor { return modelstatus.NewMonitor("demo", "model.test") }

func startTurn(monitor *modelstatus.Monitor, sessionID string) *testTurn {
	started := &testTurn{hooks: monitor.BuildHooks()}
	started.info = turn.Info{SessionID: sessionID, Notify: func(notice wire.Notice) { started.notices = append(started.notices, notice) }}
	started.hooks.OnStart(started.info)
	return started
}

// endWithMessage returns the message of the turn's end event.
func (t *testTurn) endWithMessage(message string) string {
	end := wire.TurnEnd{Message: message}
	t.hooks.OnEnd(t.info, &end)
	return end.Message
}

func TestFailureReachesEachRunningTurnOnce(t *testing.T) {
	monitor := newMonitor()
	ended, first := startTurn(monitor, "ended"), startTurn(monitor, "first")
	ended.endWithMessage("")
	monitor.HandleReport(rateLimit)
	second := startTurn(monitor, "second")
	monitor.HandleReport(rateLimit)
	monitor.HandleReport(stall)

	testutil.ExpectEqual(t, "notice count of the ended turn", len(ended.notices), 0)
	expected := fmt.Sprint([]wire.Notice{
		{Level: wire.NoticeWarning, Source: wire.NoticeSourceModel, Code: modelstatus.NoticeRequestFailed, Message: rateLimitText},
		{Level: wire.NoticeWarning, Source: wire.NoticeSourceModel, Code: modelstatus.NoticeStalled, Message: `Model "demo" at model.test has sent no data for 15s`},
	})
	testutil.ExpectEqual(t, "notices of the first turn", fmt.Sprint(first.notices), expected)
	testutil.ExpectEqual(t, "notices of the second turn", fmt.Sprint(second.notices), expected)
}

func TestRepeatedFailureIsPublishedWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor := newMonitor()
		running := startTurn(monitor, "a")
		for attempt := range 112 {
			// Providers put a request ID in each message.
			monitor.HandleReport(modelproxy.Report{Kind: modelproxy.Rejected, Status: 429, Message: fmt.Sprint("request ", attempt)})
			monitor.HandleReport(recovery)
			time.Sleep(8 * time.Second)
		}
		testutil.ExpectEqual(t, "notice count", len(running.notices), 4)
		testutil.ExpectEqual(t, "second notice", running.notices[1].Message,
			`Model "demo" at model.test answered HTTP 429 Too Many Requests: request 8 (9 requests in this turn)`)
	})
}

func TestErrorOfTurnNamesModelAndCause(t *testing.T) {
	type reports = []modelproxy.Report
	for _, testCase := range []struct {
		reports           reports
		message, expected string
	}{
		{reports{rateLimit}, "Internal error: 429 Slow down", rateLimitText},
		{reports{rateLimit, stall, recovery}, "Internal error: 429 Slow down. Set a limit.", rateLimitText + ". Set a limit."},
		{reports{rateLimit}, `Internal error: 429 {"error":{"message":"Slow down"}} Set a limit.`, rateLimitText + " Set a limit."},
		{reports{rateLimit}, "Internal error: quota exceeded", rateLimitText + " (quota exceeded)"},
		{reports{stall}, "the turn was idle", `the turn was idle (Model "demo" at model.test has sent no data for 15s)`},
		{reports{rateLimit, recovery}, "Internal error", rateLimitText},
		{reports{stall, recovery}, "Internal error", "Internal error"},
		{reports{rateLimit, recovery}, "the agent exited", "the agent exited"},
		{reports{rateLimit}, "", ""},
		{nil, "Internal error", "Internal error"},
	} {
		monitor := newMonitor()
		running := startTurn(monitor, "a")
		for _, report := range testCase.reports {
			monitor.HandleReport(report)
		}
		testutil.ExpectEqual(t, testCase.message, running.endWithMessage(testCase.message), testCase.expected)
	}
}

func TestLostProxyIsPublishedUntilItReconnects(t *testing.T) {
	monitor := newMonitor()
	before := startTurn(monitor, "before")
	monitor.SetProxyConnected(false)
	during := startTurn(monitor, "during")
	monitor.SetProxyConnected(true)
	after := startTurn(monitor, "after")

	testutil.ExpectEqual(t, "code before", before.notices[0].Code, modelstatus.NoticeProxyUnavailable)
	testutil.ExpectEqual(t, "code during", during.notices[0].Code, modelstatus.NoticeProxyUnavailable)
	testutil.ExpectEqual(t, "notice count after", len(after.notices), 0)
	testutil.ExpectEqual(t, "unrelated error", before.endWithMessage("the agent exited"), "the agent exited")
}
