package noticetext

import (
	"fmt"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// BuildUndoNotice describes undo. isNeeded is false for /undo, whose reply describes it already.
func BuildUndoNotice(undo wire.TurnChanges) (notice wire.Notice, isNeeded bool) {
	return wire.Notice{
		SessionID: undo.SessionID, Level: wire.NoticeInfo, Source: wire.NoticeSourceWorkspace, Code: string(wire.EventTurnUndone),
		Message: fmt.Sprintf("Turn %d was undone by another client. To revert this undo, send /undo %d.", undo.Undoes, undo.Turn),
	}, undo.PromptID == ""
}
