package daemon

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/internal/tunnel"
)

// maxTunnelCount bounds the file descriptors and the buffers of all tunnels.
const maxTunnelCount = 256

// addTunnel returns a handler of wire.ForwardPort that serves WebSocket requests itself, and passes the others to next.
func (s *Server) addTunnel(next handler) handler {
	slots := semaphore.NewWeighted(maxTunnelCount)
	return func(w http.ResponseWriter, r *http.Request) error {
		if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			return next(w, r)
		}
		// The operation includes the dial, so that its audit line has the outcome of the connection.
		var conn *net.TCPConn
		dialBinding := operation.Bind(wire.ForwardPort, func(ctx context.Context, port *wire.PortRef) (_ *wire.PortRef, err error) {
			if !slots.TryAcquire(1) {
				return nil, wire.Errorf(wire.CodeRequestLimit, "%d connections are being forwarded, which is the limit", maxTunnelCount)
			}
			if conn, err = s.bridge.Ports.DialPort(ctx, port); err != nil {
				slots.Release(1)
			}
			return port, err
		})
		if _, err := dialBinding.DecodeAndInvoke(r.Context(), nil, newTextSource(r)); err != nil {
			return err
		}
		defer slots.Release(1)
		// checkOrigin has checked the Origin.
		socket, err := websocket.Accept(tunnelUpgrader{w}, r, &websocket.AcceptOptions{Subprotocols: []string{wire.Subprotocol}, InsecureSkipVerify: true})
		if err != nil {
			tunnel.Reset(conn)
			return nil //nolint:nilerr // Accept has written the response.
		}
		// The request's context ends when its token is revoked.
		if err := tunnel.Relay(r.Context(), socket, conn, s.timing.Heartbeat); err != nil {
			s.log.Debug("A forwarded connection was reset", "error", err)
		}
		return nil
	}
}

// tunnelUpgrader disables the listener's TCP_USER_TIMEOUT, which would also end a tunnel under back-pressure.
type tunnelUpgrader struct{ http.ResponseWriter }

func (u tunnelUpgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(u.ResponseWriter).Hijack()
	transport := conn
	if tlsConn, ok := conn.(*tls.Conn); ok {
		transport = tlsConn.NetConn()
	}
	if socket, ok := transport.(syscall.Conn); ok {
		disableTimeout := newUserTimeoutControl(0)
		if raw, err := socket.SyscallConn(); err == nil && disableTimeout != nil {
			_ = disableTimeout("", "", raw) // The tunnel also works with the timeout.
		}
	}
	return conn, buffered, err
}
