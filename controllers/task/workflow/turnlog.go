package workflow

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
)

// maxLastMessageBytes exceeds the size of a summary, so that a secret at the summary's end is whole when it is redacted.
const maxLastMessageBytes = 8 << 10

// agentTurnErrorPrefix starts Qwen Code's only report of an error in a turn that it has started. That turn ends with end_turn.
const agentTurnErrorPrefix = "[notification error] "

// turnLog is what the workflow needs from the events of an attempt: those of its
// turn, and of the turns that the agent then starts, as when a background subagent ends.
type turnLog struct {
	turn step
	// cursor follows the last event that was read.
	cursor wire.Cursor
	// startTime is when the turn started, in Unix milliseconds of the pod's clock.
	startTime int64
	// agentTurnID identifies the last turn that the agent has started, unless a developer's prompt has followed it.
	agentTurnID string
	// agentTurnFailure is the first end of such a turn that is an error or a cancellation, or nil.
	agentTurnFailure *wire.TurnEnd
	hasNextAttempt   bool

	// lastMessage is the start of the agent's last run of text.
	lastMessage []byte
	// isMessageEnded is true once a tool call or a turn's start has followed lastMessage.
	isMessageEnded       bool
	hasAgentOutput       bool
	hasExpiredPermission bool
	// permissionOptions are those of the last permission request.
	permissionOptions []wire.PermissionOption
	// hasFinalRejection is true if a developer has rejected a request, and no text of the agent has followed.
	// Qwen Code then ends its turn with end_turn, although the model has not finished.
	hasFinalRejection bool
}

// readNewEvents replays the events after l.cursor, until the next attempt or the end of the session's log.
func (l *turnLog) readNewEvents(ctx context.Context, d *daemon, sessionID string) error {
	return d.retryRequest(ctx, func(ctx context.Context, c *client.Client) error {
		for {
			startCursor := l.cursor
			err := l.readSubscription(ctx, c, sessionID)
			if _, isTooLong := errors.AsType[*http.MaxBytesError](err); !isTooLong {
				return err
			}
			if l.cursor == startCursor { // One event exceeds maxResponseBytes.
				l.cursor.LastEventID++
				l.hasAgentOutput = true
			}
		}
	})
}

func (l *turnLog) readSubscription(ctx context.Context, c *client.Client, sessionID string) error {
	subscription, err := c.Subscribe(ctx, sessionID, client.SubscribeOptions{Cursor: new(l.cursor)})
	if err != nil {
		return err
	}
	defer func() { l.cursor = subscription.Cursor() }()
	promptID, nextPromptID := l.turn.getPromptID(), step{attempt: l.turn.attempt + 1}.getPromptID()
	for event, err := range subscription.Events() {
		if l.hasNextAttempt = event.PromptID == nextPromptID; err != nil || l.hasNextAttempt || event.Type == wire.EventReplayComplete {
			return err
		}
		if event.Type == wire.EventTurnStarted {
			l.applyTurnStart(event)
		}
		if event.PromptID == promptID || event.PromptID == l.agentTurnID && l.agentTurnID != "" || event.Type == wire.EventResyncRequired {
			l.applyEvent(event)
		}
	}
	return nil
}

func (l *turnLog) applyTurnStart(event wire.Event) {
	if event.PromptID == l.turn.getPromptID() {
		l.startTime = event.Time
	}
	l.agentTurnID, l.isMessageEnded = "", true // A prompt may abort the agent's turn, which is no takeover.
	if wire.Payload[wire.TurnStarted](&event).Source == wire.SourceAgent {
		l.agentTurnID = event.PromptID
	}
}

func (l *turnLog) applyEvent(event wire.Event) {
	switch event.Type {
	case wire.EventResyncRequired: // The lost events may include output.
		l.hasAgentOutput = true
	case wire.EventPermissionRequest:
		l.hasAgentOutput, l.permissionOptions = true, wire.Payload[wire.PermissionRequest](&event).Options
	case wire.EventPermissionResolved:
		resolution := wire.Payload[wire.PermissionResolved](&event)
		isCancelled := resolution.Outcome.Outcome == wire.OutcomeCancelled
		l.hasExpiredPermission = l.hasExpiredPermission || resolution.Reason == "timeout" && isCancelled
		l.hasFinalRejection = l.hasFinalRejection || resolution.Reason == "" && (isCancelled || l.isRejectOption(resolution.Outcome.OptionID))
	case wire.EventSessionUpdate:
		l.applyUpdate(event)
	case wire.EventTurnComplete, wire.EventTurnError:
		if end := wire.Payload[wire.TurnEnd](&event); event.PromptID == l.agentTurnID && end.StopReason != wire.StopEndTurn {
			l.agentTurnFailure = cmp.Or(l.agentTurnFailure, &end)
		}
	}
}

func (l *turnLog) isRejectOption(optionID string) bool {
	return slices.ContainsFunc(l.permissionOptions, func(option wire.PermissionOption) bool {
		return option.OptionID == optionID && strings.HasPrefix(option.Kind, "reject_")
	})
}

func (l *turnLog) applyUpdate(event wire.Event) {
	type update struct {
		Update struct {
			Kind string `json:"sessionUpdate"`
		} `json:"update"`
	}
	switch wire.Payload[update](&event).Update.Kind {
	case wire.UpdateToolCall:
		l.hasAgentOutput, l.isMessageEnded = true, true
	case wire.UpdateThoughtChunk:
		l.hasAgentOutput = true
	case wire.UpdateAgentChunk:
		text, _ := client.AgentText(event)
		if text == "" {
			return
		}
		if message, isError := strings.CutPrefix(text, agentTurnErrorPrefix); isError && event.PromptID == l.agentTurnID {
			l.agentTurnFailure = cmp.Or(l.agentTurnFailure, &wire.TurnEnd{Message: message})
		}
		if l.isMessageEnded {
			l.lastMessage, l.isMessageEnded = nil, false
		}
		l.hasAgentOutput, l.hasFinalRejection = true, false
		l.lastMessage = append(l.lastMessage, text[:min(len(text), maxLastMessageBytes-len(l.lastMessage))]...)
	}
}
