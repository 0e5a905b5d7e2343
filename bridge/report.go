package bridge

import (
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Report is the state of the bridge, for probes and metrics.
type Report struct {
	wire.Activity
	Sessions    int
	Subscribers int
	AgentAlive  bool
	AgentStarts int
	// Degraded is true while an event log cannot be written.
	Degraded bool

	Events, TurnsCompleted, TurnsFailed uint64
}

// GetReport returns the state of the bridge. It waits for neither the agent nor the disk.
func (b *Bridge) GetReport() Report {
	setupStatus := b.Setup.Status() // Before the activity, whose LastActive then includes the end of the setup.
	// Count turns first: a turn's background commands are counted before the turn stops being counted.
	activity := b.Activity.GetActivity()
	stats, status := b.manager.GetStats(), b.supervisor.Status()
	report := Report{
		Activity: activity, Sessions: stats.Sessions, Subscribers: stats.Subscribers,
		AgentAlive: status.IsAlive(), AgentStarts: status.StartCount, Degraded: b.storage.logs.IsDegraded(),
		Events: stats.Events, TurnsCompleted: stats.TurnsCompleted, TurnsFailed: stats.TurnsFailed,
	}
	if exhaustion := b.volumes.findExhaustion(); exhaustion != nil {
		report.VolumeExhausted = exhaustion.Resource
	}
	if setupStatus.State != wire.SetupNone {
		report.Setup = &setupStatus
	}
	report.GitLFSMissing = b.options.IsGitLFSMissing != nil && b.options.IsGitLFSMissing()
	if b.options.GetLastOOMKill != nil {
		report.LastOOMKill = b.options.GetLastOOMKill()
	}
	if snapshot, isKnown := b.options.BudgetMonitor.GetSnapshot(); isKnown {
		report.Usage = new(snapshot.Summarize(time.Now()))
	}
	if status.Err != nil {
		report.AgentError = status.Err.Error()
	}
	report.PendingPermissions, report.BackgroundCommands = stats.PendingPermissions, stats.BackgroundCommands+b.terminals.CountRunning()
	if report.Busy = report.Turns+report.PendingPermissions+report.BackgroundCommands+report.OpenRequests > 0 || setupStatus.State == wire.SetupRunning; report.Busy {
		report.LastActive = time.Now()
	}
	report.IdleMs = time.Since(report.LastActive).Milliseconds()
	return report
}
