package acp

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// Options configures an Endpoint. The endpoint and its connections only read it.
type Options struct {
	Bridge     *bridge.Bridge
	Operations *operation.Table
	Timing     stream.Timing
	// MaxConnections limits the connections in use of each role; zero means no limit.
	MaxConnections int
	// Audit may be nil.
	Audit  *audit.Log
	Logger *slog.Logger
}

// Endpoint is the http.Handler of /acp. It expects authenticated requests.
type Endpoint struct {
	options     *Options
	connections *registry
}

// New returns an endpoint.
func New(options Options) *Endpoint {
	e := &Endpoint{options: &options, connections: newRegistry(registryOptions{
		maxConnections: options.MaxConnections,
		sessionGrace:   options.Bridge.Options().SessionGrace,
		onClientGone:   options.Bridge.Sessions.RemoveClient,
	})}
	options.Bridge.Agent.SetNotificationListener(func(method string, params []byte) {
		e.connections.broadcastFrame(jsonrpc.AppendRequest(nil, nil, method, params))
	})
	return e
}

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch {
	case r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		err = e.serveSocket(w, r)
	case r.Method == http.MethodGet:
		err = e.serveStream(w, r)
	case r.Method == http.MethodPost:
		err = e.servePost(w, r)
	case r.Method == http.MethodDelete:
		err = e.serveDelete(w, r)
	default:
		w.Header().Set("Allow", "GET, POST, DELETE")
		err = wire.Errorf(wire.CodeInvalidRequest, "/acp accepts GET, POST and DELETE, not %.20s", r.Method).WithStatus(http.StatusMethodNotAllowed)
	}
	if err != nil {
		httpapi.WriteError(w, err)
	}
}

// Close ends all connections, and waits until each WebSocket has sent its close frame.
func (e *Endpoint) Close() { e.connections.close() }

// CountConnections returns the number of registered connections.
func (e *Endpoint) CountConnections() int { return e.connections.countConnections() }

// buildInitializeResult returns the agent's initialize result, extended with the daemon's capabilities.
func (e *Endpoint) buildInitializeResult(ctx context.Context, connectionID, clientID string) (*wire.InitializeResult, error) {
	agentInfo, err := e.options.Bridge.Agent.GetInfo(ctx)
	if err != nil {
		return nil, err
	}
	daemonInfo := &wire.DaemonInfo{
		ConnectionID: connectionID, ClientID: clientID, WorkspaceCwd: e.options.Bridge.Dir(),
		HeartbeatMs:          e.options.Timing.Heartbeat.Milliseconds(),
		SessionStreamReplies: []string{wire.MethodSetMode, wire.MethodSetTitle},
	}
	for op := range e.options.Operations.All() {
		if op.QwenOnly && !agentInfo.HasExtensions {
			continue
		}
		if strings.HasPrefix(op.Method, "_qwen/") {
			daemonInfo.Methods = append(daemonInfo.Methods, op.Method)
		}
		if op.Reply != wire.OnConnection {
			daemonInfo.SessionStreamReplies = append(daemonInfo.SessionStreamReplies, op.Method)
		}
	}
	agentInfo.AgentCapabilities.Meta.Qwen = daemonInfo
	return &agentInfo.InitializeResult, nil
}
