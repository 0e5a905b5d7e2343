package bridge

import (
	"context"
	"encoding/json/jsontext"
	"maps"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

var (
	// daemonCapabilities are the optional session methods that the daemon implements for any agent.
	daemonCapabilities = []string{"list", "resume", "close", "delete", "title"}
	// blockedCapabilities are the optional session methods that would create a session without the daemon's knowledge.
	blockedCapabilities = []string{"fork"}
)

// AgentOperations passes clients' requests to the agent.
type AgentOperations struct {
	options    *Options
	manager    *session.Manager
	supervisor *agent.Supervisor
	router     *agent.Router
	workspace  *workspace.Workspace
}

// AgentInfo is the agent as the daemon presents it to clients.
type AgentInfo struct {
	wire.InitializeResult
	// HasExtensions is true if the agent implements the extension methods of Options.Adapter.
	HasExtensions bool
}

// GetInfo describes the agent. It waits for a start only if no start has ever
// succeeded, so that clients can reconnect while the agent is down.
func (o *AgentOperations) GetInfo(ctx context.Context) (AgentInfo, error) {
	conn := o.supervisor.Status().LastConn
	if conn == nil {
		var err error
		if conn, err = o.supervisor.Connect(ctx); err != nil {
			return AgentInfo{}, err
		}
	}
	info := AgentInfo{InitializeResult: conn.Info, HasExtensions: conn.HasExtensions()}
	info.ProtocolVersion = wire.ProtocolVersion
	if o.options.ManagedModel {
		info.AuthMethods = nil // Some editors start a login whenever a method is listed.
	}
	capabilities := &info.AgentCapabilities
	sessionCapabilities := wire.Object{}
	maps.Copy(sessionCapabilities, capabilities.Session)
	for _, name := range blockedCapabilities {
		delete(sessionCapabilities, name)
	}
	for _, name := range daemonCapabilities {
		sessionCapabilities[name] = jsontext.Value("{}")
	}
	capabilities.LoadSession, capabilities.Session = true, sessionCapabilities
	if !o.options.AllowClientMCP {
		capabilities.MCP = nil
	}
	return info, nil
}

// Authenticate logs the agent in with one of its authentication methods.
func (o *AgentOperations) Authenticate(ctx context.Context, params *wire.AuthenticateParams) (*wire.None, error) {
	conn, err := o.supervisor.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(conn.Info.AuthMethods, func(method wire.AuthMethod) bool { return method.ID == params.MethodID }) {
		return nil, wire.Errorf(wire.CodeInvalidParams, "the agent has no login method %.100q", params.MethodID).With("field", "methodId")
	}
	// With a managed model the agent is already authenticated, and a new login would delete its stored credentials.
	if !o.options.ManagedModel {
		_, err = conn.Call(ctx, wire.Authenticate.Method, params)
	}
	return &wire.None{}, err
}

// Logout removes the stored login from the agent and the workspace.
func (o *AgentOperations) Logout(ctx context.Context, params *wire.None) (*wire.None, error) {
	conn, err := o.supervisor.Connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := agent.WithCallTimeout(ctx, o.options.CallTimeout)
	defer cancel()
	if _, err := conn.Call(ctx, wire.Logout.Method, params); err != nil && !wire.HasCode(err, wire.CodeNotSupported) {
		return nil, err
	}
	return &wire.None{}, o.workspace.Logout()
}

// GetSessionContext returns a session's models, modes and options. For a viewer it sends no request to the agent.
func (o *AgentOperations) GetSessionContext(ctx context.Context, params *wire.SessionRef) (*wire.Object, error) {
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.Object, error) {
		if !wire.CallerFrom(ctx).IsReadOnly() {
			if report, err := o.fetchReport(ctx, s, agent.ReportContext); !wire.HasCode(err, wire.CodeNotSupported) {
				return report, err
			}
		}
		return &wire.Object{
			"v": wire.MustMarshal(1), "sessionId": wire.MustMarshal(s.ID()),
			"workspaceCwd": wire.MustMarshal(o.options.Workspace.Dir), "state": wire.MustMarshal(s.Settings.State()),
		}, nil
	})
}

// NewReportHandler returns the operation that reads one of the agent's reports on a session.
func (o *AgentOperations) NewReportHandler(report agent.Report) func(context.Context, *wire.SessionRef) (*wire.Object, error) {
	return func(ctx context.Context, params *wire.SessionRef) (*wire.Object, error) {
		return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.Object, error) { return o.fetchReport(ctx, s, report) })
	}
}

func (o *AgentOperations) fetchReport(ctx context.Context, s *session.Session, report agent.Report) (*wire.Object, error) {
	target, err := s.Connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := agent.WithCallTimeout(ctx, o.options.CallTimeout)
	defer cancel()
	result, err := o.options.Adapter.GetSessionReport(ctx, target, report)
	if err != nil {
		return nil, err
	}
	if report == agent.ReportCommands {
		turn.AdvertiseCommands(o.options.Hooks, result)
	}
	result["sessionId"] = wire.MustMarshal(s.ID())
	if result["workspaceCwd"] != nil {
		result["workspaceCwd"] = wire.MustMarshal(o.options.Workspace.Dir)
	}
	return &result, nil
}

// Relay passes a client's message, whose method the daemon does not implement, to the agent. For a request it waits for the result.
func (o *AgentOperations) Relay(ctx context.Context, frame *jsonrpc.Frame) (jsontext.Value, error) {
	isBlocked := slices.ContainsFunc(blockedCapabilities, func(name string) bool { return frame.Method == "session/"+name })
	if isBlocked || o.options.Adapter.IsPrivateMethod(frame.Method) {
		return nil, agent.NewMethodNotFoundError(frame.Method)
	}
	if frame.SessionID == "" {
		conn, err := o.supervisor.Connect(ctx)
		if err != nil {
			return nil, err
		}
		return relayFrame(ctx, agent.Session{Conn: conn}, frame)
	}
	var result jsontext.Value
	_, err := o.manager.Run(ctx, frame.SessionID, func(s *session.Session) (*wire.None, error) {
		target, err := s.Connect(ctx)
		if err == nil {
			result, err = relayFrame(ctx, target, frame)
		}
		return nil, err
	})
	return result, err
}

func relayFrame(ctx context.Context, target agent.Session, frame *jsonrpc.Frame) (jsontext.Value, error) {
	params := frame.ParamsFor(target.ID)
	if frame.ID == nil {
		target.Conn.Notify(frame.Method, params)
		return nil, nil
	}
	if params == nil {
		params = jsontext.Value("{}")
	}
	result, err := target.Conn.Call(ctx, frame.Method, params)
	if agent.GetRPCCode(err) == wire.RPCMethodNotFound {
		return nil, agent.NewMethodNotFoundError(frame.Method)
	}
	return result, err
}

// SetNotificationListener sets the function that receives the agent's notifications that concern
// no session, and are therefore not logged. listener must neither block nor retain params.
func (o *AgentOperations) SetNotificationListener(listener func(method string, params []byte)) {
	o.router.SetListener(listener)
}

// workspaceAgent implements workspace.Agent.
type workspaceAgent struct{ supervisor *agent.Supervisor }

func (a *workspaceAgent) Call(ctx context.Context, method string, params any) (jsontext.Value, error) {
	conn, err := a.supervisor.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if !conn.HasExtensions() {
		return nil, agent.ErrNoExtensions
	}
	return conn.Call(ctx, method, params)
}

func (a *workspaceAgent) IsRunning() bool { return a.supervisor.Status().IsAlive() }
