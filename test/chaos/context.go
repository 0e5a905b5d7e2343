package chaos

import (
	"regexp"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// tagPattern matches the directive that starts every prompt, and captures the prompt's name.
var tagPattern = regexp.MustCompile(`@tag (p\d+) `)

func findPromptNames(text string) (names []string) {
	for _, match := range tagPattern.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

// checkModelContext compares the context of each turn of log with the turns
// before it. The context must have every turn that the agent answered. It may
// also have turns that ended before any output, but nothing else, and all in
// the log's order without duplicates.
func (r *Run) checkModelContext(log sessionLog) {
	contexts := map[string][]string{}
	for _, request := range r.Backend.ListModelRequests() {
		contexts[findPromptNames(request.Prompt)[0]] = findPromptNames(strings.Join(request.Context, "\n"))
	}
	var earlier []string
	for _, event := range log.events {
		if event.Type != wire.EventTurnStarted {
			continue
		}
		if actual, wasSent := contexts[event.PromptID]; wasSent {
			expected := slices.DeleteFunc(slices.Clone(earlier), func(name string) bool {
				return !log.turns[name].wasAnswered() && !slices.Contains(actual, name)
			})
			if !slices.Equal(actual, expected) {
				r.t.Errorf("the model's context for %s has the prompts %v, expected %v", event.PromptID, actual, expected)
			}
		}
		earlier = append(earlier, event.PromptID)
	}
}

func (t *turn) wasAnswered() bool { return t.lastChunkID != 0 || t.end.ResultCode == wire.StopEndTurn }
