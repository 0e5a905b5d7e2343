package wire

// Notice reports to the user the cause of a wait, a failure or a loss. It is the
// payload of EventNotice, and is never part of the model's context.
type Notice struct {
	SessionID string       `json:"sessionId"`
	Level     NoticeLevel  `json:"level"`
	Source    NoticeSource `json:"source"`
	// Code is a stable snake_case identifier of the cause, for programs.
	Code string `json:"code"`
	// Message is plain text that is complete without the other fields.
	Message string `json:"message"`
}

// NoticeLevel is the severity of a Notice.
type NoticeLevel string

// The levels.
const (
	NoticeInfo    NoticeLevel = "info"
	NoticeWarning NoticeLevel = "warning"
	NoticeError   NoticeLevel = "error"
)

// NoticeSource is the component that a Notice concerns. Clients must accept unknown sources.
type NoticeSource string

// The sources.
const (
	NoticeSourceModel     NoticeSource = "model"
	NoticeSourceAgent     NoticeSource = "agent"
	NoticeSourceMCP       NoticeSource = "mcp"
	NoticeSourceDisk      NoticeSource = "disk"
	NoticeSourceMemory    NoticeSource = "memory"
	NoticeSourceContext   NoticeSource = "context"
	NoticeSourceSetup     NoticeSource = "setup"
	NoticeSourceWorkspace NoticeSource = "workspace"
)
