package transcript

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// Option kinds of ACP that package wire does not declare.
const (
	optionAllowAlways  = "allow_always"
	optionRejectAlways = "reject_always"
)

// optionRanks orders the options. Agents list the broadest grant first, where a habitual "1" would select it.
var optionRanks = map[string]int{wire.OptionAllowOnce: -4, optionAllowAlways: -3, wire.OptionRejectOnce: -2, optionRejectAlways: -1}

// dialog prompts the user for a permission request, or for the agent's questions.
type dialog struct {
	wire.PermissionRequest
	promptID string
	toolCall toolCall
	// answers is keyed by index in Questions.
	answers map[int]string
}

func newDialog(event wire.Event, toolCalls toolCallTracker) *dialog {
	d := &dialog{PermissionRequest: decodeLeniently[wire.PermissionRequest](event.Data), promptID: event.PromptID, answers: map[int]string{}}
	if members := toolCalls.mergeUpdate(d.ToolCall); members != nil {
		d.ToolCall = wire.MustMarshal(members)
	}
	d.toolCall = decodeLeniently[toolCall](d.ToolCall)
	slices.SortStableFunc(d.Options, func(a, b wire.PermissionOption) int { return optionRanks[a.Kind] - optionRanks[b.Kind] })
	return d
}

func (d *dialog) hasQuestions() bool { return len(d.Questions) > 0 }

// getTitle returns the escaped title of the tool call, or the first question.
func (d *dialog) getTitle() string {
	if d.hasQuestions() {
		return termescape.EscapeLine(d.Questions[0].Question)
	}
	return termescape.EscapeLine(d.toolCall.Title)
}

func (d *dialog) isResolvedBy(event wire.Event) bool {
	if event.Type == wire.EventPermissionResolved {
		return jsonedit.String(event.Data, "requestId") == d.RequestID
	}
	// The end of another turn, such as a cancelled queued prompt, does not resolve the request.
	return event.Type.EndsTurn() && event.PromptID == d.promptID
}

// printRequest writes the permission request, or the next question.
func (d *dialog) printRequest(out io.Writer) {
	if d.hasQuestions() {
		question := d.Questions[len(d.answers)]
		fmt.Fprintf(out, "\nThe agent asks: %s\n", termescape.EscapeLine(question.Question))
		for i, option := range question.Options {
			fmt.Fprintf(out, "  %d) %s  %s\n", i+1, termescape.EscapeLine(option.Label), termescape.EscapeLine(option.Description))
		}
	} else {
		fmt.Fprintf(out, "\nThe agent requests permission: %s\n", d.getTitle())
		// The line prefix prevents the agent's text from imitating the options.
		for line := range strings.Lines(termescape.EscapeText(d.toolCall.formatDetails())) {
			fmt.Fprintf(out, "  | %s\n", strings.TrimSuffix(line, "\n"))
		}
		for i, option := range d.Options {
			fmt.Fprintf(out, "  %d) %s\n", i+1, termescape.EscapeLine(option.Name))
		}
	}
	d.printInputPrompt(out)
}

func (d *dialog) printInputPrompt(out io.Writer) {
	switch {
	case !d.hasQuestions():
		fmt.Fprint(out, "Choose a number, y to allow once, or n to deny: ")
	case d.Questions[len(d.answers)].MultiSelect:
		fmt.Fprint(out, "Choose numbers, or type an answer: ")
	default:
		fmt.Fprint(out, "Choose a number, or type an answer: ")
	}
}

// handleLine processes a line of input. If the ballot is not complete, it prompts again.
func (d *dialog) handleLine(line string, out io.Writer) (ballot wire.Ballot, complete bool) {
	line = strings.TrimSpace(line)
	if d.hasQuestions() && line != "" {
		d.answers[len(d.answers)] = parseAnswer(d.Questions[len(d.answers)], line)
		if len(d.answers) < len(d.Questions) {
			d.printRequest(out)
			return ballot, false
		}
		return d.BuildAnswerBallot(d.answers), true
	}
	switch strings.ToLower(line) {
	case "y", "yes":
		return d.buildBallot(wire.OptionAllowOnce), true
	case "n", "no":
		return d.buildBallot(wire.OptionRejectOnce), true
	}
	if number, err := strconv.Atoi(line); err == nil && number >= 1 && number <= len(d.Options) {
		return newSelectionBallot(d.Options[number-1]), true
	}
	d.printInputPrompt(out)
	return ballot, false
}

// parseAnswer replaces option numbers with their labels. Any other line is a free-text answer.
func parseAnswer(question wire.Question, line string) string {
	var labels []string
	for field := range strings.FieldsSeq(strings.ReplaceAll(line, ",", " ")) {
		number, err := strconv.Atoi(field)
		if err != nil || number < 1 || number > len(question.Options) {
			return line
		}
		labels = append(labels, question.Options[number-1].Label)
	}
	if len(labels) == 0 || len(labels) > 1 && !question.MultiSelect {
		return line
	}
	return strings.Join(labels, ", ")
}

// buildBallot selects the first option of kind, or cancels the request if there is none.
func (d *dialog) buildBallot(kind string) wire.Ballot {
	if index := slices.IndexFunc(d.Options, func(option wire.PermissionOption) bool { return option.Kind == kind }); index >= 0 {
		return newSelectionBallot(d.Options[index])
	}
	return wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeCancelled}}
}

func (d *dialog) isGrantedBy(ballot wire.Ballot) bool {
	return slices.ContainsFunc(d.Options, func(option wire.PermissionOption) bool {
		return option.OptionID == ballot.Outcome.OptionID && (option.Kind == wire.OptionAllowOnce || option.Kind == optionAllowAlways)
	})
}

func newSelectionBallot(option wire.PermissionOption) wire.Ballot {
	return wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: option.OptionID}}
}
