package conformance

import "qwenworkspace.dev/qwen-workspaces/api/wire"

// callChanges requires the checkout of callGit.
func callChanges(r *recorder, session object) {
	r.expectSuccess(wire.SetApprovalMode.Operation, withMember(session, "mode", "default"), `"previous":"yolo"`)
	defer r.expectSuccess(wire.SetApprovalMode.Operation, withMember(session, "mode", "yolo"), `"previous":"default"`)
	r.expectRejection(wire.Undo.Operation, nil, wire.CodeTurnNotFound)
	r.expectSuccess(wire.Prompt.Operation, buildPromptParams(session["sessionId"], r.permissionPrompt), `"promptId"`)
	r.pollUntil(wire.GetSessionStatus.Operation, session, `"isWaitingForPermission":true`)
	r.expectSuccess(wire.RunCommand.Operation, object{"commandId": "edit", "waitMs": 30000, "command": "echo new >>image.bin"}, `"succeeded"`)
	r.expectRejection(wire.Undo.Operation, nil, wire.CodeTurnRunning)
	r.expectSuccess(wire.Cancel.Operation, session, `{}`)
	r.pollUntil(wire.GetSessionStatus.Operation, session, `"hasActivePrompt":false`)

	r.expectSuccess(wire.ListTurnChanges.Operation, withMember(session, "limit", 5), `"path":"image.bin"`)
	r.expectSuccess(wire.GetTurnDiff.Operation, object{"turn": 1}, `Binary files`)
	r.expectSuccess(wire.GetTurnDiff.Operation, object{"format": "stat"}, `"output"`)
	r.expectSuccess(wire.GetWorkspaceDiff.Operation, object{"path": "image.bin"}, `"binary":true`)
	r.expectRejection(wire.GetWorkspaceDiff.Operation, object{"format": "html"}, wire.CodeInvalidParams)
	r.expectSuccess(wire.Undo.Operation, object{"dryRun": true}, `"turn":0`)
	r.expectSuccess(wire.Undo.Operation, session, `"undoes":1`)
	r.expectRejection(wire.Undo.Operation, object{"turn": 1}, wire.CodeTurnAlreadyUndone)
}
