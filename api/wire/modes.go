package wire

// The approval modes of Qwen Code that the daemon refers to. Other agents define their own.
const (
	ModeDefault  = "default" // Requests permission for edits and commands.
	ModeAutoEdit = "auto-edit"
)

// ApprovalModes returns Qwen Code's modes, from the most to the least restrictive.
func ApprovalModes() []string { return []string{"plan", ModeDefault, ModeAutoEdit, "auto", "yolo"} }
