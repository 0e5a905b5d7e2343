package cli

// Exit codes other than 0.
const (
	ExitFailure          = 1
	ExitTurnFailed       = 2
	ExitPermissionDenied = 3
	ExitTurnStopped      = 4
	ExitInterrupted      = 130
)

// ExitError ends the program with Code, and prints Message unless it is empty.
type ExitError struct {
	Code    int
	Message string
}

func (e *ExitError) Error() string { return e.Message }
