package permission

import (
	"encoding/json/jsontext"
	"strconv"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// ListInteractions describes the pending requests for a session's status.
// parseQuestions extracts the questions to the user from a tool call.
func (s *Set) ListInteractions(caller wire.Caller, parseQuestions func(toolCall jsontext.Value) []wire.Object) []wire.PendingInteraction {
	interactions := make([]wire.PendingInteraction, len(s.pending))
	for i, r := range s.pending {
		if !caller.IsReadOnly() && !caller.Passive {
			r.respondents.lastSeenAt = time.Now() // A client that polls the status can answer.
		}
		interactions[i] = r.buildInteraction(parseQuestions(r.params.ToolCall))
	}
	return interactions
}

func (r *request) buildInteraction(questions []wire.Object) wire.PendingInteraction {
	var call struct {
		Kind      string         `json:"kind"`
		Title     string         `json:"title"`
		Content   jsontext.Value `json:"content"`
		Locations jsontext.Value `json:"locations"`
		RawInput  jsontext.Value `json:"rawInput"`
	}
	_ = wire.Unmarshal(r.params.ToolCall, &call) // Every member is optional.
	interaction := wire.PendingInteraction{
		RequestID: r.params.RequestID, Kind: wire.InteractionPermission,
		CreatedAt: time.UnixMilli(r.event.Time).UTC().Format(time.RFC3339Nano),
	}
	for i, question := range questions {
		if question != nil {
			question["answerKey"] = wire.MustMarshal(strconv.Itoa(i))
			interaction.Kind, interaction.Title = wire.InteractionQuestion, call.Title
			interaction.Questions = append(interaction.Questions, question)
		}
	}
	action := &interaction.Action
	action.Type, action.Title, action.Content, action.Locations, action.Input = call.Kind, call.Title, call.Content, call.Locations, call.RawInput
	for _, option := range r.params.Options {
		interaction.Options = append(interaction.Options, wire.InteractionOption{OptionID: option.OptionID, Label: option.Name, Kind: option.Kind})
	}
	return interaction
}
