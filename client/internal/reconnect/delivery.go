package reconnect

import (
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// Delivery tracks the attempts to send one request.
type Delivery struct {
	// Idempotent is true if the request may be resent after it may have run.
	Idempotent bool
	// MayHaveRun is true once an attempt has failed with an unknown outcome.
	MayHaveRun bool
}

// RecordFailure records an attempt that failed with err, and reports whether resending the request is safe.
func (d *Delivery) RecordFailure(err error) (canResend bool) {
	if transport.IsUndelivered(err) {
		return true
	}
	d.MayHaveRun = true
	return d.Idempotent
}

// IsAlreadyCreated reports whether err shows that an earlier attempt created the session.
// The caller then resumes that session, to obtain the result that was lost.
func (d *Delivery) IsAlreadyCreated(method string, err error) bool {
	return d.MayHaveRun && method == wire.CreateSession.Method && wire.HasCode(err, wire.CodeSessionIDConflict)
}

// IsAlreadyEnded reports whether err shows that an earlier attempt ended the session, so the request succeeded.
func (d *Delivery) IsAlreadyEnded(method string, err error) bool {
	return d.MayHaveRun && EndsSession(method) && wire.HasCode(err, wire.CodeSessionNotFound)
}

// EndsSession reports whether a session is unavailable after a successful call of method.
func EndsSession(method string) bool {
	return method == wire.CloseSession.Method || method == wire.DeleteSession.Method
}

// idempotentACPMethods are served on /acp without a row in the operation table.
var idempotentACPMethods = []string{wire.MethodSetMode, wire.MethodSetTitle, "auth/status"}

// IsIdempotentMethod is Operation.IsIdempotent for a JSON-RPC request with
// encoded params. hasKey reports whether the params carry an idempotency key.
func IsIdempotentMethod(method string, hasKey bool) bool {
	for _, op := range wire.Operations() {
		if op.Method == method {
			return op.Idempotency == wire.Idempotent || op.Idempotency == wire.IdempotentWithKey && hasKey
		}
	}
	return slices.Contains(idempotentACPMethods, method)
}
