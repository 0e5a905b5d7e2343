package activator

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

type fixture struct {
	*testing.T
	cluster   client.Client
	activator *Activator
	url       string
}

func newFixture(t *testing.T, limits Limits) *fixture {
	scheme := runtime.NewScheme()
	testutil.RequireNoError(t, corev1.AddToScheme(scheme))
	testutil.RequireNoError(t, v1alpha1.AddToScheme(scheme))
	cluster := fake.NewClientBuilder().WithScheme(scheme).WithIndex(&v1alpha1.QwenAccessGrant{}, grant.IndexUID, grant.ExtractUID).
		WithIndex(&corev1.Service{}, indexTokenHash, extractTokenHash).WithIndex(&corev1.Service{}, indexHost, extractHosts).Build()
	f := &fixture{T: t, cluster: cluster, activator: newActivator(cluster, limits)}
	server := httptest.NewServer(f.activator)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// addWorkspace creates the workspace team/NAME with the host NAME.test. If daemon is nil, the workspace is asleep.
func (f *fixture) addWorkspace(name, token string, daemon http.HandlerFunc) {
	workspace := &v1alpha1.QwenWorkspace{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "team", UID: "uid"}}
	resolved := new(resources.Config).Resolve(workspace)
	testutil.RequireNoError(f.T, f.cluster.Create(f.Context(), resolved.BuildService(bearer.HashToken(token), name+".test")))
	if daemon == nil {
		workspace.Status.Phase = v1alpha1.PhaseSleeping
	}
	testutil.RequireNoError(f.T, f.cluster.Create(f.Context(), workspace))
	if daemon == nil {
		return
	}
	pod, err := resolved.BuildPod(resources.PodInput{})
	testutil.RequireNoError(f.T, err)
	pod.Status.PodIP = fmt.Sprintf("127.%d.%d.1", 1+rand.IntN(250), rand.IntN(250))
	listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", pod.Status.PodIP, v1alpha1.APIPort))
	testutil.RequireNoError(f.T, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: daemon}}
	server.Start()
	f.Cleanup(server.Close)
	testutil.RequireNoError(f.T, f.cluster.Create(f.Context(), pod))
}

type testRequest struct {
	ctx                       context.Context
	method, path, host, token string
	body                      io.Reader
}

func (f *fixture) sendRequest(c testRequest) (*http.Response, error) {
	request, _ := http.NewRequestWithContext(cmp.Or(c.ctx, f.Context()), c.method, f.url+c.path, c.body)
	request.Host = c.host
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("X-Forwarded-Proto", "https")
	return http.DefaultClient.Do(request)
}

func (f *fixture) expectResponse(c testRequest, status int, expectedText string) http.Header {
	f.Helper()
	response, err := f.sendRequest(c)
	testutil.RequireNoError(f.T, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), expectedText) {
		f.Errorf("%+v: response %d %s, expected %d with %q", c, response.StatusCode, body, status, expectedText)
	}
	return response.Header
}

func (f *fixture) waitForUsage(expected usage) {
	f.Helper()
	testutil.WaitUntil(f.T, fmt.Sprintf("the held usage to be %+v", expected), func() bool { return f.activator.registry.getTotalUsage() == expected })
}

func (f *fixture) getWorkspace(name string) *v1alpha1.QwenWorkspace {
	workspace := &v1alpha1.QwenWorkspace{}
	testutil.RequireNoError(f.T, f.cluster.Get(f.Context(), client.ObjectKey{Namespace: "team", Name: name}, workspace))
	return workspace
}

func newTextHandler(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func TestTokenSelectsTheWorkspaceAndHostResolvesAmbiguity(t *testing.T) {
	f := newFixture(t, DefaultLimits)
	f.addWorkspace("a", "shared", newTextHandler("from a"))
	f.addWorkspace("b", "shared", newTextHandler("from b"))
	f.addWorkspace("c", "own", newTextHandler("from c"))

	f.expectResponse(testRequest{path: "/x", token: "own", host: "any.example.com"}, 200, "from c")
	for _, host := range []string{"b.test", "B.TEST.:443", "b", "b.team:4170", "b.team.svc.cluster.local:4170"} {
		f.expectResponse(testRequest{path: "/x", token: "shared", host: host}, 200, "from b")
	}
	f.expectResponse(testRequest{path: "/x", token: "shared", host: "any.example.com"}, 421, "several workspaces")
	f.expectResponse(testRequest{path: "/x", token: "own", host: "a.test"}, 401, "unauthorized")
}

func TestUnauthenticatedRequestsNeitherRevealNorWakeAWorkspace(t *testing.T) {
	f := newFixture(t, DefaultLimits)
	f.addWorkspace("a", "right", nil)
	for _, host := range []string{"a.test", "nobody.test"} {
		for _, header := range []http.Header{
			f.expectResponse(testRequest{path: "/capabilities", host: host}, 401, "unauthorized"),
			f.expectResponse(testRequest{path: "/capabilities", host: host, token: "wrong"}, 401, "unauthorized"),
			f.expectResponse(testRequest{path: "/health", host: host, token: "right"}, 200, `{"status":"ok"}`),
			f.expectResponse(testRequest{path: "/", host: host}, 200, "<html"),
		} {
			if header.Get(wire.HeaderDaemon) == "" {
				t.Errorf("the response lacks %s: %v", wire.HeaderDaemon, header)
			}
		}
	}
	if annotations := f.getWorkspace("a").Annotations; len(annotations) != 0 {
		t.Errorf("the workspace was woken: %v", annotations)
	}
}

func TestDeepHealthReportsTheWorkspaceStateWithoutWakingIt(t *testing.T) {
	f := newFixture(t, DefaultLimits)
	checkHealth := func(token string, status int, text string) {
		t.Helper()
		f.expectResponse(testRequest{path: "/health?deep=1", token: token}, status, text)
	}
	setNotReady := func(name string, phase v1alpha1.Phase, message string) {
		workspace := f.getWorkspace(name)
		workspace.Status.Phase = phase
		workspace.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Message: message}}
		testutil.RequireNoError(t, f.cluster.Update(t.Context(), workspace))
	}
	f.addWorkspace("asleep", "asleep", nil)
	f.addWorkspace("draining", "draining", newTextHandler(`{"status":"ok","sessions":1}`))
	f.addWorkspace("failed", "failed", newTextHandler(`{"status":"ok"}`))
	setNotReady("failed", v1alpha1.PhaseFailed, "qwen: not found")
	f.addWorkspace("starting", "starting", nil)
	setNotReady("starting", v1alpha1.PhaseStarting, "The pod is starting.")
	f.addWorkspace("suspended", "suspended", nil)
	suspended := f.getWorkspace("suspended")
	suspended.Spec.Suspended = true
	testutil.RequireNoError(t, f.cluster.Update(t.Context(), suspended))

	checkHealth("wrong", 401, "unauthorized")
	checkHealth("asleep", 200, `{"status":"ok"}`)
	checkHealth("draining", 200, `"sessions":1`)
	checkHealth("failed", 503, "qwen: not found")
	checkHealth("starting", 503, "The pod is starting.")
	checkHealth("suspended", 503, wire.CodeWorkspaceSuspended)
	if annotations := f.getWorkspace("asleep").Annotations; len(annotations) != 0 {
		t.Errorf("the health check woke the workspace: %v", annotations)
	}
}

func TestRequestReachesTheDaemonUnchanged(t *testing.T) {
	f := newFixture(t, DefaultLimits)
	f.addWorkspace("a", "t", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set(wire.HeaderDaemon, "daemon")
		fmt.Fprintln(w, r.Host, r.RequestURI, r.Header.Get("X-Forwarded-Proto"), r.Header.Get("Authorization"), string(body))
	})
	chunked := io.MultiReader(strings.NewReader("text"))
	header := f.expectResponse(testRequest{method: "POST", path: "/a%2Fb?q=1;2", host: "a.test", token: "t", body: chunked}, 200, "a.test /a%2Fb?q=1;2 https Bearer t text")
	if values := header.Values(wire.HeaderDaemon); len(values) != 1 || values[0] != "daemon" {
		t.Errorf("%s = %q, expected only the daemon's value", wire.HeaderDaemon, values)
	}
}

func TestOpenStreamsAreProxiedAndDoNotCountAsHeld(t *testing.T) {
	f := newFixture(t, DefaultLimits)
	f.addWorkspace("a", "t", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			fmt.Fprint(w, "data: first\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		} else if socket, err := websocket.Accept(w, r, nil); err == nil {
			defer socket.CloseNow() //nolint:errcheck // The client may have closed the connection first.
			kind, message, _ := socket.Read(r.Context())
			_ = socket.Write(r.Context(), kind, message)
		}
	})
	response, err := f.sendRequest(testRequest{path: "/events", token: "t"})
	testutil.RequireNoError(t, err)
	defer response.Body.Close()
	if line, _ := bufio.NewReader(response.Body).ReadString('\n'); line != "data: first\n" {
		t.Errorf("first line of the open stream = %q", line)
	}

	socket, _, err := websocket.Dial(t.Context(), f.url+"/acp", &websocket.DialOptions{Subprotocols: []string{wire.SubprotocolBearer + "dA"}})
	testutil.RequireNoError(t, err)
	defer socket.CloseNow() //nolint:errcheck // The daemon may have closed the connection first.
	f.waitForUsage(usage{})
	testutil.RequireNoError(t, socket.Write(t.Context(), websocket.MessageText, []byte("ping")))
	if _, echo, err := socket.Read(t.Context()); string(echo) != "ping" {
		t.Errorf("echo = %q, error %v", echo, err)
	}
}

func TestRequestThatMayHaveTakenEffectIsNotRetried(t *testing.T) {
	var arrivals atomic.Int32
	f := newFixture(t, DefaultLimits)
	f.addWorkspace("a", "t", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if arrivals.Add(1); r.URL.Path == "/abort" {
			panic(http.ErrAbortHandler)
		}
		httpapi.WriteError(w, wire.Errorf(wire.CodeAgentUnavailable, "no agent").WithStatus(http.StatusServiceUnavailable))
	})
	f.expectResponse(testRequest{method: "POST", path: "/abort", token: "t"}, 502, "did not respond")
	f.expectResponse(testRequest{method: "POST", path: "/abort", token: "t", body: strings.NewReader("{}")}, 502, "did not respond")
	f.expectResponse(testRequest{method: "POST", path: "/rejected", token: "t"}, 503, "no agent")
	if arrivals.Load() != 3 {
		t.Errorf("3 requests arrived %d times", arrivals.Load())
	}
}

func TestRequestThatAStoppingDaemonDropsOrRejectsIsRetriedWithItsWholeBody(t *testing.T) {
	f := newFixture(t, DefaultLimits)
	var attempts atomic.Int32
	f.addWorkspace("a", "token", func(w http.ResponseWriter, r *http.Request) {
		errorCodes := []string{wire.CodeDaemonDraining, wire.CodeDaemonShutdown}
		attempt := int(attempts.Add(1))
		if attempt == 1 {
			panic(http.ErrAbortHandler) // A server that is shutting down drops the connection.
		}
		body, _ := io.ReadAll(r.Body)
		if attempt-2 < len(errorCodes) {
			httpapi.WriteError(w, wire.Errorf(errorCodes[attempt-2], "stopping").WithStatus(http.StatusServiceUnavailable))
			return
		}
		_, _ = w.Write(body)
	})
	f.expectResponse(testRequest{method: "POST", path: "/session/s/prompt", token: "token", body: strings.NewReader("the prompt")}, 200, "the prompt")
}

func TestHeldRequestFailsAfterTheHoldTimeout(t *testing.T) {
	limits := DefaultLimits
	limits.HoldTimeout = 50 * time.Millisecond
	f := newFixture(t, limits)
	f.addWorkspace("a", "t", nil)
	if header := f.expectResponse(testRequest{path: "/x", token: "t"}, 503, "did not start within 50ms"); header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
}

func TestLimitsApplyPerWorkspaceAndInTotal(t *testing.T) {
	f := newFixture(t, Limits{HoldTimeout: time.Hour, Requests: 3, RequestsPerWorkspace: 2, Bytes: 15, BytesPerWorkspace: 10})
	f.addWorkspace("a", "a", nil)
	f.addWorkspace("b", "b", newTextHandler("from b"))
	ctx, cancel := context.WithCancel(t.Context())
	sendHeldRequest := func(body string) {
		go func() {
			_, _ = f.sendRequest(testRequest{ctx: ctx, method: "POST", path: "/x", token: "a", body: strings.NewReader(body)})
		}()
	}

	sendHeldRequest("12345678")
	f.waitForUsage(usage{1, 8})
	f.expectResponse(testRequest{method: "POST", path: "/x", token: "a", body: strings.NewReader("123")}, 429, "request_limit_exceeded")
	f.expectResponse(testRequest{method: "POST", path: "/x", token: "b", body: strings.NewReader("12345678")}, 429, "request_limit_exceeded")
	sendHeldRequest("")
	f.waitForUsage(usage{2, 8})
	f.expectResponse(testRequest{path: "/x", token: "a"}, 429, "request_limit_exceeded")
	f.expectResponse(testRequest{method: "POST", path: "/x", token: "b", body: strings.NewReader("123")}, 200, "from b")

	cancel()
	f.waitForUsage(usage{})
}

func TestOversizedBodyIsRejectedWithoutBeingRead(t *testing.T) {
	f := newFixture(t, DefaultLimits)
	f.addWorkspace("a", "t", nil)
	request, recorder := httptest.NewRequest(http.MethodPost, "/x", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer t")
	request.ContentLength = wire.MaxBodyBytes + 1
	if f.activator.ServeHTTP(recorder, request); recorder.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("response %d %s, expected 413", recorder.Code, recorder.Body)
	}
}
