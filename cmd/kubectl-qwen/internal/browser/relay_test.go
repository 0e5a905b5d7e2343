package browser

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
)

const validToken = "valid"

// relayFixture is a relay in front of a daemon that can be dialed only while awake is true.
type relayFixture struct {
	url   string
	awake atomic.Bool
}

func startRelay(t *testing.T, handler http.HandlerFunc) *relayFixture {
	f := new(relayFixture)
	daemon := httptest.NewServer(handler)
	t.Cleanup(daemon.Close)
	endpoint := client.Endpoint{URL: daemon.URL, Token: validToken, HTTPClient: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			if !f.awake.Load() {
				return nil, errors.New("no pod")
			}
			return net.Dial(network, address)
		},
	}}}
	relay := httptest.NewServer(NewRelay(func(_ context.Context, wake bool) (client.Endpoint, error) {
		if f.awake.CompareAndSwap(false, wake); !f.awake.Load() {
			return client.Endpoint{}, client.ErrAsleep
		}
		return endpoint, nil
	}, endpoint))
	t.Cleanup(relay.Close)
	f.url = relay.URL
	return f
}

func echoBody(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	_, _ = w.Write(body)
}

func sendRequest(t *testing.T, method, url, token, presence string, body io.Reader) string {
	t.Helper()
	request, _ := http.NewRequest(method, url, body)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set(wire.HeaderPresence, presence)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	responseBody, _ := io.ReadAll(response.Body)
	return string(responseBody)
}

func TestRelayWakesOnlyForAuthenticatedActiveRequest(t *testing.T) {
	f := startRelay(t, echoBody)
	for _, test := range []struct {
		method, path, token, presence, expected string
	}{
		{http.MethodPost, "/session", validToken, wire.PresencePassive, wire.CodeWorkspaceAsleep},
		{http.MethodGet, "/", "", "", "<html"},
		{http.MethodPost, "/session", "invalid", "", wire.CodeUnauthorized},
		{http.MethodPost, "/session", validToken, wire.PresenceOnDemand, "the body"},
	} {
		if f.awake.Load() {
			t.Fatalf("the workspace was woken before %+v", test)
		}
		actual := sendRequest(t, test.method, f.url+test.path, test.token, test.presence, strings.NewReader("the body"))
		if !strings.Contains(actual, test.expected) {
			t.Errorf("%+v: response = %s", test, actual)
		}
	}
}

func TestRelaySendsWholeBodyAfterFailedDial(t *testing.T) {
	large := strings.Repeat("0123456789", 1<<17)
	for name, test := range map[string]struct {
		body     io.Reader
		expected string
	}{
		"empty":   {nil, ""},
		"small":   {strings.NewReader("the body"), "the body"},
		"large":   {strings.NewReader(large), large},
		"chunked": {io.MultiReader(strings.NewReader(large)), large},
	} {
		t.Run(name, func(t *testing.T) {
			f := startRelay(t, echoBody)
			if actual := sendRequest(t, http.MethodPost, f.url+"/session", validToken, "", test.body); actual != test.expected {
				t.Errorf("response has %d bytes (%.100q), expected %d", len(actual), actual, len(test.expected))
			}
		})
	}
}

func TestRelayDoesNotRetryDeliveredRequest(t *testing.T) {
	var requestCount atomic.Int32
	f := startRelay(t, func(http.ResponseWriter, *http.Request) {
		requestCount.Add(1)
		panic(http.ErrAbortHandler)
	})
	f.awake.Store(true)
	actual := sendRequest(t, http.MethodPost, f.url+"/session", validToken, "", strings.NewReader("the body"))
	if requestCount.Load() != 1 || !strings.Contains(actual, wire.CodeWorkspaceUnavailable) {
		t.Errorf("the daemon received %d requests, expected 1; response = %s", requestCount.Load(), actual)
	}
}
