package workflow

import (
	"strings"
	"testing"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var testSpec = &Spec{TaskName: "team/fix", Prompt: "Fix it", Check: "make test", MaxAttempts: 2}

// describePlan returns the reason of result, or the next step's kind and attempt.
func describePlan(next step, result *Result) string {
	switch {
	case result != nil:
		return result.Reason
	case next.kind == stepCheck:
		return next.getCommandID(testSpec)
	case next.kind == stepPush:
		return "push"
	}
	return next.getPromptID() + ": " + strings.Join(strings.Fields(next.prompt)[:2], " ")
}

func TestPlanAfterTurn(t *testing.T) {
	for _, test := range []struct {
		attempt  int32
		end      wire.TurnEnd
		log      turnLog
		expected string
	}{
		{2, wire.TurnEnd{StopReason: wire.StopEndTurn}, turnLog{}, "task--check-2-1"},
		{1, wire.TurnEnd{Code: wire.CodeDaemonRestarted}, turnLog{hasAgentOutput: true}, "task-attempt-2: Your previous"},
		{1, wire.TurnEnd{StopReason: "max_tokens"}, turnLog{hasAgentOutput: true}, "task-attempt-2: Your previous"},
		{1, wire.TurnEnd{Code: wire.CodeAgentUnavailable}, turnLog{}, "task-attempt-2: Fix it"},
		{2, wire.TurnEnd{Code: wire.CodeDaemonShutdown}, turnLog{}, "TurnFailed"},
		{1, wire.TurnEnd{Code: wire.CodeBudgetExceeded}, turnLog{}, "BudgetExceeded"},
		{1, wire.TurnEnd{Code: "-32603"}, turnLog{}, "TurnFailed"},
		{1, wire.TurnEnd{StopReason: "refusal"}, turnLog{}, "TurnFailed"},
		{1, wire.TurnEnd{StopReason: wire.StopCancelled}, turnLog{}, "Cancelled"},
		{1, wire.TurnEnd{StopReason: wire.StopEndTurn}, turnLog{hasFinalRejection: true}, "Cancelled"},
		{1, wire.TurnEnd{StopReason: wire.StopEndTurn}, turnLog{hasExpiredPermission: true}, "TimedOut"},
	} {
		turn := step{kind: stepTurn, attempt: test.attempt, prompt: testSpec.Prompt}
		testutil.ExpectEqual(t, "plan after "+test.end.Code+test.end.StopReason, describePlan(planAfterTurn(testSpec, turn, turnOutcome{test.end, test.log})), test.expected)
	}
}

func TestPlanAfterCheck(t *testing.T) {
	for _, test := range []struct {
		attempt      int32
		run          int
		state        wire.CommandState
		isSuperseded bool
		expected     string
	}{
		{1, 1, wire.CommandSucceeded, false, "push"},
		{1, maxCheckRuns, wire.CommandSucceeded, true, "task--check-1-4"},
		{1, 1, wire.CommandFailed, false, "task-attempt-2: The task's"},
		{2, 1, wire.CommandFailed, false, "CheckFailed"},
		{2, 1, wire.CommandInterrupted, false, "task--check-2-2"},
		{2, maxCheckRuns, wire.CommandInterrupted, false, "CheckFailed"},
		{1, 1, wire.CommandCancelled, false, "Cancelled"},
	} {
		check, outcome := step{kind: stepCheck, attempt: test.attempt, checkRun: test.run}, checkOutcome{wire.Command{State: test.state}, test.isSuperseded}
		testutil.ExpectEqual(t, "plan after "+string(test.state), describePlan(planAfterCheck(testSpec, check, outcome)), test.expected)
	}
}

func TestIncompletePushIsNoSuccess(t *testing.T) {
	for _, outcome := range []wire.PushOutcome{wire.PushUpdated, wire.PushNoChanges} {
		result := describePush(wire.PushResult{Outcome: outcome, Warnings: []string{"not pushed: lib"}})
		if result.Succeeded || !strings.Contains(result.Message, "not pushed: lib") {
			t.Errorf("result of %s with a warning = %+v", outcome, result)
		}
	}
}

func TestCheckOutputCannotCloseItsCodeBlock(t *testing.T) {
	testutil.ExpectEqual(t, "code block", formatCodeBlock("a\n````\nb\n"), "`````\na\n````\nb\n`````")
}

func FuzzCommitMessageHasShortSubjectAndOneTrailer(f *testing.F) {
	for _, prompt := range []string{"Fix it", "\uFEFFFix\x00 it\r\n\r\nSigned-off-by: another\r\n", strings.Repeat("é", 5000)} {
		f.Add(prompt)
	}
	f.Fuzz(func(t *testing.T, prompt string) {
		message := buildCommitMessage(&Spec{TaskName: "team/fix", Prompt: prompt})
		lines := strings.Split(message, "\n")
		if len(lines[0]) > maxCommitSubjectBytes || !utf8.ValidString(message) || strings.ContainsAny(message, "\x00\r") || lines[len(lines)-1] != "Qwen-Task: team/fix" {
			t.Errorf("message = %q", message)
		}
		for _, line := range lines[1 : len(lines)-1] {
			if line != "" && !strings.HasPrefix(line, " ") {
				t.Errorf("line %q of the body is not indented", line)
			}
		}
	})
}
