package acp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// This file presents the agent's questions as a series of permission requests, for
// a client with no elicitation. The JSON-RPC id of each follow-up request lists the
// options selected so far, so the series needs no state and survives a reconnect.

const (
	// selectionSeparator precedes each selected option id in a follow-up's id.
	selectionSeparator = "/"
	// optionNext ends the current question, and optionSkipAll all remaining
	// questions. The id of every other option is the index of a choice.
	optionNext    = "next"
	optionSkipAll = "skip"
)

// questionSeries is the progress through a request's questions.
type questionSeries struct {
	request *wire.PermissionRequest
	// path is the request id, followed by the selected option ids.
	path string
	// index is that of the current question, and selected holds the labels selected for it.
	index    int
	selected []string
	answers  map[int]string
}

func newQuestionSeries(request *wire.PermissionRequest) *questionSeries {
	return &questionSeries{request: request, path: request.RequestID, answers: map[int]string{}}
}

func (s *questionSeries) isComplete() bool { return s.index >= len(s.request.Questions) }

// selectOption applies a selection, and reports whether the current question offers optionID.
func (s *questionSeries) selectOption(optionID string) (isOffered bool) {
	if s.isComplete() || !slices.ContainsFunc(s.listOptions(), func(option wire.PermissionOption) bool { return option.OptionID == optionID }) {
		return false
	}
	s.path += selectionSeparator + optionID
	question := s.request.Questions[s.index]
	if choiceIndex, err := strconv.Atoi(optionID); err == nil {
		s.selected = append(s.selected, question.Options[choiceIndex].Label)
		if question.MultiSelect && len(s.selected) < len(question.Options) {
			return true
		}
	}
	s.answers[s.index], s.selected = joinAnswers(s.selected), nil
	if s.index++; optionID == optionSkipAll {
		s.index = len(s.request.Questions)
	}
	return true
}

// listOptions returns the options of the current question. The first allowing option and the
// rejecting option select no choice, so a client that answers automatically invents no answer.
func (s *questionSeries) listOptions() []wire.PermissionOption {
	options := []wire.PermissionOption{{OptionID: optionNext, Name: "Let the agent decide", Kind: wire.OptionAllowOnce}}
	if len(s.selected) > 0 {
		options[0].Name = "Done"
	}
	for i, choice := range s.request.Questions[s.index].Options {
		if !slices.Contains(s.selected, choice.Label) {
			options = append(options, wire.PermissionOption{OptionID: strconv.Itoa(i), Name: choice.Label, Kind: wire.OptionAllowOnce})
		}
	}
	return append(options, wire.PermissionOption{OptionID: optionSkipAll, Name: "Skip the remaining questions", Kind: wire.OptionRejectOnce})
}

// buildRequest returns the session/request_permission of the current question.
func (s *questionSeries) buildRequest() message {
	question := s.request.Questions[s.index]
	var text strings.Builder
	text.WriteString(question.Question + "\n")
	for _, choice := range question.Options {
		text.WriteString("\n- " + choice.Label)
		if choice.Description != "" {
			text.WriteString(": " + choice.Description)
		}
	}
	if len(s.selected) > 0 {
		fmt.Fprintf(&text, "\n\nSelected: %s. Select another, or Done.", joinAnswers(s.selected))
	}
	content := []map[string]any{{"type": "content", "content": wire.TextBlock(text.String())}}

	params := *s.request
	params.Options = s.listOptions()
	params.ToolCall = jsonedit.Set(params.ToolCall, wire.AppendString(nil, question.Question), "title")
	params.ToolCall = jsonedit.Set(params.ToolCall, wire.MustMarshal(content), "content")
	request := buildPermissionRequest(params)
	request.id = encodePermissionID(s.path)
	return request
}

// followUps holds the path of the open follow-up of each request, so that the follow-up
// can be withdrawn if the request is resolved elsewhere. The zero value is ready for use.
type followUps struct{ pathsByRequestID sync.Map }

func (f *followUps) setPath(requestID, path string) { f.pathsByRequestID.Store(requestID, path) }

func (f *followUps) takePath(requestID string) (path string, found bool) {
	value, found := f.pathsByRequestID.LoadAndDelete(requestID)
	path, _ = value.(string)
	return path, found
}
