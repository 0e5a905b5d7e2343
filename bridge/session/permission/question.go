package permission

import (
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

const (
	respondentCheckInterval = 5 * time.Second
	// unseenQuestionTimeout applies to a question that no client has received.
	unseenQuestionTimeout = 30 * time.Second
	// abandonedQuestionTimeout applies after the last client has left, and allows for a reconnect.
	abandonedQuestionTimeout = 2 * time.Minute
)

// respondents tracks whether any client could answer a question.
type respondents struct {
	startedAt time.Time
	// lastSeenAt is when a stream was last open or the session's status was last read, or zero.
	lastSeenAt time.Time
	checkTimer syncutil.GuardedTimer
}

func (a *respondents) areAbsent() bool {
	if a.lastSeenAt.IsZero() {
		return time.Since(a.startedAt) >= unseenQuestionTimeout
	}
	return time.Since(a.lastSeenAt) >= abandonedQuestionTimeout
}

// monitorRespondents leaves the question r unanswered once no client can answer it, so that an unattended turn continues.
func (s *Set) monitorRespondents(r *request) {
	if s.config.Presence.StreamCount() > 0 {
		r.respondents.lastSeenAt = time.Now()
	}
	if r.respondents.areAbsent() {
		s.resolveUnanswered(r, "unattended")
		return
	}
	r.respondents.checkTimer.Start(s.config.Lock, respondentCheckInterval, func() { s.monitorRespondents(r) })
}
