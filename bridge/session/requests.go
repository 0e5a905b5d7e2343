package session

import (
	"context"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/binding"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/stall"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// requestHandler passes each request of the agent to the permission set, the turn queue, the turn's client or the workspace.
type requestHandler struct {
	lock        sync.Locker
	adapter     agent.Adapter
	journal     *journal.Journal
	binding     *binding.Binding
	turns       *turn.Queue
	permissions *permission.Set
	stalls      *stall.Detector
	tasks       *syncutil.TaskGroup
	// serveInWorkspace answers the requests that no client takes. It may block.
	serveInWorkspace func(context.Context, *jsonrpc.Frame) (any, error)
}

// HandleRequest implements agent.Receiver.
func (h *requestHandler) HandleRequest(conn *agent.Conn, frame *jsonrpc.Frame) {
	if frame.Method == wire.MethodRequestPermission {
		h.handlePermissionRequest(conn, frame)
		return
	}
	h.lock.Lock()
	defer h.lock.Unlock()
	if signal := h.adapter.ParseSignal(frame.Method, frame.Params); signal.Kind == agent.SignalTurnStart {
		isAccepted := h.binding.IsBoundLocked() && h.turns.StartAgentTurn(signal, false) == nil
		conn.Reply(frame.ID, h.adapter.BuildTurnStartReply(isAccepted), nil)
		return
	}
	serve := h.serveInWorkspace
	if forwarder := h.turns.FindForwarder(frame.Method); forwarder != nil && !h.adapter.IsPrivateMethod(frame.Method) {
		serve = func(ctx context.Context, frame *jsonrpc.Frame) (any, error) {
			return forwarder.Forward(ctx, frame.ParamsFor(h.journal.SessionID))
		}
	}
	endRequest := h.stalls.BeginRequest()
	h.tasks.Go(func(ctx context.Context) {
		result, err := serve(ctx, frame)
		conn.Reply(frame.ID, result, err)
		h.lock.Lock()
		defer h.lock.Unlock()
		endRequest()
	})
}

func (h *requestHandler) handlePermissionRequest(conn *agent.Conn, frame *jsonrpc.Frame) {
	requestID := frame.ID
	var params wire.PermissionRequest
	if err := wire.Unmarshal(frame.ParamsFor(h.journal.SessionID), &params); err != nil {
		conn.Reply(requestID, nil, wire.Errorf(wire.CodeInvalidParams, "malformed permission request: %v", err))
		return
	}
	params.Questions = nil
	if questions := h.adapter.ParseQuestions(params.ToolCall); len(questions) > 0 && wire.Unmarshal(wire.MustMarshal(questions), &params.Questions) != nil {
		params.Questions = nil // Malformed questions leave an ordinary permission request.
	}

	h.lock.Lock()
	defer h.lock.Unlock()
	prompt := h.turns.DescribeRunningPrompt()
	if prompt.IsEnding || !h.binding.IsBoundLocked() {
		conn.Reply(requestID, permission.CancelledBallot, nil) // The agent sent the request before it received the cancel or the close.
		return
	}
	endRequest := h.stalls.BeginRequest()
	h.permissions.Add(params, h.turns.CurrentPromptID(), prompt.Sender, func(ballot wire.Ballot) {
		endRequest()
		conn.Reply(requestID, ballot, nil)
	})
}
