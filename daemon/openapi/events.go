package openapi

import (
	"reflect"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// eventPayloads maps each event type to a value of the type of its data member.
var eventPayloads = map[wire.EventType]any{
	wire.EventSessionUpdate:             wire.SessionUpdate{},
	wire.EventAgentNotification:         wire.AgentNotification{},
	wire.EventTurnStarted:               wire.TurnStarted{},
	wire.EventTurnComplete:              wire.TurnEnd{},
	wire.EventTurnError:                 wire.TurnEnd{},
	wire.EventPromptCancelled:           wire.SessionNotice{},
	wire.EventPendingPromptAdded:        wire.PendingPrompt{},
	wire.EventPendingPromptStarted:      wire.PendingPrompt{},
	wire.EventPendingPromptCompleted:    wire.PendingPrompt{},
	wire.EventPermissionRequest:         wire.PermissionRequest{},
	wire.EventPermissionResolved:        wire.PermissionResolved{},
	wire.EventPermissionAlreadyResolved: wire.PermissionResolved{},
	wire.EventPermissionPartialVote:     wire.PartialVote{},
	wire.EventPermissionForbidden:       wire.PermissionForbidden{},
	wire.EventModelSwitched:             wire.ModelSwitched{},
	wire.EventModelSwitchFailed:         wire.ModelSwitchFailed{},
	wire.EventApprovalModeChanged:       wire.ApprovalModeChanged{},
	wire.EventConfigOptionsChanged:      wire.ConfigOptions{},
	wire.EventMetadataUpdated:           wire.SessionMetadata{},
	wire.EventSessionClosed:             wire.SessionNotice{},
	wire.EventNotice:                    wire.Notice{},
	wire.EventTurnChanges:               wire.TurnChanges{},
	wire.EventTurnUndone:                wire.TurnChanges{},
	wire.EventPushed:                    wire.Pushed{},
	wire.EventReplayComplete:            wire.ReplayComplete{},
	wire.EventResyncRequired:            wire.Resync{},
	wire.EventSessionSnapshot:           wire.SessionSnapshot{},
	wire.EventStreamError:               wire.StreamError{},
	wire.EventHistoryTruncated:          wire.HistoryTruncated{},
}

// describeEventPayloads returns the schema of each event type's data member. It
// is an extension rather than a oneOf, because clients must accept unknown types.
func describeEventPayloads(types schemaRegistry) object {
	payloads := object{}
	for eventType, payload := range eventPayloads {
		payloads[string(eventType)] = types.getSchema(reflect.TypeOf(payload), false)
	}
	return payloads
}
