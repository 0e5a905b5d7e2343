package diagnostics

import (
	"context"
	"fmt"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
)

// NoticeOutOfMemory is the code of the notices of an OOMMonitor.
const NoticeOutOfMemory = "out_of_memory"

const (
	oomPollInterval = time.Second
	// minCheckedTurnDuration is the duration from which a successful turn reads the counter at its end.
	// A shorter turn cannot have started a command and exhausted the memory with it.
	minCheckedTurnDuration = 10 * time.Millisecond
	// containerKillRetention is how long a container's kill is reported at the start of a session's next turn.
	containerKillRetention = time.Hour

	memoryAdvice = "Raise spec.agent.resources.limits.memory."
)

// OOMMonitor reports that the kernel has killed a process of the container, or
// an earlier instance of the whole container, for lack of memory.
type OOMMonitor struct {
	readKillCount func() uint64

	mu            sync.Mutex
	killCount     uint64
	lastKill      time.Time
	containerKill time.Time
	turns         map[string]runningTurn // By session id.
	// notifiedSessions holds the sessions whose turns have reported containerKill.
	notifiedSessions map[string]bool
}

type runningTurn struct {
	promptID    string
	startTime   time.Time
	notify      func(wire.Notice)
	hasSeenKill bool
}

// NewOOMMonitor returns a monitor of the counter that readKillCount reads, which must not block.
func NewOOMMonitor(readKillCount func() uint64) *OOMMonitor {
	return &OOMMonitor{readKillCount: readKillCount, killCount: readKillCount(), turns: map[string]runningTurn{}}
}

// LastKill returns when the monitor last saw the counter rise, or the zero time.
func (m *OOMMonitor) LastKill() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastKill
}

// PollCounter reports each kill until ctx ends: to the running turns or, if there is none, to publishToAll.
func (m *OOMMonitor) PollCounter(ctx context.Context, publishToAll func(wire.Notice)) {
	for ticks := time.Tick(oomPollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if hasRisen, turnCount := m.checkCounter(); hasRisen && turnCount == 0 {
			publishToAll(processKillNotice)
		}
	}
}

// RecordContainerKill reports that the kernel killed the previous instance of the container at killTime.
func (m *OOMMonitor) RecordContainerKill(killTime time.Time, publishToAll func(wire.Notice)) {
	m.mu.Lock()
	m.containerKill, m.notifiedSessions = killTime, map[string]bool{}
	m.mu.Unlock()
	// Most sessions are not loaded yet, and get the notice with their next turn.
	publishToAll(buildContainerKillNotice(killTime))
}

// BuildHooks returns the hooks that attribute kills to turns.
func (m *OOMMonitor) BuildHooks() turn.Hooks {
	return turn.Hooks{OnStart: m.startTurn, OnEnd: m.endTurn}
}

func (m *OOMMonitor) startTurn(info turn.Info) {
	m.mu.Lock()
	now, killTime := time.Now(), m.containerKill
	m.turns[info.SessionID] = runningTurn{promptID: info.PromptID, startTime: now, notify: info.Notify}
	needsNotice := now.Sub(killTime) < containerKillRetention && !m.notifiedSessions[info.SessionID]
	if needsNotice {
		m.notifiedSessions[info.SessionID] = true
	}
	m.mu.Unlock()
	if needsNotice {
		info.Notify(buildContainerKillNotice(killTime))
	}
}

// getStartTime returns the start of the session's running turn, or the zero time.
func (m *OOMMonitor) getStartTime(sessionID string) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.turns[sessionID].startTime
}

func (m *OOMMonitor) endTurn(info turn.Info, end *wire.TurnEnd) {
	if end.Code != "" || time.Since(m.getStartTime(info.SessionID)) >= minCheckedTurnDuration {
		m.checkCounter() // A turn often ends before the next poll.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	running, wasStarted := m.turns[info.SessionID]
	if !wasStarted || running.promptID != info.PromptID {
		// The agent can be killed while it starts, before OnStart.
		running.hasSeenKill = time.Since(m.lastKill) < 2*oomPollInterval
	} else {
		delete(m.turns, info.SessionID)
	}
	if running.hasSeenKill && (end.Code == wire.CodeAgentDied || end.Code == wire.CodeAgentUnavailable) {
		end.Message = fmt.Sprintf("The workspace ran out of memory. %s (%s)", memoryAdvice, end.Message)
	}
}

// checkCounter notifies the running turns if the counter has risen since the previous call.
func (m *OOMMonitor) checkCounter() (hasRisen bool, turnCount int) {
	count := m.readKillCount()
	m.mu.Lock()
	defer m.mu.Unlock()
	if count <= m.killCount {
		return false, len(m.turns)
	}
	m.killCount, m.lastKill = count, time.Now()
	for sessionID, running := range m.turns {
		running.notify(processKillNotice)
		running.hasSeenKill = true
		m.turns[sessionID] = running
	}
	return true, len(m.turns)
}

var processKillNotice = wire.Notice{
	Level: wire.NoticeError, Source: wire.NoticeSourceMemory, Code: NoticeOutOfMemory,
	Message: "The kernel killed a process in the workspace, because it ran out of memory. " + memoryAdvice,
}

func buildContainerKillNotice(killTime time.Time) wire.Notice {
	notice := processKillNotice
	notice.Message = fmt.Sprintf("The workspace ran out of memory at %s, and the kernel killed its container, which ended all turns and commands. %s",
		killTime.UTC().Format(time.RFC3339), memoryAdvice)
	return notice
}
