package transport

import (
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// maxMessageBytes fits the largest event with its envelope, and a session's history.
const maxMessageBytes = 2 * wire.MaxFrameBytes

// ParseResponse returns the result or the error of a JSON-RPC response.
func ParseResponse(response []byte) (jsontext.Value, error) {
	frame, err := new(jsonrpc.Scanner).Scan(response)
	switch {
	case err != nil:
		return nil, NewMalformedError(err)
	case frame.Error != nil:
		return nil, ParseRPCError(frame.Error)
	}
	return frame.Result, nil
}

// EncodeCancelRequest returns the notification that cancels the request with the given id.
func EncodeCancelRequest(id jsontext.Value) []byte {
	return jsonrpc.AppendRequest(nil, nil, wire.MethodCancelRequest, wire.MustMarshal(wire.Object{"requestId": id}))
}

// CheckLimits rejects a message that exceeds the daemon's limits. The daemon
// does not parse such a message, so its error response would have no id.
func CheckLimits(message []byte) error {
	if len(message) <= wire.MaxBodyBytes {
		return jsonrpc.CheckLimits(message)
	}
	return wire.Errorf(wire.CodeBodyTooLarge, "the request has %d bytes, which exceeds the limit of %d", len(message), wire.MaxBodyBytes).
		With("limit", float64(wire.MaxBodyBytes))
}
