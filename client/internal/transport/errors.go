package transport

import (
	"context"
	"crypto/tls"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// ErrClosed is exported and documented by package client.
var ErrClosed = errors.New("no connection to the daemon")

// NewClosedError returns an error that wraps ErrClosed and cause.
func NewClosedError(cause error) error { return fmt.Errorf("%w: %w", ErrClosed, cause) }

// NewMalformedError reports a message from the daemon that cannot be decoded.
func NewMalformedError(cause error) error {
	// cause is not wrapped: a *wire.Error in the chain would be mistaken for the daemon's response.
	return errors.New("the daemon sent a malformed message: " + cause.Error())
}

// ProxyError is an HTTP response that did not come from the daemon.
type ProxyError struct {
	// Status is the HTTP status.
	Status int
	// RedirectsTo is the scheme and host of the Location header, if there is one.
	RedirectsTo string
}

func newProxyError(response *http.Response) *ProxyError {
	proxyErr := &ProxyError{Status: response.StatusCode}
	if location, err := response.Location(); err == nil {
		proxyErr.RedirectsTo = location.Scheme + "://" + location.Host
	}
	return proxyErr
}

func (e *ProxyError) Error() string {
	message := fmt.Sprintf("a proxy or another server responded with %d %s instead of the daemon", e.Status, http.StatusText(e.Status))
	switch {
	case e.RedirectsTo != "":
		return message + ", and redirects to " + e.RedirectsTo
	case e.Status == http.StatusRequestEntityTooLarge:
		return message + ": raise its limit on the request body size"
	}
	return message
}

// isBackendMissing reports whether proxies send this status while the daemon starts or is rescheduled.
func (e *ProxyError) isBackendMissing() bool {
	return e.Status == http.StatusNotFound || e.Status >= http.StatusInternalServerError && e.Status != http.StatusNotImplemented
}

const maxErrorBodyBytes = 1 << 20

// parseErrorResponse converts a response with an error status to a *wire.Error or a *ProxyError.
func parseErrorResponse(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes)) // The status is usable even if the body is truncated.
	var rpcResponse struct {
		Error *wire.RPCError `json:"error"`
	}
	daemonErr := new(wire.Error)
	if wire.Unmarshal(body, &rpcResponse) == nil && rpcResponse.Error != nil {
		daemonErr = wire.FromRPC(*rpcResponse.Error)
	} else if daemonErr.UnmarshalJSON(body) != nil {
		daemonErr = new(wire.Error)
	}
	daemonErr.Status = response.StatusCode
	daemonErr = normalizeError(daemonErr)

	if proxyErr := newProxyError(response); response.Header.Get(wire.HeaderDaemon) == "" {
		// `qwen serve` does not send HeaderDaemon, so it is recognized by the members of its errors.
		hasDaemonMembers := daemonErr.Code != "" || daemonErr.Details["requestId"] != nil || daemonErr.Details["data"] != nil
		if daemonErr.Message == "" || proxyErr.isBackendMissing() && !hasDaemonMembers {
			return proxyErr
		}
	}
	if daemonErr.Message == "" {
		daemonErr.Message = "the daemon responded with " + response.Status
	}
	if daemonErr.Code == "" && daemonErr.Status == http.StatusUnauthorized {
		daemonErr.Code = wire.CodeUnauthorized
	}
	return daemonErr
}

// ParseRPCError converts the error member of a JSON-RPC response to the error that REST returns.
func ParseRPCError(member jsontext.Value) error {
	var rpcErr wire.RPCError
	if err := wire.Unmarshal(member, &rpcErr); err != nil {
		return fmt.Errorf("decoding the daemon's error: %w", err)
	}
	return normalizeError(wire.FromRPC(rpcErr))
}

// normalizeError removes the members of err that differ between transports.
func normalizeError(err *wire.Error) *wire.Error {
	if kind, ok := err.Details["errorKind"].(string); ok && (err.Code == "" || err.Code == kind) {
		err.Code = kind
		delete(err.Details, "errorKind")
	}
	err.RPCCode = 0
	return err
}

// wrapIOError returns the cause of ctx if ctx is done, and otherwise wraps err in ErrClosed.
func wrapIOError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return MarkPermanent(NewClosedError(err))
	}
	return NewClosedError(err)
}
