package client

import (
	"context"
	"net/http"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// turnReader filters the events of one turn from its session's events.
type turnReader struct {
	client    *Client
	sessionID string
	accepted  wire.PromptAccepted
	yield     func(wire.Event) bool
	// isEpochReset is true if the daemon has restarted and lost the end of the log.
	isEpochReset bool
}

func (r *turnReader) readUntilEnd(ctx context.Context) (wire.TurnEnd, error) {
	return r.readFromCursor(ctx, r.accepted.Cursor, r.accepted.Outcome != nil)
}

// readFromCursor yields the turn's events after cursor. If hasEnded is true, the
// turn's end event is either in the replay or lost, so live events are not awaited.
func (r *turnReader) readFromCursor(ctx context.Context, cursor wire.Cursor, hasEnded bool) (wire.TurnEnd, error) {
	subscription, err := r.client.Subscribe(ctx, r.sessionID, SubscribeOptions{Cursor: &cursor})
	if err != nil {
		return wire.TurnEnd{}, err
	}
	sawResync := false
	for event, err := range subscription.Events() {
		if err != nil {
			return wire.TurnEnd{}, err
		}
		isResync := event.Type == wire.EventResyncRequired
		r.isEpochReset = r.isEpochReset || isResync && wire.Payload[wire.Resync](&event).Reason == wire.ResyncEpochReset
		switch {
		case event.Type.EndsTurn():
			var end wire.TurnEnd
			if err := decodePayload(event.Data, &end); err != nil {
				return wire.TurnEnd{}, err
			}
			if end.PromptID == r.accepted.PromptID {
				return r.yieldEnd(event, end)
			}
		case event.Type == wire.EventReplayComplete && hasEnded:
			return r.yieldLostEnd()
		case (isResync || event.PromptID == r.accepted.PromptID) && !r.yield(event):
			return wire.TurnEnd{}, errIterationStopped
		}
		// The end event may be among the lost events. A server that does not list its active
		// prompts reveals that only when it is idle, so check again after each other turn.
		sawResync = sawResync || isResync
		if !hasEnded && (isResync || sawResync && event.Type.EndsTurn()) {
			active, err := r.isTurnActive(ctx)
			if err != nil {
				return wire.TurnEnd{}, err
			}
			if !active {
				subscription.Close()
				return r.readFromCursor(ctx, subscription.Cursor(), true)
			}
		}
	}
	return wire.TurnEnd{}, wire.Errorf(wire.CodeSessionClosed, "the session was closed before the turn ended").WithStatus(http.StatusNotFound)
}

// isTurnActive reports whether the turn may still be running or queued.
func (r *turnReader) isTurnActive(ctx context.Context) (bool, error) {
	status, err := r.client.GetSessionStatus(ctx, r.sessionID)
	if len(status.ActivePromptIDs) > 0 {
		return slices.Contains(status.ActivePromptIDs, r.accepted.PromptID), nil
	}
	return status.HasActivePrompt, err
}

func (r *turnReader) yieldEnd(event wire.Event, end wire.TurnEnd) (wire.TurnEnd, error) {
	if event.Type == wire.EventTurnError && end.Code == "" {
		end.Code = wire.CodeAgentError // `qwen serve` may omit the code.
	}
	if !r.yield(event) {
		return end, errIterationStopped
	}
	return end, end.Err()
}

// yieldLostEnd synthesizes an end event that the log does not contain.
func (r *turnReader) yieldLostEnd() (wire.TurnEnd, error) {
	end := wire.TurnEnd{
		SessionID: r.sessionID, PromptID: r.accepted.PromptID,
		Code: wire.CodeTurnOutcomeUnknown, Message: "the turn has ended and may have succeeded, but its end event is missing from the session's log",
	}
	if r.isEpochReset {
		end.Code = wire.CodeDaemonRestarted
	}
	if r.accepted.Outcome != nil {
		end = *r.accepted.Outcome
	}
	event := wire.NewEvent(wire.EventTurnComplete, end)
	if event.PromptID = end.PromptID; end.Code != "" {
		event.Type = wire.EventTurnError
	}
	return r.yieldEnd(event, end)
}
