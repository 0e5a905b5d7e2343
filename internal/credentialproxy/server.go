// Package credentialproxy serves the agent on loopback in place of the model
// and the git server, and adds the credentials that the agent must not hold.
//
// In a pod the Server is its own container, and the daemon reaches it with a
// Client. Outside a cluster both run in the daemon's process.
package credentialproxy

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/gitproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
	"qwenworkspace.dev/qwen-workspaces/internal/gitconfig"
)

// reportsPath is the stream of model reports. The model is served at the path of its base URL.
const reportsPath = "/_qwend/reports"

const loopbackHost = "127.0.0.1"

// Endpoint is where a Server listens, and the credential that it requires.
type Endpoint struct {
	Port int
	// Placeholder replaces the real credentials. Loopback alone is no protection,
	// since a port-forward, other users of the machine and web pages reach it too.
	Placeholder string
}

// Address returns the endpoint's host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(loopbackHost, strconv.Itoa(e.Port)) }

// BuildNoProxyEnv returns the variables with which a child process reaches an
// Endpoint directly, if this process's environment names a company proxy.
func BuildNoProxyEnv() []string {
	if os.Getenv("HTTP_PROXY")+os.Getenv("http_proxy")+os.Getenv("HTTPS_PROXY")+os.Getenv("https_proxy") == "" {
		return nil
	}
	hosts := strings.FieldsFunc(os.Getenv("NO_PROXY")+","+os.Getenv("no_proxy")+","+loopbackHost, func(r rune) bool { return r == ',' })
	if slices.Contains(hosts, "*") {
		hosts = []string{"*"} // curl honors the wildcard only as the whole value.
	}
	slices.Sort(hosts)
	value := strings.Join(slices.Compact(hosts), ",")
	return []string{"NO_PROXY=" + value, "no_proxy=" + value}
}

// Config configures a Server.
type Config struct {
	// Endpoint.Port may be 0, which selects a free port.
	Endpoint Endpoint
	// Model is ignored if its BaseURL is empty.
	Model modelproxy.Config
	// Git is optional.
	Git *gitproxy.Handler
	// GitConfigPath, if set, receives the result of BuildGitConfig before the first request is served.
	GitConfigPath string
	Log           *slog.Logger
}

// Server is the credential proxy.
type Server struct {
	endpoint Endpoint
	model    http.Handler
	git      *gitproxy.Handler
	reports  *reportBroadcaster
}

// Start listens on loopback, and serves until ctx is done.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{endpoint: config.Endpoint, model: http.HandlerFunc(rejectModelRequest), git: config.Git, reports: newReportBroadcaster(config.Model.Counter)}
	transport := upstream.NewTransport()
	var err error
	if config.Model.BaseURL != "" {
		if s.model, err = modelproxy.NewHandler(config.Model, transport, config.Log, s.reports.publishReport); err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.endpoint.Address())
	if err != nil {
		return nil, fmt.Errorf("starting the credential proxy: %w", err)
	}
	s.endpoint.Port = listener.Addr().(*net.TCPAddr).Port
	if config.GitConfigPath != "" {
		if err := s.BuildGitConfig().WriteFile(config.GitConfigPath); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}

	server := &http.Server{
		Handler: http.HandlerFunc(s.routeRequest), ReadHeaderTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() {
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	return s, nil
}

// Endpoint returns the server's endpoint, with the port that it listens on.
func (s *Server) Endpoint() Endpoint { return s.endpoint }

// BuildGitConfig returns the settings with which git reaches the admitted repositories through the server.
func (s *Server) BuildGitConfig() gitconfig.Config {
	if s.git == nil {
		return nil
	}
	return s.git.BuildClientConfig(s.endpoint.Address(), s.endpoint.Placeholder)
}

// WaitForDaemonExit returns once no Client is connected, or ctx is done.
func (s *Server) WaitForDaemonExit(ctx context.Context) { s.reports.waitForNoSubscribers(ctx) }

// routeRequest uses no ServeMux, which would answer an unclean path with a redirect instead of an error.
func (s *Server) routeRequest(w http.ResponseWriter, r *http.Request) {
	isGitRequest := s.git != nil && strings.HasPrefix(r.URL.Path, gitproxy.PathPrefix)
	switch {
	case isGitRequest && s.isPlaceholder(r.Header.Get(gitproxy.PlaceholderHeader)):
		s.git.ServeHTTP(w, r)
	case isGitRequest:
		http.Error(w, "the credential proxy requires the placeholder header from the agent's git configuration", http.StatusForbidden)
	case !s.isPlaceholder(modelproxy.GetPresentedKey(r.Header)):
		modelproxy.WriteError(w, http.StatusUnauthorized, "the credential proxy requires the placeholder key from the agent's environment")
	case r.URL.Path == reportsPath:
		s.reports.ServeHTTP(w, r)
	default:
		s.model.ServeHTTP(w, r)
	}
}

func (s *Server) isPlaceholder(presented string) bool {
	return presented != "" && subtle.ConstantTimeCompare([]byte(presented), []byte(s.endpoint.Placeholder)) == 1
}

func rejectModelRequest(w http.ResponseWriter, _ *http.Request) {
	modelproxy.WriteError(w, http.StatusNotFound, "the credential proxy has no model: set spec.model")
}
