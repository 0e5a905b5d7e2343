package bridge

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"maps"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// runVote calls vote with the session's lock held, and describes the request requestID in the audit line of ctx.
func runVote(ctx context.Context, s *session.Session, requestID string, outcome wire.Outcome, vote func(*permission.Set)) {
	var request *wire.PermissionRequest
	var isResolved bool
	var openTurns []journal.TurnEntry
	var headID uint64
	s.UsePermissions(func(set *permission.Set) {
		request, openTurns, headID = set.FindPending(requestID), s.Journal.State.ListOpenTurns(), s.Journal.Head().LastEventID
		vote(set)
		isResolved = set.FindPending(requestID) == nil
		if counted := set.FindBallot(wire.CallerFrom(ctx), requestID); counted != nil {
			outcome = counted.Outcome // A voter's later ballot has no effect.
		}
	})
	audit.AddDetail(ctx, "session", s.ID())
	if request != nil {
		if len(openTurns) > 0 && jsonedit.Get(request.ToolCall, "rawInput") == nil {
			request.ToolCall = completeToolCall(context.WithoutCancel(ctx), s.Journal, request.ToolCall, openTurns[0].PrecedingEventID, headID)
		}
		addVoteDetails(ctx, request, outcome, isResolved)
	}
}

// completeToolCall adds to toolCall the members of its updates among the events after afterID, up
// to lastID. In ACP, a permission request needs only the id of a tool call that the agent has announced.
func completeToolCall(ctx context.Context, log *journal.Journal, toolCall jsontext.Value, afterID, lastID uint64) jsontext.Value {
	id, members := jsonedit.String(toolCall, "toolCallId"), wire.Object{}
	if id == "" {
		return toolCall
	}
	mergeMembers := func(update jsontext.Value) {
		var changes wire.Object
		_ = wire.Unmarshal(update, &changes) // It is an object, because it has an id.
		maps.DeleteFunc(changes, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
		maps.Copy(members, changes)
	}
	// If the log cannot be read, the audit line has only the id.
	_, _ = log.VisitEvents(ctx, afterID, lastID, func(event *wire.Event) {
		if event.Type == wire.EventSessionUpdate && jsonedit.String(event.Data, "update", "toolCallId") == id {
			mergeMembers(jsonedit.Get(event.Data, "update"))
		}
	})
	mergeMembers(toolCall)
	return wire.MustMarshal(members)
}

// addVoteDetails adds to the audit line of a vote the caller's decision, and what the agent asked to do.
// It omits the tool call's content, the questions and the answers, which can hold a file or a prompt.
func addVoteDetails(ctx context.Context, request *wire.PermissionRequest, outcome wire.Outcome, isResolved bool) {
	decision := outcome.Outcome
	for _, option := range request.Options {
		if outcome.OptionID != "" && option.OptionID == outcome.OptionID {
			decision = option.Kind
		}
	}
	call := request.ToolCall
	kind, command := jsonedit.String(call, "kind"), jsonedit.String(call, "rawInput", "command")
	if kind == "execute" {
		command = cmp.Or(command, jsonedit.String(call, "title"))
	}
	for name, value := range map[string]any{
		"decision": decision, "resolved": isResolved, "toolCallId": jsonedit.String(call, "toolCallId"),
		"tool": cmp.Or(jsonedit.String(call, "_meta", "toolName"), kind), "command": command, "url": jsonedit.String(call, "rawInput", "url"),
	} {
		audit.AddDetail(ctx, name, value)
	}
	if paths := listToolCallPaths(call); len(paths) > 0 {
		audit.AddDetail(ctx, "path", paths[0])
		if len(paths) > 1 {
			audit.AddDetail(ctx, "otherPaths", paths[1:])
		}
	}
}

// listToolCallPaths returns the sorted paths of a tool call's locations and diffs.
func listToolCallPaths(toolCall []byte) (paths []string) {
	for _, member := range []string{"locations", "content"} {
		var entries []struct {
			Path string `json:"path"`
		}
		_ = wire.Unmarshal(jsonedit.Get(toolCall, member), &entries) // Both members are optional.
		for _, entry := range entries {
			if entry.Path != "" {
				paths = append(paths, entry.Path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
