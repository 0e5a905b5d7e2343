package wire

import (
	"encoding/json/jsontext"
	"time"
)

// SessionRef identifies a session.
type SessionRef struct {
	SessionID string `json:"sessionId"`
}

// Scopes of a new session.
const (
	ScopeSingle = "single" // Join the workspace's shared session, or start it.
	ScopeThread = "thread" // Always start one.
)

// CreateSessionParams describes the session to start or join.
type CreateSessionParams struct {
	// Cwd may be any absolute path, such as a directory on the client's machine: every
	// session runs in the workspace.
	Cwd string `json:"cwd,omitzero"`
	// Scope is ScopeSingle if empty, and ScopeThread for ACP clients.
	Scope string `json:"sessionScope,omitzero" code:"invalid_session_scope"`
	// SessionID is a UUID of the caller's choice.
	SessionID    string `json:"sessionId,omitzero"`
	ModelID      string `json:"modelServiceId,omitzero"`
	ApprovalMode string `json:"approvalMode,omitzero"`
	// MCPServers are dropped unless the daemon runs with --allow-client-mcp.
	MCPServers []jsontext.Value `json:"mcpServers,omitzero"`
	Meta       Object           `json:"_meta,omitzero"`
	// Unknown holds the other members, which reach the agent as they are.
	Unknown Object `json:",embed"`
}

// HasIdempotencyKey implements KeyedParams. The shared session needs no key: a retry joins it.
func (p CreateSessionParams) HasIdempotencyKey() bool {
	return p.SessionID != "" || p.Scope != ScopeThread
}

// RestoreParams identifies the session to join.
type RestoreParams struct {
	SessionID    string           `json:"sessionId"`
	Cwd          string           `json:"cwd,omitzero"`
	ApprovalMode string           `json:"approvalMode,omitzero"`
	MCPServers   []jsontext.Value `json:"mcpServers,omitzero"`
	Meta         RequestMeta      `json:"_meta,omitzero"`
}

// IsMutating implements MutatingParams.
func (p RestoreParams) IsMutating() bool { return p.ApprovalMode != "" }

// Session is a session that the caller has joined.
type Session struct {
	SessionID    string `json:"sessionId"`
	WorkspaceCwd string `json:"workspaceCwd"`
	// Attached is true if the session was running before the call.
	Attached        bool         `json:"attached"`
	ClientID        string       `json:"clientId"`
	CreatedAt       time.Time    `json:"createdAt"`
	HasActivePrompt bool         `json:"hasActivePrompt"`
	ModelApplied    *bool        `json:"modelApplied,omitzero"`
	State           SessionState `json:"state"`
	// Cursor is where to subscribe from, to get all that follows this answer.
	Cursor
}

// LoadedSession is a session with its history up to the cursor. Chunks of one
// message are merged, so ids have gaps.
type LoadedSession struct {
	Session
	// CompactedReplay holds the finished turns, and LiveJournal what came after.
	CompactedReplay []Event `json:"compactedReplay"`
	LiveJournal     []Event `json:"liveJournal"`
}

// SessionState is what ACP's session/new returns besides the id.
type SessionState struct {
	Models        *Models        `json:"models,omitzero"`
	Modes         *Modes         `json:"modes,omitzero"`
	ConfigOptions []ConfigOption `json:"configOptions,omitzero"`
	Unknown       Object         `json:",embed"`
}

// Models lists the models that a session can use.
type Models struct {
	Current   string  `json:"currentModelId"`
	Available []Model `json:"availableModels"`
	Unknown   Object  `json:",embed"`
}

// Model is one of Models.
type Model struct {
	ID      string `json:"modelId"`
	Name    string `json:"name"`
	Unknown Object `json:",embed"`
}

// Modes lists a session's approval modes.
type Modes struct {
	Current   string `json:"currentModeId"`
	Available []Mode `json:"availableModes"`
	Unknown   Object `json:",embed"`
}

// Mode is one of Modes.
type Mode struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Unknown Object `json:",embed"`
}

// ConfigOption is one of the agent's options for a session.
type ConfigOption struct {
	ID           string         `json:"id"`
	Category     string         `json:"category,omitzero"`
	CurrentValue jsontext.Value `json:"currentValue"`
	Unknown      Object         `json:",embed"`
}

// Categories of the options that mirror Modes and Models.
const (
	CategoryMode  = "mode"
	CategoryModel = "model"
)

// ConfigOptions lists a session's options after a change.
type ConfigOptions struct {
	SessionID     string         `json:"sessionId,omitzero"`
	ConfigOptions []ConfigOption `json:"configOptions"`
}

// SetConfigOptionParams sets one option.
type SetConfigOptionParams struct {
	SessionID string         `json:"sessionId"`
	ConfigID  string         `json:"configId"`
	Value     jsontext.Value `json:"value"`
	Unknown   Object         `json:",embed"`
}

// SetModelParams picks one of the session's Models.
type SetModelParams struct {
	SessionID string `json:"sessionId"`
	ModelID   string `json:"modelId"`
}

// SetApprovalModeParams picks one of the session's Modes.
type SetApprovalModeParams struct {
	SessionID string `json:"sessionId"`
	Mode      string `json:"mode"`
	// Persist also makes it the mode of new sessions.
	Persist bool `json:"persist,omitzero" code:"invalid_persist_flag"`
}

// ApprovalModeResult reports a change of mode.
type ApprovalModeResult struct {
	SessionID string `json:"sessionId"`
	Mode      string `json:"mode"`
	Previous  string `json:"previous"`
	Persisted bool   `json:"persisted"`
}

// MetadataParams renames a session. An empty name removes it.
type MetadataParams struct {
	SessionID   string  `json:"sessionId"`
	DisplayName *string `json:"displayName" code:"invalid_metadata"`
}

// SessionMetadata is a session's name, and who gave it: "manual" or "auto".
type SessionMetadata struct {
	SessionID   string `json:"sessionId"`
	DisplayName string `json:"displayName"`
	TitleSource string `json:"titleSource,omitzero"`
}

// HeartbeatResult confirms a heartbeat.
type HeartbeatResult struct {
	SessionID  string `json:"sessionId"`
	ClientID   string `json:"clientId,omitzero"`
	LastSeenAt int64  `json:"lastSeenAt"`
}

// ListSessionsParams requests a page of sessions.
type ListSessionsParams struct {
	// WorkspaceCwd may be any text, such as "-": there is one workspace.
	WorkspaceCwd string `json:"workspaceCwd,omitzero"`
	// Size is 20 if zero, and 100 at most.
	Size   int    `json:"size,omitzero"`
	Cursor string `json:"cursor,omitzero"`
	// Search selects the sessions whose display name contains it, ignoring case, or whose id it is.
	Search string `json:"search,omitzero"`
	// Closed, if set, selects only the closed sessions or only the open sessions.
	Closed *bool `json:"closed,omitzero"`
}

// SessionList is a page of sessions.
type SessionList struct {
	Sessions   []SessionSummary `json:"sessions"`
	NextCursor string           `json:"nextCursor,omitzero"`
}

// SessionSummary is a session's state.
type SessionSummary struct {
	SessionID    string    `json:"sessionId"`
	WorkspaceCwd string    `json:"workspaceCwd"`
	CreatedAt    time.Time `json:"createdAt"`
	// UpdatedAt is when a turn last started or ended, or else CreatedAt.
	UpdatedAt   time.Time `json:"updatedAt"`
	DisplayName string    `json:"displayName,omitzero"`
	TitleSource string    `json:"titleSource,omitzero"`
	// Preview is the start of the first prompt, which distinguishes untitled sessions.
	Preview string `json:"preview,omitzero"`
	// Damaged is true if the session's record cannot be read. It can still be deleted.
	Damaged bool `json:"damaged,omitzero"`
	// Closed sessions accept no call until they are loaded or resumed.
	Closed                   bool                 `json:"closed"`
	ClientCount              int                  `json:"clientCount"`
	HasActivePrompt          bool                 `json:"hasActivePrompt"`
	IsWaitingForPermission   bool                 `json:"isWaitingForPermission"`
	IsWaitingForUserQuestion bool                 `json:"isWaitingForUserQuestion"`
	PendingInteractionCount  int                  `json:"pendingInteractionCount"`
	PendingInteractions      []PendingInteraction `json:"pendingInteractions,omitzero"`
	HasTurnError             bool                 `json:"hasTurnError"`
	TurnError                *TurnEnd             `json:"turnError,omitzero"`
	// ActivePromptIDs lists the running turn, then the queued turns.
	ActivePromptIDs []string `json:"activePromptIds,omitzero"`
}
