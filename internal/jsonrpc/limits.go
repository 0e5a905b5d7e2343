package jsonrpc

import (
	"bytes"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// CheckLimits rejects JSON that nests deeper than wire.MaxNesting or has more than
// wire.MaxValues values, counting member names. It leaves syntax errors to the decoder.
func CheckLimits(data []byte) error {
	if len(data) <= wire.MaxValues && bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= wire.MaxNesting {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), wire.JSONOptions)
	for values := 0; values <= wire.MaxValues; {
		token, err := dec.ReadToken()
		switch {
		case err != nil:
			return nil //nolint:nilerr // The end of the input, or a syntax error that the decoder reports.
		case dec.StackDepth() > wire.MaxNesting:
			return wire.Errorf(wire.CodeNestingTooDeep, "JSON may nest at most %d levels deep", wire.MaxNesting).With("limit", wire.MaxNesting)
		case token.Kind() != '}' && token.Kind() != ']':
			values++
		}
	}
	return wire.Errorf(wire.CodeBodyTooLarge, "JSON may have at most %d values", wire.MaxValues).With("limit", wire.MaxValues)
}
