// Package reconnect is the recovery logic that the client and the editor
// connector share. Dialer opens each connection, Retrier schedules the attempts,
// Delivery decides whether a request may be resent, and Position tracks where an
// event stream resumes.
package reconnect

import (
	"context"
	"errors"
	"net/http"
	"net/http/cookiejar"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// handshakeTimeout includes the time that the activator needs to wake a workspace.
const handshakeTimeout = 90 * time.Second

var errConnectTimeout = transport.NewClosedError(errors.New("timed out waiting for a response"))

// endpoint is the underlying type of client.Endpoint, which this package cannot import.
type endpoint = struct {
	URL        string
	Token      string
	HTTPClient *http.Client
}

// Dialer opens the successive connections of one client.
type Dialer struct {
	resolve func(ctx context.Context, wake bool) (endpoint, error)
	// jar outlives each connection, so that a load balancer's affinity cookie also applies to the next.
	jar       http.CookieJar
	connected atomic.Bool
}

// NewDialer returns a Dialer that calls resolve before each connection.
func NewDialer[E ~endpoint](resolve func(ctx context.Context, wake bool) (E, error)) *Dialer {
	jar, _ := cookiejar.New(nil) // New fails only on invalid options.
	return &Dialer{jar: jar, resolve: func(ctx context.Context, wake bool) (endpoint, error) {
		if resolve == nil {
			return endpoint{}, transport.MarkPermanent(errors.New("the Resolver is nil"))
		}
		resolved, err := resolve(ctx, wake)
		return endpoint(resolved), err
	}}
}

// Protocol connects to peer with one protocol. The connection outlives ctx.
type Protocol[C any] func(ctx context.Context, peer *transport.Peer) (C, error)

// Dial resolves the endpoint and tries protocols in order. It returns the first
// connection that succeeds, or the last error. It wakes a sleeping workspace
// unless presence is wire.PresencePassive.
func (d *Dialer) Dial[C any](ctx context.Context, presence string, protocols ...Protocol[C]) (conn C, err error) {
	resolved, err := d.resolve(ctx, presence != wire.PresencePassive)
	if err != nil {
		return conn, wrapResolverError(ctx, err)
	}
	peer, err := transport.NewPeer(transport.PeerOptions{
		URL: resolved.URL, Token: resolved.Token, HTTPClient: resolved.HTTPClient, Presence: presence, Jar: d.jar,
	})
	if err != nil {
		return conn, err
	}
	for _, connect := range protocols {
		handshakeCtx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, errConnectTimeout)
		conn, err = connect(handshakeCtx, peer)
		cancel()
		if err == nil {
			d.connected.Store(true)
		}
		if err == nil || ctx.Err() != nil || transport.IsProtocolIndependent(err) {
			break
		}
	}
	return conn, err
}

// HasConnected reports whether any call of Dial has succeeded.
func (d *Dialer) HasConnected() bool { return d.connected.Load() }

// wrapResolverError makes err transient, unless the resolver has classified it.
func wrapResolverError(ctx context.Context, err error) error {
	if _, isWireErr := errors.AsType[*wire.Error](err); isWireErr || transport.IsPermanent(err) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return transport.NewClosedError(err)
}
