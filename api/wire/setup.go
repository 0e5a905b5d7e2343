package wire

// SetupState is the progress of the workspace's setup commands.
type SetupState string

// The states of the setup commands.
const (
	// SetupNone means that the workspace has no setup command.
	SetupNone      SetupState = "none"
	SetupRunning   SetupState = "running"
	SetupSucceeded SetupState = "succeeded"
	SetupFailed    SetupState = "failed"
)

// SetupStatus describes the setup commands of the current daemon process.
type SetupStatus struct {
	State SetupState `json:"state"`
	// Step is the command that is running or has failed: onCreate or onStart.
	Step string `json:"step,omitempty"`
	// Error is the cause of the failure.
	Error string `json:"error,omitempty"`
	// LastLines is the end of the failed command's output, with secrets redacted.
	LastLines string `json:"lastLines,omitempty"`
}

// SetupParams selects a part of the setup commands' output.
type SetupParams struct {
	// Offset is the nextOffset of the previous result, or 0.
	Offset int64 `json:"offset,omitzero"`
}

// SetupOutput is the status of the setup commands and their output from the requested offset.
type SetupOutput struct {
	SetupStatus
	Output     string `json:"output"`
	NextOffset int64  `json:"nextOffset"`
}
