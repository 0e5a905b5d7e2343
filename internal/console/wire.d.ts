// Code generated from the OpenAPI document by `make generate`. DO NOT EDIT.

declare namespace wire {
  type AgentNotification = {
    "method": string;
    "params": any;
    "sessionId": string;
  };
  type ApprovalModeChanged = {
    "inherited"?: boolean;
    "next": string;
    "persisted": boolean;
    "previous": string;
    "sessionId": string;
    "sharedWith"?: string;
    "user"?: string;
  };
  type ApprovalModeResult = {
    "mode": string;
    "persisted": boolean;
    "previous": string;
    "sessionId": string;
  };
  type AuthProvider = {
    "error"?: string;
    "errorKind"?: string;
    "expiresAt"?: number;
    "hint"?: string;
    "kind": string;
    "providerId": string;
    "status": string;
  };
  type AuthStatus = {
    "pendingDeviceFlows": Array<DeviceFlowNotice>;
    "providers": Array<AuthProvider>;
    "supportedDeviceFlowProviders": Array<string>;
    "v": number;
    "workspaceCwd": string;
  };
  type Capabilities = {
    "daemonVersion": string;
    "features": Array<string>;
    "limits": Limits;
    "mode": string;
    "modelServices": Array<string>;
    "policy": Policies;
    "protocolVersions": ProtocolVersions;
    "qwenCodeVersion"?: string;
    "transports": Array<string>;
    "v": number;
    "workspaceCwd": string;
  };
  type Cell = {
    "error"?: string;
    "errorKind"?: string;
    "hint"?: string;
    "kind": string;
    "status": string;
  };
  type Command = {
    "commandId": string;
    "durationMs": number;
    "endTree"?: string;
    "error"?: string;
    "exitCode"?: number;
    "output": string;
    "startTree"?: string;
    "state": string;
    "truncated": boolean;
  };
  type ConfigOption = {
    "category"?: string;
    "currentValue": any;
    "id": string;
  };
  type ConfigOptions = {
    "configOptions": Array<ConfigOption>;
    "sessionId"?: string;
  };
  type Cursor = {
    "eventEpoch"?: string;
    "lastEventId": number;
  };
  type DailyUsage = {
    "cachedTokens": number;
    "date": string;
    "inputTokens": number;
    "outputTokens": number;
  };
  type DeleteSessionsResult = {
    "errors": Array<SessionError>;
    "notFound": Array<string>;
    "removed": Array<string>;
  };
  type DeviceFlow = {
    "createdAt": number;
    "deviceFlowId": string;
    "errorKind"?: string;
    "expiresAt": number;
    "hint"?: string;
    "initiatorClientId"?: string;
    "intervalMs": number;
    "lastPolledAt"?: number;
    "providerId": string;
    "status": string;
    "userCode"?: string;
    "verificationUri"?: string;
    "verificationUriComplete"?: string;
  };
  type DeviceFlowNotice = {
    "deviceFlowId": string;
    "errorKind"?: string;
    "expiresAt"?: number;
    "hint"?: string;
    "intervalMs"?: number;
    "providerId"?: string;
  };
  type DeviceFlowStarted = {
    "attached": boolean;
    "createdAt": number;
    "deviceFlowId": string;
    "errorKind"?: string;
    "expiresAt": number;
    "hint"?: string;
    "initiatorClientId"?: string;
    "intervalMs": number;
    "lastPolledAt"?: number;
    "providerId": string;
    "status": string;
    "userCode"?: string;
    "verificationUri"?: string;
    "verificationUriComplete"?: string;
  };
  type Diagnosis = {
    "acpChannelLive": boolean;
    "cells": Array<Finding>;
    "errors"?: Array<Cell>;
    "initialized": boolean;
    "v": number;
    "workspaceCwd": string;
  };
  type Diff = {
    "fileCount": number;
    "files": Array<FileDiff>;
    "output"?: string;
    "turn"?: TurnChanges;
    "warnings"?: Array<string>;
  };
  type DirEntry = {
    "ignored": boolean;
    "kind": string;
    "name": string;
  };
  type Envelope = {
    "_meta"?: {
      "serverTimestamp": number;
    };
    "data": any;
    "id"?: number;
    "originatorClientId"?: string;
    "promptId"?: string;
    "type": string;
    "v": number;
  };
  type Error = {
    "code": string;
    "error": string;
  };
  type Export = {
    "data": string;
  };
  type ExportSource = {
    "sourceId": string;
  };
  type File = {
    "bom": boolean;
    "content": string;
    "encoding": string;
    "hasMore": boolean;
    "hash"?: string;
    "kind": string;
    "lineEnding": string;
    "matchedIgnore": string | null;
    "nextCursor": string | null;
    "originalLineCount": number | null;
    "path": string;
    "returnedBytes": number;
    "sizeBytes": number;
    "truncated": boolean;
  };
  type FileBytes = {
    "contentBase64": string;
    "hash"?: string;
    "kind": string;
    "offset": number;
    "path": string;
    "returnedBytes": number;
    "sizeBytes": number;
    "truncated": boolean;
  };
  type FileChange = {
    "additions": number;
    "ambiguous"?: boolean;
    "binary"?: boolean;
    "deletions": number;
    "oldPath"?: string;
    "path": string;
    "status": string;
  };
  type FileDiff = {
    "additions": number;
    "ambiguous"?: boolean;
    "binary"?: boolean;
    "deletions": number;
    "oldPath"?: string;
    "patch"?: string;
    "path": string;
    "status": string;
    "truncated"?: boolean;
  };
  type FileEdited = {
    "bom": boolean;
    "encoding": string;
    "hash"?: string;
    "kind": string;
    "lineEnding": string;
    "matchedIgnore": string | null;
    "path": string;
    "replacements": number;
    "sizeBytes": number;
  };
  type FileStat = {
    "kind": string;
    "modifiedMs": number;
    "path": string;
    "sizeBytes": number;
    "type": string;
  };
  type FileWritten = {
    "bom": boolean;
    "created": boolean;
    "encoding": string;
    "hash"?: string;
    "kind": string;
    "lineEnding": string;
    "matchedIgnore": string | null;
    "mode": string;
    "path": string;
    "sizeBytes": number;
  };
  type Finding = {
    "detail"?: Record<string, any>;
    "error"?: string;
    "errorKind"?: string;
    "hint"?: string;
    "kind": string;
    "locality"?: string;
    "name"?: string;
    "present"?: boolean;
    "status": string;
    "value"?: string;
  };
  type GlobResult = {
    "count": number;
    "cwd": string;
    "durationMs": number;
    "kind": string;
    "matches": Array<string>;
    "pattern": string;
    "truncated": boolean;
  };
  type Health = {
    "activePrompts"?: number;
    "channelAlive"?: boolean;
    "connectedClients"?: number;
    "idleSinceMs"?: number;
    "lastActivityAt"?: string;
    "pendingPermissions"?: number;
    "recordingDegraded"?: boolean;
    "sessions"?: number;
    "status": string;
  };
  type HeartbeatResult = {
    "clientId"?: string;
    "lastSeenAt": number;
    "sessionId": string;
  };
  type HistoryTruncated = {
    "fullTranscriptAvailable": boolean;
    "maxBytes": number;
    "reason": string;
    "retainedEvents": number;
    "truncatedEvents": number;
  };
  type Identity = {
    "expiresAt"?: string;
    "role": string;
    "sharedWith"?: string;
    "user"?: string;
  };
  type InteractionOption = {
    "kind": string;
    "label": string;
    "optionId": string;
  };
  type Limits = {
    "heartbeatMs"?: number;
    "maxBodyBytes"?: number;
    "maxPendingPromptsPerSession"?: number;
    "maxSessionsPerWorkspace"?: number;
    "sessionRestoreTimeoutMs"?: number;
  };
  type ListeningPort = {
    "port": number;
    "process"?: string;
  };
  type Listing = {
    "entries": Array<DirEntry>;
    "kind": string;
    "matchedIgnore": string | null;
    "nextCursor"?: string;
    "path": string;
    "truncated": boolean;
  };
  type LoadedSession = {
    "attached": boolean;
    "clientId": string;
    "compactedReplay": Array<Event>;
    "createdAt": string;
    "eventEpoch"?: string;
    "hasActivePrompt": boolean;
    "lastEventId": number;
    "liveJournal": Array<Event>;
    "modelApplied"?: boolean;
    "sessionId": string;
    "state": SessionState;
    "workspaceCwd": string;
  };
  type MCPRestart = {
    "durationMs"?: number;
    "entries"?: Array<MCPRestartOutcome>;
    "entryIndex"?: number;
    "reason"?: string;
    "restarted"?: boolean;
    "serverName": string;
    "skipped"?: boolean;
  };
  type MCPRestartOutcome = {
    "durationMs"?: number;
    "entryIndex"?: number;
    "reason"?: string;
    "restarted"?: boolean;
    "skipped"?: boolean;
  };
  type MarkdownResult = {
    "html": Array<string>;
  };
  type Memory = {
    "errors"?: Array<Cell>;
    "fileCount": number;
    "files": Array<MemoryFile>;
    "initialized": boolean;
    "ruleCount": number;
    "totalBytes": number;
    "v": number;
    "workspaceCwd": string;
  };
  type MemoryFile = {
    "bytes": number;
    "kind": string;
    "path": string;
    "scope": string;
  };
  type MemoryWritten = {
    "bytesWritten": number;
    "changed": boolean;
    "filePath": string;
    "mode": string;
    "ok": boolean;
  };
  type Mode = {
    "id": string;
    "name": string;
  };
  type Model = {
    "modelId": string;
    "name": string;
  };
  type ModelSwitchFailed = {
    "error": string;
    "requestedModelId": string;
    "sessionId": string;
  };
  type ModelSwitched = {
    "modelId": string;
    "sessionId": string;
    "sharedWith"?: string;
    "user"?: string;
  };
  type Models = {
    "availableModels": Array<Model>;
    "currentModelId": string;
  };
  type Modes = {
    "availableModes": Array<Mode>;
    "currentModeId": string;
  };
  type None = {
  };
  type Notice = {
    "code": string;
    "level": string;
    "message": string;
    "sessionId": string;
    "source": string;
  };
  type Outcome = {
    "optionId"?: string;
    "outcome": string;
  };
  type PartialVote = {
    "optionTallies": Record<string, number>;
    "quorum": number;
    "requestId": string;
    "sessionId": string;
    "sharedWith"?: string;
    "user"?: string;
    "votesNeeded": number;
    "votesReceived": number;
  };
  type PendingInteraction = {
    "action": {
      "content"?: any;
      "input"?: any;
      "locations"?: any;
      "title"?: string;
      "type"?: string;
    };
    "createdAt": string;
    "kind": string;
    "options": Array<InteractionOption>;
    "questions"?: Array<Record<string, any>>;
    "requestId": string;
    "title"?: string;
  };
  type PendingPrompt = {
    "promptDigest"?: string;
    "promptId": string;
    "queuedAt"?: number;
    "sessionId": string;
    "sharedWith"?: string;
    "state"?: string;
    "text"?: string;
    "user"?: string;
  };
  type PermissionForbidden = {
    "clientId"?: string;
    "reason": string;
    "requestId": string;
    "sessionId": string;
    "sharedWith"?: string;
    "user"?: string;
  };
  type PermissionOption = {
    "kind": string;
    "name": string;
    "optionId": string;
  };
  type PermissionRequest = {
    "_meta"?: RequestMeta;
    "options": Array<PermissionOption>;
    "questions"?: Array<Question>;
    "requestId"?: string;
    "sessionId": string;
    "toolCall": any;
  };
  type PermissionResolved = {
    "answers"?: Record<string, string>;
    "outcome": Outcome;
    "reason"?: string;
    "requestId": string;
    "sessionId": string;
    "sharedWith"?: string;
    "user"?: string;
    "voterClientId"?: string;
  };
  type Policies = {
    "permission": string;
  };
  type PortList = {
    "ports": Array<ListeningPort>;
  };
  type PortRef = {
    "port": number;
  };
  type PromptAccepted = {
    "eventEpoch"?: string;
    "joined"?: boolean;
    "lastEventId": number;
    "outcome"?: TurnEnd;
    "promptId": string;
  };
  type ProtocolVersions = {
    "current": string;
    "supported": Array<string>;
  };
  type PushResult = {
    "branch": string;
    "commit"?: string;
    "outcome": string;
    "pullRequestUrl"?: string;
    "warnings"?: Array<string>;
  };
  type PushStatus = {
    "hasUnpushedWork": boolean;
    "reason"?: string;
  };
  type Pushed = {
    "branch": string;
    "commit": string;
    "sharedWith"?: string;
    "user"?: string;
  };
  type Question = {
    "header"?: string;
    "multiSelect"?: boolean;
    "options"?: Array<QuestionOption>;
    "question": string;
  };
  type QuestionOption = {
    "description"?: string;
    "label": string;
  };
  type ReplayComplete = {
    "lastEventId"?: number;
    "lastReplayedEventId"?: number;
    "replayedCount": number;
    "sessionId": string;
  };
  type RequestMeta = {
    "qwen"?: {
      "cursor"?: Cursor;
      "promptId"?: string;
      "reopen"?: boolean;
      "requestId"?: string;
    };
  };
  type Resync = {
    "detail"?: string;
    "earliestAvailableId": number;
    "eventEpoch": string;
    "lastDeliveredId": number;
    "reason": string;
    "sessionId": string;
  };
  type Session = {
    "attached": boolean;
    "clientId": string;
    "createdAt": string;
    "eventEpoch"?: string;
    "hasActivePrompt": boolean;
    "lastEventId": number;
    "modelApplied"?: boolean;
    "sessionId": string;
    "state": SessionState;
    "workspaceCwd": string;
  };
  type SessionError = {
    "error": string;
    "sessionId": string;
  };
  type SessionList = {
    "nextCursor"?: string;
    "sessions": Array<SessionSummary>;
  };
  type SessionMetadata = {
    "displayName": string;
    "sessionId": string;
    "titleSource"?: string;
  };
  type SessionNotice = {
    "closedBy"?: string;
    "reason"?: string;
    "sessionId": string;
    "sharedWith"?: string;
    "user"?: string;
  };
  type SessionSnapshot = {
    "currentApprovalMode": string;
    "currentModelId": string;
    "recordingDegraded": boolean;
    "sessionId": string;
  };
  type SessionState = {
    "configOptions"?: Array<ConfigOption>;
    "models"?: Models;
    "modes"?: Modes;
  };
  type SessionSummary = {
    "activePromptIds"?: Array<string>;
    "clientCount": number;
    "closed": boolean;
    "createdAt": string;
    "damaged"?: boolean;
    "displayName"?: string;
    "hasActivePrompt": boolean;
    "hasTurnError": boolean;
    "isWaitingForPermission": boolean;
    "isWaitingForUserQuestion": boolean;
    "pendingInteractionCount": number;
    "pendingInteractions"?: Array<PendingInteraction>;
    "preview"?: string;
    "sessionId": string;
    "titleSource"?: string;
    "turnError"?: TurnEnd;
    "updatedAt": string;
    "workspaceCwd": string;
  };
  type SessionUpdate = {
    "sessionId": string;
    "update": any;
  };
  type SetupOutput = {
    "error"?: string;
    "lastLines"?: string;
    "nextOffset": number;
    "output": string;
    "state": string;
    "step"?: string;
  };
  type StreamError = {
    "error": string;
    "errorKind"?: string;
    "sessionId": string;
  };
  type Subagent = {
    "approvalMode"?: string;
    "background"?: boolean;
    "color"?: string;
    "description": string;
    "disallowedTools"?: Array<string>;
    "filePath"?: string;
    "hasTools": boolean;
    "hookEvents"?: Array<string>;
    "hooks"?: Record<string, any>;
    "isBuiltin": boolean;
    "kind": string;
    "level": string;
    "maxTurns"?: number;
    "mcpServerNames"?: Array<string>;
    "mcpServers"?: Record<string, any>;
    "model"?: string;
    "name": string;
    "permissionMode"?: string;
    "runConfig"?: Record<string, any>;
    "systemPrompt"?: string;
    "tools"?: Array<string>;
  };
  type SubagentList = {
    "agents": Array<Subagent>;
    "errors"?: Array<Cell>;
    "v": number;
    "workspaceCwd": string;
  };
  type SubagentSaved = {
    "agent": Subagent;
    "changed"?: boolean;
    "ok": boolean;
  };
  type SyncInfo = {
    "baseCommit": string;
    "workspaceId": string;
  };
  type SyncResponse = {
    "data": string;
    "size": number;
  };
  type TokenUsage = {
    "cachedTokens": number;
    "inputTokens": number;
    "outputTokens": number;
  };
  type ToolToggled = {
    "enabled": boolean;
    "toolName": string;
  };
  type TurnChanges = {
    "additions": number;
    "deletions": number;
    "endedAt": number;
    "fileCount": number;
    "files": Array<FileChange>;
    "overlaps"?: Array<TurnNumber>;
    "promptId"?: string;
    "redo"?: boolean;
    "sessionId": string;
    "sharedWith"?: string;
    "skipped"?: Array<string>;
    "turn": number;
    "undoes"?: number;
    "undoneBy"?: number;
    "undonePromptId"?: string;
    "user"?: string;
  };
  type TurnChangesList = {
    "hasMore"?: boolean;
    "turns": Array<TurnChanges>;
  };
  type TurnEnd = {
    "code"?: string;
    "message"?: string;
    "promptId": string;
    "result"?: any;
    "sessionId": string;
    "sharedWith"?: string;
    "stopReason"?: string;
    "usage"?: TokenUsage;
    "user"?: string;
  };
  type TurnNumber = {
    "sessionId": string;
    "turn": number;
  };
  type TurnStarted = {
    "promptDigest"?: string;
    "promptId": string;
    "sessionId": string;
    "sharedWith"?: string;
    "source": string;
    "user"?: string;
  };
  type UndoResult = {
    "additions": number;
    "deletions": number;
    "diffs"?: Array<FileDiff>;
    "endedAt": number;
    "fileCount": number;
    "files": Array<FileChange>;
    "overlaps"?: Array<TurnNumber>;
    "promptId"?: string;
    "redo"?: boolean;
    "sessionId": string;
    "sharedWith"?: string;
    "skipped"?: Array<string>;
    "turn": number;
    "undoes"?: number;
    "undoneBy"?: number;
    "undonePromptId"?: string;
    "user"?: string;
    "warnings"?: Array<string>;
  };
  type UsageReport = {
    "budgetTokensPerDay"?: number;
    "days": Array<DailyUsage>;
    "rejectedRequests"?: number;
    "resetsAt": string;
    "today": TokenUsage;
    "total": TokenUsage;
    "users": Array<UserUsage>;
  };
  type UserUsage = {
    "cachedTokens": number;
    "inputTokens": number;
    "outputTokens": number;
    "turns": number;
    "user": string;
  };
  type WorkspaceInitialized = {
    "action": string;
    "backupPath"?: string;
    "path": string;
  };
  type Event = Omit<Envelope, "type" | "data"> & (
    | { type: "agent_notification"; data: AgentNotification }
    | { type: "approval_mode_changed"; data: ApprovalModeChanged }
    | { type: "config_options_changed"; data: ConfigOptions }
    | { type: "history_truncated"; data: HistoryTruncated }
    | { type: "model_switch_failed"; data: ModelSwitchFailed }
    | { type: "model_switched"; data: ModelSwitched }
    | { type: "notice"; data: Notice }
    | { type: "pending_prompt_added"; data: PendingPrompt }
    | { type: "pending_prompt_completed"; data: PendingPrompt }
    | { type: "pending_prompt_started"; data: PendingPrompt }
    | { type: "permission_already_resolved"; data: PermissionResolved }
    | { type: "permission_forbidden"; data: PermissionForbidden }
    | { type: "permission_partial_vote"; data: PartialVote }
    | { type: "permission_request"; data: PermissionRequest }
    | { type: "permission_resolved"; data: PermissionResolved }
    | { type: "prompt_cancelled"; data: SessionNotice }
    | { type: "replay_complete"; data: ReplayComplete }
    | { type: "session_closed"; data: SessionNotice }
    | { type: "session_metadata_updated"; data: SessionMetadata }
    | { type: "session_snapshot"; data: SessionSnapshot }
    | { type: "session_update"; data: SessionUpdate }
    | { type: "state_resync_required"; data: Resync }
    | { type: "stream_error"; data: StreamError }
    | { type: "turn_changes"; data: TurnChanges }
    | { type: "turn_complete"; data: TurnEnd }
    | { type: "turn_error"; data: TurnEnd }
    | { type: "turn_started"; data: TurnStarted }
    | { type: "turn_undone"; data: TurnChanges }
    | { type: "workspace_pushed"; data: Pushed }
  );
}
