package client

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// acpHTTPProtocol reads each JSON-RPC response from the HTTP response, and opens one SSE stream per subscription.
type acpHTTPProtocol struct {
	peer              *transport.Peer
	heartbeatInterval time.Duration
	lastRequestID     atomic.Uint64
}

func dialACPHTTP(ctx context.Context, peer *transport.Peer, clientID string) (protocol, error) {
	peer, result, err := transport.InitializeHTTP(ctx, peer, encodeInitializeParams(clientID))
	if err != nil {
		return nil, err
	}
	return &acpHTTPProtocol{peer: peer, heartbeatInterval: result.HeartbeatInterval()}, nil
}

func (p *acpHTTPProtocol) callOperation(ctx context.Context, op *wire.Operation, params, result any) error {
	request, err := encodeRequest(p.lastRequestID.Add(1), op.Method, params)
	if err != nil {
		return err
	}
	response, err := addClientIDHeader(ctx, p.peer).Do(ctx, http.MethodPost, wire.PathACP, request)
	if err != nil {
		return err
	}
	raw, err := transport.ParseResponse(response)
	if err != nil {
		return err
	}
	return decodePayload(raw, result)
}

func (p *acpHTTPProtocol) openStream(ctx context.Context, sessionID string, options SubscribeOptions) (*eventStream, error) {
	return openSSEStream(ctx, p.peer.WithHeader(wire.HeaderSessionID, sessionID), wire.PathACP, options, p.heartbeatInterval,
		func(data []byte) (*wire.Event, error) {
			var message acpMessage
			err := decodePayload(data, &message)
			return message.Params.Event, err
		})
}

func (*acpHTTPProtocol) supportsPromptKeys() bool { return true }
func (*acpHTTPProtocol) isAlive() bool            { return true }
func (p *acpHTTPProtocol) close()                 { transport.DisconnectHTTP(p.peer) }
