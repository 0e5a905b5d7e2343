package daemon

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

const (
	// newTokenTimeout is several times what a token takes to reach the daemon's files.
	newTokenTimeout      = 5 * time.Second
	newTokenPollInterval = 25 * time.Millisecond
)

var (
	errUnauthorized = wire.Errorf(wire.CodeUnauthorized, "Unauthorized")
	errGrantExpired = wire.Errorf(wire.CodeUnauthorized, "Unauthorized: the grant has expired")
)

// authenticator turns a request's bearer token into a wire.Caller.
type authenticator struct {
	token                      *Token
	grants                     *Grants
	hasLocalClients            bool
	unauthenticated            unauthenticatedConns
	successCount, failureCount atomic.Uint64
}

// requireToken passes a request with a valid token to next, with the caller in a
// context that ends if the token expires or is revoked.
func (a *authenticator) requireToken(next http.Handler) http.Handler {
	return handler(func(w http.ResponseWriter, r *http.Request) (err error) {
		identity, validity := a.verifyRequest(r)
		caller := wire.Caller{Identity: identity, Local: a.hasLocalClients && isLocal(r), Passive: r.Header.Get(wire.HeaderPresence) == wire.PresencePassive}
		ctx := wire.WithCaller(r.Context(), caller)
		if validity == nil {
			a.failureCount.Add(1)
			w.Header().Set("Connection", "close")
			if err = errUnauthorized; identity.IsNamed() {
				err = errGrantExpired
			}
			return denyRequest(r.WithContext(ctx), err)
		}
		a.successCount.Add(1)
		a.unauthenticated.markAuthenticated(ctx)
		if caller.ClientID, err = operation.BindClientID(ctx, wire.HeaderClientID, r.Header.Get(wire.HeaderClientID)); err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(wire.WithCaller(r.Context(), caller))
		defer cancel(nil)
		defer context.AfterFunc(validity, func() { cancel(errUnauthorized) })()
		next.ServeHTTP(w, r.WithContext(ctx))
		return nil
	})
}

// verifyRequest calls verifyToken with the token of r, and repeats that as wire.HeaderAwaitToken specifies.
func (a *authenticator) verifyRequest(r *http.Request) (wire.Identity, context.Context) {
	token, isNew := bearer.ExtractToken(r.Header), r.Header.Get(wire.HeaderAwaitToken) != ""
	for deadline := time.Now().Add(newTokenTimeout); ; {
		identity, validity := a.verifyToken(token)
		if !isNew || identity.User != "" || r.Context().Err() != nil || time.Now().After(deadline) {
			return identity, validity
		}
		time.Sleep(newTokenPollInterval)
	}
}

// verifyToken has the contract of Grants.verify, and also accepts the workspace token.
func (a *authenticator) verifyToken(token string) (wire.Identity, context.Context) {
	if validity := a.token.verifyToken(token); validity != nil {
		return wire.Identity{User: wire.TokenUser, Role: wire.RoleDeveloper}, validity
	}
	return a.grants.verifyToken(token)
}

// denyRequest writes the audit line of a request that is denied before it reaches an operation, and returns err.
func denyRequest(r *http.Request, err error) error {
	return audit.WriteDenial(r.Context(), "request", err, map[string]any{"route": fmt.Sprintf("%.16s %.200s", r.Method, r.URL.Path), "peer": r.RemoteAddr})
}

// requireViewer authorizes a route that is not in the operation table, and by itself only reads.
func requireViewer(name string, next http.Handler) http.Handler {
	op := &wire.Operation{Name: name, Role: wire.RoleViewer}
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		err := operation.Authorize(r.Context(), op, "")
		if err == nil {
			next.ServeHTTP(w, r)
		}
		return err
	})
}

func getIdentity(ctx context.Context, _ *wire.None) (*wire.Identity, error) {
	return new(wire.CallerFrom(ctx).Identity), nil
}

// isLocal reports whether r comes from this machine and not through a local
// proxy. By default nginx adds no forwarding header, but forwards with HTTP/1.0.
func isLocal(r *http.Request) bool {
	for name := range r.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return false
		}
	}
	return r.ProtoAtLeast(1, 1) && IsLoopback(parseHostname(r.RemoteAddr)) && IsLoopback(parseHostname(r.Host))
}
