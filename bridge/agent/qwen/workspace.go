package qwen

import (
	"context"
	"encoding/json/jsontext"
	"fmt"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// Qwen Code's extension methods for the workspace.
const (
	methodWorkspaceReport = "qwen/status/workspace/" // Followed by an agent.WorkspaceReport.
	methodRestartMCP      = "qwen/control/workspace/mcp/restart"
)

// The JSON-RPC error codes of methodRestartMCP.
const (
	rpcMCPServerNotFound = -32004
	rpcMCPRestartFailed  = -32099
)

// WorkspaceAdapter is the agent.WorkspaceAdapter and the agent.Inspector for Qwen Code. The zero value is usable.
type WorkspaceAdapter struct {
	// untrustedSettingsPath is the repository's settings file if the agent ignores it, and otherwise empty.
	untrustedSettingsPath string
	// secrets are redacted from the output of MCP servers.
	secrets []string
}

// GetLayout implements agent.WorkspaceAdapter.
func (WorkspaceAdapter) GetLayout() agent.Layout {
	return agent.Layout{
		ProjectDir: ".qwen", SettingsFile: "settings.json", SubagentDir: "agents", CredentialsFile: "oauth_creds.json",
		MemoryFiles: []string{"QWEN.md", "AGENTS.md"}, NotesHeading: "## Qwen Added Memories",
		MemoryFilesSetting:   agent.SettingKey{Section: "context", Name: "fileName"},
		DisabledToolsSetting: agent.SettingKey{Section: "tools", Name: "disabled"},
		DataDirVariables:     []string{"QWEN_RUNTIME_DIR"},
		Programs: []agent.Program{
			{Kind: "node_version", Name: "node", Hint: "Qwen Code needs Node.js 22.15 or later, unless it bundles a runtime"},
			{Kind: "cli_entry", Name: "qwen", Hint: "the default agent is Qwen Code", SkipsVersion: true},
			{Kind: "ripgrep", Name: "rg", Hint: "Qwen Code uses the copy in its optional native package, or else a slower search"},
		},
	}
}

// GetWorkspaceReport implements agent.WorkspaceAdapter.
func (a WorkspaceAdapter) GetWorkspaceReport(ctx context.Context, caller agent.Caller, name agent.WorkspaceReport, params any) (wire.Object, error) {
	var report wire.Object
	if err := callAndDecode(ctx, caller, methodWorkspaceReport+string(name), params, &report); err != nil {
		return nil, err
	}
	if name == agent.ReportMCP && report != nil {
		a.explainMCPReport(report)
	}
	if name == agent.ReportPreflight && report != nil {
		return report, a.correctMCPFinding(ctx, caller, report)
	}
	return report, nil
}

// RestartMCPServer implements agent.WorkspaceAdapter.
func (WorkspaceAdapter) RestartMCPServer(ctx context.Context, caller agent.Caller, serverName string, entryIndex *uint64) (*wire.MCPRestart, error) {
	params := map[string]any{"serverName": serverName}
	if entryIndex != nil {
		params["entryIndex"] = *entryIndex
	}
	var result wire.MCPRestart
	err := callAndDecode(ctx, caller, methodRestartMCP, params, &result)
	switch code := agent.GetRPCCode(err); {
	case err == nil:
		return &result, nil
	case code == rpcMCPServerNotFound:
		return nil, wire.Errorf(wire.CodeMCPServerNotFound, "there is no MCP server %.100q", serverName).With("serverName", serverName)
	case code == rpcMCPRestartFailed:
		return nil, wire.Errorf(wire.CodeMCPRestartFailed, "%v", err).With("serverName", serverName)
	}
	return nil, fmt.Errorf("restarting an MCP server: %w", err)
}

func callAndDecode(ctx context.Context, caller agent.Caller, method string, params, result any) (err error) {
	var text jsontext.Value
	if text, err = caller.Call(ctx, method, params); err != nil {
		return err
	}
	if err := wire.Unmarshal(text, result); err != nil {
		return wire.Errorf(wire.CodeAgentError, "cannot decode the agent's result of %s: %v", method, err)
	}
	return nil
}
