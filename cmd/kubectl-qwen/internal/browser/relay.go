package browser

import (
	"crypto/subtle"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/console"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

// Relay is a local reverse proxy for a workspace that has no public host. It
// adds no credential: each request must carry the token.
type Relay struct {
	resolve client.Resolver
	// initialToken is the token that the browser received. It stays valid after a renewal.
	initialToken string

	mu    sync.Mutex
	token string
	// endpoint is cached until a request to it fails.
	endpoint *client.Endpoint
}

// NewRelay returns a relay that uses initial until it fails, and then calls resolve.
func NewRelay(resolve client.Resolver, initial client.Endpoint) *Relay {
	return &Relay{resolve: resolve, initialToken: initial.Token, token: initial.Token, endpoint: &initial}
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// The console's assets are served locally, so that the page loads while the workspace sleeps.
	if console.Serves(request) {
		console.Handler().ServeHTTP(w, request)
		return
	}
	// ReverseProxy and Transport both close the body, even after a failed dial.
	// Leave that to the server, so that a retry can still read the body.
	request.Body = io.NopCloser(request.Body)
	retryable, err := r.forwardRequest(w, request)
	if retryable {
		_, err = r.forwardRequest(w, request)
	}
	if err != nil {
		writeError(w, err)
	}
}

// forwardRequest makes one attempt. If it fails, nothing has been written to w.
// retryable is true if the dial failed, which leaves the request's body unread.
func (r *Relay) forwardRequest(w http.ResponseWriter, request *http.Request) (retryable bool, err error) {
	endpoint, err := r.resolveEndpoint(request)
	if err != nil {
		return false, err
	}
	target, err := url.Parse(endpoint.URL)
	if err != nil {
		return false, err
	}
	proxy := httputil.ReverseProxy{
		Transport:     endpoint.HTTPClient.Transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		Rewrite: func(proxied *httputil.ProxyRequest) {
			proxied.SetURL(target)
			proxied.Out.Host = proxied.In.Host // The daemon compares Origin with Host.
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, proxyErr error) { err = proxyErr },
	}
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	proxy.ServeHTTP(w, request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err == nil {
		return false, nil
	}
	r.invalidateEndpoint(endpoint)
	return !connected.Load(), err
}

// resolveEndpoint returns the cached endpoint or resolves a new one. Only a
// request that carries the token, and is not passive, wakes the workspace.
func (r *Relay) resolveEndpoint(request *http.Request) (*client.Endpoint, error) {
	r.mu.Lock()
	endpoint, token := r.endpoint, r.token
	r.mu.Unlock()
	if endpoint != nil {
		return endpoint, nil
	}
	presented := []byte(bearer.ExtractToken(request.Header))
	authenticated := subtle.ConstantTimeCompare(presented, []byte(token))|subtle.ConstantTimeCompare(presented, []byte(r.initialToken)) == 1
	resolved, err := r.resolve(request.Context(), authenticated && request.Header.Get(wire.HeaderPresence) != wire.PresencePassive)
	if err != nil && !authenticated {
		return nil, wire.Errorf(wire.CodeUnauthorized, "Unauthorized")
	}
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endpoint, r.token = &resolved, resolved.Token
	return &resolved, nil
}

func (r *Relay) invalidateEndpoint(failed *client.Endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.endpoint == failed {
		r.endpoint = nil
	}
}

// writeError responds in the same format as the activator.
func writeError(w http.ResponseWriter, err error) {
	wireErr, ok := errors.AsType[*wire.Error](err)
	if !ok {
		wireErr = wire.Errorf(wire.CodeWorkspaceUnavailable, "%v", err)
	}
	w.Header().Set(wire.HeaderDaemon, "relay")
	httpapi.WriteError(w, wireErr)
}
