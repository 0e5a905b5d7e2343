package bridge

import (
	"context"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/terminal"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// agentRequestServer answers the agent's requests that no session or client handles.
type agentRequestServer struct {
	router    *agent.Router
	workspace *workspace.Workspace
	terminals *terminal.Manager
	tasks     *syncutil.TaskGroup
}

func (s *agentRequestServer) serveRequest(conn *agent.Conn, frame *jsonrpc.Frame) {
	s.tasks.Go(func(ctx context.Context) {
		result, err := s.handleRequest(ctx, frame)
		conn.Reply(frame.ID, result, err)
	})
}

func (s *agentRequestServer) handleRequest(ctx context.Context, frame *jsonrpc.Frame) (any, error) {
	switch namespace, _, _ := strings.Cut(frame.Method, "/"); {
	case frame.Method == wire.MethodRequestPermission:
		return permission.CancelledBallot, nil // The session is closed or has not started.
	case namespace == "fs":
		return s.workspace.HandleFS(ctx, frame.Method, frame.Params)
	case namespace == "terminal":
		return s.handleTerminalRequest(ctx, frame)
	}
	return nil, agent.NewMethodNotFoundError(frame.Method)
}

// handleTerminalRequest leaves no terminal behind for a session that the agent does not hold.
func (s *agentRequestServer) handleTerminalRequest(ctx context.Context, frame *jsonrpc.Frame) (any, error) {
	if !s.router.AcceptsSession(frame.SessionID) {
		return nil, session.NewNotFoundError(frame.SessionID)
	}
	result, err := s.terminals.Handle(ctx, frame.SessionID, frame.Method, frame.Params)
	if !s.router.AcceptsSession(frame.SessionID) { // The session was closed during the request.
		s.terminals.ReleaseSession(frame.SessionID)
	}
	return result, err
}
