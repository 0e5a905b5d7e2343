package wire

// Codes of errors and of failed turns. Each has a row in httpStatusByCode.
const (
	// Requests that are malformed or not allowed.

	CodeInternal          = "internal_error"
	CodeUnauthorized      = "unauthorized"
	CodeForbiddenHost     = "forbidden_host"
	CodeForbiddenOrigin   = "forbidden_origin"
	CodeForbiddenRole     = "forbidden_role"
	CodeInvalidJSON       = "invalid_json"
	CodeInvalidRequest    = "invalid_request"
	CodeInvalidParams     = "invalid_params"
	CodeInvalidClientID   = "invalid_client_id"
	CodeInvalidCursor     = "invalid_cursor"
	CodeRouteNotFound     = "route_not_found"
	CodeMethodNotFound    = "method_not_found"
	CodeNotSupported      = "not_supported"
	CodeRequestCancelled  = "request_cancelled"
	CodeWorkspaceMismatch = "workspace_mismatch"

	// Limits.

	CodeBodyTooLarge      = "body_too_large"
	CodeBodyTimeout       = "body_timeout"
	CodeMemoryLimit       = "memory_limit_exceeded"
	CodeNestingTooDeep    = "nesting_too_deep"
	CodeBatchNotSupported = "batch_not_supported"
	CodeSessionLimit      = "session_limit_exceeded"
	CodeConnectionLimit   = "connection_limit_exceeded"
	CodeSubscriberLimit   = "subscriber_limit_exceeded"
	CodeRequestLimit      = "request_limit_exceeded"
	CodePromptQueueFull   = "prompt_queue_full"
	CodeBudgetExceeded    = "budget_exceeded"
	CodeTerminalLimit     = "terminal_limit_exceeded"

	// Sessions, turns and permissions.

	CodeConnectionNotFound     = "connection_not_found"
	CodeSessionNotFound        = "session_not_found"
	CodeSessionIDConflict      = "session_id_conflict"
	CodeSessionNotRestorable   = "session_not_restorable"
	CodeSessionClosed          = "session_closed"
	CodeInvalidSessionID       = "invalid_session_id"
	CodeInvalidSessionScope    = "invalid_session_scope"
	CodeInvalidMetadata        = "invalid_metadata"
	CodeInvalidModel           = "invalid_model"
	CodeInvalidApprovalMode    = "invalid_approval_mode"
	CodeInvalidDeadline        = "invalid_deadline_ms"
	CodeInvalidPromptID        = "invalid_prompt_id"
	CodePromptNotFound         = "prompt_not_found"
	CodeIdempotencyKeyConflict = "idempotency_key_conflict"
	CodePermissionNotFound     = "permission_not_found"
	CodePermissionForbidden    = "permission_forbidden"
	CodeInvalidOptionID        = "invalid_option_id"
	CodeClientGone             = "client_gone"
	CodeTurnIdleTimeout        = "turn_idle_timeout"
	CodePromptDeadline         = "prompt_deadline_exceeded"
	CodeTerminalNotFound       = "terminal_not_found"

	// The agent and daemon processes.

	CodeAgentError       = "agent_error"
	CodeAgentUnavailable = "agent_unavailable"
	CodeAgentDied        = "agent_died"
	CodeAgentTimeout     = "agent_timeout"
	CodeDaemonDraining   = "daemon_draining"
	CodeDaemonShutdown   = "daemon_shutdown"
	CodeDaemonRestarted  = "daemon_restarted"

	// CodeTurnOutcomeUnknown is reported by the Go client for a turn whose end event was evicted from the log. The turn may have succeeded.
	CodeTurnOutcomeUnknown = "turn_outcome_unknown"

	// Responses of the activator, for a workspace that has no ready pod.

	CodeWorkspaceAsleep      = "workspace_asleep"
	CodeWorkspaceSuspended   = "workspace_suspended"
	CodeWorkspaceUnavailable = "workspace_unavailable"

	// File operations.

	CodeParseError       = "parse_error"
	CodePathOutside      = "path_outside_workspace"
	CodeSymlinkEscape    = "symlink_escape"
	CodePermissionDenied = "permission_denied"
	CodePathNotFound     = "path_not_found"
	CodeFileTooLarge     = "file_too_large"
	CodeFileExists       = "file_already_exists"
	CodeHashMismatch     = "hash_mismatch"
	CodeBinaryFile       = "binary_file"
	CodeTextNotFound     = "text_not_found"
	CodeAmbiguousText    = "ambiguous_text_match"
	CodeIOError          = "io_error"

	// Workspace operations.

	CodeInvalidScope      = "invalid_scope"
	CodeInvalidMode       = "invalid_mode"
	CodeContentTooLarge   = "content_too_large"
	CodeInitConflict      = "workspace_init_conflict"
	CodeInitSymlink       = "workspace_init_symlink"
	CodeInvalidToolName   = "invalid_tool_name"
	CodeInvalidSettings   = "invalid_settings"
	CodeInvalidEntryIndex = "invalid_entry_index"
	CodeMCPServerNotFound = "mcp_server_not_found"
	CodeMCPRestartFailed  = "mcp_server_restart_failed"

	// Commands, pushes, exports and forwarded ports.

	CodeCommandNotFound  = "command_not_found"
	CodeCommandLimit     = "command_limit_exceeded"
	CodeInvalidBranch    = "invalid_branch"
	CodeBranchConflict   = "branch_conflict"
	CodeCheckoutChanged  = "checkout_changed"
	CodePushRejected     = "push_rejected"
	CodePushFailed       = "push_failed"
	CodeExportFailed     = "export_failed"
	CodePortForbidden    = "port_forbidden"
	CodePortNotListening = "port_not_listening"

	// Diffs and undo.

	CodeCheckpointsUnavailable = "checkpoints_unavailable"
	CodeTurnNotFound           = "turn_not_found"
	CodeTurnRunning            = "turn_running"
	CodeTurnAlreadyUndone      = "turn_already_undone"
	CodeUndoConflict           = "undo_conflict"
	CodeUndoAmbiguous          = "undo_ambiguous"
	CodeDiffTooLarge           = "diff_too_large"
	// CodeSyncResetRequired means that the workspace lacks the state that a sync continues from.
	CodeSyncResetRequired = "sync_reset_required"

	// Subagent operations.

	CodeInvalidConfig       = "invalid_config"
	CodeInvalidSubagentName = "invalid_agent_type"
	CodeSubagentNotFound    = "agent_not_found"
	CodeSubagentExists      = "agent_already_exists"
	CodeSubagentReadOnly    = "agent_readonly"

	// Login operations, and the kinds of a device flow's failure.

	CodeUnsupportedProvider = "unsupported_provider"
	CodeDeviceFlowNotFound  = "device_flow_not_found"
	CodeUpstreamError       = "upstream_error"
	CodeExpiredToken        = "expired_token"
	CodeAccessDenied        = "access_denied"
	CodeInvalidGrant        = "invalid_grant"
	CodePersistFailed       = "persist_failed"
)
