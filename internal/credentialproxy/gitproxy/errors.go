package gitproxy

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
)

// statusError is an error with the HTTP status that the client receives.
type statusError struct {
	status     int
	message    string
	retryAfter string
}

func newStatusError(status int, format string, args ...any) *statusError {
	return &statusError{status: status, message: fmt.Sprintf(format, args...)}
}

func (e *statusError) Error() string { return e.message }

// toStatusError treats any other error as a failure to reach the server, and adds advice.
func toStatusError(err error) *statusError {
	if known, found := errors.AsType[*statusError](err); found {
		return known
	}
	return &statusError{status: http.StatusBadGateway, message: upstream.DescribeError(err)}
}

// writeResponse writes the message in the form that the client prints: JSON for git-lfs, plain text for git.
func (e *statusError) writeResponse(w http.ResponseWriter, r *http.Request) {
	if e.retryAfter != "" {
		w.Header().Set("Retry-After", e.retryAfter)
	}
	if !strings.Contains(r.URL.Path, "/"+lfsEndpointPrefix) {
		http.Error(w, e.message, e.status)
		return
	}
	w.Header().Set("Content-Type", lfsMediaType)
	w.WriteHeader(e.status)
	_ = json.MarshalWrite(w, map[string]string{"message": strings.ToValidUTF8(e.message, "?")})
}
