package agent

import (
	"context"
	"time"
)

// Inspector is implemented by an adapter that can detect what a session lacks before a turn starts.
type Inspector interface {
	// InspectSession waits up to mcpTimeout for the session's MCP servers to start, and then reports its state.
	InspectSession(ctx context.Context, session Session, mcpTimeout time.Duration) (Inspection, error)
}

// Inspection is the state of a session in the agent.
type Inspection struct {
	Model string
	// AcceptsImages is false if the agent replaces an image with a placeholder text.
	AcceptsImages bool
	MCPServers    []MCPServer
}

// MCPServer is the state of one MCP server.
type MCPServer struct {
	Name  string
	State MCPState
	// Reason explains the states MCPFailed and MCPIgnored.
	Reason string
}

// MCPState is the state of an MCP server.
type MCPState int

// The states of an MCP server.
const (
	// MCPNotStarted means that no session has needed the server yet, or that it is disabled.
	MCPNotStarted MCPState = iota
	MCPStarting
	MCPConnected
	MCPFailed
	// MCPIgnored means that an untrusted repository declares the server.
	MCPIgnored
)
