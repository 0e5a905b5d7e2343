package workspace

import (
	"context"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const maxToolNameBytes = 256

// ToggleTool enables or disables a tool in the workspace's settings. Any name is
// accepted, since an MCP server's tools are known only while it runs.
func (w *Workspace) ToggleTool(ctx context.Context, p *wire.ToggleToolParams) (*wire.ToolToggled, error) {
	result := &wire.ToolToggled{ToolName: strings.TrimSpace(p.ToolName), Enabled: *p.Enabled}
	if result.ToolName == "" || len(result.ToolName) > maxToolNameBytes {
		return nil, wire.Errorf(wire.CodeInvalidToolName, "a tool's name must have 1 to %d bytes", maxToolNameBytes)
	}
	key := w.layout.DisabledToolsSetting
	if err := w.project.settings.SetListMembership(key.Section, key.Name, result.ToolName, !result.Enabled); err != nil {
		return nil, err
	}
	w.publishEvent(ctx, wire.EventToolToggled, result)
	return result, nil
}

// ListSubagents lists the subagents that the agent can use.
func (w *Workspace) ListSubagents(ctx context.Context, _ *wire.None) (*wire.SubagentList, error) {
	agents, loadErrors := w.subagents.List(ctx)
	return &wire.SubagentList{WorkspaceRef: w.buildRef(), Agents: agents, Errors: loadErrors}, nil
}

// GetSubagent returns a subagent with its system prompt.
func (w *Workspace) GetSubagent(ctx context.Context, ref *wire.SubagentRef) (*wire.Subagent, error) {
	return w.subagents.Get(ctx, ref)
}

// CreateSubagent writes a new subagent.
func (w *Workspace) CreateSubagent(ctx context.Context, p *wire.CreateSubagentParams) (*wire.SubagentSaved, error) {
	agent, err := w.subagents.Create(ctx, p)
	if err != nil {
		return nil, err
	}
	w.publishSubagentChange(ctx, "created", agent)
	return &wire.SubagentSaved{OK: true, Agent: *agent}, nil
}

// UpdateSubagent changes a subagent, and keeps the rest of its file.
func (w *Workspace) UpdateSubagent(ctx context.Context, p *wire.UpdateSubagentParams) (*wire.SubagentSaved, error) {
	agent, changed, err := w.subagents.Update(ctx, p)
	if err != nil {
		return nil, err
	}
	if changed {
		w.publishSubagentChange(ctx, "updated", agent)
	}
	return &wire.SubagentSaved{OK: true, Agent: *agent, Changed: &changed}, nil
}

// DeleteSubagent deletes a subagent's file.
func (w *Workspace) DeleteSubagent(ctx context.Context, ref *wire.SubagentRef) (*wire.None, error) {
	agent, err := w.subagents.Delete(ctx, ref)
	if err != nil {
		return nil, err
	}
	w.publishSubagentChange(ctx, "deleted", agent)
	return &wire.None{}, nil
}

func (w *Workspace) publishSubagentChange(ctx context.Context, change string, agent *wire.Subagent) {
	w.publishEvent(ctx, wire.EventSubagentChanged, wire.SubagentChanged{Change: change, Name: agent.Name, Level: agent.Level})
}
