// Package activator serves the requests of workspaces that have no ready pod.
//
// It is the endpoint of a workspace's Service while the workspace sleeps, wakes
// or drains. It checks the token, wakes the workspace, holds the request until a
// daemon accepts it, and then proxies the response. A request is sent twice only
// if it is idempotent, or if the first attempt certainly had no effect.
package activator

import (
	"errors"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/console"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

// dialTimeout is short because a starting pod may drop packets, and a new
// connection is faster than a TCP retransmission.
const dialTimeout = 500 * time.Millisecond

// Activator is the http.Handler for all workspaces.
type Activator struct {
	workspaces  workspaceClient
	registry    *holdRegistry
	holdTimeout time.Duration
	transport   http.RoundTripper
	logger      logr.Logger
}

// newActivator requires a cluster client whose cache has the indexes of this package.
func newActivator(cluster client.Client, limits Limits) *Activator {
	return &Activator{
		workspaces:  workspaceClient{cluster},
		registry:    newHoldRegistry(limits),
		holdTimeout: limits.HoldTimeout,
		transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
			// After an error on a reused connection, it is unknown whether the daemon received the request.
			DisableKeepAlives:  true,
			DisableCompression: true,
			// Never send a body before the daemon's "100 Continue".
			ExpectContinueTimeout: math.MaxInt64,
		},
		logger: log.Log.WithName("activator"),
	}
}

func (a *Activator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(wire.HeaderDaemon, version.Version)
	// The public responses do not depend on the host, so they do not reveal whether a workspace exists.
	switch {
	case isHealthCheck(r) && !r.URL.Query().Has("deep"):
		writeHealthy(w)
	case console.Serves(r):
		console.Handler().ServeHTTP(w, r)
	default:
		if err := a.serveAuthenticated(w, r); err != nil {
			writeError(w, r, err)
		}
	}
}

func (a *Activator) serveAuthenticated(w http.ResponseWriter, r *http.Request) error {
	key, err := a.workspaces.identifyWorkspace(r)
	if err != nil {
		return err
	}
	if isHealthCheck(r) {
		return a.serveDeepHealth(w, r, key)
	}
	return a.proxyRequest(w, r, key)
}

// serveDeepHealth reports the state of the workspace without waking it. A
// sleeping workspace is healthy, as its Ready condition also reports.
func (a *Activator) serveDeepHealth(w http.ResponseWriter, r *http.Request, key types.NamespacedName) error {
	state, err := a.workspaces.getState(r.Context(), key)
	if err != nil {
		return err
	}
	if err := state.getHealthError(); err != nil {
		return err
	}
	if state.asleep {
		writeHealthy(w)
		return nil
	}
	return a.proxyRequest(w, r, key)
}

func (a *Activator) proxyRequest(w http.ResponseWriter, r *http.Request, key types.NamespacedName) error {
	held, err := a.holdRequest(w, r, key)
	if err != nil {
		return err
	}
	defer held.reservation.release()

	proxy := httputil.ReverseProxy{
		Rewrite:   restoreRequest,
		Transport: held,
		ModifyResponse: func(*http.Response) error {
			w.Header().Del(wire.HeaderDaemon) // The daemon's response has this header too.
			requestCounter.WithLabelValues("proxied").Inc()
			return nil
		},
		FlushInterval: -1,
		ErrorHandler:  writeError,
		// ReverseProxy logs each disconnected stream, which is a normal event here.
		ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(a.logger), slog.LevelDebug),
	}
	proxy.ServeHTTP(w, r)
	return nil
}

// restoreRequest restores the query and the headers that ReverseProxy strips,
// so that the daemon receives the same request as on a direct connection.
func restoreRequest(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.RawQuery = "http", r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
}

func isHealthCheck(r *http.Request) bool {
	return r.URL.Path == "/health" && (r.Method == http.MethodGet || r.Method == http.MethodHead)
}

func writeHealthy(w http.ResponseWriter) {
	httpapi.WriteJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	apiErr, isAPIError := errors.AsType[*wire.Error](err)
	switch {
	case isAPIError:
	case r.Context().Err() != nil:
		apiErr = wire.AsError(r.Context().Err())
	default:
		apiErr = wire.Errorf(wire.CodeWorkspaceUnavailable, "the workspace did not respond: %v", err).WithStatus(http.StatusBadGateway)
	}
	requestCounter.WithLabelValues(apiErr.Code).Inc()
	httpapi.WriteError(w, apiErr)
}
