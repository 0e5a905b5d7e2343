// Package daemon is the HTTP server of a workspace: authentication, REST, /acp,
// event streams, the console and the admin port. It translates between the
// network and the bridge, and holds no session logic.
package daemon

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/daemon/acp"
	"qwenworkspace.dev/qwen-workspaces/daemon/openapi"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

// Options configures a Server. Start from DefaultOptions.
type Options struct {
	Bridge *bridge.Bridge
	Token  *Token
	// Grants are the named users, and Audit receives the audit lines. Either may be nil.
	Grants *Grants
	Audit  *audit.Log
	// AllowedHosts, unless empty, are the only Host values accepted besides loopback.
	AllowedHosts []string
	// AllowedOrigins may call from a browser, besides the daemon's own. "*" is any.
	AllowedOrigins []string
	NoACP          bool
	NoWeb          bool
	// MaxConnections limits the /acp connections in use; zero means no limit.
	MaxConnections int
	// Heartbeat is the maximum interval between writes on a stream.
	Heartbeat time.Duration
	// PeerTimeout is how long a client may neither read nor answer. It is at least three heartbeats.
	PeerTimeout time.Duration
	// KeepAlive is how long an idle connection stays open. It must outlast a proxy's pool.
	KeepAlive time.Duration
	Logger    *slog.Logger
}

// DefaultOptions returns the defaults. Bridge and Token have none.
func DefaultOptions() Options {
	return Options{MaxConnections: 256, Heartbeat: 10 * time.Second, PeerTimeout: time.Minute, KeepAlive: 65 * time.Minute}
}

// Server is the http.Handler of the API port.
type Server struct {
	http.Handler
	options    Options
	bridge     *bridge.Bridge
	log        *slog.Logger
	timing     stream.Timing
	operations *operation.Table
	acp        *acp.Endpoint
	auth       *authenticator
}

// New returns a server.
func New(options Options) *Server {
	s := &Server{
		options: options, bridge: options.Bridge, log: cmp.Or(options.Logger, slog.Default()),
		timing: stream.Timing{Heartbeat: options.Heartbeat, PeerTimeout: max(options.PeerTimeout, 3*options.Heartbeat)},
	}
	s.auth = &authenticator{token: options.Token, grants: cmp.Or(options.Grants, new(Grants)), hasLocalClients: !options.Bridge.Options().NoLocalClients}
	discovery := &discovery{options: options}
	s.operations = bindOperations(s.bridge, discovery)
	s.acp = acp.New(acp.Options{Bridge: s.bridge, Operations: s.operations, Timing: s.timing, MaxConnections: options.MaxConnections, Audit: options.Audit, Logger: s.log})
	s.Handler = setCommonHeaders(attachAuditLog(options.Audit, checkHost(options.AllowedHosts, checkOrigin(options.AllowedOrigins,
		servePublic(options.NoWeb, s.auth.requireToken(recordActivity(s.bridge, s.newRouter())))))))
	return s
}

// newRouter returns the routes that need a token.
func (s *Server) newRouter() http.Handler {
	router := chi.NewRouter()
	for binding := range s.operations.All() {
		router.Method(binding.Verb(), binding.Path(), s.addByteStream(binding, newRESTHandler(binding, s.bridge.Budget(), s.timing)))
	}
	router.Method(http.MethodGet, wire.PathEvents, requireViewer("events", handler(s.serveEvents)))
	router.Method(http.MethodGet, wire.PathOpenAPI, requireViewer("openapi", handler(serveOpenAPI)))
	if !s.options.NoACP {
		router.Handle(wire.PathACP, requireViewer("acp", s.acp))
	}
	router.NotFound(serveNotFound)
	router.MethodNotAllowed(serveNotFound)
	return router
}

// Close ends the /acp connections. Close the bridge first, so that they get its last events.
func (s *Server) Close() { s.acp.Close() }

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	document, err := openapi.Document()
	if err == nil {
		httpapi.WriteJSON(w, http.StatusOK, document)
	}
	return err
}

func serveNotFound(w http.ResponseWriter, r *http.Request) {
	httpapi.WriteError(w, wire.Errorf(wire.CodeRouteNotFound,
		"this daemon has no route %s %.200s; %s lists its routes", r.Method, r.URL.Path, wire.PathOpenAPI))
}
