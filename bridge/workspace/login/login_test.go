package login_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/login"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/loginmock"
)

var qwen = &wire.StartDeviceFlowParams{ProviderID: wire.ProviderQwenOAuth}

type fixture struct {
	*login.Flows
	path   string
	events chan wire.Event
}

func newFixture(t *testing.T, provider *loginmock.Provider, clientID string) fixture {
	t.Parallel()
	dir := t.TempDir()
	tree, err := files.New(dir)
	if err != nil {
		t.Fatal(err)
	}
	f := fixture{path: filepath.Join(dir, ".qwen", "oauth_creds.json"), events: make(chan wire.Event, 16)}
	endpoints := login.Endpoints{ClientID: clientID}
	endpoints.DeviceURL, endpoints.TokenURL = provider.Start(t)
	f.Flows = login.New(endpoints, login.Credentials{Tree: tree, Path: f.path}, func(e wire.Event) { f.events <- e })
	t.Cleanup(f.Close)
	return f
}

// runFlow starts a flow, checks its events, and returns its last state.
func (f fixture) runFlow(t *testing.T, expected ...string) *wire.DeviceFlow {
	t.Helper()
	started, err := f.Start(t.Context(), qwen)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Concat([]string{"started"}, expected) {
		select {
		case e := <-f.events:
			if string(e.Type) != "auth_device_flow_"+name || strings.Contains(string(e.Data), "secret") {
				t.Fatalf("actual %s %s, expected %s with no secret", e.Type, e.Data, name)
			}
		case <-time.After(time.Minute):
			t.Fatalf("no %s event", name)
		}
	}
	state, err := f.Get(t.Context(), &wire.DeviceFlowRef{ID: started.DeviceFlowID})
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func TestFlowHonorsSlowDownAndStoresTokensWithMode0600(t *testing.T) {
	f := newFixture(t, &loginmock.Provider{PollResponses: []string{"authorization_pending", "slow_down", loginmock.ResponseGranted}}, loginmock.ClientID)
	state := f.runFlow(t, "throttled", "authorized")
	if state.Status != wire.FlowAuthorized || state.IntervalMs != 6000 || state.LastPolledAt-state.CreatedAt < 7900 {
		t.Errorf("state = %+v, expected authorized after waits of 1, 1 and 6 s", state)
	}
	stored, _ := os.ReadFile(f.path)
	for _, expected := range []string{loginmock.AccessToken, loginmock.RefreshToken, `"resource_url":"model.example"`, `"expiry_date":`} {
		if !strings.Contains(string(stored), expected) {
			t.Errorf("credentials %s lack %s", stored, expected)
		}
	}
	if info, err := os.Stat(f.path); err != nil || info.Mode() != 0o600 {
		t.Errorf("credentials: %v, %v", info, err)
	}
	if status := f.Status(); len(status.Providers) != 1 || status.Providers[0].Status != wire.CellOK {
		t.Errorf("status = %+v", status)
	}
	if err := f.Logout(); err != nil || len(f.Status().Providers) != 0 || f.Logout() != nil {
		t.Errorf("logout: %v, then %+v", err, f.Status())
	}
}

func TestFlowEndsWithTheProvidersError(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		provider *loginmock.Provider
		expected string
	}{
		"denied":        {&loginmock.Provider{PollResponses: []string{"access_denied"}}, "error access_denied"},
		"expired":       {&loginmock.Provider{PollResponses: []string{"expired_token"}}, "expired expired_token"},
		"never decided": {&loginmock.Provider{ExpiresIn: 2}, "expired expired_token"},
		"unknown error": {&loginmock.Provider{PollResponses: []string{"odd"}}, "error upstream_error"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tc.provider, loginmock.ClientID)
			if state := f.runFlow(t, "failed"); state.Status+" "+state.ErrorKind != tc.expected || len(f.Status().Providers) != 0 {
				t.Errorf("state = %+v, expected %s and no login", state, tc.expected)
			}
		})
	}
}

func TestFlowSurvivesAnOutageOfTheProvider(t *testing.T) {
	newFixture(t, &loginmock.Provider{PollResponses: []string{loginmock.ResponseUnavailable, loginmock.ResponseGranted}}, loginmock.ClientID).runFlow(t, "authorized")
}

func TestFlowFailsWhenTokensCannotBeStored(t *testing.T) {
	f := newFixture(t, &loginmock.Provider{PollResponses: []string{loginmock.ResponseGranted}}, loginmock.ClientID)
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		t.Fatal(err)
	}
	if state := f.runFlow(t, "failed"); state.ErrorKind != wire.CodePersistFailed {
		t.Errorf("state = %+v", state)
	}
}

func TestConcurrentClientsShareOneFlowAndOnlyInitiatorReceivesCode(t *testing.T) {
	f := newFixture(t, &loginmock.Provider{}, loginmock.ClientID)
	results := make([]*wire.DeviceFlowStarted, 4)
	var clients sync.WaitGroup
	for i := range results {
		clients.Go(func() {
			results[i], _ = f.Start(wire.WithCaller(context.Background(), wire.Caller{ClientID: fmt.Sprint("client", i)}), qwen)
		})
	}
	clients.Wait()
	for _, r := range results {
		if r.DeviceFlowID != results[0].DeviceFlowID || r.Attached == (r.UserCode == loginmock.UserCode) {
			t.Errorf("result = %+v", r)
		}
	}
	ref := &wire.DeviceFlowRef{ID: results[0].DeviceFlowID}
	for range 2 {
		if _, err := f.Cancel(t.Context(), ref); err != nil {
			t.Fatal(err)
		}
	}
	if state, _ := f.Get(t.Context(), ref); state.Status != wire.FlowCancelled || len(f.events) != 2 || f.Status().PendingDeviceFlows != nil {
		t.Errorf("state = %+v after %d events", state, len(f.events))
	}
}

func TestErrorsAreTypedAndHoldNoSecret(t *testing.T) {
	f := newFixture(t, &loginmock.Provider{}, "unknown-client")
	if _, err := f.Start(t.Context(), qwen); !wire.HasCode(err, wire.CodeUpstreamError) || strings.Contains(err.Error(), "secret") {
		t.Errorf("start with an unknown client id: %v", err)
	}
	if _, err := f.Start(t.Context(), &wire.StartDeviceFlowParams{ProviderID: "other"}); !wire.HasCode(err, wire.CodeUnsupportedProvider) {
		t.Errorf("start with an unknown provider: %v", err)
	}
	if _, err := f.Get(t.Context(), &wire.DeviceFlowRef{ID: "x"}); !wire.HasCode(err, wire.CodeDeviceFlowNotFound) {
		t.Errorf("get of an unknown flow: %v", err)
	}
}
