package wire

import (
	"encoding/json/jsontext"
	"net/http"
	"strconv"
)

// PromptParams is a prompt. Its idempotency key, Meta.Qwen.PromptID, makes it run once
// however often it is sent; on REST, the Idempotency-Key header does the same.
type PromptParams struct {
	SessionID string `json:"sessionId"`
	// Prompt holds ACP content blocks.
	Prompt []jsontext.Value `json:"prompt"`
	// DeadlineMs fails the turn if it has not ended this many milliseconds after it was accepted.
	DeadlineMs *int64      `json:"deadlineMs,omitzero" code:"invalid_deadline_ms"`
	Meta       RequestMeta `json:"_meta,omitzero"`
	// Unknown holds the other members, which reach the agent as they are.
	Unknown Object `json:",embed"`
}

// HasIdempotencyKey implements KeyedParams.
func (p PromptParams) HasIdempotencyKey() bool { return p.Meta.Qwen.PromptID != "" }

// PromptAccepted identifies a queued turn. Its events follow the cursor.
type PromptAccepted struct {
	PromptID string `json:"promptId"`
	Cursor
	// Joined is true if the prompt matched an existing turn, and so is not run again.
	Joined bool `json:"joined,omitzero"`
	// Outcome is the end of a joined turn that is over.
	Outcome *TurnEnd `json:"outcome,omitzero"`
}

// CancelParams cancels the running turn or, given PromptID, that running or queued turn.
type CancelParams struct {
	SessionID string `json:"sessionId"`
	PromptID  string `json:"promptId,omitzero"`
}

// HasIdempotencyKey implements KeyedParams. Without PromptID, a retry could cancel the next turn.
func (p CancelParams) HasIdempotencyKey() bool { return p.PromptID != "" }

// ContentBlock holds the members of an ACP content block that concern text.
type ContentBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// TextBlock returns a content block of plain text.
func TextBlock(text string) jsontext.Value {
	return MustMarshal(ContentBlock{Type: "text", Text: text})
}

// Err returns the error that a failed turn ended with, or nil.
func (end *TurnEnd) Err() error {
	if end.Code == "" {
		return nil
	}
	err := Errorf(end.Code, "%s", end.Message).WithStatus(http.StatusInternalServerError).With("promptId", end.PromptID)
	// An error of the agent's has its JSON-RPC code as the turn's code.
	err.RPCCode, _ = strconv.Atoi(end.Code)
	return err
}
