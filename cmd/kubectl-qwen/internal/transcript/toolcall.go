package transcript

import (
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// toolCallTracker holds the merged updates of each unfinished tool call, by id, because a
// permission request may contain only the id.
type toolCallTracker map[string]wire.Object

// mergeUpdate applies update, and returns all members of its tool call, or nil if it has none.
func (calls toolCallTracker) mergeUpdate(update jsontext.Value) wire.Object {
	id, members := jsonedit.String(update, "toolCallId"), wire.Object{}
	if id == "" {
		return nil
	}
	maps.Copy(members, calls[id])
	for name, value := range decodeLeniently[wire.Object](update) {
		if value.Kind() != 'n' {
			members[name] = value
		}
	}
	calls[id] = members
	if status := formatValue(members["status"]); status == "completed" || status == "failed" {
		delete(calls, id)
	}
	return members
}

type toolCall struct {
	Title    string         `json:"title"`
	RawInput jsontext.Value `json:"rawInput"`
	Content  []struct {
		Type    string            `json:"type"`
		Content wire.ContentBlock `json:"content"`
		Path    string            `json:"path"`
		OldText string            `json:"oldText"`
		NewText string            `json:"newText"`
	} `json:"content"`
}

// formatDetails returns the complete diff or input of the tool call.
func (c toolCall) formatDetails() string {
	var parts []string
	hasDiff := false
	for _, item := range c.Content {
		if item.Type == "diff" {
			hasDiff = true
			parts = append(parts, udiff.Unified(item.Path, item.Path, item.OldText, item.NewText))
		} else if item.Content.Text != "" {
			parts = append(parts, item.Content.Text+"\n")
		}
	}
	if hasDiff {
		return strings.Join(parts, "")
	}
	if c.RawInput.Kind() != '{' {
		return strings.Join(parts, "") + formatValue(c.RawInput)
	}
	arguments := decodeLeniently[wire.Object](c.RawInput)
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		parts = append(parts, name+": "+formatValue(arguments[name])+"\n")
	}
	return strings.Join(parts, "")
}

func formatValue(value jsontext.Value) string {
	if value.Kind() == '"' {
		return decodeLeniently[string](value)
	}
	return string(value)
}
