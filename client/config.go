package client

import (
	"context"
	"log/slog"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// Endpoint is a daemon's address and credential.
type Endpoint struct {
	// URL is the daemon's base URL, such as https://shop.example.com.
	URL   string
	Token string
	// HTTPClient may be nil. It must have no Timeout, which would end streams.
	// If it has no Jar, each transport stores cookies in memory.
	HTTPClient *http.Client
}

// Resolver returns the endpoint for each new connection, so that it can return a
// rotated token or open a new port-forward. It may block while the workspace
// wakes; if wake is false, it returns [ErrAsleep] instead. ctx applies to the
// attempt to connect, not to the connection. A transport makes one call at a time.
//
// A reconnecting transport retries after any error that is not [Permanent].
type Resolver func(ctx context.Context, wake bool) (Endpoint, error)

// Static returns a Resolver for a fixed url and token.
func Static(url, token string) Resolver {
	return func(context.Context, bool) (Endpoint, error) { return Endpoint{URL: url, Token: token}, nil }
}

// Config configures a transport.
type Config struct {
	// Resolver is required.
	Resolver Resolver
	// Presence is the value of [wire.HeaderPresence]. If empty, the client wakes
	// a sleeping workspace, and its subscriptions keep the workspace awake.
	Presence string
	// Logger logs lost connections and retries. It may be nil.
	Logger *slog.Logger
}

var (
	// ErrTransportClosed is wrapped by the error of each call and subscription
	// whose connection was lost, closed or never established. The daemon may have
	// executed such a call.
	ErrTransportClosed = transport.ErrClosed
	// ErrOutage means that the retry limit was reached. The error also wraps the last cause.
	ErrOutage = reconnect.ErrOutage
	// ErrAsleep means that the workspace is asleep and that the caller disabled waking.
	ErrAsleep error = wire.Errorf(wire.CodeWorkspaceAsleep, "the workspace is asleep")
)

// ProxyError is a response that did not come from the daemon, such as the 404 or
// 503 of a proxy that has no backend. Its field Status is the HTTP status.
type ProxyError = transport.ProxyError

// Permanent marks an error of a [Resolver] as not retryable.
func Permanent(err error) error { return transport.MarkPermanent(err) }
