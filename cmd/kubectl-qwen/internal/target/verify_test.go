package target

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestNewTokenIsVerifiedOnAPodThatIsAboutToSleep(t *testing.T) {
	var wakingRequestCount atomic.Int32
	activator := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(wire.HeaderDaemon, "test")
		switch {
		case r.Header.Get(wire.HeaderPresence) == string(wire.PresencePassive):
			httpapi.WriteError(w, wire.Errorf(wire.CodeWorkspaceAsleep, "asleep"))
		case wakingRequestCount.Add(1) == 1:
			httpapi.WriteError(w, wire.Errorf(wire.CodeUnauthorized, "unknown token"))
		default:
			httpapi.WriteJSON(w, http.StatusOK, []byte("{}"))
		}
	}))
	defer activator.Close()
	resolver := client.Static(activator.URL, "new")
	if err := pollUntilAuthorized(t.Context(), resolver, false); !wire.HasCode(err, wire.CodeWorkspaceAsleep) {
		t.Errorf("error = %v, expected %s", err, wire.CodeWorkspaceAsleep)
	}
	testutil.RequireNoError(t, pollUntilAuthorized(t.Context(), resolver, true))
	testutil.ExpectEqual(t, "the rejected request was repeated", wakingRequestCount.Load() > 1, true)
}
