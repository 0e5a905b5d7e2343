package agent

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

const (
	// maxBackoffDoublings limits the restart delay to 32 times SupervisorOptions.Backoff.
	maxBackoffDoublings = 5
	// stableUptime is the uptime after which an agent's exit resets the back-off.
	stableUptime = 30 * time.Second
)

// ErrStopped is returned for any use of the agent after Supervisor.Stop.
var ErrStopped = wire.Errorf(wire.CodeDaemonShutdown, "the daemon is shutting down")

// SupervisorOptions configures a Supervisor.
type SupervisorOptions struct {
	Factory Factory
	Adapter Adapter
	Handler Handler
	// InitializeTimeout limits the wait for the response to initialize.
	InitializeTimeout time.Duration
	// ProbeTimeout is how long a probed agent may write no output before it is stopped. Zero disables probes.
	ProbeTimeout time.Duration
	// Backoff is the delay before the second consecutive restart. It doubles with each further restart.
	Backoff time.Duration
	Logger  *slog.Logger
}

// Supervisor starts the agent on demand. A process has exited, and
// Handler.HandleExit has returned, before the next process starts.
type Supervisor struct {
	options SupervisorOptions
	ctx     context.Context
	cancel  context.CancelFunc

	mu           sync.Mutex
	latest       *startAttempt
	status       Status
	failureCount int // Consecutive attempts that failed or exited before stableUptime.
}

// Status is the supervisor's record of the agent. Reading it sends no request.
type Status struct {
	// LastConn is the latest connection that completed initialize, alive or not, or nil.
	LastConn *Conn
	// Err is the error of the latest start attempt.
	Err        error
	StartCount int
}

// IsAlive reports whether an initialized agent is running.
func (s Status) IsAlive() bool { return s.LastConn != nil && s.LastConn.IsAlive() }

// startAttempt is one attempt to start the agent. Its other fields are set when done is closed.
type startAttempt struct {
	done       chan struct{}
	conn       *Conn // Also set if initialize failed.
	err        error
	finishedAt time.Time
}

// NewSupervisor starts the agent in the background.
func NewSupervisor(options SupervisorOptions) *Supervisor {
	s := &Supervisor{options: options}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.ensureAttempt()
	return s
}

// Connect returns the connection to a running agent, and starts the agent if
// necessary. During the back-off after a failed start it returns that error immediately.
func (s *Supervisor) Connect(ctx context.Context) (*Conn, error) {
	attempt := s.ensureAttempt()
	if attempt == nil {
		return nil, ErrStopped
	}
	if err := syncutil.WaitForClose(ctx, attempt.done); err != nil {
		return nil, err
	}
	if attempt.err != nil {
		return nil, attempt.err
	}
	return attempt.conn, nil
}

// Status returns the supervisor's record of the agent.
func (s *Supervisor) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Stop stops the agent permanently, and kills it when ctx is cancelled.
func (s *Supervisor) Stop(ctx context.Context) {
	s.mu.Lock()
	s.cancel()
	latest := s.latest
	s.mu.Unlock()
	<-latest.done
	if latest.conn != nil {
		latest.conn.stopAgent(ctx)
		<-latest.conn.done
	}
}

// ensureAttempt returns the current start attempt, after beginning a new attempt if one is due. It returns nil after Stop.
func (s *Supervisor) ensureAttempt() *startAttempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil
	}
	previous, delay := s.latest, time.Duration(0)
	if previous != nil {
		if previous.finishedAt.IsZero() || previous.err == nil && previous.conn.IsAlive() {
			return previous
		}
		age := time.Since(previous.finishedAt)
		if previous.err == nil && age > stableUptime {
			s.failureCount = 0
		}
		if s.failureCount > 0 {
			delay = s.options.Backoff<<min(s.failureCount-1, maxBackoffDoublings) - age
		}
		if previous.err != nil && delay > 0 {
			return previous
		}
		s.failureCount++
	}
	s.latest = &startAttempt{done: make(chan struct{})}
	go s.runAttempt(s.latest, previous, delay)
	return s.latest
}

func (s *Supervisor) runAttempt(attempt, previous *startAttempt, delay time.Duration) {
	if previous != nil && previous.conn != nil {
		previous.conn.terminateAgent()
		<-previous.conn.done
	}
	var conn *Conn
	var err error
	if syncutil.Sleep(s.ctx, delay) {
		conn, err = s.launchAgent()
	}
	if err != nil && s.ctx.Err() == nil {
		s.options.Logger.Error("The agent could not start", "error", err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		err = ErrStopped
	case err != nil:
		err = wire.Errorf(wire.CodeAgentUnavailable, "the agent could not start: %v", err)
	default:
		s.status.LastConn = conn
	}
	s.status.Err = err
	s.status.StartCount++
	attempt.conn, attempt.err, attempt.finishedAt = conn, err, time.Now()
	close(attempt.done)
}

func (s *Supervisor) launchAgent() (*Conn, error) {
	channel, err := s.options.Factory()
	if err != nil {
		return nil, err
	}
	conn := newConn(channel, s.options)
	go func() {
		if <-conn.done; s.ctx.Err() == nil {
			s.options.Logger.Error("The agent has exited", "error", conn.exitCause)
		}
	}()
	params := wire.InitializeParams{
		ProtocolVersion: wire.ProtocolVersion,
		ClientInfo:      &wire.Implementation{Name: "qwend", Version: version.Version},
	}
	capabilities := &params.ClientCapabilities
	capabilities.FS.ReadTextFile, capabilities.FS.WriteTextFile, capabilities.Terminal = true, true, true
	if meta := s.options.Adapter.BuildClientCapabilitiesMeta(); meta != nil {
		capabilities.Unknown = wire.Object{"_meta": wire.MustMarshal(meta)}
	}

	ctx, cancel := context.WithTimeout(s.ctx, s.options.InitializeTimeout)
	defer cancel()
	result, err := conn.Call(ctx, wire.MethodInitialize, params)
	if err == nil {
		err = wire.Unmarshal(result, &conn.Info)
	}
	if wire.HasCode(err, wire.CodeAgentTimeout) {
		err = fmt.Errorf("%w (%v, --initialize-timeout-ms)", err, s.options.InitializeTimeout)
	}
	if err != nil && !wire.HasCode(err, wire.CodeAgentDied) {
		conn.terminateAgent()
		err = wire.Errorf(wire.CodeAgentUnavailable, "%v; stopped it: %v", err, channel.Wait())
	}
	return conn, err
}
