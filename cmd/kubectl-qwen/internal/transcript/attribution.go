package transcript

import (
	"cmp"
	"fmt"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// attributionTracker describes the events that named users have caused.
type attributionTracker struct {
	// requests holds the pending permission requests by id.
	requests map[string]wire.PermissionRequest
}

// describeEvent returns who caused event and what they did, or empty strings.
func (t *attributionTracker) describeEvent(event wire.Event) (user, action string) {
	if action = t.describeAction(event); action == "" {
		return "", ""
	}
	if actor := decodeLeniently[wire.Actor](event.Data); actor.IsNamed() {
		return actor.DisplayName(), action
	}
	return "", ""
}

func (t *attributionTracker) describeAction(event wire.Event) string {
	switch event.Type {
	case wire.EventTurnStarted:
		return "sent a prompt"
	case wire.EventPermissionRequest:
		if t.requests == nil {
			t.requests = map[string]wire.PermissionRequest{}
		}
		request := decodeLeniently[wire.PermissionRequest](event.Data)
		t.requests[request.RequestID] = request
	case wire.EventPermissionPartialVote:
		return "voted on: " + jsonedit.String(t.requests[jsonedit.String(event.Data, "requestId")].ToolCall, "title")
	case wire.EventPermissionResolved:
		resolution := decodeLeniently[wire.PermissionResolved](event.Data)
		defer delete(t.requests, resolution.RequestID)
		return describeDecision(t.requests[resolution.RequestID], resolution.Outcome)
	case wire.EventPromptCancelled:
		return "cancelled the turn"
	case wire.EventApprovalModeChanged:
		return "set the approval mode to " + decodeLeniently[wire.ApprovalModeChanged](event.Data).Next
	case wire.EventModelSwitched:
		return "set the model to " + decodeLeniently[wire.ModelSwitched](event.Data).ModelID
	case wire.EventTurnUndone:
		return fmt.Sprint("undid turn ", decodeLeniently[wire.TurnChanges](event.Data).Undoes)
	case wire.EventPushed:
		return "pushed to " + decodeLeniently[wire.Pushed](event.Data).Branch
	case wire.EventSessionClosed:
		return "closed the session"
	}
	return ""
}

var decisionVerbs = map[string]string{
	wire.OptionAllowOnce: "allowed", optionAllowAlways: "always allowed", wire.OptionRejectOnce: "denied", optionRejectAlways: "always denied",
}

func describeDecision(request wire.PermissionRequest, outcome wire.Outcome) string {
	verb := "answered"
	if outcome.Outcome == wire.OutcomeCancelled {
		verb = "cancelled"
	} else if len(request.Questions) == 0 {
		for _, option := range request.Options {
			if option.OptionID == outcome.OptionID {
				verb = cmp.Or(decisionVerbs[option.Kind], verb)
			}
		}
	}
	return verb + ": " + cmp.Or(jsonedit.String(request.ToolCall, "title"), "a permission request")
}
