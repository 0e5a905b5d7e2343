package qwen

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// correctMCPFinding derives the finding mcp_discovery of preflight from the servers' states.
// Qwen Code reports "ok" even if every server has failed.
func (a WorkspaceAdapter) correctMCPFinding(ctx context.Context, caller agent.Caller, preflight wire.Object) error {
	var findings []wire.Finding
	_ = wire.Unmarshal(preflight["cells"], &findings) // The caller reports malformed cells.
	index := slices.IndexFunc(findings, func(finding wire.Finding) bool { return finding.Kind == "mcp_discovery" })
	if index < 0 {
		return nil
	}
	report, err := a.GetWorkspaceReport(ctx, caller, agent.ReportMCP, wire.None{})
	if err != nil {
		return err
	}
	var servers []mcpServerCell
	_ = wire.Unmarshal(report["servers"], &servers) // A report without servers has no failure.
	var failures []string
	for _, server := range servers {
		if server.Status == wire.CellError {
			failures = append(failures, fmt.Sprintf("MCP server %q is unavailable: %s", server.Name, server.Error))
		}
	}
	if len(failures) > 0 {
		findings[index].Status, findings[index].Error = wire.CellError, strings.Join(failures, "\n")
		preflight["cells"] = wire.MustMarshal(findings)
	}
	return nil
}
