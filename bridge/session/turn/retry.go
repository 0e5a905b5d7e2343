package turn

import (
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// retryWindow is how long after its end an abandoned turn still answers an identical prompt.
const retryWindow = time.Minute

// retryMatcher recognizes a prompt without an idempotency key as the retry of an abandoned turn of the same user.
type retryMatcher struct {
	// The latest turn that was abandoned when it ended.
	promptID  string
	digest    string
	actor     wire.Actor
	expiresAt time.Time
}

// recordEndedTurn retains t if its waiter did not receive the reply.
func (m *retryMatcher) recordEndedTurn(t *Turn) {
	if t.isAbandoned() {
		*m = retryMatcher{promptID: t.id, digest: t.digest, actor: t.sender.Actor, expiresAt: time.Now().Add(retryWindow)}
	}
}

// findOriginal returns the id of the turn that retry repeats, or "".
func (m *retryMatcher) findOriginal(retry *Turn, openTurns []*Turn) string {
	if !retry.canRetry() {
		return "" // An identical prompt is a new prompt.
	}
	for _, t := range openTurns {
		if t.isAbandoned() && t.digest == retry.digest && t.sender.Actor == retry.sender.Actor {
			return t.id
		}
	}
	last := *m
	*m = retryMatcher{}
	if time.Now().Before(last.expiresAt) && last.digest == retry.digest && last.actor == retry.sender.Actor {
		return last.promptID
	}
	return ""
}
