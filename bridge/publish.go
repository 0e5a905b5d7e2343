package bridge

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// PublishNotice logs notice in the session sessionID, if that is in memory and open.
func (b *Bridge) PublishNotice(sessionID string, notice wire.Notice) {
	if s, found := b.manager.FindLoaded(sessionID); found {
		s.PublishNotice(notice, false)
	}
}

// PublishNoticeToRunningTurns logs notice in every turn that the agent is running.
func (b *Bridge) PublishNoticeToRunningTurns(notice wire.Notice) {
	for _, s := range b.manager.ListLoaded() {
		s.PublishNotice(notice, true)
	}
}

// PublishNoticeToAll logs notice in every session that is in memory and open.
func (b *Bridge) PublishNoticeToAll(notice wire.Notice) {
	for _, s := range b.manager.ListLoaded() {
		s.PublishNotice(notice, false)
	}
}

// publishEvent logs a workspace event in every session that is in memory and open.
func (b *Bridge) publishEvent(event wire.Event) {
	for _, s := range b.manager.ListLoaded() {
		s.PublishEvent(addSessionID(event, s.ID()))
	}
}

// publishPush is publishEvent that also reaches the session that changed files last,
// even if that is closed or, as after a wake, not in memory.
func (b *Bridge) publishPush(event wire.Event) {
	ctx := b.tasks.Context()
	var lastSessionID string
	if list, err := b.Checkpoints.ListTurns(ctx, &wire.ListTurnChangesParams{Limit: 1}); err == nil && len(list.Turns) > 0 {
		lastSessionID = list.Turns[0].SessionID
		if err := b.appendEvent(ctx, lastSessionID, addSessionID(event, lastSessionID)); err != nil {
			b.options.Logger.Warn("Could not log a push", "session", lastSessionID, "error", err)
		}
	}
	for _, s := range b.manager.ListLoaded() {
		if s.ID() != lastSessionID {
			s.PublishEvent(addSessionID(event, s.ID()))
		}
	}
}

// addSessionID is needed because some clients deliver an event without a sessionId to the subscribers of every session.
func addSessionID(event wire.Event, sessionID string) wire.Event {
	event.Data = jsonedit.Set(event.Data, wire.AppendString(nil, sessionID), "sessionId")
	return event
}
