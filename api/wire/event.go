package wire

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strconv"
)

// Event is one entry of a session's log or, when ID is zero, a control frame
// meant for one subscriber.
type Event struct {
	ID   uint64
	Type EventType
	// Time is when the daemon logged the event, in Unix milliseconds.
	Time int64
	// PromptID identifies the turn that the event belongs to, if any.
	PromptID string
	// Originator is the id of the client that caused the event, if any.
	Originator string
	// Data is the payload: valid JSON on one line.
	Data jsontext.Value
}

// NewEvent returns an event with one of this package's payloads.
func NewEvent(kind EventType, payload any) Event {
	return Event{Type: kind, Data: MustMarshal(payload)}
}

// Payload decodes an event's data as the type that goes with its Type. Fields that cannot be decoded stay zero.
func Payload[T any](event *Event) (payload T) {
	_ = Unmarshal(event.Data, &payload)
	return payload
}

// AppendEnvelope appends the event as REST clients see it. It is written by
// hand so that the payload is copied, never encoded again.
func (e *Event) AppendEnvelope(b []byte) []byte {
	return e.AppendAfterData(append(e.AppendAttributes(e.AppendOpening(b)), e.Data...))
}

// AppendOpening appends the start of the envelope, up to its id.
func (e *Event) AppendOpening(b []byte) []byte {
	b = append(b, '{')
	if e.ID != 0 {
		b = append(strconv.AppendUint(append(b, `"id":`...), e.ID, 10), ',')
	}
	return b
}

// AppendAttributes appends the part of the envelope between the id and the
// payload, which depends only on Type, PromptID and Originator.
func (e *Event) AppendAttributes(b []byte) []byte {
	b = append(append(append(b, `"v":1,"type":"`...), e.Type...), '"')
	if e.PromptID != "" {
		b = AppendString(append(b, `,"promptId":`...), e.PromptID)
	}
	if e.Originator != "" {
		b = AppendString(append(b, `,"originatorClientId":`...), e.Originator)
	}
	return append(b, `,"data":`...)
}

// AppendAfterData appends the part of the envelope that comes after the payload.
func (e *Event) AppendAfterData(b []byte) []byte {
	if e.Time != 0 {
		b = append(strconv.AppendInt(append(b, `,"_meta":{"serverTimestamp":`...), e.Time, 10), '}')
	}
	return append(b, '}')
}

// MarshalJSON returns the event's envelope.
func (e Event) MarshalJSON() ([]byte, error) { return e.AppendEnvelope(nil), nil }

// Envelope is the shape that AppendEnvelope writes.
type Envelope struct {
	ID         uint64         `json:"id,omitzero"`
	V          int            `json:"v"`
	Type       EventType      `json:"type"`
	PromptID   string         `json:"promptId,omitzero"`
	Originator string         `json:"originatorClientId,omitzero"`
	Data       jsontext.Value `json:"data"`
	Meta       struct {
		Time int64 `json:"serverTimestamp"`
	} `json:"_meta,omitzero"`
}

// UnmarshalJSONFrom reads an envelope.
func (e *Event) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var in Envelope
	err := json.UnmarshalDecode(dec, &in)
	*e = Event{ID: in.ID, Type: in.Type, Time: in.Meta.Time, PromptID: in.PromptID, Originator: in.Originator, Data: in.Data}
	return err
}
