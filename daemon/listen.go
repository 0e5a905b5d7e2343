package daemon

import (
	"context"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
)

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
)

// Listen opens a TCP listener whose connections are dropped if the peer acknowledges
// no data, including heartbeats, for the peer timeout.
func (s *Server) Listen(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{Control: newUserTimeoutControl(s.timing.PeerTimeout)}
	config.SetMultipathTCP(false) // A multipath socket does not support TCP_USER_TIMEOUT.
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s.bridge.Ports.ReservePort(listener.Addr().(*net.TCPAddr).Port)
	return stream.CoalescingListener{TCPListener: listener.(*net.TCPListener)}, nil
}

// newAPIServer returns the server of the API port: HTTP/1.1, and HTTP/2 with or
// without TLS. It has no WriteTimeout, which would cap the life of a stream.
func (s *Server) newAPIServer() *http.Server {
	server := s.newHTTPServer(s)
	server.IdleTimeout, server.Protocols = s.options.KeepAlive, new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 1024}
	server.ConnContext, server.ConnState = s.auth.unauthenticated.trackConn, s.auth.unauthenticated.handleStateChange
	return server
}

// newAdminServer returns the server of the admin port.
func (s *Server) newAdminServer() *http.Server {
	server := s.newHTTPServer(s.newAdminHandler())
	server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = headerTimeout, headerTimeout, 2*time.Minute
	// No admin connection authenticates, and a flood of them must not exhaust the API's file descriptors.
	conns := new(unauthenticatedConns)
	server.ConnContext, server.ConnState = conns.trackConn, conns.handleStateChange
	return server
}

func (s *Server) newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: log.New(&serverErrorLog{log: s.log, limit: rate.Sometimes{First: 10, Interval: 10 * time.Second}}, "", 0),
	}
}

// serverErrorLog receives net/http's error log. Any peer can trigger an entry with
// a broken handshake, so entries other than panics are rate-limited.
type serverErrorLog struct {
	log   *slog.Logger
	limit rate.Sometimes
}

func (l *serverErrorLog) Write(line []byte) (int, error) {
	if message := strings.TrimSpace(string(line)); strings.Contains(message, "panic serving") {
		l.log.Error(message)
	} else {
		l.limit.Do(func() { l.log.Warn(message) })
	}
	return len(line), nil
}
