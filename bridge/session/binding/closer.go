package binding

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// closeTimeout limits the wait for the agent to close a session.
const closeTimeout = 10 * time.Second

// Closer closes sessions in the agent. It outlives each Binding, so that a
// session that is loaded again is not restored before its previous close has finished.
type Closer struct {
	tasks     *syncutil.TaskGroup
	onRelease func(agent.Session)
	logger    *slog.Logger

	mu           sync.Mutex
	latestCloses map[string]chan struct{} // By the daemon's session id. Each is closed when that close has finished.
}

// NewCloser returns a Closer that calls onRelease, which may block, for each session that it closes.
func NewCloser(tasks *syncutil.TaskGroup, onRelease func(agent.Session), logger *slog.Logger) *Closer {
	return &Closer{tasks: tasks, onRelease: onRelease, logger: logger, latestCloses: map[string]chan struct{}{}}
}

// startClose closes session in the background, after any earlier close of sessionID.
func (c *Closer) startClose(sessionID string, session agent.Session) <-chan struct{} {
	done := make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.latestCloses[sessionID]
	c.latestCloses[sessionID] = done
	c.tasks.Go(func(ctx context.Context) {
		defer close(done)
		_ = syncutil.WaitForClose(ctx, previous) // It fails only at shutdown.
		c.closeSession(ctx, sessionID, session)

		c.mu.Lock()
		defer c.mu.Unlock()
		if c.latestCloses[sessionID] == done {
			delete(c.latestCloses, sessionID)
		}
	})
	return done
}

func (c *Closer) closeSession(ctx context.Context, sessionID string, session agent.Session) {
	c.onRelease(session)
	if !session.Conn.IsAlive() {
		return
	}
	callCtx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	if err := session.Conn.Adapter.CloseSession(callCtx, session); err != nil && session.Conn.IsAlive() && ctx.Err() == nil {
		c.logger.Warn("The agent did not close the session", "session", sessionID, "error", err)
	}
}

// waitForClose waits until the agent has closed the session sessionID, if a close is in progress.
func (c *Closer) waitForClose(ctx context.Context, sessionID string) error {
	c.mu.Lock()
	done := c.latestCloses[sessionID]
	c.mu.Unlock()
	return syncutil.WaitForClose(ctx, done)
}
