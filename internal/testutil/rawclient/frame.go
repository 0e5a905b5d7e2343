package rawclient

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// ErrMalformed is wrapped by the error for a frame that breaks its protocol.
var ErrMalformed = errors.New("malformed frame")

// Response is the type of a JSON-RPC response that does not end a turn.
const Response wire.EventType = "response"

// Frame is a message of any transport, normalized to the event that it represents.
type Frame struct {
	// ID is zero if the frame is not a logged event.
	ID   uint64
	Type wire.EventType
	Raw  []byte

	// PromptID is set on every event of a turn over REST, and at least on its end over /acp.
	PromptID   string
	Originator string
	// Update and Text describe a session_update.
	Update, Text string
	// RequestID names a permission request.
	RequestID string
	// Outcome is the option that resolved the request, or "cancelled".
	Outcome string
	// ResultCode is a turn's stop reason, or the code of its error or of a stream_error.
	ResultCode string
	// Reason is that of a resync, a cancel or a permission's resolution.
	Reason string

	// ResponseID is the id of the request that the frame is the response to, if any.
	ResponseID string
	Result     jsontext.Value
	Err        *wire.Error
}

func (f Frame) String() string { return fmt.Sprintf("%d %s %.400s", f.ID, f.Type, f.Raw) }

// payload has the members of every payload that Frame exposes.
type payload struct {
	PromptID  string       `json:"promptId"`
	RequestID string       `json:"requestId"`
	Outcome   wire.Outcome `json:"outcome"`
	Reason    string       `json:"reason"`
	Update    struct {
		Kind    string         `json:"sessionUpdate"`
		Content jsontext.Value `json:"content"` // A content block in a chunk, and an array in a tool call.
		Meta    struct {
			Qwen struct {
				Notice *wire.Notice `json:"notice"`
			} `json:"qwen"`
		} `json:"_meta"`
	} `json:"update"`
	StopReason string `json:"stopReason"`
	Code       string `json:"code"`
	ErrorKind  string `json:"errorKind"`

	Kind wire.EventType `json:"kind"`
	Data *payload       `json:"data"`
	Meta wire.EventMeta `json:"_meta"`
}

func (f *Frame) copyPayload(p *payload) {
	f.PromptID, f.RequestID = cmp.Or(f.PromptID, p.PromptID), strings.TrimPrefix(p.RequestID, wire.PermissionIDPrefix)
	var content wire.ContentBlock
	_ = wire.Unmarshal(p.Update.Content, &content) // Any other shape has no text.
	f.Update, f.Text = p.Update.Kind, content.Text
	f.Outcome, f.Reason = cmp.Or(p.Outcome.OptionID, p.Outcome.Outcome), p.Reason
	f.ResultCode = cmp.Or(p.StopReason, p.Code, p.ErrorKind)
}

func parseEnvelope(id uint64, raw []byte) (Frame, error) {
	var in struct {
		ID         uint64         `json:"id"`
		Type       wire.EventType `json:"type"`
		PromptID   string         `json:"promptId"`
		Originator string         `json:"originatorClientId"`
		Data       payload        `json:"data"`
	}
	if err := wire.Unmarshal(raw, &in); err != nil || in.ID != id {
		return Frame{}, fmt.Errorf("%w under the id %d: %.400s", errors.Join(ErrMalformed, err), id, raw)
	}
	f := Frame{ID: id, Type: in.Type, Raw: raw, PromptID: in.PromptID, Originator: in.Originator}
	f.copyPayload(&in.Data)
	return f, nil
}

// parseMessage parses a JSON-RPC message. id is the ID of its server-sent event, or zero.
func parseMessage(id uint64, raw []byte) (Frame, error) {
	var in struct {
		ID     string         `json:"id"`
		Method string         `json:"method"`
		Params payload        `json:"params"`
		Result jsontext.Value `json:"result"`
		Error  *wire.RPCError `json:"error"`
	}
	err := wire.Unmarshal(raw, &in)
	f, p := Frame{Raw: raw, Type: wire.EventAgentNotification}, &in.Params
	switch {
	case in.Error != nil:
		f.Err, err = wire.FromRPC(*in.Error), cmp.Or(err, wire.Unmarshal(in.Error.Data, p))
	case in.Result != nil:
		f.Result, err = in.Result, cmp.Or(err, wire.Unmarshal(in.Result, p))
	}
	f.copyPayload(p)

	switch in.Method {
	case wire.MethodUpdate:
		f.Type = wire.EventSessionUpdate
		if p.Update.Meta.Qwen.Notice != nil {
			f.Type, f.Update, f.Text = wire.EventNotice, "", ""
		}
	case wire.MethodRequestPermission:
		f.Type, f.RequestID = wire.EventPermissionRequest, strings.TrimPrefix(in.ID, wire.PermissionIDPrefix)
	case wire.MethodCancelRequest:
		f.Type = wire.EventPermissionResolved
	case wire.MethodNotify:
		f.Type = p.Kind
		f.copyPayload(cmp.Or(p.Data, p))
	case "":
		f.classifyResponse(in.ID)
	}
	if f.Type != Response || id != 0 { // In other responses, a cursor is a position and not an event ID.
		f.ID = id
		if cursor := p.Meta.Qwen.Cursor; cursor != nil {
			f.ID = cursor.LastEventID
		}
	}
	if err != nil || id != 0 && f.ID != id {
		return Frame{}, fmt.Errorf("%w under the id %d: %.400s", errors.Join(ErrMalformed, err), id, raw)
	}
	return f, nil
}

// classifyResponse distinguishes a turn's end from other responses. A prompt's request ID has the
// form "N/IDEMPOTENCY-KEY".
func (f *Frame) classifyResponse(requestID string) {
	_, idempotencyKey, isPrompt := strings.Cut(requestID, "/")
	switch f.ResponseID, f.Type = requestID, Response; {
	case isPrompt && f.Err == nil:
		f.Type = wire.EventTurnComplete
	case isPrompt && f.PromptID != "":
		f.Type = wire.EventTurnError
	}
	f.PromptID = cmp.Or(f.PromptID, idempotencyKey)
}
