package session

import (
	"context"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/binding"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/modelcontext"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
)

// outbound carries the turn queue's messages to the agent. It implements turn.Agent.
type outbound struct {
	binding      *binding.Binding
	permissions  *permission.Set
	modelContext *modelcontext.Keeper
}

func (o outbound) GetSession() (agent.Session, bool) {
	target, isReady := o.binding.GetSessionLocked()
	return target, isReady && !o.modelContext.IsPreambleNeeded()
}

func (o outbound) BuildPreamble(ctx context.Context, info turn.Info) (turn.Preamble, error) {
	return o.modelContext.BuildPreamble(ctx, info)
}

func (o outbound) Connect(ctx context.Context) (agent.Session, error) { return o.binding.Connect(ctx) }

func (o outbound) SendPrompt(target agent.Session, request agent.Request, callback agent.Callback) (func(), error) {
	return target.Conn.SendRequest(request, callback)
}

func (o outbound) Cancel() {
	if target, _ := o.GetSession(); target.Conn != nil {
		target.SendCancel()
	}
	o.permissions.CancelAll()
}

func (o outbound) ProbeLiveness() {
	if target, _ := o.GetSession(); target.Conn != nil {
		target.Conn.ProbeLiveness()
	}
}
