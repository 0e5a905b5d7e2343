package transport

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// InitializeResult is the daemon's result of initialize.
type InitializeResult struct {
	wire.DaemonInfo
	// Raw is the complete result, as the daemon encoded it.
	Raw jsontext.Value
}

// HeartbeatInterval returns the maximum idle time of a healthy stream.
func (r *InitializeResult) HeartbeatInterval() time.Duration {
	return time.Duration(r.HeartbeatMs) * time.Millisecond
}

var errResumeUnsupported = errors.New("the server's /acp endpoint lacks qwend's extension for resuming sessions: `qwen serve` works only over REST")

func encodeInitializeRequest(params jsontext.Value) []byte {
	return jsonrpc.AppendRequest(nil, jsontext.Value("0"), wire.MethodInitialize, params)
}

func parseInitializeResponse(response []byte) (*InitializeResult, error) {
	raw, err := ParseResponse(response)
	if err != nil {
		return nil, err
	}
	var result wire.InitializeResult
	if err := wire.Unmarshal(raw, &result); err != nil {
		return nil, fmt.Errorf("decoding the result of initialize: %w", err)
	}
	info := result.AgentCapabilities.Meta.Qwen
	if info == nil || info.ClientID == "" {
		return nil, errResumeUnsupported
	}
	return &InitializeResult{DaemonInfo: *info, Raw: raw.Clone()}, nil
}

// InitializeHTTP opens an /acp connection over HTTP. Requests of the returned peer belong to that connection.
func InitializeHTTP(ctx context.Context, peer *Peer, params jsontext.Value) (*Peer, *InitializeResult, error) {
	response, err := peer.Do(ctx, http.MethodPost, wire.PathACP, encodeInitializeRequest(params))
	if err != nil {
		return nil, nil, err
	}
	result, err := parseInitializeResponse(response)
	if err != nil {
		return nil, nil, err
	}
	return peer.WithHeader(wire.HeaderConnectionID, result.ConnectionID), result, nil
}

// disconnectTimeout is short because the daemon also expires idle connections.
const disconnectTimeout = time.Second

// DisconnectHTTP closes the connection of a peer that InitializeHTTP returned.
func DisconnectHTTP(peer *Peer) {
	ctx, cancel := context.WithTimeout(context.Background(), disconnectTimeout)
	defer cancel()
	_, _ = peer.WithHeader(wire.HeaderPresence, wire.PresencePassive).Do(ctx, http.MethodDelete, wire.PathACP, nil)
}
