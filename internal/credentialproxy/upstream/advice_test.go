package upstream_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func newDialError(ip string) error {
	address := net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(ip), 443))
	return &net.OpError{Op: "dial", Addr: address, Err: errors.New("i/o timeout")}
}

func TestDescribeErrorNamesOnlyTheRelevantSetting(t *testing.T) {
	settingPattern := regexp.MustCompile(`spec\.network\.(\w+)`)
	for _, testCase := range []struct {
		err      error
		expected string
	}{
		{newDialError("10.1.2.3"), "spec.network.egress"},
		{newDialError("100.64.0.9"), "spec.network.egress"},
		{newDialError("198.18.0.9"), "spec.network.egress"},
		{newDialError("fd00::1"), "spec.network.egress"},
		{newDialError("203.0.113.7"), "spec.network.proxy"},
		{newDialError("127.0.0.1"), ""},
		{&net.OpError{Op: "dial", Err: &net.DNSError{Name: "git.test", IsNotFound: true}}, "spec.network.proxy"},
		{&net.OpError{Op: "proxyconnect", Err: newDialError("10.1.2.3")}, "spec.network.proxy"},
		{&upstream.ProxyRejectedError{ProxyHost: "proxy.test", Status: "403 Forbidden"}, "spec.network.proxy"},
		{&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}, "spec.network.caBundleRef"},
		{&tls.CertificateVerificationError{Err: x509.CertificateInvalidError{Reason: x509.Expired}}, ""},
		{&net.OpError{Op: "read", Err: errors.New("connection reset by peer")}, ""},
	} {
		settings := settingPattern.FindAllString(upstream.DescribeError(testCase.err), -1)
		testutil.ExpectEqual(t, testCase.err.Error(), strings.Join(settings, " "), testCase.expected)
	}
}

func TestProxyThatRequiresAPasswordReceivesItFromTheURL(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("alice:sesame")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
		}
	}))
	t.Cleanup(proxy.Close)
	dialWithPassword := func(password string) (net.Conn, error) {
		proxyURL, transport := testutil.Must(url.Parse(proxy.URL)), upstream.NewTransport()
		proxyURL.User, transport.Proxy = url.UserPassword("alice", password), http.ProxyURL(proxyURL)
		return upstream.Dial(t.Context(), transport, "git.test:22")
	}
	testutil.RequireNoError(t, testutil.Must(dialWithPassword("sesame")).Close())
	message := upstream.DescribeError(testutil.GetError(dialWithPassword("expired")))
	if !strings.HasSuffix(message, upstream.AdviceProxyPassword) || strings.Contains(message, "expired") {
		t.Errorf("message = %q, expected the advice for status 407 and no password", message)
	}
}
