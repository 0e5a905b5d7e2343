package daemon

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
)

const (
	// authenticationTimeout is how long a connection stays open if none of its requests has a valid token.
	authenticationTimeout = 30 * time.Second
	// maxUnauthenticatedConns limits such connections. The oldest is closed for
	// a new connection, so that a flood cannot lock clients out.
	maxUnauthenticatedConns = 1024
)

// unauthenticatedConns limits the number and lifetime of connections that have not presented a valid token.
type unauthenticatedConns struct {
	mu     sync.Mutex
	byAge  list.List // Of *unauthenticatedConn.
	byConn map[net.Conn]*list.Element
}

type unauthenticatedConn struct {
	conn    net.Conn
	timeout *time.Timer
}

// trackConn is an http.Server's ConnContext.
func (s *unauthenticatedConns) trackConn(ctx context.Context, conn net.Conn) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byConn == nil {
		s.byConn = map[net.Conn]*list.Element{}
	}
	if s.byAge.Len() >= maxUnauthenticatedConns {
		oldest := s.byAge.Front().Value.(*unauthenticatedConn)
		s.untrackLocked(oldest.conn)
		oldest.timeout.Reset(0)
	}
	s.byConn[conn] = s.byAge.PushBack(&unauthenticatedConn{conn, time.AfterFunc(authenticationTimeout, func() { _ = conn.Close() })})
	return stream.WithConn(ctx, conn)
}

// handleStateChange is an http.Server's ConnState.
func (s *unauthenticatedConns) handleStateChange(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		s.untrackConn(conn)
	}
}

// markAuthenticated exempts the connection of a request's ctx from the limits.
func (s *unauthenticatedConns) markAuthenticated(ctx context.Context) {
	if conn := stream.GetConn(ctx); conn != nil {
		s.untrackConn(conn)
	}
}

func (s *unauthenticatedConns) untrackConn(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.untrackLocked(conn)
}

func (s *unauthenticatedConns) untrackLocked(conn net.Conn) {
	if element := s.byConn[conn]; element != nil {
		s.byAge.Remove(element).(*unauthenticatedConn).timeout.Stop()
		delete(s.byConn, conn)
	}
}
