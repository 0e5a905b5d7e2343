package tunnel

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// pipeConn is an unbuffered Conn.
type pipeConn struct {
	*io.PipeReader
	*io.PipeWriter
}

func (c pipeConn) CloseWrite() error { return c.PipeWriter.Close() }

func (c pipeConn) Close() error {
	return errors.Join(c.PipeReader.Close(), c.PipeWriter.CloseWithError(io.ErrUnexpectedEOF))
}

func connectSockets(t *testing.T) (dialed, accepted *websocket.Conn) {
	sockets := make(chan *websocket.Conn, 1)
	server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sockets <- testutil.Must(websocket.Accept(w, r, nil))
	}))
	dialed, _, err := websocket.Dial(t.Context(), "http://tunnel.test", &websocket.DialOptions{HTTPClient: server.Client()}) //nolint:bodyclose // Dial closes the body.
	testutil.RequireNoError(t, err)
	return dialed, <-sockets
}

// startRelay returns the application's end of the connection that it relays over socket.
func startRelay(t *testing.T, socket *websocket.Conn) (pipeConn, <-chan error) {
	applicationReader, relayWriter := io.Pipe()
	relayReader, applicationWriter := io.Pipe()
	result := make(chan error, 1)
	go func() { result <- Relay(t.Context(), socket, pipeConn{relayReader, relayWriter}, time.Hour) }()
	return pipeConn{applicationReader, applicationWriter}, result
}

func TestTunnelOutlastsIdleTimeAndAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dialed, accepted := connectSockets(t)
		local, localResult := startRelay(t, dialed)
		remote, remoteResult := startRelay(t, accepted)
		time.Sleep(10 * readTimeout)

		expected := strings.Repeat("data", bufferBytes)
		go func() {
			_, _ = io.WriteString(remote, expected)
			_ = remote.CloseWrite()
		}()
		testutil.RequireNoError(t, local.CloseWrite())
		testutil.ExpectEqual(t, "request", string(testutil.Must(io.ReadAll(remote))), "")
		time.Sleep(10 * readTimeout)
		testutil.ExpectEqual(t, "response", string(testutil.Must(io.ReadAll(local))), expected)
		testutil.RequireNoError(t, errors.Join(<-localResult, <-remoteResult))
	})
}

func TestTunnelWithASilentPeerIsReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dialed, accepted := connectSockets(t)
		defer func() { _ = dialed.CloseNow() }()
		conn, result := startRelay(t, accepted)
		testutil.ExpectEqual(t, "read error", testutil.GetError(io.ReadAll(conn)), io.ErrUnexpectedEOF)
		testutil.ExpectEqual(t, "result", <-result, errReadTimeout)
	})
}
