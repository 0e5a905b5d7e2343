package wire

// DeleteSessionsParams identifies the sessions to delete.
type DeleteSessionsParams struct {
	SessionIDs []string `json:"sessionIds"`
}

// DeleteSessionsResult lists each requested session under its outcome.
type DeleteSessionsResult struct {
	Removed  []string       `json:"removed"`
	NotFound []string       `json:"notFound"`
	Errors   []SessionError `json:"errors"`
}

// SessionError is the reason why an operation failed for one session.
type SessionError struct {
	SessionID string `json:"sessionId"`
	Error     string `json:"error"`
}
