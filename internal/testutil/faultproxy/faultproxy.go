// Package faultproxy is an HTTP reverse proxy that injects the faults of an
// Ingress: error pages, rejected upgrades and lost responses.
package faultproxy

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// Rule reports whether it handled a request. backend forwards a request to the daemon.
type Rule func(w http.ResponseWriter, r *http.Request, backend http.Handler) (handled bool)

// Proxy is an HTTP proxy on loopback, behind a TCP proxy that can reset connections.
type Proxy struct {
	*testdaemon.Proxy
	rules atomic.Pointer[[]Rule]
}

// Start starts a proxy to daemonURL. It responds with 502 while the daemon is down.
func Start(t testing.TB, daemonURL string, rules ...Rule) *Proxy {
	t.Helper()
	target := testutil.Must(url.Parse(daemonURL))
	p, discardLog := new(Proxy), log.New(io.Discard, "", 0)
	p.SetRules(rules...)
	backend := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     &http.Transport{DisableKeepAlives: true},
		FlushInterval: -1, ErrorLog: discardLog,
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Buffer the request body before forwarding, as most proxies do.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		r.Body, _ = r.GetBody()
		for _, rule := range *p.rules.Load() {
			if rule(w, r, backend) {
				return
			}
		}
		backend.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = discardLog
	server.Start()
	t.Cleanup(server.Close)
	p.Proxy = testdaemon.NewProxy(t, server.URL)
	return p
}

// SetRules replaces the rules for new requests.
func (p *Proxy) SetRules(rules ...Rule) { p.rules.Store(&rules) }

// RejectWebSocket rejects upgrade requests, as some proxies do by default.
func RejectWebSocket(w http.ResponseWriter, r *http.Request, backend http.Handler) bool {
	return r.Header.Get("Upgrade") != "" && RespondWithStatus(http.StatusForbidden)(w, r, backend)
}

// RespondWithStatus responds to every request with status and a plain-text body.
func RespondWithStatus(status int) Rule {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		http.Error(w, http.StatusText(status), status)
		return true
	}
}

// DropFirstResponse forwards the first request whose method, path or body contains
// one of substrings, and then closes the connection without sending the response.
func DropFirstResponse(substrings ...string) Rule {
	var dropped atomic.Bool
	return func(_ http.ResponseWriter, r *http.Request, backend http.Handler) bool {
		body := testutil.Must(io.ReadAll(testutil.Must(r.GetBody())))
		for _, substring := range substrings {
			if strings.Contains(r.Method+" "+r.URL.Path+" "+string(body), substring) && dropped.CompareAndSwap(false, true) {
				backend.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
		}
		return false
	}
}

// RequireAffinityCookie behaves like a load balancer with session affinity. It sets a
// cookie on the first response, and rejects each later request that lacks the cookie.
func RequireAffinityCookie() Rule {
	var issued atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, backend http.Handler) bool {
		if issued.CompareAndSwap(false, true) {
			http.SetCookie(w, &http.Cookie{Name: "affinity", Value: "pod-1", Path: "/"})
			return false
		}
		_, err := r.Cookie("affinity")
		return err != nil && RespondWithStatus(http.StatusMisdirectedRequest)(w, r, backend)
	}
}
