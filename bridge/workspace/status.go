package workspace

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

const (
	statusTimeout = 30 * time.Second
	// restartTimeout allows for a server's command, such as npx, to download the server.
	restartTimeout = 5 * time.Minute
)

// GetMCP lists the MCP servers, each with the reason if it is not connected, and their budget.
func (w *Workspace) GetMCP(ctx context.Context, _ *wire.None) (*wire.Object, error) {
	return w.getReport(ctx, agent.ReportMCP, wire.None{})
}

// GetMCPTools lists an MCP server's tools.
func (w *Workspace) GetMCPTools(ctx context.Context, ref *wire.MCPServerRef) (*wire.Object, error) {
	return w.getReport(ctx, agent.ReportMCPTools, ref)
}

// GetTools lists the agent's tools.
func (w *Workspace) GetTools(ctx context.Context, _ *wire.None) (*wire.Object, error) {
	return w.getReport(ctx, agent.ReportTools, wire.None{})
}

// GetSkills lists the agent's skills.
func (w *Workspace) GetSkills(ctx context.Context, _ *wire.None) (*wire.Object, error) {
	return w.getReport(ctx, agent.ReportSkills, wire.None{})
}

// GetProviders lists the model providers.
func (w *Workspace) GetProviders(ctx context.Context, _ *wire.None) (*wire.Object, error) {
	report, err := w.getReport(ctx, agent.ReportProviders, wire.None{})
	if mode := cmp.Or(w.ReadPersistedApprovalMode(), w.opts.ApprovalMode); err == nil && mode != "" {
		(*report)["approvalMode"] = wire.MustMarshal(mode)
	}
	return report, err
}

// getReport returns one of the agent's reports, with the members that every report has.
func (w *Workspace) getReport(ctx context.Context, name agent.WorkspaceReport, params any) (*wire.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	members, err := w.opts.Adapter.GetWorkspaceReport(ctx, w.opts.Agent, name, params)
	if err != nil {
		return nil, err
	}
	report := wire.Object{}
	maps.Copy(report, members)
	report["workspaceCwd"], report["acpChannelLive"] = wire.MustMarshal(w.opts.Dir), wire.MustMarshal(true)
	return &report, nil
}

// RestartMCP restarts an MCP server. It ignores the cancellation of ctx, so that every session gets the outcome.
func (w *Workspace) RestartMCP(ctx context.Context, p *wire.RestartMCPParams) (*wire.MCPRestart, error) {
	var entryIndex *uint64
	if p.EntryIndex != "" && p.EntryIndex != "*" {
		index, err := strconv.ParseUint(p.EntryIndex, 10, 31)
		if err != nil {
			return nil, wire.Errorf(wire.CodeInvalidEntryIndex, `entryIndex must be a non-negative integer or "*"`).With("field", "entryIndex")
		}
		entryIndex = &index
	}
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restartTimeout)
	defer cancel()
	result, err := w.opts.Adapter.RestartMCPServer(callCtx, w.opts.Agent, p.ServerName, entryIndex)
	if err != nil {
		return nil, err
	}
	outcomes := result.Entries
	if outcomes == nil {
		outcomes = []wire.MCPRestartOutcome{result.MCPRestartOutcome}
	}
	for _, outcome := range outcomes {
		kind := wire.EventMCPRestartRefused
		if outcome.Restarted != nil && *outcome.Restarted {
			kind = wire.EventMCPRestarted
		}
		w.publishEvent(ctx, kind, wire.MCPRestartNotice{
			ServerName: p.ServerName, EntryIndex: outcome.EntryIndex, DurationMs: outcome.DurationMs, Reason: outcome.Reason,
		})
	}
	return result, nil
}
