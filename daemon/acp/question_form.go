package acp

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// This file presents the agent's questions as one ACP form elicitation.

type formRequest struct {
	Mode       string           `json:"mode"`
	SessionID  string           `json:"sessionId"`
	ToolCallID string           `json:"toolCallId,omitzero"`
	Message    string           `json:"message"`
	Schema     formField        `json:"requestedSchema"`
	Meta       wire.RequestMeta `json:"_meta"`
}

// formField is the subset of JSON Schema that ACP allows in a form.
type formField struct {
	Type        string               `json:"type,omitzero"`
	Title       string               `json:"title,omitzero"`
	Description string               `json:"description,omitzero"`
	OneOf       []formChoice         `json:"oneOf,omitzero"`
	AnyOf       []formChoice         `json:"anyOf,omitzero"`
	Items       *formField           `json:"items,omitzero"`
	Properties  map[string]formField `json:"properties,omitzero"`
}

type formChoice struct {
	Const       string `json:"const"`
	Title       string `json:"title"`
	Description string `json:"description,omitzero"`
}

type formResponse struct {
	Action  string      `json:"action"`
	Content wire.Object `json:"content"`
}

func getFieldNames(questionIndex int) (choiceField, freeTextField string) {
	choiceField = "q" + strconv.Itoa(questionIndex)
	return choiceField, choiceField + "_other"
}

// buildFormRequest returns elicitation/create with, for each question, a field
// for its choices and a field for free text. No field is required.
func buildFormRequest(request *wire.PermissionRequest) message {
	fields := map[string]formField{}
	for i, question := range request.Questions {
		var choices []formChoice
		for _, option := range question.Options {
			choices = append(choices, formChoice{Const: option.Label, Title: option.Label, Description: option.Description})
		}
		field := formField{Type: "string", Title: cmp.Or(question.Header, question.Question), Description: question.Question, OneOf: choices}
		if question.MultiSelect && choices != nil {
			field.Type, field.OneOf, field.Items = "array", nil, &formField{AnyOf: choices}
		}
		choiceField, freeTextField := getFieldNames(i)
		if fields[choiceField] = field; choices != nil {
			fields[freeTextField] = formField{Type: "string", Title: field.Title + " (other answer)"}
		}
	}
	form := formRequest{
		Mode: "form", SessionID: request.SessionID, ToolCallID: jsonedit.String(request.ToolCall, "toolCallId"),
		Message: "The agent needs your input.", Schema: formField{Type: "object", Properties: fields},
	}
	form.Meta.Qwen.RequestID = request.RequestID
	return message{id: encodePermissionID(request.RequestID), method: wire.MethodCreateElicitation, payload: wire.MustMarshal(form)}
}

// parseFormResponse converts the result of elicitation/create to a ballot. A declined
// form lets the turn continue with no answers; a cancelled form cancels the request.
func parseFormResponse(request *wire.PermissionRequest, result jsontext.Value) (wire.Ballot, error) {
	var response formResponse
	if err := wire.Unmarshal(result, &response); err != nil {
		return wire.Ballot{}, err
	}
	if response.Action == "cancel" {
		return wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeCancelled}}, nil
	}
	if response.Action != "accept" {
		return request.BuildUnansweredBallot(), nil
	}
	answers := map[int]string{}
	for i := range request.Questions {
		choiceField, freeTextField := getFieldNames(i)
		var values []string
		if wire.Unmarshal(response.Content[choiceField], &values) != nil {
			values = []string{jsonedit.String(response.Content[choiceField])}
		}
		values = append(values, strings.TrimSpace(jsonedit.String(response.Content[freeTextField])))
		answers[i] = joinAnswers(slices.DeleteFunc(values, func(value string) bool { return value == "" }))
	}
	return request.BuildAnswerBallot(answers), nil
}

func joinAnswers(values []string) string { return strings.Join(values, ", ") }
