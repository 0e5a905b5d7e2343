// Package httpapi maps the wire schema to HTTP responses and headers, for the
// daemon and for every server that answers on its behalf.
package httpapi

import (
	"net/http"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// WriteJSON writes a response with an encoded JSON body.
func WriteJSON(w http.ResponseWriter, status int, body []byte) {
	WriteJSONHeader(w, status, len(body))
	_, _ = w.Write(body) // A write fails only if the client has disconnected.
}

// WriteJSONHeader writes the header of a response with byteCount bytes of JSON.
func WriteJSONHeader(w http.ResponseWriter, status, byteCount int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(byteCount))
	w.WriteHeader(status)
}

// WriteError writes err as a REST error response.
func WriteError(w http.ResponseWriter, err error) {
	apiErr := wire.AsError(err)
	switch apiErr.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		if w.Header().Get("Retry-After") == "" {
			w.Header().Set("Retry-After", "5")
		}
	}
	WriteJSON(w, apiErr.Status, wire.MustMarshal(apiErr))
}
