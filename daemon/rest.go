package daemon

import (
	"context"
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

// handler is an http.Handler that returns its error, having written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		httpapi.WriteError(w, err)
	}
}

// newRESTHandler returns the handler of binding's REST route.
func newRESTHandler(binding operation.Binding, budget *memlimit.Budget, timing stream.Timing) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := operation.Authorize(r.Context(), binding.Operation, chi.URLParam(r, "sessionId")); err != nil {
			return err
		}
		reservation := budget.NewCallerReservation(r.Context())
		defer reservation.Release()
		body, err := stream.ReadBody(w, r, &reservation)
		if err != nil {
			return err
		}
		params, err := operation.Decode(binding.Operation, body, newTextSource(r))
		if err != nil {
			return err
		}
		if prompt, ok := params.(*wire.PromptParams); ok && r.Header.Get(wire.HeaderIdempotencyKey) != "" {
			prompt.Meta.Qwen.PromptID = r.Header.Get(wire.HeaderIdempotencyKey)
		}
		result, err := binding.Invoke(r.Context(), params)
		if err != nil {
			return err
		}
		if streamed, ok := result.(stream.JSONWriter); ok {
			return stream.ServeJSON(w, timing, streamed)
		}
		return writeResult(r.Context(), w, binding.Status, result)
	}
}

func writeResult(ctx context.Context, w http.ResponseWriter, status int, result any) error {
	if creation, ok := result.(wire.CreationResult); ok && creation.IsCreated() {
		status = http.StatusCreated
	}
	if status == http.StatusNoContent {
		w.WriteHeader(status)
		return nil
	}
	return stream.ServeValue(ctx, w, status, result)
}

// newTextSource returns the source of the params in r's path and query.
func newTextSource(r *http.Request) operation.TextSource {
	query := r.URL.Query()
	return func(field wire.Field) (string, bool) {
		if field.In == wire.InQuery {
			return query.Get(field.Name), query.Get(field.Name) != ""
		}
		value := chi.URLParam(r, field.Name)
		// chi matches the escaped path if, and only if, escaping changes its segments.
		if unescaped, err := url.PathUnescape(value); err == nil && r.URL.RawPath != "" {
			value = unescaped
		}
		return value, true
	}
}

func (s *Server) serveEvents(w http.ResponseWriter, r *http.Request) error {
	return stream.ServeEvents(w, r, s.bridge, chi.URLParam(r, "sessionId"), s.timing, func(batch *stream.Batch, event *wire.Event) {
		batch.End(batch.AppendEnvelope(batch.Begin(event.ID, event.Type), event))
	})
}
