package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// protocol encodes calls and events on one connection.
type protocol interface {
	callOperation(ctx context.Context, op *wire.Operation, params, result any) error
	openStream(ctx context.Context, sessionID string, options SubscribeOptions) (*eventStream, error)
	// supportsPromptKeys reports whether the server deduplicates prompts by their idempotency key.
	supportsPromptKeys() bool
	isAlive() bool
	close()
}

var dialFuncs = map[string]func(ctx context.Context, peer *transport.Peer, clientID string) (protocol, error){
	wire.TransportREST:    dialREST,
	wire.TransportACPHTTP: dialACPHTTP,
	wire.TransportACPWS:   dialWebSocket,
}

// connection is reference-counted, so that one failed request does not abort
// concurrent requests. It closes when it has been replaced and refCount is 0.
type connection struct {
	protocol
	transportType string
	peer          *transport.Peer
	refCount      int // Guarded by connectionManager.mu.
}

// connectionManager holds one current connection, which it dials on demand.
type connectionManager struct {
	dialer         *reconnect.Dialer
	transportTypes []string
	presence       string
	clientID       string
	logger         *slog.Logger
	// dialSemaphore admits one dial at a time.
	dialSemaphore chan struct{}

	mu      sync.Mutex
	current *connection
	// lastTransportType is empty until the first connection.
	lastTransportType string
	closed            bool
}

func newConnectionManager(config Config, transportTypes []string) *connectionManager {
	return &connectionManager{
		dialer: reconnect.NewDialer(config.Resolver), transportTypes: transportTypes, presence: config.Presence,
		clientID: "client_" + rand.Text(), logger: config.Logger, dialSemaphore: make(chan struct{}, 1),
	}
}

// acquireConnection returns the current connection or dials a new one. The caller must call releaseConnection.
func (m *connectionManager) acquireConnection(ctx context.Context) (*connection, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if conn := m.retainCurrent(); conn != nil {
		return conn, nil
	}
	select {
	case m.dialSemaphore <- struct{}{}:
		defer func() { <-m.dialSemaphore }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if conn := m.retainCurrent(); conn != nil {
		return conn, nil
	}
	conn, err := m.dialConnection(ctx)
	if err != nil {
		return nil, err
	}
	m.replaceCurrent(conn)
	return conn, nil
}

func (m *connectionManager) dialConnection(ctx context.Context) (*connection, error) {
	var protocols []reconnect.Protocol[*connection]
	for _, transportType := range m.transportTypes {
		dial, ok := dialFuncs[transportType]
		if !ok {
			return nil, fmt.Errorf("unknown transport %q", transportType)
		}
		protocols = append(protocols, func(ctx context.Context, peer *transport.Peer) (*connection, error) {
			dialed, err := dial(ctx, peer, m.clientID)
			return &connection{protocol: dialed, transportType: transportType, peer: peer, refCount: 1}, err
		})
	}
	return m.dialer.Dial(ctx, m.presence, protocols...)
}

// retainCurrent adds a reference to the current connection. It returns nil if none is alive.
func (m *connectionManager) retainCurrent() *connection {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil || !m.current.isAlive() {
		return nil
	}
	m.current.refCount++
	return m.current
}

// replaceCurrent makes next, which may be nil, the current connection.
func (m *connectionManager) replaceCurrent(backend *connection) {
	m.mu.Lock()
	previous := m.current
	m.current = nil
	if backend != nil && !m.closed {
		m.current, m.lastTransportType = backend, backend.transportType
	}
	unreferenced := previous != nil && previous.refCount == 0
	m.mu.Unlock()
	if unreferenced {
		previous.close()
	}
}

// releaseConnection drops a reference to conn. If err is transient, the next use dials a new connection.
func (m *connectionManager) releaseConnection(conn *connection, err error) {
	m.mu.Lock()
	conn.refCount--
	lost := m.current == conn && transport.IsTransient(err)
	if lost {
		m.current = nil
	}
	unreferenced := m.current != conn && conn.refCount == 0
	m.mu.Unlock()
	if lost {
		m.logger.Info("Lost the connection to the daemon", "transport", conn.transportType, "cause", err)
		conn.peer.CloseIdleConnections()
	}
	if unreferenced {
		go conn.close() // Closing a half-open connection blocks, and must not delay the retry.
	}
}

func (m *connectionManager) getTransportType() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.lastTransportType, m.transportTypes[0])
}

func (m *connectionManager) isConnected() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current != nil && m.current.isAlive()
}

func (m *connectionManager) close() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.replaceCurrent(nil)
}
