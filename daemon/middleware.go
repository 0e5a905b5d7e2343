package daemon

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/rs/cors"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/console"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

// checkHost rejects a Host that is neither loopback nor in allowedHosts, which prevents DNS rebinding.
func checkHost(allowedHosts []string, next http.Handler) http.Handler {
	if len(allowedHosts) == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := parseHostname(r.Host)
		if IsLoopback(name) || slices.ContainsFunc(allowedHosts, func(allowed string) bool { return strings.EqualFold(parseHostname(allowed), name) }) {
			next.ServeHTTP(w, r)
			return
		}
		httpapi.WriteError(w, denyRequest(r, wire.Errorf(wire.CodeForbiddenHost, "Invalid Host header: %.100q is not allowed (--allow-host)", name)))
	})
}

// checkOrigin rejects a cross-origin request unless allowedOrigins has its origin or "*".
func checkOrigin(allowedOrigins []string, next http.Handler) http.Handler {
	isAllowed := func(origin string) bool {
		return slices.ContainsFunc(allowedOrigins, func(allowed string) bool {
			return allowed == "*" || strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin)
		})
	}
	policy := cors.New(cors.Options{
		AllowOriginFunc: isAllowed,
		AllowedMethods:  []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete, http.MethodOptions},
		AllowedHeaders: []string{
			"Authorization", "Content-Type", wire.HeaderClientID, wire.HeaderLastEventID, wire.HeaderEventEpoch,
			wire.HeaderIdempotencyKey, wire.HeaderConnectionID, wire.HeaderSessionID, wire.HeaderPresence,
		},
		ExposedHeaders: []string{"Retry-After", wire.HeaderEventEpoch, wire.HeaderLastEventID, wire.HeaderStreamID, wire.HeaderConnectionID, wire.HeaderDaemon},
		MaxAge:         86400,
	})
	crossOrigin := policy.Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch origin := r.Header.Get("Origin"); {
		case origin == "" || isSameHost(origin, r.Host):
			next.ServeHTTP(w, r)
		case isAllowed(origin):
			crossOrigin.ServeHTTP(w, r)
		default:
			httpapi.WriteError(w, denyRequest(r, wire.Errorf(wire.CodeForbiddenOrigin, "Request denied by CORS policy: %.100q is not allowed (--allow-origin)", origin)))
		}
	})
}

// isSameHost ignores the scheme, because a proxy may have terminated TLS.
func isSameHost(origin, host string) bool {
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" {
		return false
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
	return strings.EqualFold(parsed.Host, strings.TrimSuffix(host, defaultPort))
}

func parseHostname(hostport string) string {
	if host, _, err := net.SplitHostPort(hostport); err == nil {
		return host
	}
	return strings.Trim(hostport, "[]")
}

// IsLoopback reports whether host is a loopback name or address.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

func setCommonHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set(wire.HeaderDaemon, version.Version)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}

func attachAuditLog(log *audit.Log, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(audit.WithLog(r.Context(), log)))
	})
}

// servePublic serves the only requests that need no token: the plain health check and the console's files.
func servePublic(isConsoleDisabled bool, next http.Handler) http.Handler {
	consoleHandler := console.Handler()
	if isConsoleDisabled {
		consoleHandler = handler(func(http.ResponseWriter, *http.Request) error {
			return wire.Errorf(wire.CodeRouteNotFound, "the web console is disabled (--no-web)")
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == wire.GetHealth.Path() && !r.URL.Query().Has("deep") && (r.Method == http.MethodGet || r.Method == http.MethodHead):
			w.Header().Set("Connection", "close")
			httpapi.WriteJSON(w, http.StatusOK, wire.MustMarshal(wire.Health{Status: statusHealthy}))
		case console.Serves(r):
			consoleHandler.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// recordActivity keeps the workspace awake for a request, according to its wire.HeaderPresence.
func recordActivity(b *bridge.Bridge, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get(wire.HeaderPresence) {
		case wire.PresencePassive:
		case wire.PresenceOnDemand:
			b.Activity.Touch()
		default:
			defer b.Activity.TrackRequest()()
		}
		next.ServeHTTP(w, r)
	})
}
