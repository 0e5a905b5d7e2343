// Package transport implements a single connection to a daemon, for the client
// and the editor connector: HTTP requests, SSE streams, WebSockets, the /acp
// handshake, heartbeat timeouts, and the classification of errors.
package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// Peer sends requests to a daemon at one URL, with one token.
type Peer struct {
	baseURL string
	header  http.Header
	client  *http.Client
}

// PeerOptions configure a Peer. Only URL is required.
type PeerOptions struct {
	URL, Token string
	// Presence is the value of wire.HeaderPresence.
	Presence   string
	HTTPClient *http.Client
	// Jar stores cookies, unless HTTPClient has its own jar.
	Jar http.CookieJar
}

var getDefaultClient = sync.OnceValue(func() *http.Client {
	transport := new(http.Transport)
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		transport = standard.Clone()
	}
	transport.MaxIdleConnsPerHost = 16
	// Without pings, new requests would be multiplexed onto a half-open connection.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second}
	return &http.Client{Transport: transport}
})

// NewPeer validates the URL and the token of options.
func NewPeer(options PeerOptions) (*Peer, error) {
	baseURL, err := url.Parse(strings.TrimSpace(options.URL))
	if err != nil || baseURL.Scheme != "http" && baseURL.Scheme != "https" || baseURL.Host == "" ||
		baseURL.User != nil || baseURL.RawQuery != "" || baseURL.Fragment != "" {
		// The error omits the URL, which may contain a secret.
		return nil, MarkPermanent(errors.New("the daemon's URL must be http://HOST[:PORT][/PATH] or https://..., with no user, query or fragment"))
	}
	token := bearer.ParseToken(options.Token)
	if strings.ContainsFunc(token, unicode.IsControl) {
		return nil, MarkPermanent(errors.New("the token must be one line of text"))
	}
	if options.HTTPClient == nil {
		options.HTTPClient = getDefaultClient()
	}
	client := *options.HTTPClient
	// Following a redirect would turn a POST into a GET, or send the token to another server.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if client.Jar == nil {
		client.Jar = options.Jar
	}

	peer := &Peer{baseURL: strings.TrimSuffix(strings.TrimRight(baseURL.String(), "/"), wire.PathACP), header: http.Header{}, client: &client}
	if token != "" {
		peer.header.Set("Authorization", "Bearer "+token)
	}
	return peer.WithHeader(wire.HeaderPresence, options.Presence), nil
}

// WithHeader returns a copy of p that adds a header to each request, or p if value is empty.
func (p *Peer) WithHeader(name, value string) *Peer {
	if value == "" {
		return p
	}
	clone := *p
	clone.header = p.header.Clone()
	clone.header.Set(name, value)
	return &clone
}

// Do sends a request with an optional JSON body, and returns the body of a successful response.
func (p *Peer) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	response, err := p.sendRequest(ctx, method, path, nil, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var responseBody bytes.Buffer
	if _, err := responseBody.ReadFrom(response.Body); err != nil {
		return nil, wrapIOError(ctx, err)
	}
	if responseBody.Len() > 0 && !strings.Contains(response.Header.Get("Content-Type"), "json") {
		return nil, newProxyError(response)
	}
	return responseBody.Bytes(), nil
}

// sendRequest takes body as bytes, so that each attempt, including net/http's retries, reads it from the start.
func (p *Peer) sendRequest(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, p.baseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("building the request: %w", err)
	}
	maps.Copy(request.Header, p.header)
	maps.Copy(request.Header, header)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := p.client.Do(request)
	if err != nil {
		return nil, wrapIOError(ctx, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, parseErrorResponse(response)
	}
	return response, nil
}

// CloseIdleConnections closes pooled connections, which may be half-open after a network failure.
func (p *Peer) CloseIdleConnections() { p.client.CloseIdleConnections() }
