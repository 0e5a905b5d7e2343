package wire

// Events that every live session logs. The comment beside each names its payload.
const (
	EventMemoryChanged        EventType = "memory_changed"             // MemoryChanged
	EventSubagentChanged      EventType = "agent_changed"              // SubagentChanged
	EventToolToggled          EventType = "tool_toggled"               // ToolToggled
	EventWorkspaceInitialized EventType = "workspace_initialized"      // WorkspaceInitialized
	EventMCPRestarted         EventType = "mcp_server_restarted"       // MCPRestartNotice
	EventMCPRestartRefused    EventType = "mcp_server_restart_refused" // MCPRestartNotice
)

// Scopes of memory and subagents.
const (
	ScopeWorkspace = "workspace" // In the workspace, beside the code.
	ScopeGlobal    = "global"    // In the agent's home.
)

// ValidateScope rejects any scope but ScopeWorkspace and ScopeGlobal.
func ValidateScope(scope string) error {
	if scope != ScopeWorkspace && scope != ScopeGlobal {
		return Errorf(CodeInvalidScope, `scope must be "workspace" or "global"`).With("field", "scope")
	}
	return nil
}

// MaxMemoryBytes bounds the content of one write of memory.
const MaxMemoryBytes = 1 << 20

// WorkspaceRef opens each report on the workspace.
type WorkspaceRef struct {
	V            int    `json:"v"`
	WorkspaceCwd string `json:"workspaceCwd"`
}

// Cell is the state of one item of a report.
type Cell struct {
	Kind      string `json:"kind"`
	Status    string `json:"status"`
	Error     string `json:"error,omitzero"`
	ErrorKind string `json:"errorKind,omitzero"`
	Hint      string `json:"hint,omitzero"`
}

// States of a Cell.
const (
	CellOK       = "ok"
	CellWarning  = "warning"
	CellError    = "error"
	CellDisabled = "disabled"
	// CellNotStarted is the state of an MCP server that has not connected yet. It is not an error.
	CellNotStarted = "not_started"
)

// Memory lists the files that the agent reads when a session starts.
type Memory struct {
	WorkspaceRef
	Initialized bool         `json:"initialized"`
	Files       []MemoryFile `json:"files"`
	TotalBytes  int64        `json:"totalBytes"`
	FileCount   int          `json:"fileCount"`
	RuleCount   int          `json:"ruleCount"`
	Errors      []Cell       `json:"errors,omitzero"`
}

// MemoryFile is one file of Memory.
type MemoryFile struct {
	Kind  string `json:"kind"`
	Path  string `json:"path"`
	Scope string `json:"scope"`
	Bytes int64  `json:"bytes"`
}

// WriteMemoryParams appends a note to a scope's memory or, with WriteReplace, replaces it.
type WriteMemoryParams struct {
	Scope   string  `json:"scope" code:"invalid_scope"`
	Content *string `json:"content" code:"invalid_content"`
	Mode    string  `json:"mode,omitzero" code:"invalid_mode"`
}

// MemoryWritten describes a write of memory.
type MemoryWritten struct {
	OK       bool   `json:"ok"`
	FilePath string `json:"filePath"`
	// BytesWritten is the file's new size; 0 if nothing changed.
	BytesWritten int    `json:"bytesWritten"`
	Mode         string `json:"mode"`
	Changed      bool   `json:"changed"`
}

// MemoryChanged reports that memory was written.
type MemoryChanged struct {
	Scope        string `json:"scope"`
	FilePath     string `json:"filePath"`
	Mode         string `json:"mode"`
	BytesWritten int    `json:"bytesWritten"`
}

// InitWorkspaceParams requests an empty memory file. Force backs up and replaces a file that has content.
type InitWorkspaceParams struct {
	Force bool `json:"force,omitzero" code:"invalid_force_flag"`
}

// WorkspaceInitialized describes the workspace's memory file.
type WorkspaceInitialized struct {
	Path string `json:"path"`
	// Action is "created", "noop" or "overwrote".
	Action string `json:"action"`
	// BackupPath holds what was overwritten.
	BackupPath string `json:"backupPath,omitzero"`
}

// ToggleToolParams turns a tool on or off for new sessions.
type ToggleToolParams struct {
	ToolName string `json:"toolName" code:"invalid_tool_name"`
	Enabled  *bool  `json:"enabled" code:"invalid_enabled_flag"`
}

// ToolToggled reports that a tool was turned on or off.
type ToolToggled struct {
	ToolName string `json:"toolName"`
	Enabled  bool   `json:"enabled"`
}

// MCPServerRef names an MCP server.
type MCPServerRef struct {
	ServerName string `json:"serverName"`
}

// RestartMCPParams names an MCP server and, if sessions run several copies of it, maybe one of them.
type RestartMCPParams struct {
	ServerName string `json:"serverName"`
	// EntryIndex is a number, or "*" for all.
	EntryIndex string `json:"entryIndex,omitzero" in:"query" code:"invalid_entry_index"`
}

// MCPRestart is the outcome of a restart: one of its own, or one for each copy of the server.
type MCPRestart struct {
	ServerName string `json:"serverName"`
	MCPRestartOutcome
	Entries []MCPRestartOutcome `json:"entries,omitzero"`
}

// MCPRestartOutcome reports whether a server was restarted, or why not.
type MCPRestartOutcome struct {
	EntryIndex *int     `json:"entryIndex,omitzero"`
	Restarted  *bool    `json:"restarted,omitzero"`
	DurationMs *float64 `json:"durationMs,omitzero"`
	Skipped    bool     `json:"skipped,omitzero"`
	Reason     string   `json:"reason,omitzero"`
}

// MCPRestartNotice reports that an MCP server was restarted, or why it was not.
type MCPRestartNotice struct {
	ServerName string   `json:"serverName"`
	EntryIndex *int     `json:"entryIndex,omitzero"`
	DurationMs *float64 `json:"durationMs,omitzero"`
	Reason     string   `json:"reason,omitzero"`
}

// Diagnosis is a report on the agent's environment, or on whether it can work.
type Diagnosis struct {
	WorkspaceRef
	Initialized    bool      `json:"initialized"`
	ACPChannelLive bool      `json:"acpChannelLive"`
	Cells          []Finding `json:"cells"`
	Errors         []Cell    `json:"errors,omitzero"`
}

// Finding is one item of a Diagnosis. A variable's value is never shown.
type Finding struct {
	Cell
	Name    string `json:"name,omitzero"`
	Present *bool  `json:"present,omitzero"`
	Value   string `json:"value,omitzero"`
	// Locality says who ran a check: "daemon" or "acp", the agent.
	Locality string         `json:"locality,omitzero"`
	Detail   map[string]any `json:"detail,omitzero"`
}
