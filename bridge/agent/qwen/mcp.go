package qwen

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// methodInspectSession is added by preload/mcp.mjs. Its namespace keeps clients from calling it.
const methodInspectSession = "qwen/qwend/session/inspect"

// maxStderrBytes bounds the excerpt of a server's stderr in a reason.
const maxStderrBytes = 1000

const untrustedReason = "the repository declares it and is not trusted; set spec.agent.trustRepository (--trust-repository), " +
	"or declare the server in spec.agent.settings (--agent-settings)"

// mcpServerCell is an element of "servers" in Qwen Code's MCP report.
type mcpServerCell struct {
	wire.Cell
	Name          string `json:"name"`
	MCPStatus     string `json:"mcpStatus,omitzero"`
	Disabled      bool   `json:"disabled"`
	ApprovalState string `json:"approvalState,omitzero"`
	// Attempt is added by preload/mcp.mjs, and is not passed on to clients.
	Attempt *mcpAttempt `json:"qwendAttempt,omitzero"`
	Unknown wire.Object `json:",embed"`
}

// mcpAttempt is the type Attempt of preload/mcp.mjs.
type mcpAttempt struct {
	State   string `json:"state"`
	Error   string `json:"error"`
	Stderr  string `json:"stderr"`
	Command string `json:"command"`
}

// InspectSession implements agent.Inspector.
func (a WorkspaceAdapter) InspectSession(ctx context.Context, session agent.Session, mcpTimeout time.Duration) (agent.Inspection, error) {
	var result struct {
		Model         string          `json:"model"`
		AcceptsImages bool            `json:"acceptsImages"`
		IsMCPReady    bool            `json:"isMcpReady"`
		Servers       []mcpServerCell `json:"servers"`
	}
	params := session.BuildParams(map[string]any{"waitMs": mcpTimeout.Milliseconds()})
	if err := callAndDecode(ctx, session.Conn, methodInspectSession, params, &result); err != nil {
		return agent.Inspection{}, err
	}
	inspection := agent.Inspection{Model: result.Model, AcceptsImages: result.AcceptsImages}
	for _, cell := range a.appendIgnoredServers(result.Servers) {
		server := a.classifyServer(cell)
		if server.State == agent.MCPNotStarted && !cell.Disabled && !result.IsMCPReady {
			server.State = agent.MCPStarting // Discovery has not reached this server yet.
		}
		inspection.MCPServers = append(inspection.MCPServers, server)
	}
	return inspection, nil
}

// explainMCPReport adds each server's reason to report. Qwen Code gives the
// status "error" and no reason to any server that is not connected.
func (a WorkspaceAdapter) explainMCPReport(report wire.Object) {
	var cells []mcpServerCell
	if wire.Unmarshal(report["servers"], &cells) != nil {
		return
	}
	cells = a.appendIgnoredServers(cells)
	var states []agent.MCPState
	for i := range cells {
		cell := &cells[i]
		server := a.classifyServer(*cell)
		states, cell.Attempt = append(states, server.State), nil
		switch {
		case server.State == agent.MCPFailed:
			cell.Status, cell.Error = wire.CellError, server.Reason
		case server.State == agent.MCPIgnored:
			cell.Status, cell.Hint = wire.CellWarning, "ignored: "+server.Reason
		case server.State == agent.MCPStarting:
			cell.Status, cell.Hint = wire.CellNotStarted, "the server is starting"
		case server.State == agent.MCPNotStarted && !cell.Disabled:
			cell.Status, cell.Hint = wire.CellNotStarted, "the server starts with the next session"
		}
	}
	report["servers"] = wire.MustMarshal(cells)

	// The agent reports only on a discovery of its own, which would start each server twice.
	if string(report["discoveryState"]) != `"not_started"` {
		return
	}
	if slices.Contains(states, agent.MCPStarting) {
		report["discoveryState"] = wire.MustMarshal("in_progress")
	} else if len(states) == 0 || slices.Contains(states, agent.MCPConnected) || slices.Contains(states, agent.MCPFailed) {
		report["discoveryState"] = wire.MustMarshal("completed")
	}
}

// appendIgnoredServers adds the servers in an untrusted repository's settings, which the agent never reads.
func (a WorkspaceAdapter) appendIgnoredServers(cells []mcpServerCell) []mcpServerCell {
	var settings struct {
		Servers wire.Object `json:"mcpServers"`
	}
	if text, err := readSmallFile(a.untrustedSettingsPath); err != nil || parseSettings(text, &settings) != nil {
		return cells
	}
	for _, cell := range cells {
		delete(settings.Servers, cell.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Servers)) {
		cells = append(cells, mcpServerCell{Kind: "mcp_server", Name: name, MCPStatus: "disconnected", ApprovalState: "pending"})
	}
	return cells
}

func (a WorkspaceAdapter) classifyServer(cell mcpServerCell) agent.MCPServer {
	server := agent.MCPServer{Name: cell.Name}
	switch {
	case cell.Disabled:
	case cell.ApprovalState != "":
		server.State, server.Reason = agent.MCPIgnored, untrustedReason
	case cell.ErrorKind == "budget_exhausted":
		server.State, server.Reason = agent.MCPFailed, "the limit of --mcp-client-budget is reached"
	case cell.MCPStatus == "connecting", cell.Attempt != nil && cell.Attempt.State == "starting":
		server.State = agent.MCPStarting
	case cell.MCPStatus == "connected":
		server.State = agent.MCPConnected
	case cell.Attempt != nil:
		server.State, server.Reason = agent.MCPFailed, cell.Attempt.describeFailure(a.secrets)
	}
	return server
}

// describeFailure returns the reason why a server is not connected after this attempt.
func (t *mcpAttempt) describeFailure(secrets []string) string {
	reason := redact.Text(t.Error, secrets...)
	switch {
	case t.State == "abandoned":
		reason = "it did not finish starting in time; raise the server's discoveryTimeoutMs"
	case t.State == "connected":
		reason = "the connection was lost"
	case t.Command != "" && strings.Contains(t.Error, "ENOENT"):
		reason = "its command " + t.Command + " was not found"
	}
	if stderr := strings.TrimSpace(redact.Text(t.Stderr, secrets...)); stderr != "" {
		reason += "; stderr: " + strings.ToValidUTF8(stderr[max(0, len(stderr)-maxStderrBytes):], "")
	}
	return reason
}
