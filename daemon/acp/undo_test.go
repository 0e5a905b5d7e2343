package acp

import (
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestEditorIsToldOfAnUndoThatHasNoReply(t *testing.T) {
	for promptID, isShown := range map[string]bool{"": true, "undo-command": false} {
		event := wire.NewEvent(wire.EventTurnUndone, wire.TurnChanges{PromptID: promptID, Undoes: 3})
		var payloads string
		for _, m := range (standardDialect{}).translateEvent(renderContext{conn: new(connection)}, &event, nil) {
			payloads += string(m.payload)
		}
		testutil.ExpectEqual(t, "the notice is in "+payloads, strings.Contains(payloads, "Turn 3 was undone"), isShown)
	}
}
