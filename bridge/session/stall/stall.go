// Package stall detects a running turn in which the agent produces no output.
package stall

import (
	"context"
	"maps"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// Config holds the dependencies and limits of a Detector. Its callbacks run with Lock held.
type Config struct {
	// Lock guards the Detector. Timer callbacks acquire it.
	Lock    sync.Locker
	Journal *journal.Journal
	Tasks   *syncutil.TaskGroup

	// Probe is called after each ProbeInterval without output. Zero disables it.
	ProbeInterval time.Duration
	Probe         func()
	// FailTurn is called after IdleTimeout with no output, no running tool and no pending request. Zero disables it.
	IdleTimeout time.Duration
	FailTurn    func(promptID string, cause error)
}

// Detector watches a session's running turns. Every method requires Config.Lock.
type Detector struct {
	config Config

	promptIDs    map[string]struct{} // A prompt's turn and a turn of the agent can run at once.
	lastProgress time.Time
	requestCount int
	generation   int // Incremented when requestCount is reset.
	probeTimer   syncutil.GuardedTimer
	idleTimer    syncutil.GuardedTimer
}

// NewDetector returns a Detector with no running turn.
func NewDetector(config Config) *Detector {
	return &Detector{config: config, promptIDs: map[string]struct{}{}}
}

// StartTurn starts to watch a turn that the agent is running.
func (d *Detector) StartTurn(promptID string) {
	d.promptIDs[promptID] = struct{}{}
	d.RecordProgress()
	d.probeTimer.Start(d.config.Lock, d.config.ProbeInterval, d.probeIfSilent)
	d.idleTimer.Start(d.config.Lock, d.config.IdleTimeout, d.checkIdleTime)
}

// EndTurn stops watching a turn.
func (d *Detector) EndTurn(promptID string) {
	if delete(d.promptIDs, promptID); len(d.promptIDs) == 0 {
		d.requestCount, d.generation = 0, d.generation+1
		d.probeTimer.Stop()
		d.idleTimer.Stop()
	}
}

// RecordProgress records output from the agent. The timers check the time when they fire, so that output resets no timer.
func (d *Detector) RecordProgress() { d.lastProgress = time.Now() }

// BeginRequest counts a request of the agent as pending until endRequest is called, with the lock held, or no turn is
// running. A request that outlives its turn, such as the wait for a background terminal, does not keep a later turn alive.
func (d *Detector) BeginRequest() (endRequest func()) {
	d.requestCount++
	generation := d.generation
	return func() {
		if generation == d.generation {
			d.requestCount--
			d.RecordProgress()
		}
	}
}

func (d *Detector) probeIfSilent() {
	delay := d.config.ProbeInterval - time.Since(d.lastProgress)
	if delay <= 0 {
		delay = d.config.ProbeInterval
		d.config.Probe()
	}
	d.probeTimer.Start(d.config.Lock, delay, d.probeIfSilent)
}

func (d *Detector) checkIdleTime() {
	delay := d.config.IdleTimeout - time.Since(d.lastProgress)
	if delay <= 0 {
		delay = d.config.IdleTimeout
		if d.requestCount == 0 {
			d.startToolCallCheck()
		}
	}
	d.idleTimer.Start(d.config.Lock, delay, d.checkIdleTime)
}

// startToolCallCheck fails the running turns unless the log shows a running tool.
// Reading the log here avoids decoding tool calls on the per-event path.
func (d *Detector) startToolCallCheck() {
	log, lastProgress := d.config.Journal, d.lastProgress
	promptIDs, headID := maps.Clone(d.promptIDs), log.Head().LastEventID
	d.config.Tasks.Go(func(ctx context.Context) {
		if hasRunningTool(ctx, log, promptIDs, headID) {
			return
		}
		d.config.Lock.Lock()
		defer d.config.Lock.Unlock()
		if !d.lastProgress.Equal(lastProgress) || d.requestCount > 0 {
			return
		}
		for promptID := range promptIDs {
			d.config.FailTurn(promptID, wire.Errorf(wire.CodeTurnIdleTimeout,
				"the turn had no output, no running tool and no pending request for %v (--turn-idle-timeout, spec.sessions.turnIdleTimeout)", d.config.IdleTimeout))
		}
	})
}

// hasRunningTool reports whether the turns promptIDs have a tool call that has neither completed nor failed.
func hasRunningTool(ctx context.Context, log *journal.Journal, promptIDs map[string]struct{}, headID uint64) bool {
	startID := headID
	for promptID := range promptIDs {
		if entry, found := log.State.FindTurn(promptID); found {
			startID = min(startID, entry.PrecedingEventID)
		}
	}
	runningCalls := map[string]struct{}{}
	// If the log cannot be read, no tool is known to be running.
	_, _ = log.VisitEvents(ctx, startID, headID, func(event *wire.Event) {
		if _, isWatched := promptIDs[event.PromptID]; !isWatched || event.Type != wire.EventSessionUpdate {
			return
		}
		switch update := wire.Payload[toolCallNotification](event).Update; {
		case update.Status == "completed", update.Status == "failed":
			delete(runningCalls, update.ToolCallID)
		case update.Kind == wire.UpdateToolCall, update.Kind == wire.UpdateToolCallUpdate && update.Status != "":
			runningCalls[update.ToolCallID] = struct{}{}
		}
	})
	return len(runningCalls) > 0
}

type toolCallNotification struct {
	Update struct {
		Kind       string `json:"sessionUpdate"`
		ToolCallID string `json:"toolCallId"`
		Status     string `json:"status"`
	} `json:"update"`
}
