package gitproxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
)

// maxErrorBodyBytes bounds the server's message in an error.
const maxErrorBodyBytes = 8 << 10

// transportCache holds the transport that trusts the Secret's current ca.crt.
type transportCache struct {
	mu             sync.Mutex
	caCertificates string
	transport      *http.Transport
}

// getTransport returns a transport that trusts the system's authorities and caCertificates, which is PEM or empty.
func (c *transportCache) getTransport(caCertificates string) (*http.Transport, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil && c.caCertificates == caCertificates {
		return c.transport, nil
	}
	transport := upstream.NewTransport()
	if caCertificates != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM([]byte(caCertificates)) {
			return nil, errors.New("ca.crt in the Secret of spec.git.secretRef holds no PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	c.caCertificates, c.transport = caCertificates, transport
	return transport, nil
}

// httpClient sends HTTP requests on behalf of one repository.
type httpClient struct {
	transport   *http.Transport
	repository  *repository
	credentials credentials
}

// sendRequest sends request and follows its redirects. It sends actionHeader,
// which a server issued, only to the origin of request, and the repository's
// credential only to the repository's origin. A status of 300 or more is a *statusError.
func (c httpClient) sendRequest(request *http.Request, actionHeader map[string]string) (*http.Response, error) {
	if c.credentials.urlToken != "" && c.repository.isURLUserRejected.Load() {
		c.credentials.basicToken = ""
	}
	client := http.Client{Transport: roundTripperFunc(func(hop *http.Request) (*http.Response, error) {
		hop = hop.Clone(hop.Context())
		maps.Copy(hop.Header, c.buildSecretHeader(hop.URL, request.URL, actionHeader))
		return c.transport.RoundTrip(hop)
	})}
	response, err := client.Do(request)
	if urlErr, found := errors.AsType[*url.Error](err); found {
		// The full URL of an LFS object may hold a signature.
		failedURL, _ := url.Parse(urlErr.URL)
		if failedURL == nil || failedURL.Host == "" {
			failedURL = request.URL
		}
		return nil, fmt.Errorf("cannot reach %s: %w", failedURL.Host, urlErr.Err)
	}
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	// The user in a URL may be only a name, as in the URL that Bitbucket offers for a public repository.
	if response.StatusCode == http.StatusUnauthorized && request.Method == http.MethodGet && c.credentials.urlToken != "" && c.credentials.basicToken != "" {
		anonymous := c
		anonymous.credentials.basicToken = ""
		if response, err := anonymous.sendRequest(request, actionHeader); err == nil {
			c.repository.isURLUserRejected.Store(true)
			return response, nil
		}
	}
	return nil, c.buildStatusError(response)
}

func (c httpClient) buildSecretHeader(hopURL, requestURL *url.URL, actionHeader map[string]string) http.Header {
	header := http.Header{}
	isRepositoryOrigin := isSameOrigin(hopURL, c.repository.remote.URL())
	// Object storage behind the same origin rejects a presigned URL that also has an Authorization header.
	if isRepositoryOrigin && c.credentials.basicToken != "" && !hopURL.Query().Has("X-Amz-Signature") {
		header.Set("Authorization", "Basic "+c.credentials.basicToken)
	}
	if !isSameOrigin(hopURL, requestURL) {
		return header
	}
	for name, value := range actionHeader {
		// Gitea echoes the credential, for a URL whose host it takes from its own configuration.
		if isRepositoryOrigin || !c.credentials.occursIn(value) {
			header.Set(name, value)
		}
	}
	return header
}

func (c httpClient) buildStatusError(response *http.Response) error {
	message := fmt.Sprintf("%s answered HTTP %s", response.Request.URL.Host, response.Status)
	if contentType := response.Header.Get("Content-Type"); strings.HasPrefix(contentType, "text/plain") || strings.Contains(contentType, "json") {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes))
		if text := strings.Join(strings.Fields(c.credentials.redactText(string(body))), " "); text != "" {
			message += fmt.Sprintf(": %.500s", strings.TrimSuffix(text, "."))
		}
	}
	err := &statusError{status: response.StatusCode, message: message + ".", retryAfter: response.Header.Get("Retry-After")}
	isDenied := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	switch {
	case response.StatusCode == http.StatusProxyAuthRequired:
		err.status, err.message = http.StatusBadGateway, err.message+" "+upstream.AdviceProxyPassword
	case response.StatusCode < http.StatusBadRequest:
		err.status = http.StatusBadGateway // A redirect of a request with a body.
	case isDenied:
		// On 401, git would prompt for a password that the agent does not have.
		err.status, err.message = http.StatusForbidden, err.message+" "+c.getAuthenticationAdvice(response.Request.URL)
	}
	return err
}

func (c httpClient) getAuthenticationAdvice(deniedURL *url.URL) string {
	switch remote := c.repository.remote; {
	case c.repository.access != anonymousRead && remote.Scheme == "http" && deniedURL.Scheme == "https" && strings.EqualFold(deniedURL.Hostname(), remote.Host):
		return "The server redirects to HTTPS: set spec.git.url to its https:// URL."
	case c.repository.access == anonymousRead || remote.IsHTTP() && !isSameOrigin(deniedURL, remote.URL()):
		return "The git credentials are sent only to the host of the workspace's repository."
	case remote.IsHTTP() && c.credentials.password == "":
		return "Set spec.git.secretRef to a Secret with `password` or `token`."
	}
	return "Check the credentials in the Secret of spec.git.secretRef, and their permissions."
}

func isSameOrigin(a, b *url.URL) bool {
	getPort := func(u *url.URL) string {
		if u.Scheme == "https" && u.Port() == "443" || u.Scheme == "http" && u.Port() == "80" {
			return ""
		}
		return u.Port()
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && getPort(a) == getPort(b)
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
