package daemon

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

// readinessTimeout is how long a probe waits for the agent to start, so that a pod becomes
// ready as soon as the agent does. It is below the kubelet's default probe timeout.
const readinessTimeout = 900 * time.Millisecond

// newAdminHandler returns the handler of the admin port, which requires no token. It is read-only until the daemon drains.
func (s *Server) newAdminHandler() http.Handler {
	router := chi.NewRouter()
	router.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, statusHealthy) })
	router.Get("/readyz", s.serveReadiness)
	router.Get("/activity", func(w http.ResponseWriter, _ *http.Request) {
		activity := s.bridge.GetReport().Activity
		activity.GrantsDigest = s.auth.grants.getCurrent().digest
		httpapi.WriteJSON(w, http.StatusOK, wire.MustMarshal(activity))
	})
	router.Get("/metrics", s.serveMetrics)
	router.Method(http.MethodPost, wire.PathRetainedCredentials, handler(s.revokeCredentials))
	return router
}

// revokeCredentials implements wire.RetainedCredentials.
func (s *Server) revokeCredentials(w http.ResponseWriter, r *http.Request) error {
	if !s.bridge.Activity.IsDraining() {
		return wire.Errorf(wire.CodeInvalidRequest, "the daemon is not draining").WithStatus(http.StatusConflict)
	}
	var retained wire.RetainedCredentials
	if err := json.UnmarshalRead(io.LimitReader(r.Body, access.MaxFileBytes), &retained); err != nil {
		return wire.Errorf(wire.CodeInvalidJSON, "invalid JSON: %v", err)
	}
	s.auth.token.revokeUnless(retained.TokenSHA256)
	s.auth.grants.revokeExcept(retained.GrantIDs)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readinessTimeout)
	defer cancel()
	switch _, err := s.bridge.Agent.GetInfo(ctx); {
	case errors.Is(err, context.DeadlineExceeded):
		http.Error(w, "the agent is starting", http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case s.bridge.Activity.IsDraining():
		http.Error(w, "the daemon is draining", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, statusHealthy)
	}
}
