package client

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

// acpMessage is any message from /acp, decoded in one pass.
type acpMessage struct {
	ID     jsontext.Value         `json:"id"`
	Method string                 `json:"method"`
	Params wire.EventNotification `json:"params"`
	Result jsontext.Value         `json:"result"`
	Error  jsontext.Value         `json:"error"`
}

// encodeInitializeParams selects the envelope dialect, whose results and events equal those of REST.
func encodeInitializeParams(clientID string) jsontext.Value {
	params := wire.InitializeParams{
		ProtocolVersion: wire.ProtocolVersion,
		ClientInfo:      &wire.Implementation{Name: "qwen-workspaces-go", Version: version.Version},
	}
	params.Meta.Qwen = wire.ConnectionOptions{ClientID: clientID, Envelopes: true}
	return wire.MustMarshal(params)
}

func encodeRequest(id uint64, method string, params any) ([]byte, error) {
	encoded, err := wire.Marshal(params)
	if err != nil {
		return nil, fmt.Errorf("encoding the parameters: %w", err)
	}
	request := jsonrpc.AppendRequest(nil, strconv.AppendUint(nil, id, 10), method, encoded)
	return request, transport.CheckLimits(request)
}

// encodeMembers returns the JSON members of params.
func encodeMembers(params any) (wire.Object, error) {
	members := wire.Object{}
	encoded, err := wire.Marshal(params)
	if err == nil {
		err = wire.Unmarshal(encoded, &members)
	}
	if err != nil {
		return nil, fmt.Errorf("encoding the parameters: %w", err)
	}
	return members, nil
}

// decodePayload decodes data from the daemon. Empty data leaves target unchanged.
func decodePayload(data []byte, target any) error {
	if len(data) == 0 {
		return nil
	}
	if err := wire.Unmarshal(data, target); err != nil {
		return transport.NewMalformedError(err)
	}
	return nil
}

// addClientIDHeader returns peer with the client id that ctx carries.
func addClientIDHeader(ctx context.Context, peer *transport.Peer) *transport.Peer {
	return peer.WithHeader(wire.HeaderClientID, wire.CallerFrom(ctx).ClientID)
}

// newMissingFieldError matches the daemon's error, for a request whose URL cannot be built without the field.
func newMissingFieldError(name string) error {
	return wire.Errorf(wire.CodeInvalidParams, "%s is required", name).With("field", name)
}
