package conformance

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func containsItem(list any, item string) bool { return slices.Contains(list.([]any), any(item)) }

func TestOnlyFeaturesThatTheAgentSupportsAreAdvertised(t *testing.T) {
	s := newSocket(t, testdaemon.Start(t, testdaemon.Options{}).URL, buildInitializeParams(nil))
	capabilities := s.call(wire.GetCapabilities.Operation, nil).body
	daemon := s.initialized["agentCapabilities"].(object)["_meta"].(object)["qwen"].(object)
	if !containsItem(capabilities["features"], "acp_http") || !slices.Equal(capabilities["transports"].([]any), []any{"rest", "acp-http", "acp-ws"}) {
		t.Errorf("capabilities = %v", capabilities)
	}
	for _, op := range wire.Operations() {
		for _, feature := range op.Features {
			if containsItem(capabilities["features"], feature) == op.QwenOnly {
				t.Errorf("feature %s is advertised: %v", feature, op.QwenOnly)
			}
		}
		if expected := op.Method[0] == '_' && !op.QwenOnly; containsItem(daemon["methods"], op.Method) != expected {
			t.Errorf("method %s is advertised: %v", op.Method, !expected)
		}
	}
	if replies := daemon["sessionStreamReplies"]; !containsItem(replies, wire.Prompt.Method) || containsItem(replies, wire.CreateSession.Method) {
		t.Errorf("sessionStreamReplies = %v", replies)
	}
}

func TestACPCanBeDisabled(t *testing.T) {
	for _, options := range []testdaemon.Options{{Flags: []string{"--no-acp-http"}}, {Env: []string{"QWEN_SERVE_ACP_HTTP=0"}}} {
		url := testdaemon.Start(t, options).URL
		capabilities, _ := sendRequest(t, newRequest(t, http.MethodGet, url+"/capabilities", ""))
		response, _ := sendRequest(t, newRequest(t, http.MethodPost, url+wire.PathACP, encodeRequest(1, wire.MethodInitialize, buildInitializeParams(nil))))
		if containsItem(capabilities.body["features"], "acp_http") || len(capabilities.body["transports"].([]any)) != 1 || response.status != http.StatusNotFound {
			t.Errorf("%+v: /acp answers %d, and capabilities are %v", options, response.status, capabilities.body)
		}
	}
}

func TestConsoleCanBeDisabled(t *testing.T) {
	url := testdaemon.Start(t, testdaemon.Options{Flags: []string{"--no-web"}}).URL
	for _, path := range []string{"/", "/console/index.html"} {
		request := newRequest(t, http.MethodGet, url+path, "")
		request.Header.Del("Authorization") // A browser's page request has no token.
		response, _ := sendRequest(t, request)
		if message, _ := response.body["error"].(string); response.status != http.StatusNotFound || !strings.Contains(message, "--no-web") {
			t.Errorf("%s answers %d %v", path, response.status, response.body)
		}
	}
}

func TestUnservedHostsOriginsAndRoutesGetTypedErrors(t *testing.T) {
	url := testdaemon.Start(t, testdaemon.Options{Flags: []string{"--allow-host", "agent.example", "--allow-origin", "https://app.example"}}).URL
	for _, tc := range []struct {
		path, header, value string
		code                any
	}{
		{"/capabilities", "Host", "agent.example", nil},
		{"/capabilities", "Host", "other.example", wire.CodeForbiddenHost},
		{"/capabilities", "Origin", "https://app.example", nil},
		{"/capabilities", "Origin", "https://other.example", wire.CodeForbiddenOrigin},
		{"/capabilities", "Authorization", "Bearer wrong", wire.CodeUnauthorized},
		{"/daemon/status", "Accept", "text/html", wire.CodeRouteNotFound},
		{"/workspace/git", "Accept", "text/html", wire.CodeRouteNotFound},
	} {
		response, header := sendRequest(t, newRequest(t, http.MethodGet, url+tc.path, "", tc.header, tc.value))
		if response.body["code"] != tc.code || tc.value == "https://app.example" && header.Get("Access-Control-Allow-Origin") != tc.value {
			t.Errorf("%+v: actual %v, %v", tc, response, header)
		}
	}
}

func TestTLSNegotiatesHTTP2(t *testing.T) {
	certificateSource := httptest.NewTLSServer(nil) // Its certificate is for 127.0.0.1.
	certificateSource.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certificateSource.TLS.Certificates[0].PrivateKey)
	testutil.RequireNoError(t, err)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	testutil.WriteFile(t, certFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateSource.Certificate().Raw})))
	testutil.WriteFile(t, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	url := testdaemon.Start(t, testdaemon.Options{Flags: []string{"--tls-cert", certFile, "--tls-key", keyFile}}).URL

	trusted := x509.NewCertPool()
	trusted.AddCert(certificateSource.Certificate())
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(newRequest(t, http.MethodGet, url+"/capabilities", ""))
	testutil.RequireNoError(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.ProtoMajor != 2 || response.TLS == nil {
		t.Errorf("actual %s over %s", response.Status, response.Proto)
	}
}

func TestChangeOnOneTransportIsVisibleOnAllTransports(t *testing.T) {
	url := testdaemon.Start(t, testdaemon.Options{}).URL
	editor, rest, post := newSocket(t, url, buildInitializeParams(nil)), &restCaller{t: t, url: url}, newPostCaller(t, url)
	session := object{"sessionId": editor.createSession()}
	rest.call(wire.SetApprovalMode.Operation, withMember(session, "mode", "plan"))
	editor.waitForMessage(wire.UpdateMode, `"plan"`)
	post.call(wire.UpdateMetadata.Operation, withMember(session, "displayName", "Shared"))
	editor.waitForMessage(wire.UpdateSessionInfo, `"Shared"`)
	post.call(wire.SetModel.Operation, withMember(session, "modelId", "large"))
	editor.waitForMessage(wire.UpdateConfig, `"currentValue":"large"`)
	editor.sendRequest(wire.MethodSetTitle, withMember(session, "title", "Mine"))
	if status := rest.call(wire.GetSessionStatus.Operation, session); status.body["displayName"] != "Mine" {
		t.Errorf("status = %v", status)
	}
}

func TestPersistedModeLastsUntilAnotherIsConfigured(t *testing.T) {
	d := testdaemon.Start(t, testdaemon.Options{})
	s := newSocket(t, d.URL, buildInitializeParams(nil))
	s.call(wire.SetApprovalMode.Operation, object{"sessionId": s.createSession(), "mode": "yolo", "persist": true})
	for _, tc := range []struct{ configured, expected string }{{"default", "yolo"}, {"plan", "plan"}} {
		d.Stop()
		d.Flags = []string{"--approval-mode", tc.configured}
		d.Start()
		created := newSocket(t, d.URL, buildInitializeParams(nil)).sendRequest(wire.CreateSession.Method, nil)
		if actual := created.body["modes"].(object)["currentModeId"]; actual != tc.expected {
			t.Errorf("with --approval-mode %s, a new session is in mode %s", tc.configured, actual)
		}
	}
}
