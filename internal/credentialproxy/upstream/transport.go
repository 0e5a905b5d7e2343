// Package upstream connects to the model and to the git server, directly or
// through the company proxy that the environment names, and diagnoses failures.
package upstream

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

const connectTimeout = 10 * time.Second

// ProxyRejectedError reports that the company proxy rejected a CONNECT request.
type ProxyRejectedError struct {
	ProxyHost  string
	Status     string
	StatusCode int
}

func (e *ProxyRejectedError) Error() string {
	return fmt.Sprintf("the proxy %s rejected the connection with %s", e.ProxyHost, e.Status)
}

// NewTransport returns a transport that honors HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func NewTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	transport.MaxIdleConnsPerHost = 32 // One connection for each session that may be in a turn.
	// A stalled HTTP/2 connection would otherwise block every retry, since all requests share it.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: time.Minute}
	transport.OnProxyConnectResponse = func(_ context.Context, proxyURL *url.URL, _ *http.Request, response *http.Response) error {
		return checkConnectResponse(proxyURL, response)
	}
	return transport
}

func checkConnectResponse(proxyURL *url.URL, response *http.Response) error {
	if response.StatusCode != http.StatusOK {
		return &ProxyRejectedError{ProxyHost: proxyURL.Host, Status: response.Status, StatusCode: response.StatusCode}
	}
	return nil
}
