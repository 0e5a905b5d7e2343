// Package agent is the ACP client of the agent process. Conn is the JSON-RPC
// connection to one process, Supervisor restarts the process, Router delivers
// its messages to sessions, and Adapter hides one agent's extensions to ACP.
package agent

import (
	"context"
	"io"
)

// Channel is a running agent: Write writes to its stdin and Read reads its stdout.
// Read returns an error soon after the agent has exited, even if a child
// process still holds the pipe open.
type Channel interface {
	io.ReadWriter

	// Stop signals the agent to exit, and kills it when ctx is cancelled. It returns
	// after the agent and all its descendants have exited. It may be called
	// more than once, and concurrently with the other methods.
	Stop(ctx context.Context)

	// Wait blocks until the agent has exited, and returns an error that
	// contains the exit status or signal and the last lines of stderr.
	Wait() error
}

// Factory starts an agent process.
type Factory func() (Channel, error)
