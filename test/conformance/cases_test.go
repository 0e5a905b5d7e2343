package conformance

import (
	"maps"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// callAllOperations has a case for each row of the operation table.
func callAllOperations(r *recorder) {
	session := object{"sessionId": r.expectSuccess(wire.CreateSession.Operation, object{"sessionScope": "thread"}, `"attached":false`)["sessionId"]}
	r.expectSuccess(wire.GetHealth.Operation, nil, `"status":"ok"`)
	r.expectSuccess(wire.GetCapabilities.Operation, nil, `"session_prompt"`)
	r.expectSuccess(wire.GetIdentity.Operation, nil, `"user":"token"`)
	r.expectSuccess(wire.RenderMarkdown.Operation, object{"texts": []string{"*a*"}}, `<em>a</em>`)
	r.expectSuccess(wire.GetUsage.Operation, object{"days": 7}, `"users":[]`)
	r.expectRejection(wire.GetUsage.Operation, object{"days": wire.MaxUsageDays + 1}, wire.CodeInvalidParams)
	callTurns(r, session)
	callSettings(r, session)
	callFiles(r)
	callConfiguration(r)
	callStatus(r)
	callLogin(r)
	callCommands(r)
	callGit(r)
	callChanges(r, session)
	callSync(r)
	callPorts(r)

	r.expectSuccess(wire.ListSessions.Operation, object{"workspaceCwd": r.workspace}, `"displayName":"Mine"`)
	r.expectRejection(wire.ListSessions.Operation, object{"workspaceCwd": r.workspace, "cursor": "?"}, wire.CodeInvalidCursor)
	r.expectSuccess(wire.CloseSession.Operation, session, `{}`)
	r.expectRejection(wire.Heartbeat.Operation, session, wire.CodeSessionNotFound)
	r.expectSuccess(wire.ResumeSession.Operation, session, `"currentModeId":"yolo"`)
	r.expectSuccess(wire.DetachSession.Operation, session, `{}`)

	// Use a session with no turn, because the order of a turn's chunks and votes depends on timing.
	other := object{"sessionId": r.expectSuccess(wire.CreateSession.Operation, object{"sessionScope": "thread"}, `"attached":false`)["sessionId"]}
	if r.qwen {
		r.pollUntil(wire.LoadSession.Operation, other, wire.UpdateCommands)
	}
	r.expectSuccess(wire.UpdateMetadata.Operation, withMember(other, "displayName", "Other"), `"Other"`)
	r.expectSuccess(wire.LoadSession.Operation, other, `"session_metadata_updated"`)
	callDeletion(r, session, other)
	r.expectRejection(wire.Authenticate.Operation, nil, wire.CodeInvalidParams)
	if method := (object{"methodId": "openai"}); r.qwen {
		r.expectSuccess(wire.Authenticate.Operation, method, `{}`)
	} else { // The fake agent has no login.
		r.covered[wire.Authenticate.Name] = true
		r.expectRejection(wire.Authenticate.Operation, method, wire.CodeInvalidParams)
	}
	r.expectSuccess(wire.Logout.Operation, nil, `{}`)
}

func callDeletion(r *recorder, first, second object) {
	search := object{"workspaceCwd": r.workspace, "search": "MINE"}
	r.expectSuccess(wire.ListSessions.Operation, search, `"displayName":"Mine"`)
	r.expectSuccess(wire.DeleteSession.Operation, first, `{}`)
	r.expectSuccess(wire.DeleteSession.Operation, first, `{}`)
	r.expectSuccess(wire.ListSessions.Operation, search, `"sessions":[]`)
	r.expectRejection(wire.ResumeSession.Operation, first, wire.CodeSessionNotFound)
	r.expectSuccess(wire.DeleteSessions.Operation, object{"sessionIds": []any{second["sessionId"], "unknown"}}, `"notFound":["unknown"]`)
	r.expectRejection(wire.DeleteSessions.Operation, object{"sessionIds": []any{}}, wire.CodeInvalidParams)
}

func withMember(params object, name string, value any) object {
	params = maps.Clone(params)
	params[name] = value
	return params
}

func callTurns(r *recorder, session object) {
	status := wire.GetSessionStatus.Operation
	for _, vote := range []*wire.Operation{wire.VoteInSession.Operation, wire.Vote.Operation} {
		r.expectSuccess(wire.Prompt.Operation, buildPromptParams(session["sessionId"], r.permissionPrompt), `"promptId"`)
		pending := r.pollUntil(status, session, `"isWaitingForPermission":true`)["pendingInteractions"].([]any)[0].(object)
		ballot := withMember(session, "requestId", pending["requestId"])
		r.expectRejection(vote, withMember(ballot, "outcome", object{"outcome": "selected", "optionId": "none"}), wire.CodeInvalidOptionID)
		ballot = withMember(ballot, "outcome", object{"outcome": "selected", "optionId": r.allowOptionID})
		r.expectSuccess(vote, ballot, `{}`)
		r.pollUntil(status, session, `"hasActivePrompt":false`)
		r.expectRejection(vote, ballot, wire.CodePermissionNotFound)
	}
	r.expectSuccess(wire.Prompt.Operation, buildPromptParams(session["sessionId"], r.permissionPrompt), `"promptId"`)
	r.pollUntil(status, session, `"isWaitingForPermission":true`)
	r.expectSuccess(wire.Cancel.Operation, session, `{}`)
	r.pollUntil(status, session, `"hasActivePrompt":false`)
	r.expectRejection(wire.Prompt.Operation, withMember(session, "prompt", "text"), wire.CodeInvalidParams)
}

func callSettings(r *recorder, session object) {
	r.expectSuccess(wire.Heartbeat.Operation, session, `"lastSeenAt"`)
	r.expectSuccess(wire.UpdateMetadata.Operation, withMember(session, "displayName", "Mine"), `"displayName":"Mine"`)
	r.expectRejection(wire.UpdateMetadata.Operation, withMember(session, "displayName", 1), "invalid_metadata")
	r.expectSuccess(wire.SetModel.Operation, withMember(session, "modelId", r.model), `{`)
	r.expectRejection(wire.SetModel.Operation, withMember(session, "modelId", "none"), "invalid_model")
	r.expectSuccess(wire.SetApprovalMode.Operation, withMember(session, "mode", "plan"), `"previous":"default"`)
	r.expectRejection(wire.SetApprovalMode.Operation, withMember(session, "mode", "wild"), "invalid_approval_mode")
	r.expectSuccess(wire.SetConfigOption.Operation, withMember(withMember(session, "configId", "mode"), "value", "yolo"), `"currentValue":"yolo"`)
	r.expectSuccess(wire.GetSessionStatus.Operation, session, `"displayName":"Mine"`)
	r.expectSuccess(wire.GetSessionContext.Operation, session, `"currentModeId":"yolo"`)
	r.expectSuccess(wire.GetSupportedCommands.Operation, session, `"availableCommands"`)
	r.expectSuccess(wire.GetSessionTasks.Operation, session, `"tasks"`)
	r.expectSuccess(wire.GetSessionStats.Operation, session, `"promptCount":3`)
}

func callFiles(r *recorder) {
	file := object{"path": "src/windows.txt"}
	r.expectSuccess(wire.ReadFile.Operation, withMember(file, "limit", 1), `"content":"one\r"`)
	r.expectRejection(wire.ReadFile.Operation, withMember(file, "limit", "all"), wire.CodeParseError)
	r.expectRejection(wire.ReadFile.Operation, object{"path": "escape"}, wire.CodeSymlinkEscape)
	r.expectSuccess(wire.ReadFileBytes.Operation, object{"path": "image.bin"}, `"AAECAw=="`)
	r.expectSuccess(wire.StatFile.Operation, file, `"type":"file"`)
	r.expectSuccess(wire.ListDirectory.Operation, object{"path": ".", "includeIgnored": true}, `"ignored":true`)
	r.expectSuccess(wire.Glob.Operation, object{"pattern": "**/*.{txt,log}"}, `"matches":["src/windows.txt"]`)

	create := object{"path": "new/file", "mode": "create", "content": "a <b> \u2028 文"}
	hash := r.expectSuccess(wire.WriteFile.Operation, create, `"created":true`)["hash"]
	r.expectRejection(wire.WriteFile.Operation, create, wire.CodeFileExists)
	edit := object{"path": "new/file", "oldText": "a", "newText": "", "expectedHash": hash}
	hash = r.expectSuccess(wire.EditFile.Operation, edit, `"replacements":1`)["hash"]
	r.expectRejection(wire.EditFile.Operation, edit, wire.CodeHashMismatch)
	r.expectSuccess(wire.WriteFile.Operation, object{"path": "new/file", "mode": "replace", "content": "", "expectedHash": hash}, `"sizeBytes":0`)
}

func callConfiguration(r *recorder) {
	r.expectSuccess(wire.InitWorkspace.Operation, nil, `"action":"created"`)
	r.expectSuccess(wire.WriteMemory.Operation, object{"scope": "workspace", "content": "Use tabs."}, `"changed":true`)
	r.expectRejection(wire.InitWorkspace.Operation, nil, wire.CodeInitConflict)
	r.expectSuccess(wire.GetMemory.Operation, nil, `"fileCount":1`)

	reviewer := object{"agentType": "reviewer", "scope": "global"}
	r.expectSuccess(wire.CreateSubagent.Operation, object{
		"name": "reviewer", "scope": "global", "description": "Checks diffs", "systemPrompt": "Review each diff.", "model": "fast",
	}, `"level":"user"`)
	r.expectSuccess(wire.UpdateSubagent.Operation, withMember(reviewer, "model", nil), `"changed":true`)
	r.expectSuccess(wire.GetSubagent.Operation, reviewer, `"systemPrompt":"Review each diff."`)
	r.expectRejection(wire.GetSubagent.Operation, withMember(reviewer, "scope", "workspace"), wire.CodeSubagentNotFound)
	r.expectSuccess(wire.ListSubagents.Operation, nil, `"name":"reviewer"`)
	r.expectSuccess(wire.DeleteSubagent.Operation, reviewer, `{}`)
	r.expectSuccess(wire.ToggleTool.Operation, object{"toolName": "web_fetch", "enabled": false}, `"enabled":false`)
}

func callStatus(r *recorder) {
	echo := object{"serverName": "echo"}
	if r.qwen {
		r.pollUntil(wire.GetMCP.Operation, nil, `"discoveryState":"completed"`)
	}
	r.expectSuccess(wire.GetMCP.Operation, nil, `"name":"echo"`)
	r.expectSuccess(wire.GetMCPTools.Operation, echo, `"serverToolName":"echo"`)
	r.expectSuccess(wire.GetTools.Operation, nil, `"read_file"`)
	r.expectSuccess(wire.GetSkills.Operation, nil, `"review"`)
	r.expectSuccess(wire.GetProviders.Operation, nil, `"openai"`)
	r.expectSuccess(wire.RestartMCP.Operation, echo, `"restarted":true`)
	r.expectRejection(wire.RestartMCP.Operation, object{"serverName": "none"}, wire.CodeMCPServerNotFound)
	r.expectSuccess(wire.GetEnv.Operation, nil, `"name":"HOME"`)
	r.expectSuccess(wire.GetSetup.Operation, nil, `"state":"none"`)
	r.expectSuccess(wire.GetPreflight.Operation, nil, `"workspace_dir"`)
}

func callLogin(r *recorder) {
	flow := object{"id": r.expectSuccess(wire.StartDeviceFlow.Operation, object{"providerId": "qwen-oauth"}, `"userCode"`)["deviceFlowId"]}
	if r.qwen {
		r.pollUntil(wire.GetDeviceFlow.Operation, flow, `"authorized"`)
	}
	r.expectSuccess(wire.GetDeviceFlow.Operation, flow, `"status":"authorized"`)
	r.expectSuccess(wire.CancelDeviceFlow.Operation, flow, `{}`)
	r.expectSuccess(wire.GetAuthStatus.Operation, nil, `"auth_provider"`)
	r.expectRejection(wire.GetDeviceFlow.Operation, object{"id": "none"}, wire.CodeDeviceFlowNotFound)
}
