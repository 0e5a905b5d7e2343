package wire

import "encoding/json/jsontext"

// EventType names an event's payload.
type EventType string

// Logged events. The comment beside each names its payload.
const (
	EventSessionUpdate             EventType = "session_update"              // SessionUpdate
	EventAgentNotification         EventType = "agent_notification"          // AgentNotification
	EventTurnStarted               EventType = "turn_started"                // TurnStarted
	EventTurnComplete              EventType = "turn_complete"               // TurnEnd
	EventTurnError                 EventType = "turn_error"                  // TurnEnd
	EventPromptCancelled           EventType = "prompt_cancelled"            // SessionNotice
	EventPendingPromptAdded        EventType = "pending_prompt_added"        // PendingPrompt
	EventPendingPromptStarted      EventType = "pending_prompt_started"      // PendingPrompt
	EventPendingPromptCompleted    EventType = "pending_prompt_completed"    // PendingPrompt
	EventPermissionRequest         EventType = "permission_request"          // PermissionRequest
	EventPermissionResolved        EventType = "permission_resolved"         // PermissionResolved
	EventPermissionAlreadyResolved EventType = "permission_already_resolved" // PermissionResolved
	EventPermissionPartialVote     EventType = "permission_partial_vote"     // PartialVote
	EventPermissionForbidden       EventType = "permission_forbidden"        // PermissionForbidden
	EventModelSwitched             EventType = "model_switched"              // ModelSwitched
	EventModelSwitchFailed         EventType = "model_switch_failed"         // ModelSwitchFailed
	EventApprovalModeChanged       EventType = "approval_mode_changed"       // ApprovalModeChanged
	EventConfigOptionsChanged      EventType = "config_options_changed"      // ConfigOptions
	EventMetadataUpdated           EventType = "session_metadata_updated"    // SessionMetadata
	EventSessionClosed             EventType = "session_closed"              // SessionNotice
	EventNotice                    EventType = "notice"                      // Notice
)

// Control frames, which have no id.
const (
	EventReplayComplete   EventType = "replay_complete"       // ReplayComplete
	EventResyncRequired   EventType = "state_resync_required" // Resync
	EventSessionSnapshot  EventType = "session_snapshot"      // SessionSnapshot
	EventStreamError      EventType = "stream_error"          // StreamError
	EventHistoryTruncated EventType = "history_truncated"     // HistoryTruncated
)

// EndsTurn reports whether events of this type carry a TurnEnd.
func (t EventType) EndsTurn() bool { return t == EventTurnComplete || t == EventTurnError }

// SessionUpdate is the params of ACP's session/update, as the agent wrote them.
type SessionUpdate struct {
	SessionID string         `json:"sessionId"`
	Update    jsontext.Value `json:"update"`
}

// AgentNotification is a notification that the daemon relays without interpreting it.
type AgentNotification struct {
	SessionID string         `json:"sessionId"`
	Method    string         `json:"method"`
	Params    jsontext.Value `json:"params"`
}

// TurnStarted opens a turn. The user's prompt follows as user_message_chunk updates.
type TurnStarted struct {
	SessionID string `json:"sessionId"`
	PromptID  string `json:"promptId"`
	Source    string `json:"source"`
	// PromptDigest identifies the content of a prompt that has an idempotency key.
	PromptDigest string `json:"promptDigest,omitzero"`
	// Actor sent the prompt.
	Actor
}

// Sources of a turn.
const (
	SourcePrompt  = "prompt"
	SourceCommand = "command" // A prompt that is a slash command.
	SourceAgent   = "agent"   // The agent started the turn by itself.
)

// TurnEnd closes a turn, with a StopReason or with a Code and a Message.
type TurnEnd struct {
	SessionID  string `json:"sessionId"`
	PromptID   string `json:"promptId"`
	StopReason string `json:"stopReason,omitzero"`
	// Result is the agent's whole answer to session/prompt, if it holds more than the stop reason.
	Result  jsontext.Value `json:"result,omitzero"`
	Code    string         `json:"code,omitzero"`
	Message string         `json:"message,omitzero"`
	// Usage is the sum of the agent's reports on the turn's model requests. It is absent if there was none.
	Usage TokenUsage `json:"usage,omitzero"`
	// Actor sent the prompt.
	Actor
}

// Stop reasons that the daemon itself reports.
const (
	StopEndTurn   = "end_turn"
	StopCancelled = "cancelled"
)

// SessionNotice reports that a prompt was cancelled or a session closed.
type SessionNotice struct {
	SessionID string `json:"sessionId"`
	Reason    string `json:"reason,omitzero"`
	ClosedBy  string `json:"closedBy,omitzero"`
	// Actor cancelled the prompt or closed the session.
	Actor
}

// Reasons in the SessionNotice of EventSessionClosed.
const (
	ClosedByClient   = "client_close"
	ClosedByDeletion = "deleted"
)

// PendingPrompt follows a prompt that had to wait for another.
type PendingPrompt struct {
	SessionID string `json:"sessionId"`
	PromptID  string `json:"promptId"`
	Text      string `json:"text,omitzero"`
	QueuedAt  int64  `json:"queuedAt,omitzero"`
	State     string `json:"state,omitzero"`
	// PromptDigest is as in TurnStarted, in pending_prompt_added only.
	PromptDigest string `json:"promptDigest,omitzero"`
	// Actor sent the prompt.
	Actor
}

// ModelSwitched reports that the session's model changed.
type ModelSwitched struct {
	SessionID string `json:"sessionId"`
	ModelID   string `json:"modelId"`
	// Actor chose the model.
	Actor
}

// ModelSwitchFailed reports that the agent rejected a model.
type ModelSwitchFailed struct {
	SessionID        string `json:"sessionId"`
	RequestedModelID string `json:"requestedModelId"`
	Error            string `json:"error"`
}

// ApprovalModeChanged reports that the session's mode changed.
type ApprovalModeChanged struct {
	SessionID string `json:"sessionId"`
	Previous  string `json:"previous"`
	Next      string `json:"next"`
	Persisted bool   `json:"persisted"`
	// Inherited reports that no client has chosen the session's mode, and the default has changed.
	Inherited bool `json:"inherited,omitzero"`
	// Actor chose the mode.
	Actor
}

// ReplayComplete follows the last event that was logged before the stream opened.
type ReplayComplete struct {
	SessionID           string `json:"sessionId"`
	ReplayedCount       int    `json:"replayedCount"`
	LastReplayedEventID uint64 `json:"lastReplayedEventId,omitzero"`
	LastEventID         uint64 `json:"lastEventId,omitzero"`
}

// Resync reports that the events that follow do not continue the client's cursor.
type Resync struct {
	SessionID           string `json:"sessionId"`
	Reason              string `json:"reason"`
	Detail              string `json:"detail,omitzero"`
	LastDeliveredID     uint64 `json:"lastDeliveredId"`
	EarliestAvailableID uint64 `json:"earliestAvailableId"`
	Epoch               string `json:"eventEpoch"`
}

// Reasons for a Resync.
const (
	ResyncEpochReset = "epoch_reset"
	ResyncEvicted    = "ring_evicted"
)

// SessionSnapshot is the session's state at the end of a replay.
type SessionSnapshot struct {
	SessionID           string `json:"sessionId"`
	CurrentModelID      string `json:"currentModelId"`
	CurrentApprovalMode string `json:"currentApprovalMode"`
	RecordingDegraded   bool   `json:"recordingDegraded"`
}

// StreamError is a stream's last frame, and reports why it ends.
type StreamError struct {
	SessionID string `json:"sessionId"`
	Error     string `json:"error"`
	ErrorKind string `json:"errorKind,omitzero"`
}

// HistoryTruncated marks events that are missing from a history.
type HistoryTruncated struct {
	Reason                  string `json:"reason"`
	TruncatedEvents         uint64 `json:"truncatedEvents"`
	RetainedEvents          int    `json:"retainedEvents"`
	MaxBytes                int    `json:"maxBytes"`
	FullTranscriptAvailable bool   `json:"fullTranscriptAvailable"`
}

// Reasons for a HistoryTruncated.
const (
	// TruncatedWindowExceeded opens a history that lacks its oldest events.
	TruncatedWindowExceeded = "replay_window_exceeded"
	// TruncatedEventsLost marks a gap inside a history. Only TruncatedEvents is set.
	TruncatedEventsLost = "events_lost"
)
