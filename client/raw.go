package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/tunnel"
)

// ForwardConnection relays conn to a port of the workspace's loopback interface until
// both directions have ended, and closes conn. If the tunnel fails or ctx ends, conn
// is reset. A reconnecting transport retries only until the tunnel is open.
//
// An open connection keeps the workspace awake, and so does an open WebSocket
// transport. With the REST transport, the workspace can sleep between connections.
func (c *Client) ForwardConnection(ctx context.Context, port int, conn *net.TCPConn) error {
	var socket *websocket.Conn
	if err := c.sendRawRequest(ctx, func(peer *transport.Peer) (err error) {
		socket, err = peer.Upgrade(ctx, expandPathParam(wire.ForwardPort.Path(), "port", strconv.Itoa(port)), websocket.DialOptions{})
		return err
	}); err != nil {
		tunnel.Reset(conn)
		return err
	}
	if err := tunnel.Relay(ctx, socket, conn, tunnel.MaxHeartbeatInterval); err != nil {
		return fmt.Errorf("%w: %w", ErrConnectionReset, err)
	}
	return nil
}

// ErrConnectionReset means that a forwarded connection was open, and that either end or the tunnel aborted it.
var ErrConnectionReset = errors.New("the forwarded connection was reset")

// OpenChanges returns the data of [Client.ExportChanges] as a stream with no size limit, which the caller must close.
func (c *Client) OpenChanges(ctx context.Context, params wire.ExportParams) (body io.ReadCloser, err error) {
	path, _, err := new(restProtocol).buildRequest(wire.ExportChanges.Operation, params)
	if err != nil {
		return nil, err
	}
	err = c.sendRawRequest(ctx, func(peer *transport.Peer) (err error) {
		body, err = peer.OpenBytes(ctx, path)
		return err
	})
	return body, err
}

// sendRawRequest calls send, which makes one idempotent HTTP request, with the transport's endpoint and retry policy.
func (c *Client) sendRawRequest(ctx context.Context, send func(*transport.Peer) error) error {
	switch t := c.transport.(type) {
	case *basicTransport:
		return sendOnConnection(ctx, t.connections, t.connections.acquireConnection, send)
	case *reconnectingTransport:
		retrier := reconnect.NewRetrier(t.policy)
		acquire := func(ctx context.Context) (*connection, error) {
			return retrier.ConnectWithinLimit(ctx, t.connections.acquireConnection)
		}
		return retrier.Run(ctx, func() error { return sendOnConnection(ctx, t.connections, acquire, send) })
	}
	return wire.Errorf(wire.CodeNotSupported, "the transport %T does not support byte streams", c.transport)
}

func sendOnConnection(ctx context.Context, connections *connectionManager, acquire func(context.Context) (*connection, error), send func(*transport.Peer) error) error {
	conn, err := acquire(ctx)
	if err != nil {
		return err
	}
	err = send(conn.peer)
	connections.releaseConnection(conn, err)
	return err
}
