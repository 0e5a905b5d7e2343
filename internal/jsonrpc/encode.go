package jsonrpc

import (
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// These functions frame JSON-RPC messages around payloads that are already encoded.

// NullID is the id of the response to a message whose id could not be read.
var NullID = jsontext.Value("null")

// AppendRequest appends a request or, if id is nil, a notification. The params values are concatenated.
func AppendRequest(b []byte, id jsontext.Value, method string, params ...jsontext.Value) []byte {
	b = append(b, `{"jsonrpc":"2.0",`...)
	if id != nil {
		b = append(append(append(b, `"id":`...), id...), ',')
	}
	b = wire.AppendString(append(b, `"method":`...), method)
	if len(params) > 0 && params[0] != nil {
		b = append(b, `,"params":`...)
	}
	for _, part := range params {
		b = append(b, part...)
	}
	return append(b, '}')
}

// AppendResult appends a successful response.
func AppendResult(b []byte, id, result jsontext.Value) []byte {
	return appendResponse(b, id, `,"result":`, result)
}

// AppendError appends a failed response.
func AppendError(b []byte, id jsontext.Value, err error) []byte {
	return appendResponse(b, id, `,"error":`, wire.MustMarshal(wire.AsError(err).RPC()))
}

// AppendReply appends the response for a handler's return values.
func AppendReply(b []byte, id jsontext.Value, result any, err error) []byte {
	var encoded jsontext.Value
	if err == nil {
		encoded, err = wire.Marshal(result)
	}
	if err != nil {
		return AppendError(b, id, err)
	}
	return AppendResult(b, id, encoded)
}

func appendResponse(b []byte, id jsontext.Value, member string, value jsontext.Value) []byte {
	b = append(append(b, `{"jsonrpc":"2.0","id":`...), id...)
	return append(append(append(b, member...), value...), '}')
}
