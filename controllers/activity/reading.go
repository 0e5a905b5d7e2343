package activity

import (
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// LastActiveResolution is how far the time of a daemon's last activity advances before the Poller notifies.
const LastActiveResolution = time.Hour

// Reading is the result of one poll.
type Reading struct {
	wire.Activity
	// Err is set if the poll failed.
	Err error
	// Time is when the poll completed, or zero if the daemon has not been polled.
	Time time.Time
}

// IdleDuration returns how long the daemon had been idle at the time of the reading.
func (r Reading) IdleDuration() time.Duration {
	if r.Busy {
		return 0
	}
	return time.Duration(r.IdleMs) * time.Millisecond
}

// GetLastActiveTime returns the time of the daemon's last activity, on the operator's clock.
func (r Reading) GetLastActiveTime() time.Time { return r.Time.Add(-r.IdleDuration()) }

// IsValid reports whether the reading holds a response of the daemon.
func (r Reading) IsValid() bool { return r.Err == nil && !r.Time.IsZero() }

// summary is the part of a reading that a workspace's status depends on.
type summary struct {
	valid, failed                      bool
	hasTurns, hasCommands, hasRequests bool
	gitLFSMissing                      bool
	volumeExhausted                    wire.VolumeResource
	lastOOMKill                        time.Time
	setup                              wire.SetupStatus
	tokens                             wire.TokenUsage
	lastActive                         time.Time
}

func (r Reading) buildSummary() summary {
	s := summary{
		valid: r.IsValid(), failed: r.Err != nil,
		hasTurns: r.Turns+r.PendingPermissions > 0, hasCommands: r.BackgroundCommands > 0, hasRequests: r.OpenRequests > 0,
		gitLFSMissing: r.GitLFSMissing, volumeExhausted: r.VolumeExhausted, lastOOMKill: r.LastOOMKill.UTC(),
	}
	s.lastActive = r.LastActive.UTC().Truncate(LastActiveResolution)
	if r.Usage != nil {
		s.tokens = r.Usage.Total
	}
	if r.Setup != nil {
		s.setup = *r.Setup
	}
	return s
}
