package daemon

import (
	"io"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
)

// addExportStream returns a handler of wire.ExportChanges that streams the
// result to a client that accepts bytes, and passes other requests to next.
func (s *Server) addExportStream(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.Header.Get("Accept") != wire.MediaTypeBytes {
			return next(w, r)
		}
		params, err := operation.Decode(wire.ExportChanges.Operation, nil, newTextSource(r))
		if err == nil {
			err = operation.Authorize(r.Context(), wire.ExportChanges.Operation, "")
		}
		if err != nil {
			return err
		}
		return stream.ServeChunks(w, s.timing, wire.MediaTypeBytes, func(out io.Writer) error {
			return s.bridge.WriteChanges(r.Context(), params.(*wire.ExportParams), out)
		})
	}
}
