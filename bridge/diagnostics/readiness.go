// Package diagnostics notifies a session's clients of failures that the agent
// does not report: MCP servers that are missing, images that the model does not
// get, an exceeded context window, and processes killed for lack of memory.
package diagnostics

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
)

// The codes of the notices of a ReadinessChecker.
const (
	NoticeMCPStarting  = "mcp_server_starting"
	NoticeMCPNotReady  = "mcp_server_not_ready"
	NoticeMCPFailed    = "mcp_server_failed"
	NoticeMCPIgnored   = "mcp_server_ignored"
	NoticeImageDropped = "image_dropped"
)

const (
	// mcpTimeout bounds the wait of a session's first turn for its MCP servers.
	mcpTimeout = 30 * time.Second
	// mcpNoticeDelay is the part of mcpTimeout that passes without a notice.
	mcpNoticeDelay = 2 * time.Second
	// inspectTimeout bounds an inspection beyond its wait, so that a busy agent cannot delay the prompt.
	inspectTimeout = 5 * time.Second
)

// ReadinessChecker inspects a session before a turn. It waits for MCP servers
// that are starting, and reports what the turn will lack.
type ReadinessChecker struct {
	inspector agent.Inspector
	log       *slog.Logger

	mu sync.Mutex
	// servers holds the result of the latest inspection of each session that the agent has.
	servers map[agent.Session][]agent.MCPServer
}

// NewReadinessChecker returns a checker that uses inspector.
func NewReadinessChecker(inspector agent.Inspector, log *slog.Logger) *ReadinessChecker {
	return &ReadinessChecker{inspector: inspector, log: log, servers: map[agent.Session][]agent.MCPServer{}}
}

// BuildHooks returns the hooks that run the checker.
func (c *ReadinessChecker) BuildHooks() turn.Hooks {
	return turn.Hooks{Before: turn.Step{IsNeeded: c.isCheckNeeded, Run: c.checkSession}}
}

// RemoveSession releases the state of a session that has left the agent.
func (c *ReadinessChecker) RemoveSession(session agent.Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.servers, session)
}

func (c *ReadinessChecker) getServers(session agent.Session) (servers []agent.MCPServer, wasInspected bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	servers, wasInspected = c.servers[session]
	return servers, wasInspected
}

// isCheckNeeded is false for the later text prompts of a session without MCP servers.
func (c *ReadinessChecker) isCheckNeeded(info turn.Info) bool {
	servers, wasInspected := c.getServers(info.Agent)
	return !wasInspected || len(servers) > 0 || slices.ContainsFunc(info.Prompt, isImage)
}

// checkSession never fails the turn: the agent can still work without a server or an image.
func (c *ReadinessChecker) checkSession(ctx context.Context, info turn.Info) error {
	hasImage := slices.ContainsFunc(info.Prompt, isImage)
	previous, wasInspected := c.getServers(info.Agent)
	inspection, err := c.waitForServers(ctx, info, wasInspected)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The turn has already ended, and the next turn repeats the check.
	}
	c.mu.Lock()
	c.servers[info.Agent] = inspection.MCPServers
	c.mu.Unlock()
	if err != nil {
		c.log.Warn("Cannot inspect the session in the agent", "session", info.SessionID, "error", err)
		return nil
	}

	for _, server := range inspection.MCPServers {
		if notice, ok := buildServerNotice(server); ok && !slices.Contains(previous, server) {
			info.Notify(notice)
		}
	}
	if hasImage && !inspection.AcceptsImages {
		info.Notify(wire.Notice{
			Level: wire.NoticeWarning, Source: wire.NoticeSourceModel, Code: NoticeImageDropped,
			Message: fmt.Sprintf("The image is not sent, because model %q is not known to accept images. If it does, "+
				"set model.generationConfig.modalities.image to true in spec.agent.settings (--agent-settings).", inspection.Model),
		})
	}
	return nil
}

// waitForServers inspects the session. Only a session's first turn waits for starting servers.
func (c *ReadinessChecker) waitForServers(ctx context.Context, info turn.Info, wasInspected bool) (agent.Inspection, error) {
	if wasInspected {
		return c.inspectSession(ctx, info.Agent, 0)
	}
	inspection, err := c.inspectSession(ctx, info.Agent, mcpNoticeDelay)
	var starting []string
	for _, server := range inspection.MCPServers {
		if server.State == agent.MCPStarting {
			starting = append(starting, fmt.Sprintf("%q", server.Name))
		}
	}
	if len(starting) == 0 {
		return inspection, err
	}
	info.Notify(wire.Notice{
		Level: wire.NoticeInfo, Source: wire.NoticeSourceMCP, Code: NoticeMCPStarting,
		Message: fmt.Sprintf("Waiting up to %v for MCP servers to start: %s.", mcpTimeout, strings.Join(starting, ", ")),
	})
	return c.inspectSession(ctx, info.Agent, mcpTimeout-mcpNoticeDelay)
}

func (c *ReadinessChecker) inspectSession(ctx context.Context, session agent.Session, wait time.Duration) (agent.Inspection, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+inspectTimeout)
	defer cancel()
	return c.inspector.InspectSession(ctx, session, wait)
}

func buildServerNotice(server agent.MCPServer) (notice wire.Notice, ok bool) {
	notice = wire.Notice{Level: wire.NoticeWarning, Source: wire.NoticeSourceMCP}
	switch server.State {
	case agent.MCPStarting:
		notice.Code, notice.Message = NoticeMCPNotReady, fmt.Sprintf("MCP server %q is still starting, so this turn runs without its tools.", server.Name)
	case agent.MCPFailed:
		notice.Code, notice.Message = NoticeMCPFailed, fmt.Sprintf("MCP server %q is unavailable: %s", server.Name, server.Reason)
	case agent.MCPIgnored:
		notice.Level, notice.Code, notice.Message = wire.NoticeInfo, NoticeMCPIgnored, fmt.Sprintf("MCP server %q is ignored: %s.", server.Name, server.Reason)
	case agent.MCPNotStarted, agent.MCPConnected:
	}
	return notice, notice.Code != ""
}

// isImage reports whether a content block is an image, or an embedded resource that is one.
func isImage(block jsontext.Value) bool {
	var members struct {
		Type     string `json:"type"`
		Resource struct {
			MimeType string `json:"mimeType"`
		} `json:"resource"`
	}
	// The search avoids decoding a large text block.
	return bytes.Contains(block, []byte(`"image`)) && wire.Unmarshal(block, &members) == nil &&
		(members.Type == "image" || strings.HasPrefix(members.Resource.MimeType, "image/"))
}
