package session

import (
	"encoding/json/jsontext"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/background"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/metadata"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/modelcontext"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/settings"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/stall"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// eventBatchPool avoids one batch buffer for each session.
var eventBatchPool = sync.Pool{New: func() any { return new([]wire.Event) }}

// notificationHandler logs the agent's notifications, and passes each to the parts that it concerns.
type notificationHandler struct {
	adapter      agent.Adapter
	journal      *journal.Journal
	turns        *turn.Queue
	settings     *settings.Settings
	metadata     *metadata.Metadata
	background   *background.Monitor
	modelContext *modelcontext.Keeper
	stalls       *stall.Detector
	onUsage      func(sessionID, promptID string, usage wire.TokenUsage)
}

// logNotificationsLocked logs frames in as few writes as their order allows.
func (h *notificationHandler) logNotificationsLocked(frames []jsonrpc.Frame) {
	batch := eventBatchPool.Get().(*[]wire.Event)
	defer eventBatchPool.Put(batch)
	flushBatch := func() {
		if len(*batch) > 0 {
			h.journal.Append(*batch...)
			h.stalls.RecordProgress()
			clear(*batch)
			*batch = (*batch)[:0]
		}
	}
	defer flushBatch()

	isCommand := h.turns.DescribeRunningPrompt().IsCommand
	for i := range frames {
		frame := &frames[i]
		params := frame.ParamsFor(h.journal.SessionID)
		if frame.Method != wire.MethodUpdate {
			flushBatch()
			h.handleExtensionLocked(frame.Method, params)
			continue
		}
		if frame.UpdateKind == wire.UpdateCommands {
			params = h.turns.AdvertiseCommandsInUpdate(h.adapter.CompactCommandList(params))
		}
		*batch = append(*batch, wire.Event{Type: wire.EventSessionUpdate, PromptID: h.turns.CurrentPromptID(), Data: params})
		switch frame.UpdateKind {
		case wire.UpdateAgentChunk:
			if usage := h.adapter.ParseUsageUpdate(params); usage.Sum() > 0 && h.onUsage != nil {
				h.onUsage(h.journal.SessionID, h.turns.CurrentPromptID(), usage)
			}
			if isCommand && h.adapter.IsContextCleared(params) {
				flushBatch()
				h.modelContext.HandleContextClearedLocked(h.turns.CurrentPromptID())
			}
		case wire.UpdateToolCall:
			h.background.RecordToolCall()
			h.modelContext.RecordToolCallLocked()
		case wire.UpdateMode, wire.UpdateConfig, wire.UpdateSessionInfo:
			flushBatch()
			var update wire.SessionUpdate
			_ = wire.Unmarshal(params, &update) // The scanner has verified that update is an object.
			h.applySessionChange(update.Update)
		}
	}
}

// handleExtensionLocked handles a notification other than session/update.
func (h *notificationHandler) handleExtensionLocked(method string, params jsontext.Value) {
	switch signal := h.adapter.ParseSignal(method, params); signal.Kind {
	case agent.SignalTurnStart:
		_ = h.turns.StartAgentTurn(signal, true) // A turn that has started is never rejected.
	case agent.SignalTurnEnd:
		h.turns.HandleAgentTurnEnd(signal)
	case agent.SignalSessionChange:
		h.applySessionChange(params)
	case agent.SignalRecordingFailure:
		h.modelContext.HandleRecordingFailureLocked(h.turns.CurrentPromptID())
	default:
		if !h.adapter.IsPrivateMethod(method) {
			h.stalls.RecordProgress()
			payload := wire.AgentNotification{SessionID: h.journal.SessionID, Method: method, Params: params}
			h.journal.Append(journal.NewEvent(wire.EventAgentNotification, payload, h.turns.CurrentPromptID(), ""))
		}
	}
}

// applySessionChange applies the mode, model, options or title that the agent has reported.
func (h *notificationHandler) applySessionChange(report jsontext.Value) {
	var change struct {
		settings.Change `json:",embed"`
		Title           string `json:"title"`
	}
	if wire.Unmarshal(report, &change) == nil {
		var requester wire.Identity
		if prompt := h.turns.DescribeRunningPrompt(); prompt.IsCommand {
			requester = prompt.Sender.Identity
		}
		h.settings.HandleAgentChange(change.Change, requester)
		h.metadata.SetAutomaticTitle(change.Title)
	}
}
