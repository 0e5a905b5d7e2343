package wire

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
)

// JSONOptions accepts what JavaScript writes and reads: a chunk of text may end in
// an unpaired surrogate, which must reach the client unchanged.
var JSONOptions = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
	jsontext.PreserveRawStrings(true),
	json.Deterministic(true),
)

// Unmarshal decodes a payload.
func Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into, JSONOptions) }

// Marshal encodes a payload on one line. Raw values keep their numbers and escapes.
func Marshal(payload any) (jsontext.Value, error) { return json.Marshal(payload, JSONOptions) }

// MustMarshal encodes a payload that the program built from checked values.
func MustMarshal(payload any) jsontext.Value {
	data, err := Marshal(payload)
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", payload, err))
	}
	return data
}

// AppendString appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // The error only reports such a replacement.
	return b
}

// Object is a JSON object whose members are kept as they were written.
type Object = map[string]jsontext.Value

// Bounds on a client's JSON. Decoded, a short value takes many times its size.
const (
	MaxNesting = 512
	MaxValues  = 100_000
)
