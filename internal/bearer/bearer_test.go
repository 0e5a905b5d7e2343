package bearer_test

import (
	"net/http"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

func TestBearerTokenComesFromTheHeaderOrASubprotocol(t *testing.T) {
	for _, c := range []struct{ name, value, expected string }{
		{"Authorization", "bearer  secret", "secret"},
		{"Authorization", "Basic secret", ""},
		{"Sec-Websocket-Protocol", "qwen-ws, qwen-bearer.c2VjcmV0", "secret"},
		{"Sec-Websocket-Protocol", "qwen-bearer.!", ""},
	} {
		if actual := bearer.ExtractToken(http.Header{c.name: {c.value}}); actual != c.expected {
			t.Errorf("token of %s: %s = %q, expected %q", c.name, c.value, actual, c.expected)
		}
	}
}
