package credentials

import (
	"encoding/json/jsontext"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

const (
	modelKey = "sk-sesame-0123456789abcdef"
	chatPath = "/v1/chat/completions"
)

// modelPod is a pod whose proxy holds the key of a mock model.
type modelPod struct {
	*pod
	model      *demomodel.Model
	modelFlags []string
	proxy      *proxyProcess
}

func startModelPod(t *testing.T, protocol, basePath string) *modelPod {
	t.Parallel()
	p := &modelPod{pod: newPod(t, nil), model: new(demomodel.Model)}
	server := httptest.NewServer(p.model)
	t.Cleanup(server.Close)
	p.env = []string{"QWEND_MODEL_API_KEY=" + modelKey + "\n"}
	p.modelFlags = []string{"--model-base-url", server.URL + basePath, "--model-protocol", protocol}
	p.proxy = p.startProxy(p.modelFlags...)
	return p
}

// startDaemon starts the workspace container, which has no key.
func (p *modelPod) startDaemon(t *testing.T, options testdaemon.Options) *testdaemon.Fixture {
	options.Flags = append(append(options.Flags, "--model", demomodel.Name, "--credential-proxy-dir", p.sharedDir, "--model-port", p.proxy.port), p.modelFlags...)
	return testdaemon.NewFixture(t, options)
}

// sendModelRequest returns the status and the body of the response.
func (p *pod) sendModelRequest(proxy *proxyProcess, path, body string) string {
	request := testutil.Must(http.NewRequest(http.MethodPost, "http://127.0.0.1:"+proxy.port+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+testutil.Must(credentialproxy.ReadPlaceholder(p.sharedDir)))
	request.Close = true
	response := testutil.Must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(testutil.Must(io.ReadAll(response.Body))))
}

func buildChatBody(prompt string) string {
	return fmt.Sprintf(`{"stream":true,"tools":[{}],"messages":[{"role":"user","content":%q}]}`, prompt)
}

// startTurn starts a turn of the fake agent that lasts until endTurn is called.
func startTurn(daemon *testdaemon.Fixture) (sessionID string, endTurn func()) {
	sessionID = daemon.CreateSession().SessionID
	directive, endTurn := daemon.NewGate()
	submitPrompt(daemon, sessionID, directive)
	testutil.WaitUntil(daemon.T, "the agent has the prompt", func() bool { return daemon.CountPromptRuns(directive) == 1 })
	return sessionID, endTurn
}

func submitPrompt(daemon *testdaemon.Fixture, sessionID, prompt string) {
	daemon.Post("/session/"+sessionID+"/prompt", map[string]any{"prompt": []map[string]string{{"type": "text", "text": prompt}}}, nil)
}

// waitForLoggedText returns the session's log, once that contains text.
func waitForLoggedText(daemon *testdaemon.Fixture, sessionID, text string) (log string) {
	daemon.T.Helper()
	testutil.WaitUntil(daemon.T, "the session's log contains "+text, func() bool {
		var loaded jsontext.Value
		daemon.Post("/session/"+sessionID+"/load", struct{}{}, &loaded)
		log = string(loaded)
		return strings.Contains(log, text)
	})
	return log
}

func TestProxyRequiresPlaceholderOfItsOwnPod(t *testing.T) {
	p := startModelPod(t, "OpenAI", "/v1")
	placeholder := testutil.Must(credentialproxy.ReadPlaceholder(p.sharedDir))
	testutil.RequireNoError(t, p.newCommand("install", p.sharedDir).Run())
	testutil.ExpectEqual(t, "placeholder after a second install", testutil.Must(credentialproxy.ReadPlaceholder(p.sharedDir)), placeholder)

	expectContains(t, newPod(t, nil).sendModelRequest(p.proxy, chatPath, buildChatBody("@pong")), "401 ")
	expectContains(t, p.sendModelRequest(p.proxy, chatPath, buildChatBody("@pong")), "200 ", "pong")
	testutil.ExpectEqual(t, "request count", len(p.model.Requests()), 1)
	testutil.ExpectEqual(t, "key", p.model.Requests()[0].Header.Get("Authorization"), "Bearer "+modelKey)
	p.expectNoSecretReachesAgent()
}

func TestModelIsReachedThroughCompanyProxyUnderPrivateCA(t *testing.T) {
	t.Parallel()
	certificate, certificatePEM, _ := newCertificate()
	baseURL := strings.Replace(startTLSServer(t, certificate, new(demomodel.Model).ServeHTTP).URL, "127.0.0.1", companyHost, 1) + "/v1"
	p := newPod(t, map[string]string{"ca.crt": certificatePEM})
	p.env = []string{"HTTPS_PROXY=" + startCompanyProxy(t)}
	expectContains(t, p.sendModelRequest(p.startProxy("--model-base-url", baseURL), chatPath, buildChatBody("@pong")), "424 ", "spec.network.caBundleRef")
	p.env = append(p.env, "SSL_CERT_FILE="+filepath.Join(p.secretDir, "ca.crt"))
	expectContains(t, p.sendModelRequest(p.startProxy("--model-base-url", baseURL), chatPath, buildChatBody("@pong")), "200 ", "pong")
}

func TestRunningTurnIsNotifiedOfModelFailureAndProxyExit(t *testing.T) {
	p := startModelPod(t, "OpenAI", "/v1")
	daemon := p.startDaemon(t, testdaemon.Options{})
	sessionID, endTurn := startTurn(daemon)
	defer endTurn()
	for range 3 {
		p.sendModelRequest(p.proxy, chatPath, buildChatBody("@fail 429"))
	}
	waitForLoggedText(daemon, sessionID, "answered HTTP 429 Too Many Requests: scripted failure")

	p.proxy.killProcess()
	log := waitForLoggedText(daemon, sessionID, "credential-proxy is not running")
	testutil.ExpectEqual(t, "notices of the 429", strings.Count(log, "HTTP 429"), 1)

	p.proxy = p.startProxy(append(p.modelFlags, "--port", p.proxy.port)...)
	testutil.WaitUntil(t, "the daemon has reconnected", func() bool {
		p.sendModelRequest(p.proxy, chatPath, buildChatBody("@fail 500"))
		return strings.Contains(daemon.Output(), "HTTP 500")
	})
}

func TestProxyServesAfterSIGTERMUntilDaemonExits(t *testing.T) {
	p := startModelPod(t, "OpenAI", "/v1")
	daemon := p.startDaemon(t, testdaemon.Options{})
	daemon.Kill()
	daemon.Start()
	_, endTurn := startTurn(daemon)
	testutil.RequireNoError(t, p.proxy.Process.Signal(syscall.SIGTERM))
	daemon.Signal(syscall.SIGTERM)

	// A younger proxy with no daemon exits first, which shows that only the daemon delays p.proxy.
	withoutDaemon := p.startProxy(p.modelFlags...)
	testutil.RequireNoError(t, withoutDaemon.Process.Signal(syscall.SIGTERM))
	testutil.WaitUntil(t, "the proxy without a daemon has exited", withoutDaemon.hasExited)
	expectContains(t, p.sendModelRequest(p.proxy, chatPath, buildChatBody("@pong")), "200 ")

	endTurn()
	testutil.ExpectEqual(t, "exit code of the daemon", daemon.Wait(), 0)
	testutil.WaitUntil(t, "the proxy has exited", p.proxy.hasExited)
	testutil.ExpectEqual(t, "exit code of the proxy", p.proxy.ProcessState.ExitCode(), 0)
}

func TestOpenAIKeyWithoutBaseURLIsWithheldFromAgent(t *testing.T) {
	t.Parallel()
	envPath := filepath.Join(t.TempDir(), "env")
	daemon := testdaemon.NewFixture(t, testdaemon.Options{
		Env:   []string{"OPENAI_BASE_URL=", "OPENAI_API_KEY=" + modelKey},
		Agent: []string{"sh", "-c", `env >"$1"; exec "$0"`, testdaemon.BuildFakeAgent(t), envPath},
	})
	daemon.CreateSession()
	testutil.ExpectEqual(t, "the agent has the key", strings.Contains(string(testutil.Must(os.ReadFile(envPath))), "sesame"), false)
	expectContains(t, daemon.Output(), "OPENAI_BASE_URL is not set")
}
