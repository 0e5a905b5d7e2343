package daemon

import (
	"context"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/daemon/markdown"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
)

// bindOperations binds every row of the operation table.
func bindOperations(b *bridge.Bridge, d *discovery) *operation.Table {
	bindings := append(bindSessionOperations(b, d), bindWorkspaceOperations(b.Workspace())...)
	bindings = append(bindings, operation.Bind(wire.GetSetup, b.Setup.ReadOutput), operation.Bind(wire.GetUsage, b.Usage.GetReport))
	bindings = append(bindings, bindDevelopmentOperations(b)...)
	bindings = append(bindings, bindChangeOperations(b)...)
	bindings = append(bindings, bindSyncOperations(b.Sync)...)
	for i, binding := range bindings {
		if binding.QwenOnly {
			binding = binding.WithPrecondition(func(ctx context.Context) error { return requireAgentExtensions(ctx, b) })
		}
		bindings[i] = binding.WithErrorMapper(b.AddVolumeCause)
	}
	return operation.NewTable(bindings...)
}

// requireAgentExtensions rejects an operation that /capabilities does not advertise. If no
// agent has started, it allows the operation, because a login or a setting may fix the start.
func requireAgentExtensions(ctx context.Context, b *bridge.Bridge) error {
	if agentInfo, err := b.Agent.GetInfo(ctx); err == nil && !agentInfo.HasExtensions {
		return agent.ErrNoExtensions
	}
	return nil
}

func bindSessionOperations(b *bridge.Bridge, d *discovery) []operation.Binding {
	return []operation.Binding{
		operation.Bind(wire.GetHealth, d.getHealth),
		operation.Bind(wire.GetCapabilities, d.getCapabilities),
		operation.Bind(wire.GetIdentity, getIdentity),
		operation.Bind(wire.Authenticate, b.Agent.Authenticate),
		operation.Bind(wire.Logout, b.Agent.Logout),
		operation.Bind(wire.RenderMarkdown, markdown.Render),

		operation.Bind(wire.CreateSession, b.Sessions.Create),
		operation.BindStreaming(wire.LoadSession, b.Sessions.Load),
		operation.Bind(wire.ResumeSession, b.Sessions.Resume),
		operation.Bind(wire.ListSessions, b.Sessions.List),
		operation.Bind(wire.Heartbeat, b.Sessions.RecordHeartbeat),
		operation.Bind(wire.DetachSession, b.Sessions.Detach),
		operation.Bind(wire.CloseSession, b.Sessions.Close),
		operation.Bind(wire.DeleteSession, b.Sessions.Delete),
		operation.Bind(wire.DeleteSessions, b.Sessions.DeleteMany),

		operation.Bind(wire.Prompt, b.Turns.Submit),
		operation.Bind(wire.Cancel, b.Turns.Cancel),
		operation.Bind(wire.VoteInSession, b.Turns.Vote),
		operation.Bind(wire.Vote, b.Turns.Vote),

		operation.Bind(wire.SetModel, b.Settings.SetModel),
		operation.Bind(wire.SetApprovalMode, b.Settings.SetApprovalMode),
		operation.Bind(wire.SetConfigOption, b.Settings.SetConfigOption),
		operation.Bind(wire.UpdateMetadata, b.Sessions.UpdateMetadata),

		operation.Bind(wire.GetSessionStatus, b.Sessions.GetStatus),
		operation.Bind(wire.GetSessionContext, b.Agent.GetSessionContext),
		operation.Bind(wire.GetSupportedCommands, b.Agent.NewReportHandler(agent.ReportCommands)),
		operation.Bind(wire.GetSessionTasks, b.Agent.NewReportHandler(agent.ReportTasks)),
		operation.Bind(wire.GetSessionStats, b.Agent.NewReportHandler(agent.ReportStats)),
	}
}
