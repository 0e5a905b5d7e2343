//go:build conformance || bench

package console

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/console"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

var (
	screenshots = flag.String("screenshots", "", "directory in which to save a screenshot of each view")
	scenario    = flag.String("scenario", "", "run only the browser tests whose names match")
)

// runScript runs the tests of script against daemon. The environment gives the script three URLs of
// the daemon (direct, through a fault-injecting proxy, and through a fake activator) and a URL that
// injects faults.
func runScript(t *testing.T, script string, daemon *testdaemon.Daemon, env ...string) {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("install Debian's package chromium: %v", err)
	}
	proxy := testdaemon.NewProxy(t, daemon.URL)
	activator := newActivator(t, daemon.URL)

	faults := http.NewServeMux()
	for name, inject := range map[string]func(){
		"down":   func() { proxy.SetTarget(""); proxy.ResetConnections() },
		"up":     func() { proxy.SetTarget(daemon.URL) },
		"freeze": proxy.BlackholeConnections,
		"kill":   daemon.Kill,
		"start":  daemon.Start,
	} {
		faults.HandleFunc("POST /"+name, func(http.ResponseWriter, *http.Request) { inject() })
	}
	faults.HandleFunc("POST /phase/{phase}", func(_ http.ResponseWriter, r *http.Request) { activator.setPhase(r.PathValue("phase")) })
	control := httptest.NewServer(faults)
	t.Cleanup(control.Close)

	runNode(t, script, append(env,
		"CHROMIUM="+chromium, "SCREENSHOTS="+*screenshots, "TOKEN="+testdaemon.Token, "WORKSPACE="+daemon.Workspace,
		"DAEMON_URL="+daemon.URL, "PROXY_URL="+proxy.URL, "ACTIVATOR_URL="+activator.URL, "CONTROL_URL="+control.URL)...)
}

func runNode(t *testing.T, script string, env ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "--test-name-pattern=(?:"+*scenario+")", script)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	if err := cmd.Run(); err != nil {
		t.Errorf("%s: %v", script, err)
	}
}

// activator is a fake of the operator's activator. Its phase is running, asleep, suspended, or
// absent (a proxy responds with its own 404).
type activator struct {
	*httptest.Server
	daemon http.Handler

	mu      sync.Mutex
	phase   string
	changed chan struct{}
}

func newActivator(t *testing.T, daemonURL string) *activator {
	target, err := url.Parse(daemonURL)
	if err != nil {
		t.Fatal(err)
	}
	a := &activator{phase: "running", changed: make(chan struct{}), daemon: httputil.NewSingleHostReverseProxy(target)}
	a.Server = httptest.NewServer(a)
	t.Cleanup(a.Close)
	return a
}

func (a *activator) setPhase(phase string) {
	if phase != "running" {
		defer a.CloseClientConnections() // Simulate the pod's deletion.
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.changed)
	a.phase, a.changed = phase, make(chan struct{})
}

func (a *activator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	phase, changed := a.phase, a.changed
	a.mu.Unlock()
	reject := func(code, message string) {
		w.Header().Set(wire.HeaderDaemon, "activator")
		httpapi.WriteError(w, wire.Errorf(code, "%s", message).WithStatus(http.StatusServiceUnavailable))
	}
	switch {
	case phase == "running":
		a.daemon.ServeHTTP(w, r)
	case phase == "absent":
		http.NotFound(w, r)
	case console.Serves(r):
		console.Handler().ServeHTTP(w, r)
	case phase == "suspended":
		reject(wire.CodeWorkspaceSuspended, "the workspace is suspended")
	case r.Header.Get(wire.HeaderPresence) == wire.PresencePassive:
		reject(wire.CodeWorkspaceAsleep, "the workspace is asleep")
	default:
		select {
		case <-changed:
			a.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}
