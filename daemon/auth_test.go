package daemon

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

const grantLifetime = time.Hour

// startServerWithGrant returns a server, and a client with a developer's grant that lasts grantLifetime.
func startServerWithGrant(t *testing.T) (*Server, rawclient.Target) {
	bridgeOptions := bridge.DefaultOptions()
	bridgeOptions.StateDir, bridgeOptions.Workspace.Dir = t.TempDir(), t.TempDir()
	bridgeOptions.Agent, bridgeOptions.Logger = fakeagent.New(fakeagent.Options{}).Start, slog.New(slog.DiscardHandler)
	options := DefaultOptions()
	options.Bridge, options.Logger = testutil.Must(bridge.New(bridgeOptions)), bridgeOptions.Logger
	options.Token, options.Grants = new(Token), new(Grants)
	secret, hash := access.GenerateSecret()
	grant := access.Grant{ID: "a", User: "alice", Role: wire.RoleDeveloper, TokenSHA256: hash, ExpiresAt: time.Now().Add(grantLifetime)}
	testutil.RequireNoError(t, options.Grants.Load(access.EncodeGrants([]access.Grant{grant})))
	server := New(options)
	httpServer := httptest.NewTestServer(t, server)
	t.Cleanup(func() {
		testutil.RequireNoError(t, options.Bridge.Close(context.Background()))
		server.Close()
	})
	return server, rawclient.Target{URL: "http://example.com", Token: access.FormatToken(grant.ID, secret), HTTP: httpServer.Client()}
}

func TestEveryOperationIsBoundAndRejectsInsufficientRole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, _ := startServerWithGrant(t)
		for _, op := range wire.Operations() {
			binding, found := server.operations.FindByMethod(op.Method)
			if !found {
				t.Fatalf("%s has no binding", op.Name)
			}
			var caller wire.Caller
			if op.Role == wire.RoleDeveloper {
				caller.Role = wire.RoleViewer
			}
			if _, err := binding.Invoke(wire.WithCaller(t.Context(), caller), nil); !wire.HasCode(err, wire.CodeForbiddenRole) {
				t.Errorf("%s with the role %q: error = %v, expected %s", op.Name, caller.Role, err, wire.CodeForbiddenRole)
			}
		}
	})
}

func TestOperationWithoutARoleIsDeniedToEveryone(t *testing.T) {
	err := operation.Authorize(wire.WithCaller(t.Context(), wire.Caller{Role: wire.RoleDeveloper}), &wire.Operation{Name: "new"}, "")
	testutil.ExpectEqual(t, "the call is denied", wire.HasCode(err, wire.CodeForbiddenRole), true)
}

func TestExpiryClosesStreamsAndRejectsTheToken(t *testing.T) {
	for _, transport := range rawclient.Transports {
		synctest.Test(t, func(t *testing.T) {
			expiry := time.Now().Add(grantLifetime)
			_, target := startServerWithGrant(t)
			session := testutil.Must(target.CreateSession(t.Context()))
			conn, err := rawclient.Open(t.Context(), target, transport, session.SessionID, rawclient.Options{})
			testutil.RequireNoError(t, err)
			defer conn.Close()
			for err == nil {
				_, err = conn.Next()
			}
			if delay := time.Since(expiry); delay < 0 || delay > time.Second {
				t.Errorf("the stream on %s ended %v after the expiry, expected at most 1s", transport, delay)
			}
			_, err = target.Call(t.Context(), http.MethodGet, wire.GetIdentity.Path(), nil, nil)
			testutil.ExpectEqual(t, "error", wire.AsError(err).Message, errGrantExpired.Message)
		})
	}
}

func TestRequestWaitsForATokenThatIsMarkedAsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, target := startServerWithGrant(t)
		secret, hash := access.GenerateSecret()
		target.Token = access.FormatToken("b", secret)
		callWithNewToken := func() error {
			return testutil.GetError(target.Call(t.Context(), http.MethodGet, wire.GetIdentity.Path(), nil, nil, wire.HeaderAwaitToken, "true"))
		}
		testutil.ExpectEqual(t, "code without a grant", wire.AsError(callWithNewToken()).Code, wire.CodeUnauthorized)

		grant := access.Grant{ID: "b", User: "bob", Role: wire.RoleViewer, TokenSHA256: hash, ExpiresAt: time.Now().Add(grantLifetime)}
		time.AfterFunc(time.Second, func() { _ = server.auth.grants.Load(access.EncodeGrants([]access.Grant{grant})) })
		testutil.RequireNoError(t, callWithNewToken())
	})
}
