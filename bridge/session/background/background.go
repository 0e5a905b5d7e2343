// Package background tracks the commands that an agent keeps running for a
// session after a turn has ended. They keep the session loaded and the workspace awake.
package background

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// pollInterval is the delay between queries. The agent sends no notification when a command exits.
const pollInterval = 2 * time.Second

// NoticeCommandsEnded is the code of the notice that ReportEnded logs.
const NoticeCommandsEnded = "background_commands_ended"

// ReportEnded logs a notice that cause, a sentence without its period, has ended commands, if there are any.
func ReportEnded(log *journal.Journal, commands []string, cause string) {
	if len(commands) == 0 {
		return
	}
	quoted := make([]string, len(commands))
	for i, command := range commands {
		quoted[i] = fmt.Sprintf("%.200q", command)
	}
	log.AppendNotice("", wire.Notice{
		Level: wire.NoticeWarning, Source: wire.NoticeSourceWorkspace, Code: NoticeCommandsEnded,
		Message: cause + ", which ended these commands: " + strings.Join(quoted, ", ") + ". They are not restarted.",
	})
}

// Config holds the dependencies of a Monitor.
type Config struct {
	// List returns a description of each running command.
	List func(context.Context, agent.Session) ([]string, error)
	// OnActivity is called before each repeated query.
	OnActivity  func()
	CallTimeout time.Duration
	Tasks       *syncutil.TaskGroup
}

// Monitor polls the agent for a session's background commands. Its methods may be called concurrently.
type Monitor struct {
	config Config

	mu           sync.Mutex
	hasToolCalls bool // Since the last query was scheduled.
	target       agent.Session
	generation   int // Incremented to invalidate a query in progress.
	isPolling    bool
	commands     []string
}

// NewMonitor returns a Monitor with no commands.
func NewMonitor(config Config) *Monitor { return &Monitor{config: config} }

// RecordToolCall notes that the current turn may have started a command.
func (m *Monitor) RecordToolCall() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hasToolCalls = true
}

// HandleTurnEnd starts to poll target if the turn called a tool.
func (m *Monitor) HandleTurnEnd(target agent.Session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.hasToolCalls {
		return
	}
	m.hasToolCalls, m.target = false, target
	m.generation++
	if !m.isPolling {
		m.isPolling = true
		m.config.Tasks.Go(m.pollCommands)
	}
}

// Refresh queries target now, if a command may be running there, so that Reset returns a current list.
func (m *Monitor) Refresh(ctx context.Context, target agent.Session) {
	m.mu.Lock()
	if m.hasToolCalls {
		m.target = target
	}
	target = m.target
	m.mu.Unlock()
	if target == (agent.Session{}) {
		return
	}
	if commands, err := m.config.List(ctx, target); err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.commands = commands
		m.generation++
	}
}

// Reset stops polling after the session has left the agent, and returns the commands that were running.
func (m *Monitor) Reset() (commands []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	commands = m.commands
	m.hasToolCalls, m.target, m.commands = false, agent.Session{}, nil
	m.generation++
	return commands
}

// Count returns the number of running commands. It is at least 1 until the agent has reported that none is running.
func (m *Monitor) Count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.target == (agent.Session{}) {
		return 0
	}
	return max(1, len(m.commands))
}

func (m *Monitor) pollCommands(ctx context.Context) {
	for m.queryCommands(ctx) && syncutil.Sleep(ctx, pollInterval) {
		m.config.OnActivity()
	}
}

// queryCommands updates the list of commands, and reports whether to query again.
func (m *Monitor) queryCommands(ctx context.Context) bool {
	m.mu.Lock()
	target, generation := m.target, m.generation
	m.mu.Unlock()
	var commands []string
	var err error
	if target != (agent.Session{}) {
		ctx, cancel := agent.WithCallTimeout(ctx, m.config.CallTimeout)
		defer cancel()
		commands, err = m.config.List(ctx, target)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	// After any error other than a timeout, the agent is assumed to run no command.
	if generation == m.generation && !wire.HasCode(err, wire.CodeAgentTimeout) {
		if m.commands = commands; len(commands) == 0 {
			m.target = agent.Session{}
		}
	}
	m.isPolling = m.target != (agent.Session{})
	return m.isPolling
}
