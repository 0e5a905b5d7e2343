package wire

// MaxCommandOutputBytes is how much of the end of a command's output is kept.
const MaxCommandOutputBytes = 64 << 10

// CommandState is the progress of a command. Every state but CommandRunning is final.
type CommandState string

// The states of a command.
const (
	CommandRunning   CommandState = "running"
	CommandSucceeded CommandState = "succeeded"
	// CommandFailed means a nonzero exit status, a signal, or a failure to start.
	CommandFailed    CommandState = "failed"
	CommandTimedOut  CommandState = "timed_out"
	CommandCancelled CommandState = "cancelled"
	// CommandInterrupted means that the daemon stopped before the command ended. The command does not run again.
	CommandInterrupted CommandState = "interrupted"
)

// RunCommandParams describes a command.
type RunCommandParams struct {
	// CommandID is the idempotency key, which the client chooses: at most 128 letters, digits and any of ._:-
	CommandID string `json:"commandId"`
	// Command is a script for `sh -c`.
	Command string `json:"command"`
	// TimeoutMs limits the command's duration. The default is one hour. A retry cannot change it.
	TimeoutMs int64 `json:"timeoutMs,omitzero"`
	// RecordTrees requests StartTree and EndTree. The command then fails outside a git checkout. A retry cannot change it.
	RecordTrees bool `json:"recordTrees,omitzero"`
	// WaitMs is how long the response may wait for the command's end. Values above 30,000 count as 30,000.
	WaitMs int64 `json:"waitMs,omitzero"`
}

// GetCommandParams selects a command.
type GetCommandParams struct {
	CommandID string `json:"commandId"`
	// WaitMs is as in RunCommandParams.
	WaitMs int64 `json:"waitMs,omitzero"`
}

// CommandRef identifies a command.
type CommandRef struct {
	CommandID string `json:"commandId"`
}

// Command is the state of a command.
type Command struct {
	CommandID string       `json:"commandId"`
	State     CommandState `json:"state"`
	// ExitCode is present if the shell exited by itself.
	ExitCode *int `json:"exitCode,omitzero"`
	// Error describes a final state other than CommandSucceeded, such as "the command exited with status 2".
	Error string `json:"error,omitempty"`
	// Output is the end of standard output and standard error, as valid UTF-8 with secrets redacted.
	Output string `json:"output"`
	// Truncated is true if Output lacks the start of the output.
	Truncated  bool  `json:"truncated"`
	DurationMs int64 `json:"durationMs"`
	// StartTree and EndTree are the ids of the git trees that a push would have committed
	// before and after a command that succeeded. They need RecordTrees.
	StartTree string `json:"startTree,omitempty"`
	EndTree   string `json:"endTree,omitempty"`
}
