// Package terminal serves ACP's terminal/* methods: commands that an agent
// runs in the workspace, with bounded output.
//
// A terminal belongs to one session. Releasing a terminal kills its command's process tree.
package terminal

import (
	"context"
	"encoding/json/jsontext"
	"strconv"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	// MaxTerminals bounds the terminals that one session has not released.
	MaxTerminals = 32
	// DefaultOutputBytes is the default of outputByteLimit.
	DefaultOutputBytes = 1 << 20
	// MaxOutputBytes is the maximum of outputByteLimit.
	MaxOutputBytes = 8 << 20
)

// Manager holds the terminals of all sessions. It is safe for concurrent use.
type Manager struct {
	workspace string
	env       []string
	onExit    func()

	mu           sync.Mutex
	sessions     map[string]map[string]*terminal // By session, then by id; nil once closed.
	createdCount int
}

// New returns a Manager whose commands start in workspace, with env. It calls
// onExit when a command has exited, before CountRunning stops counting the command.
func New(workspace string, env []string, onExit func()) *Manager {
	return &Manager{workspace: workspace, env: env, onExit: onExit, sessions: map[string]map[string]*terminal{}}
}

// Handle answers one request of the agent. Its errors are *wire.Error.
func (m *Manager) Handle(ctx context.Context, sessionID, method string, params jsontext.Value) (any, error) {
	var request request
	if err := wire.Unmarshal(params, &request); err != nil {
		return nil, wire.Errorf(wire.CodeInvalidParams, "%s: %v", method, err)
	}
	var handle func(*terminal) (any, error)
	switch method {
	case "terminal/create":
		return m.createTerminal(sessionID, request)
	case "terminal/output":
		handle = func(t *terminal) (any, error) { return t.getSnapshot(), nil }
	case "terminal/wait_for_exit":
		handle = func(t *terminal) (any, error) { return t.waitForExit(ctx) }
	case "terminal/kill":
		handle = func(t *terminal) (any, error) { t.killCommand(); return struct{}{}, nil }
	case "terminal/release":
		handle = func(t *terminal) (any, error) {
			m.releaseTerminal(sessionID, request.TerminalID, t)
			return struct{}{}, nil
		}
	default:
		return nil, wire.Errorf(wire.CodeMethodNotFound, "unknown method %s", method)
	}

	m.mu.Lock()
	t := m.sessions[sessionID][request.TerminalID]
	m.mu.Unlock()
	if t == nil {
		return nil, wire.Errorf(wire.CodeTerminalNotFound, "this session has no terminal %q", request.TerminalID)
	}
	return handle(t)
}

// createTerminal starts the command without holding m.mu, which all sessions and /activity share.
func (m *Manager) createTerminal(sessionID string, request request) (any, error) {
	m.mu.Lock()
	err := m.checkCapacityLocked(sessionID)
	m.mu.Unlock()
	if err != nil {
		return nil, err
	}
	t, err := startTerminal(m.workspace, m.env, request)
	if err != nil {
		return nil, err
	}
	go t.collectOutput(m.onExit)
	id, err := m.registerTerminal(sessionID, t)
	if err != nil {
		t.killCommand()
		return nil, err
	}
	return map[string]string{"terminalId": id}, nil
}

func (m *Manager) checkCapacityLocked(sessionID string) error {
	if m.sessions == nil {
		return wire.Errorf(wire.CodeDaemonShutdown, "the daemon is stopping")
	}
	if len(m.sessions[sessionID]) >= MaxTerminals {
		return wire.Errorf(wire.CodeTerminalLimit, "a session may hold %d terminals: release one first", MaxTerminals)
	}
	return nil
}

func (m *Manager) registerTerminal(sessionID string, t *terminal) (terminalID string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkCapacityLocked(sessionID); err != nil {
		return "", err
	}
	m.createdCount++
	id := "term-" + strconv.Itoa(m.createdCount)
	if m.sessions[sessionID] == nil {
		m.sessions[sessionID] = map[string]*terminal{}
	}
	m.sessions[sessionID][id] = t
	return id, nil
}

func (m *Manager) releaseTerminal(sessionID, id string, t *terminal) {
	t.killCommand()
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.sessions[sessionID], id)
}

// CountRunning counts the commands that have not exited.
func (m *Manager) CountRunning() (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, terminals := range m.sessions {
		count += countRunning(terminals)
	}
	return count
}

// ListRunningCommands returns the command line of each of a session's terminals that has not exited.
func (m *Manager) ListRunningCommands(sessionID string) (commands []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.sessions[sessionID] {
		if t.getExitStatus() == nil {
			commands = append(commands, t.commandLine)
		}
	}
	return commands
}

func countRunning(terminals map[string]*terminal) (count int) {
	for _, t := range terminals {
		if t.getExitStatus() == nil {
			count++
		}
	}
	return count
}

// ReleaseSession kills a session's terminals.
func (m *Manager) ReleaseSession(sessionID string) {
	m.mu.Lock()
	terminals := m.sessions[sessionID]
	delete(m.sessions, sessionID)
	m.mu.Unlock()
	killAll(terminals)
}

// Close kills all terminals and rejects new ones.
func (m *Manager) Close() {
	m.mu.Lock()
	sessions := m.sessions
	m.sessions = nil
	m.mu.Unlock()
	for _, terminals := range sessions {
		killAll(terminals)
	}
}

func killAll(terminals map[string]*terminal) {
	for _, t := range terminals {
		t.killCommand()
	}
}
