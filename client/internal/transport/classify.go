package transport

import (
	"errors"
	"net"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// MarkPermanent marks err as not retryable. It returns nil if err is nil.
func MarkPermanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err was marked by MarkPermanent.
func IsPermanent(err error) bool {
	_, marked := errors.AsType[permanentError](err)
	return marked
}

// IsTransient reports whether a retry on a new connection may succeed. This
// includes a rejected token, because the resolver may return a rotated token.
func IsTransient(err error) bool {
	if IsPermanent(err) {
		return false
	}
	if proxyErr, ok := errors.AsType[*ProxyError](err); ok {
		return proxyErr.isBackendMissing() || proxyErr.Status == http.StatusTooManyRequests
	}
	return errors.Is(err, ErrClosed) || isAdmissionError(err) || wire.HasCode(err, wire.CodeDaemonShutdown)
}

// deliveryError records what all attempts of a request imply, which the last error alone does not show.
type deliveryError struct {
	error
	undelivered bool
}

func (e deliveryError) Unwrap() error { return e.error }

// MarkUndelivered returns err with an explicit result for IsUndelivered.
func MarkUndelivered(err error, undelivered bool) error { return deliveryError{err, undelivered} }

// IsUndelivered reports whether a request that failed with err certainly had no effect.
func IsUndelivered(err error) bool {
	if marked, ok := errors.AsType[deliveryError](err); ok {
		return marked.undelivered
	}
	if proxyErr, ok := errors.AsType[*ProxyError](err); ok {
		// A proxy also responds with 5xx if it loses the daemon's response.
		return proxyErr.Status < http.StatusInternalServerError
	}
	if daemonErr, ok := errors.AsType[*wire.Error](err); ok && daemonErr.Status < http.StatusInternalServerError {
		return daemonErr.Code != wire.CodeRequestCancelled
	}
	return isAdmissionError(err) || IsMemoryLimit(err) || IsWorkspaceStopped(err) || isDialError(err)
}

// IsMemoryLimit reports whether the daemon temporarily lacks the memory for a
// large message. The connection is still usable.
func IsMemoryLimit(err error) bool { return wire.HasCode(err, wire.CodeMemoryLimit) }

// IsWorkspaceStopped reports whether the workspace has no pod and the request did not wake it.
func IsWorkspaceStopped(err error) bool {
	return wire.HasCode(err, wire.CodeWorkspaceAsleep) || wire.HasCode(err, wire.CodeWorkspaceSuspended)
}

// IsProtocolIndependent reports whether a dial with another protocol would fail with the same error.
func IsProtocolIndependent(err error) bool {
	return IsPermanent(err) || isDialError(err) || IsWorkspaceStopped(err) ||
		isAdmissionError(err) && !wire.HasCode(err, wire.CodeConnectionLimit)
}

// isAdmissionError reports whether the server rejected a request before dispatching it.
func isAdmissionError(err error) bool {
	daemonErr, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return false
	}
	switch daemonErr.Code {
	case wire.CodeUnauthorized, wire.CodeDaemonDraining, wire.CodeWorkspaceUnavailable,
		wire.CodeConnectionNotFound, wire.CodeConnectionLimit, "daemon_runtime_starting":
		return true
	}
	return false
}

func isDialError(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return ok && opErr.Op == "dial"
}
