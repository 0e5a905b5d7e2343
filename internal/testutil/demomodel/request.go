package demomodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// toolRole is the Role of a Message that holds a tool's result, in every protocol.
const toolRole = "tool"

// Request is a generation request. Its decoded fields have OpenAI's form in every protocol.
type Request struct {
	Path   string      `json:"-"`
	Header http.Header `json:"-"`
	Body   []byte      `json:"-"`

	Model    string            `json:"model"`
	Stream   bool              `json:"stream"`
	Messages []Message         `json:"messages"`
	Tools    []json.RawMessage `json:"tools"`
}

// Message is one message of the conversation.
type Message struct {
	Role    string `json:"role"`
	Content Parts  `json:"content"`
}

// Text joins the message's parts.
func (m Message) Text() string { return strings.Join(m.Content, "\n") }

// listUserParts returns the parts of the message other than the agent's system reminders.
func (m Message) listUserParts() []string {
	return slices.DeleteFunc(slices.Clone(m.Content), func(part string) bool {
		return strings.HasPrefix(strings.TrimSpace(part), "<system-reminder>")
	})
}

// Parts holds the text of each part of a message.
type Parts []string

// UnmarshalJSON accepts both forms of content: a string, and a list of parts.
func (p *Parts) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*p = Parts{text}
		return nil
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	for _, part := range parts {
		*p = append(*p, part.Text)
	}
	return err
}

func readRequest(r *http.Request, api protocol) (Request, error) {
	body, err := io.ReadAll(r.Body)
	request := Request{Path: r.URL.Path, Header: r.Header, Body: body}
	if err == nil {
		err = api.decodeRequest(&request)
	}
	if err != nil {
		return request, fmt.Errorf("reading the request: %w", err)
	}
	if len(request.Messages) == 0 {
		return request, errors.New("the request has no messages")
	}
	return request, nil
}
