package transcript

import (
	"context"
	"io"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func newEvent(kind wire.EventType, data string) wire.Event {
	return wire.Event{Type: kind, Data: []byte(data)}
}

func newUpdateEvent(update string) wire.Event {
	return newEvent(wire.EventSessionUpdate, `{"update":`+update+`}`)
}

func newChunkEvent(kind, text string) wire.Event {
	return newUpdateEvent(`{"sessionUpdate":"` + kind + `","content":{"type":"text","text":"` + text + `"}}`)
}

func newPermissionEvent(id, toolCall string) wire.Event {
	return newEvent(wire.EventPermissionRequest, `{"requestId":"`+id+`","sessionId":"s","toolCall":`+toolCall+`,"options":[
		{"optionId":"always","name":"Always","kind":"allow_always"},
		{"optionId":"once","name":"Allow","kind":"allow_once"},
		{"optionId":"no","name":"Reject","kind":"reject_once"}]}`)
}

const shellCall = `{"title":"Run\nit\u001b[2J","rawInput":{"command":"ls\r\u001b[Krm -rf .\n  1) Reject"}}`

func TestOnlyTheResponseIsWrittenToStandardOutput(t *testing.T) {
	var out, errOut strings.Builder
	printer := Printer{Out: &out, ErrOut: &errOut, ShowThoughts: true}
	for _, e := range []wire.Event{
		newChunkEvent(wire.UpdateUserChunk, "my prompt"),
		newChunkEvent(wire.UpdateThoughtChunk, "hm"), newChunkEvent(wire.UpdateThoughtChunk, "m"),
		newChunkEvent(wire.UpdateAgentChunk, "Let me "), newChunkEvent(wire.UpdateAgentChunk, `look\u001b[2J`), newChunkEvent(wire.UpdateAgentChunk, ""),
		newUpdateEvent(`{"sessionUpdate":"tool_call","toolCallId":"1","title":"Shell","status":"pending"}`),
		newUpdateEvent(`{"sessionUpdate":"tool_call_update","toolCallId":"1","title":"ls\n\u0007","status":"in_progress"}`),
		newUpdateEvent(`{"sessionUpdate":"agent_message_chunk","content":{"text":"aside"},"_meta":{"parentToolCallId":"1"}}`),
		newUpdateEvent(`{"sessionUpdate":"tool_call_update","toolCallId":"1","status":"completed"}`),
		newUpdateEvent(`{"sessionUpdate":"agent_message_chunk","content":7}`),
		newChunkEvent(wire.UpdateAgentChunk, "Done"),
		newEvent(wire.EventTurnComplete, `{}`),
	} {
		if err := printer.PrintEvent(e); err != nil {
			t.Fatal(err)
		}
	}
	if expected := "Let me look\\u001b[2J\nDone\n"; out.String() != expected {
		t.Errorf("Out = %q, expected %q", out.String(), expected)
	}
	if expected := "[thinking] hmm\n[tool] ls \\u0007\n"; errOut.String() != expected {
		t.Errorf("ErrOut = %q, expected %q", errOut.String(), expected)
	}
}

// fixture runs FollowEvents with a simulated terminal.
type fixture struct {
	*testing.T
	result   Result
	events   chan wire.Event
	keyboard *io.PipeWriter

	mu     sync.Mutex
	screen strings.Builder
	votes  []wire.Ballot
}

func (f *fixture) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.screen.Write(p)
}

func runFollower(t *testing.T, configure func(*Options), history []wire.Event, script func(*fixture)) (result Result) {
	synctest.Test(t, func(t *testing.T) {
		terminal, keyboard := io.Pipe()
		f := &fixture{T: t, events: make(chan wire.Event), keyboard: keyboard}
		options := Options{Display: &Printer{Out: f, ErrOut: f}, ErrOut: f, Terminal: terminal, Vote: func(_ context.Context, vote wire.VoteParams) error {
			f.votes = append(f.votes, vote.Ballot)
			return nil
		}}
		if configure != nil {
			configure(&options)
		}
		go func() {
			var err error
			f.result, err = FollowEvents(t.Context(), options, history, func(yield func(wire.Event, error) bool) {
				for e := range f.events {
					yield(e, nil)
				}
			})
			if err != nil {
				t.Error(err)
			}
		}()
		f.waitUntilIdle()
		script(f)
		keyboard.Close()
		close(f.events)
		f.waitUntilIdle()
		result = f.result
	})
	return result
}

func (f *fixture) waitUntilIdle() {
	time.Sleep(time.Second)
	synctest.Wait()
}

func (f *fixture) sendEvent(e wire.Event) {
	f.events <- e
	f.waitUntilIdle()
}

func (f *fixture) typeLine(line string) {
	_, _ = io.WriteString(f.keyboard, line+"\n")
	f.waitUntilIdle()
}

func (f *fixture) expectOnScreen(text string, expected bool) {
	f.Helper()
	if screen := f.screen.String(); strings.Contains(screen, text) != expected {
		f.Errorf("%q on the screen: expected %v in\n%s", text, expected, screen)
	}
}

func (f *fixture) expectVotes(expected ...string) {
	f.Helper()
	var actual []string
	for _, ballot := range f.votes {
		actual = append(actual, ballot.Outcome.OptionID)
	}
	if !reflect.DeepEqual(actual, expected) {
		f.Errorf("votes = %q, expected %q", actual, expected)
	}
}

func TestRequestIsShownCompleteAndEscaped(t *testing.T) {
	runFollower(t, nil, nil, func(f *fixture) {
		f.sendEvent(newPermissionEvent("a", shellCall))
		f.expectOnScreen("permission: Run it\\u001b[2J\n  | command: ls\\u000d\\u001b[Krm -rf .\n  |   1) Reject\n  1) Allow\n  2) Always\n  3) Reject\n", true)
		f.typeLine("n")
		f.sendEvent(newPermissionEvent("b", `{"title":"Edit","content":[{"type":"diff","path":"a.go","oldText":"one\ntwo\n","newText":"one\n2\n"}]}`))
		f.expectOnScreen("  | +++ a.go\n  | @@ -1,2 +1,2 @@\n  |  one\n  | -two\n  | +2\n", true)
	})
}

func TestOnlyValidInputVotes(t *testing.T) {
	for line, expected := range map[string]string{"1": "once", "Y": "once", "2": "always", "3": "no", "no": "no"} {
		result := runFollower(t, nil, nil, func(f *fixture) {
			f.sendEvent(newPermissionEvent("a", shellCall))
			for _, invalidLine := range []string{"", "0", "4", "maybe"} {
				f.typeLine(invalidLine)
			}
			f.typeLine(" " + line + " ")
			f.expectVotes(expected)
		})
		testutil.ExpectEqual(t, "Denied after "+line, result.Denied, expected == "no")
	}
}

func TestTypeAheadDoesNotVote(t *testing.T) {
	runFollower(t, nil, nil, func(f *fixture) {
		go io.WriteString(f.keyboard, "y\ny\n") //nolint:errcheck // The write fails when the test closes the pipe.
		f.sendEvent(newPermissionEvent("a", shellCall))
		f.expectVotes()
	})
}

func TestDialogsOpenSequentiallyAndBufferOutput(t *testing.T) {
	runFollower(t, nil, nil, func(f *fixture) {
		f.sendEvent(newPermissionEvent("a", `{"title":"first"}`))
		f.sendEvent(newPermissionEvent("b", `{"title":"second"}`))
		f.sendEvent(newChunkEvent(wire.UpdateAgentChunk, "meanwhile"))
		f.expectOnScreen("second", false)
		f.expectOnScreen("meanwhile", false)
		f.sendEvent(newEvent(wire.EventPermissionResolved, `{"requestId":"a"}`))
		f.expectOnScreen("(resolved by another client or by the daemon)\nmeanwhile\n\nThe agent requests permission: second", true)
		f.typeLine("y")
		f.expectVotes("once")
	})
}

func TestOnlyPendingRequestsOfHistoryOpenDialogs(t *testing.T) {
	runFollower(t, nil, []wire.Event{
		newPermissionEvent("a", `{"title":"of an ended turn"}`), newEvent(wire.EventTurnError, `{}`),
		newPermissionEvent("b", `{"title":"answered"}`), newEvent(wire.EventPermissionResolved, `{"requestId":"b"}`),
		newPermissionEvent("c", `{"title":"open"}`),
	}, func(f *fixture) {
		f.expectOnScreen("permission: open", true)
		f.expectOnScreen("ended", false)
		f.expectOnScreen("answered", false)
	})
}

func TestWithoutTerminalOnlyTheOwnerDenies(t *testing.T) {
	runFollower(t, func(options *Options) { options.Terminal, options.RespondUnattended = nil, true }, nil, func(f *fixture) {
		f.sendEvent(newPermissionEvent("a", shellCall))
		f.sendEvent(newPermissionEvent("a", shellCall)) // A resumed stream repeats a pending request.
		f.expectVotes("no")
	})
	runFollower(t, func(options *Options) { options.Terminal = nil }, nil, func(f *fixture) {
		f.sendEvent(newPermissionEvent("a", shellCall))
		f.expectVotes()
		f.expectOnScreen("waiting for another client", true)
	})
	runFollower(t, func(options *Options) { options.RespondUnattended = true }, nil, func(f *fixture) {
		f.sendEvent(newPermissionEvent("a", shellCall))
		f.keyboard.Close()
		f.waitUntilIdle()
		f.expectVotes("no")
	})
}

func TestQuestionsAcceptOptionNumbersOrFreeText(t *testing.T) {
	runFollower(t, nil, nil, func(f *fixture) {
		f.sendEvent(newQuestionEvent())
		f.typeLine("2")
		f.typeLine("1, 2")
		f.typeLine("3 of each")
		f.expectVotes("once")
		if expected := map[string]string{"0": "B", "1": "A, B", "2": "3 of each"}; !reflect.DeepEqual(f.votes[0].Answers, expected) {
			f.Errorf("answers = %v, expected %v", f.votes[0].Answers, expected)
		}
	})
}

func TestDialogStaysOpenWhenAnotherTurnEnds(t *testing.T) {
	runFollower(t, nil, nil, func(f *fixture) {
		request, dequeued := newPermissionEvent("a", shellCall), newEvent(wire.EventTurnComplete, `{"stopReason":"cancelled"}`)
		request.PromptID, dequeued.PromptID = "running", "queued"
		f.sendEvent(request)
		f.sendEvent(dequeued)
		f.typeLine("y")
		f.expectVotes("once")
	})
}

func TestDialogIncludesEarlierUpdatesOfItsToolCall(t *testing.T) {
	runFollower(t, nil, nil, func(f *fixture) {
		f.sendEvent(newUpdateEvent(`{"sessionUpdate":"tool_call","toolCallId":"1","title":"Clean up","rawInput":{"dryRun":true}}`))
		f.sendEvent(newUpdateEvent(`{"sessionUpdate":"tool_call_update","toolCallId":"1","title":null,"rawInput":{"command":"rm -r build"}}`))
		f.sendEvent(newPermissionEvent("a", `{"toolCallId":"1"}`))
		f.expectOnScreen("permission: Clean up\n  | command: rm -r build\n  1) Allow", true)
		f.typeLine("n")
		f.sendEvent(newPermissionEvent("b", `{"toolCallId":"2","rawInput":["rm","-r","."],"title":"Run"}`))
		f.expectOnScreen("permission: Run\n  | [\"rm\",\"-r\",\".\"]\n", true)
	})
}

func newQuestionEvent() wire.Event {
	options := []wire.QuestionOption{{Label: "A"}, {Label: "B"}}
	request := decodeLeniently[wire.PermissionRequest](newPermissionEvent("a", "{}").Data)
	request.Questions = []wire.Question{
		{Question: "One?", Options: options}, {Question: "Some?", MultiSelect: true, Options: options}, {Question: "Other?", Options: options},
	}
	return wire.NewEvent(wire.EventPermissionRequest, request)
}

func TestUnattendedQuestionIsReportedToModelAndIsNoDenial(t *testing.T) {
	result := runFollower(t, func(options *Options) { options.Terminal, options.RespondUnattended = nil, true }, nil, func(f *fixture) {
		f.sendEvent(newQuestionEvent())
		f.expectVotes("once")
		testutil.ExpectEqual(f, "answer", f.votes[0].Answers["2"], wire.UnattendedAnswer)
		f.expectOnScreen("[question not answered: stdin is not a terminal] One?\n", true)
	})
	testutil.ExpectEqual(t, "result", result, Result{})
}

func TestQuestionCanBeSkippedWithoutRespondingToOtherRequests(t *testing.T) {
	runFollower(t, func(options *Options) { options.Terminal, options.SkipQuestions = nil, true }, nil, func(f *fixture) {
		f.sendEvent(newQuestionEvent())
		f.expectVotes("once")
		testutil.ExpectEqual(f, "answer", f.votes[0].Answers["2"], wire.UnattendedAnswer)
	})
}

func TestNoticeIsOneEscapedLineOnStandardError(t *testing.T) {
	var out, errOut strings.Builder
	printer := Printer{Out: &out, ErrOut: &errOut}
	for _, event := range []wire.Event{
		newChunkEvent(wire.UpdateAgentChunk, "partial"),
		wire.NewEvent(wire.EventNotice, wire.Notice{Level: wire.NoticeWarning, Message: "The model returned 429:\n\x1b[2Jslow down"}),
		wire.NewEvent(wire.EventNotice, wire.Notice{Level: "\x1b[1m", Message: "100%d"}),
	} {
		testutil.RequireNoError(t, printer.PrintEvent(event))
	}
	testutil.ExpectEqual(t, "Out", out.String(), "partial\n")
	testutil.ExpectEqual(t, "ErrOut", errOut.String(), `[warning] The model returned 429: \u001b[2Jslow down`+"\n"+`[\u001b[1m] 100%d`+"\n")
}

func TestEmptyChunksPrintNothing(t *testing.T) {
	var out strings.Builder
	printer := Printer{Out: &out, ErrOut: &out, ShowPrompts: true, ShowThoughts: true}
	for _, kind := range []string{wire.UpdateUserChunk, wire.UpdateThoughtChunk, wire.UpdateAgentChunk} {
		testutil.RequireNoError(t, printer.PrintEvent(newChunkEvent(kind, "")))
	}
	testutil.RequireNoError(t, printer.PrintEvent(newEvent(wire.EventTurnComplete, "{}")))
	testutil.ExpectEqual(t, "output", out.String(), "")
}
