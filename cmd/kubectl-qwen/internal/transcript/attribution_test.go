package transcript

import (
	"io"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestActionsOfNamedUsersAreAttributed(t *testing.T) {
	var errOut strings.Builder
	printer := Printer{Out: io.Discard, ErrOut: &errOut, ShowPrompts: true}
	for _, event := range []wire.Event{
		newEvent(wire.EventTurnStarted, `{}`),
		newEvent(wire.EventTurnStarted, `{"user":"token"}`),
		newEvent(wire.EventTurnStarted, `{"user":"alice"}`),
		newPermissionEvent("1", `{"title":"make"}`),
		newEvent(wire.EventPermissionPartialVote, `{"requestId":"1","user":"alice"}`),
		newEvent(wire.EventPermissionResolved, `{"requestId":"1","outcome":{"outcome":"selected","optionId":"once"},"user":"bob","sharedWith":"\u001b[2J"}`),
		newEvent(wire.EventPromptCancelled, `{"user":"bob"}`),
		newEvent(wire.EventApprovalModeChanged, `{"next":"yolo","user":"bob"}`),
		newEvent(wire.EventTurnUndone, `{"undoes":2,"user":"bob"}`),
		newEvent("workspace_pushed", `{"branch":"qwen/a","user":"bob"}`),
	} {
		testutil.RequireNoError(t, printer.PrintEvent(event))
	}
	testutil.ExpectEqual(t, "ErrOut", errOut.String(), `[user alice] sent a prompt
[user alice] voted on: make
[user bob (shared with \u001b[2J)] allowed: make
[user bob] cancelled the turn
[user bob] set the approval mode to yolo
[user bob] undid turn 2
[user bob] pushed to qwen/a
`)
}
