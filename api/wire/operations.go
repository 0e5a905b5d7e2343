package wire

import "net/http"

// Discovery and login.
var (
	GetHealth = defineOperation[HealthParams, Health](Operation{
		Name: "health", Summary: "Report whether the daemon is up",
		Method: "_qwen/health", Route: "GET /health", Features: []string{"health"},
		Role: RoleViewer, Idempotency: Idempotent,
	})
	GetCapabilities = defineOperation[None, Capabilities](Operation{
		Name: "capabilities", Summary: "List features, transports and limits",
		Method: "_qwen/capabilities", Route: "GET /capabilities", Features: []string{"capabilities"},
		Role: RoleViewer, Idempotency: Idempotent,
	})
	GetIdentity = defineOperation[None, Identity](Operation{
		Name: "identity", Summary: "Get the caller's user, role and expiry",
		Method: "_qwen/identity", Route: "GET /identity", Features: []string{"identity"},
		Role: RoleViewer, Idempotency: Idempotent,
	})
	Authenticate = defineOperation[AuthenticateParams, None](Operation{
		Name: "authenticate", Summary: "Log the agent in by one of its own methods",
		Method: "authenticate", Route: "POST /authenticate",
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"methodId"},
	})
	Logout = defineOperation[None, None](Operation{
		Name: "logout", Summary: "Delete the agent's stored login",
		Method: "logout", Route: "POST /logout",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	RenderMarkdown = defineOperation[MarkdownParams, MarkdownResult](Operation{
		Name: "renderMarkdown", Summary: "Render untrusted Markdown as inert HTML",
		Method: "_qwen/markdown", Route: "POST /markdown", Features: []string{"markdown"},
		Role: RoleViewer, Idempotency: Idempotent,
	})
)

// Session lifecycle.
var (
	CreateSession = defineOperation[CreateSessionParams, Session](Operation{
		Name: "createSession", Summary: "Start a session, or join the shared one",
		Method: "session/new", Route: "POST /session",
		Features: []string{"session_create", "session_scope_override", "session_id_override"},
		Role:     RoleDeveloper, Idempotency: IdempotentWithKey,
	})
	LoadSession = defineOperation[RestoreParams, LoadedSession](Operation{
		Name: "loadSession", Summary: "Join a session and get its history",
		Method: "session/load", Route: "POST /session/{sessionId}/load",
		Features: []string{"session_load"}, Reply: OnSession, Ordered: true,
		Role: RoleViewer, Idempotency: Idempotent,
	})
	ResumeSession = defineOperation[RestoreParams, Session](Operation{
		Name: "resumeSession", Summary: "Join a session",
		Method: "session/resume", Route: "POST /session/{sessionId}/resume",
		Features: []string{"session_resume", "unstable_session_resume"}, Reply: OnSessionIfOpen, Ordered: true,
		Role: RoleViewer, Idempotency: Idempotent,
	})
	ListSessions = defineOperation[ListSessionsParams, SessionList](Operation{
		Name: "listSessions", Summary: "List sessions, last used first",
		Method: "session/list", Route: "GET /workspace/{workspaceCwd}/sessions", Features: []string{"session_list"},
		Role: RoleViewer, Idempotency: Idempotent,
	})
	Heartbeat = defineOperation[SessionRef, HeartbeatResult](Operation{
		Name: "heartbeat", Summary: "Keep a session loaded while its client is idle",
		Method: "_qwen/session/heartbeat", Route: "POST /session/{sessionId}/heartbeat",
		Features: []string{"client_heartbeat"}, Reply: OnSessionIfOpen,
		Role: RoleViewer, Idempotency: Idempotent,
	})
	DetachSession = defineOperation[SessionRef, None](Operation{
		Name: "detachSession", Summary: "Detach from a session, which continues",
		Method: "_qwen/session/detach", Route: "POST /session/{sessionId}/detach", Status: http.StatusNoContent,
		Reply: OnSessionIfOpen, Ordered: true,
		Role: RoleViewer, Idempotency: Idempotent,
	})
	CloseSession = defineOperation[SessionRef, None](Operation{
		Name: "closeSession", Summary: "Close a session for everyone, and keep its history",
		Method: "session/close", Route: "DELETE /session/{sessionId}", Status: http.StatusNoContent,
		Features: []string{"session_close"}, Reply: OnSessionIfOpen, Ordered: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	DeleteSession = defineOperation[SessionRef, None](Operation{
		Name: "deleteSession", Summary: "Delete a session and its history permanently, if it exists",
		Method: "session/delete", Route: "POST /session/{sessionId}/delete", Status: http.StatusNoContent,
		Features: []string{"session_delete"}, Ordered: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	DeleteSessions = defineOperation[DeleteSessionsParams, DeleteSessionsResult](Operation{
		Name: "deleteSessions", Summary: "Delete several sessions permanently, and report the outcome for each",
		Method: "_qwen/sessions/delete", Route: "POST /sessions/delete",
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"sessionIds"},
	})
)

// Turns and permissions.
var (
	Prompt = defineOperation[PromptParams, PromptAccepted](Operation{
		Name: "prompt", Summary: "Queue a turn, whose end is an event",
		Method: "session/prompt", Route: "POST /session/{sessionId}/prompt", Status: http.StatusAccepted,
		Features: []string{"session_prompt", "non_blocking_prompt", "prompt_idempotency"}, Reply: OnSession, Ordered: true,
		Role: RoleDeveloper, Idempotency: IdempotentWithKey, Audit: []string{"promptId", "joined"},
	})
	Cancel = defineOperation[CancelParams, None](Operation{
		Name: "cancel", Summary: "Cancel the running turn, or one prompt by its id",
		Method: "session/cancel", Route: "POST /session/{sessionId}/cancel", Status: http.StatusNoContent,
		Features: []string{"session_cancel"}, Reply: OnSessionIfOpen, Ordered: true,
		Role: RoleDeveloper, Idempotency: IdempotentWithKey, Audit: []string{"promptId"},
	})
	VoteInSession = defineOperation[VoteParams, None](Operation{
		Name: "voteInSession", Summary: "Answer a session's permission request",
		Method: "session/permission", Route: "POST /session/{sessionId}/permission/{requestId}",
		Features: []string{"session_permission_vote", "permission_mediation"}, Reply: OnSessionIfOpen,
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"requestId"},
	})
	Vote = defineOperation[VoteParams, None](Operation{
		Name: "vote", Summary: "Answer a permission request",
		Method: "_qwen/permission", Route: "POST /permission/{requestId}", Features: []string{"permission_vote"},
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"requestId"},
	})
)

// A session's settings.
var (
	SetModel = defineOperation[SetModelParams, Object](Operation{
		Name: "setModel", Summary: "Switch the session's model",
		Method: "session/set_model", Route: "POST /session/{sessionId}/model",
		Features: []string{"session_set_model"}, Reply: OnSession, Ordered: true, Setting: true,
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"modelId"},
	})
	SetApprovalMode = defineOperation[SetApprovalModeParams, ApprovalModeResult](Operation{
		Name: "setApprovalMode", Summary: "Switch the session's approval mode",
		Method: "_qwen/session/set_approval_mode", Route: "POST /session/{sessionId}/approval-mode",
		Features: []string{"session_approval_mode_control"}, Reply: OnSession, Ordered: true, Setting: true,
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"mode", "persist"},
	})
	SetConfigOption = defineOperation[SetConfigOptionParams, ConfigOptions](Operation{
		Name: "setConfigOption", Summary: "Set one of the agent's options for the session",
		Method: "session/set_config_option", Route: "POST /session/{sessionId}/config-option",
		Features: []string{"session_config_option"}, Reply: OnSession, Ordered: true, Setting: true,
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"configId"},
	})
	UpdateMetadata = defineOperation[MetadataParams, SessionMetadata](Operation{
		Name: "updateMetadata", Summary: "Rename the session",
		Method: "_qwen/session/update_metadata", Route: "PATCH /session/{sessionId}/metadata",
		Features: []string{"session_metadata"}, Reply: OnSessionIfOpen, Ordered: true, Setting: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
)

// A session's status. An Object is the agent's own answer.
var (
	GetSessionStatus = defineOperation[SessionRef, SessionSummary](Operation{
		Name: "sessionStatus", Summary: "Get the session's state",
		Method: "_qwen/session/status", Route: "GET /session/{sessionId}/status",
		Features: []string{"session_status"}, Reply: OnSessionIfOpen,
		Role: RoleViewer, Idempotency: Idempotent,
	})
	GetSessionContext = defineOperation[SessionRef, Object](Operation{
		Name: "sessionContext", Summary: "Get the session's models, modes and options",
		Method: "_qwen/session/context", Route: "GET /session/{sessionId}/context",
		Features: []string{"session_context"}, Reply: OnSessionIfOpen,
		Role: RoleViewer, Idempotency: Idempotent,
	})
	GetSupportedCommands = defineOperation[SessionRef, Object](Operation{
		Name: "supportedCommands", Summary: "List the session's slash commands and skills",
		Method: "_qwen/session/supported_commands", Route: "GET /session/{sessionId}/supported-commands",
		Features: []string{"session_supported_commands"}, QwenOnly: true, Reply: OnSessionIfOpen,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetSessionTasks = defineOperation[SessionRef, Object](Operation{
		Name: "sessionTasks", Summary: "List the session's background tasks",
		Method: "_qwen/session/tasks", Route: "GET /session/{sessionId}/tasks",
		Features: []string{"session_tasks"}, QwenOnly: true, Reply: OnSessionIfOpen,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetSessionStats = defineOperation[SessionRef, Object](Operation{
		Name: "sessionStats", Summary: "Get the session's use of models and tools",
		Method: "_qwen/session/stats", Route: "GET /session/{sessionId}/stats",
		Features: []string{"session_stats"}, QwenOnly: true, Reply: OnSessionIfOpen,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
)
