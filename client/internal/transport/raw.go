package transport

import (
	"context"
	"io"
	"net/http"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Upgrade opens a WebSocket at path. The socket outlives ctx.
func (p *Peer) Upgrade(ctx context.Context, path string, options websocket.DialOptions) (*websocket.Conn, error) {
	options.HTTPClient, options.HTTPHeader = p.client, p.header
	conn, response, err := websocket.Dial(ctx, p.baseURL+path, &options)
	switch {
	case err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols:
		return nil, parseErrorResponse(response)
	case err != nil:
		return nil, wrapIOError(ctx, err)
	}
	return conn, nil
}

// OpenBytes requests path as wire.MediaTypeBytes, and returns the response's body.
func (p *Peer) OpenBytes(ctx context.Context, path string) (io.ReadCloser, error) {
	response, err := p.sendRequest(ctx, http.MethodGet, path, http.Header{"Accept": {wire.MediaTypeBytes}}, nil)
	if err != nil {
		return nil, err
	}
	if response.Header.Get("Content-Type") != wire.MediaTypeBytes {
		defer response.Body.Close()
		return nil, newProxyError(response)
	}
	return response.Body, nil
}
