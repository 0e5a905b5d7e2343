// Package loginmock is an OAuth provider for tests. It follows RFC 8628, and
// checks PKCE as RFC 7636 specifies.
package loginmock

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// The values that the provider issues.
const (
	ClientID     = "test-client"
	UserCode     = "WDJB-MJHT"
	DeviceCode   = "secret-device-code"
	AccessToken  = "secret-access-token"
	RefreshToken = "secret-refresh-token"
)

// Values of Provider.PollResponses, in addition to the error codes of RFC 8628.
const (
	ResponseGranted     = "grant"
	ResponseUnavailable = "unavailable"
)

// Provider responds to each token request with the next element of PollResponses, and then with
// authorization_pending.
type Provider struct {
	PollResponses []string
	// ExpiresIn is in seconds; 600 if zero.
	ExpiresIn int

	mu        sync.Mutex
	challenge string
}

// Start serves the provider on loopback until the test ends.
func (p *Provider) Start(t testing.TB) (deviceURL, tokenURL string) {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /device", p.handleDeviceRequest)
	routes.HandleFunc("POST /token", p.handleTokenRequest)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL + "/device", server.URL + "/token"
}

func (p *Provider) handleDeviceRequest(w http.ResponseWriter, r *http.Request) {
	if r.PostFormValue("client_id") != ClientID || r.PostFormValue("code_challenge_method") != "S256" {
		writeOAuthError(w, "invalid_client")
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.challenge = r.PostFormValue("code_challenge")
	writeJSON(w, http.StatusOK, `{"device_code":%q,"user_code":%q,"verification_uri":"http://%s/verify","expires_in":%d,"interval":1}`,
		DeviceCode, UserCode, r.Host, cmp.Or(p.ExpiresIn, 600))
}

func (p *Provider) handleTokenRequest(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:device_code" || r.PostFormValue("client_id") != ClientID ||
		r.PostFormValue("device_code") != DeviceCode || oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) != p.challenge {
		writeOAuthError(w, "invalid_request")
		return
	}
	next := "authorization_pending"
	if len(p.PollResponses) > 0 {
		next, p.PollResponses = p.PollResponses[0], p.PollResponses[1:]
	}
	switch next {
	case ResponseGranted:
		writeJSON(w, http.StatusOK, `{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expires_in":3600,"resource_url":"model.example"}`,
			AccessToken, RefreshToken)
	case ResponseUnavailable:
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		writeOAuthError(w, next)
	}
}

// writeOAuthError includes the device code in the description, so that tests can check its redaction.
func writeOAuthError(w http.ResponseWriter, code string) {
	writeJSON(w, http.StatusBadRequest, `{"error":%q,"error_description":"for %s"}`, code, DeviceCode)
}

func writeJSON(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}
