package usage

import (
	"encoding/json/jsontext"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func buildSnapshot(usedTokens, budgetTokens, rejectedRequests int64) tokencounter.Snapshot {
	today := wire.DailyUsage{Date: tokencounter.FormatDate(time.Now()), TokenUsage: wire.TokenUsage{InputTokens: usedTokens}}
	return tokencounter.Snapshot{Days: []wire.DailyUsage{today}, BudgetTokensPerDay: budgetTokens, RejectedRequests: rejectedRequests}
}

func TestEachSessionIsWarnedOncePerDayAndBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor, warned := new(BudgetMonitor), ""
		runTurn := func(sessionID string, snapshot tokencounter.Snapshot) {
			info := turn.Info{SessionID: sessionID, Notify: func(wire.Notice) { warned += sessionID }}
			monitor.startTurn(info)
			monitor.HandleUsage(snapshot)
			monitor.endTurn(info, new(wire.TurnEnd))
			warned += ","
		}
		runTurn("a", buildSnapshot(79, 100, 0))
		runTurn("a", buildSnapshot(80, 100, 0))
		runTurn("a", buildSnapshot(90, 100, 0))
		runTurn("b", buildSnapshot(90, 100, 0))
		runTurn("a", buildSnapshot(90, 110, 0))
		time.Sleep(24 * time.Hour)
		runTurn("a", buildSnapshot(1, 110, 0))
		runTurn("a", buildSnapshot(100, 110, 0))
		testutil.ExpectEqual(t, "warnings", warned, ",a,,b,a,,a,")
	})
}

func TestExhaustedBudgetFailsOnlyTurnsThatNeedTheModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor, failureCount := new(BudgetMonitor), 0
		hooks, info := monitor.BuildHooks(), turn.Info{Notify: func(wire.Notice) {}, Fail: func(error) { failureCount++ }}
		hooks.OnStart(info)
		for rejectedRequests := range int64(3) {
			monitor.HandleUsage(buildSnapshot(100, 100, rejectedRequests))
		}
		time.Sleep(retryDetectionDelay)
		monitor.HandleUsage(buildSnapshot(120, 100, 2))
		testutil.ExpectEqual(t, "failures without a retry", failureCount, 0)
		monitor.HandleUsage(buildSnapshot(120, 100, 3))
		testutil.ExpectEqual(t, "failures after a retry", failureCount, 1)

		for code, expected := range map[string]string{"": "", wire.CodeAgentDied: wire.CodeAgentDied, "-32603": wire.CodeBudgetExceeded} {
			end := wire.TurnEnd{Code: code}
			hooks.OnEnd(info, &end)
			testutil.ExpectEqual(t, "code", end.Code, expected)
		}
		testutil.ExpectEqual(t, "a prompt is rejected", hooks.Before.IsNeeded(info), true)
		testutil.ExpectEqual(t, "a slash command is rejected", hooks.Before.IsNeeded(turn.Info{IsCommand: true}), false)
		time.Sleep(24 * time.Hour)
		testutil.ExpectEqual(t, "a prompt is rejected on the next day", hooks.Before.IsNeeded(info), false)
	})
}

func openRecorder(dir string) *Recorder {
	return NewRecorder(dir, new(BudgetMonitor), slog.New(slog.DiscardHandler))
}

func formatUsers(t *testing.T, recorder *Recorder, dayCount int) string {
	return fmt.Sprint(testutil.Must(recorder.GetReport(t.Context(), &wire.UsageParams{Days: dayCount})).Users)
}

func TestUsageIsAttributedToUsersAndSurvivesAKill(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		recorder := openRecorder(dir)
		runTurn := func(user, result string, reportCount int) wire.TokenUsage {
			info, end := turn.Info{SessionID: "s", PromptID: "p", Actor: wire.Actor{User: user}}, wire.TurnEnd{Result: jsontext.Value(result)}
			recorder.startTurn(info)
			for range reportCount {
				recorder.RecordUsage("s", "p", wire.TokenUsage{InputTokens: 10, OutputTokens: 1})
			}
			recorder.endTurn(info, &end)
			return end.Usage
		}
		const result = `{"usage":{"totalTokens":100,"inputTokens":10,"cachedReadTokens":60,"outputTokens":25,"thoughtTokens":5}}`
		testutil.ExpectEqual(t, "usage of two reports", runTurn("alice", result, 2), wire.TokenUsage{InputTokens: 20, OutputTokens: 2})
		time.Sleep(24 * time.Hour)
		testutil.ExpectEqual(t, "usage in the result", runTurn("bob", result, 0), wire.TokenUsage{InputTokens: 70, OutputTokens: 30, CachedTokens: 60})
		runTurn("alice", "{}", 1)
		runTurn("carol", `{"usage":{"totalTokens":-1}}`, 0)
		recorder.RecordUsage("s", "p", wire.TokenUsage{InputTokens: 1000})
		synctest.Sleep(saveDelay)

		reopened := openRecorder(dir)
		testutil.ExpectEqual(t, "users", formatUsers(t, reopened, 0), "[{bob 1 {70 30 60}} {alice 2 {30 3 0}}]")
		testutil.ExpectEqual(t, "users today", formatUsers(t, reopened, 1), "[{bob 1 {70 30 60}} {alice 1 {10 1 0}}]")
	})
}

func TestStoredUsersAreReadOrPreserved(t *testing.T) {
	for _, c := range []struct{ content, expectedUsers, preservedSuffix string }{
		{`{"version":1,"days":{"2000-01-01":[{"user":"a","turns":2,"inputTokens":3,"outputTokens":2,"cachedTokens":1}]}}`, "[{a 2 {3 2 1}}]", ""},
		{`{"version":2,"days":7}`, "[]", ""},
		{`{"vers`, "[]", ".damaged"},
	} {
		path := filepath.Join(t.TempDir(), userFileName)
		testutil.WriteFile(t, path, c.content)
		synctest.Test(t, func(t *testing.T) {
			recorder := openRecorder(filepath.Dir(path))
			testutil.ExpectEqual(t, "users", formatUsers(t, recorder, 0), c.expectedUsers)
			if c.expectedUsers == "[]" {
				recorder.users.addUsage(wire.UserUsage{User: "b"})
			}
			recorder.Close()
		})
		testutil.ExpectEqual(t, "file", string(testutil.Must(os.ReadFile(path+c.preservedSuffix))), c.content)
	}
}
