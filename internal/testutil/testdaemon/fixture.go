package testdaemon

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// Fixture is a running daemon and a REST client for it. Methods that return no
// error fail the test instead. A suite embeds it and adds its own clients.
type Fixture struct {
	*Daemon
	T *testing.T
	// Ctx has a deadline, so that a hanging request fails the test.
	Ctx    context.Context
	Target rawclient.Target
}

// NewFixture starts a daemon. The test fails if the daemon logs its token or panics.
func NewFixture(t *testing.T, opts Options) *Fixture {
	t.Helper()
	daemon := Start(t, opts)
	ctx, cancel := context.WithTimeout(context.Background(), 3*testutil.Timeout)
	client := &http.Client{Transport: &http.Transport{}}
	t.Cleanup(func() {
		cancel()
		client.CloseIdleConnections()
		if output := daemon.Output(); strings.Contains(output, Token) || strings.Contains(output, "panic") {
			t.Error("the daemon logged its token or panicked")
		}
	})
	return &Fixture{Daemon: daemon, T: t, Ctx: ctx, Target: rawclient.Target{URL: daemon.URL, Token: Token, HTTP: client}}
}

// Call sends a REST request, with the parameters of rawclient.Target.Call.
func (f *Fixture) Call(method, path string, body, result any, headers ...string) error {
	_, err := f.Target.Call(f.Ctx, method, path, body, result, headers...)
	return err
}

// Post sends a POST request that must succeed.
func (f *Fixture) Post(path string, body, result any, headers ...string) {
	f.T.Helper()
	testutil.RequireNoError(f.T, f.Call(http.MethodPost, path, body, result, headers...))
}

// CreateSession creates a session with the scope "thread".
func (f *Fixture) CreateSession() wire.Session {
	f.T.Helper()
	session, err := f.Target.CreateSession(f.Ctx)
	testutil.RequireNoError(f.T, err)
	return session
}

// ReadHistory returns every logged event of a session.
func (f *Fixture) ReadHistory(sessionID string) []rawclient.Frame {
	f.T.Helper()
	events, err := rawclient.ReadHistory(f.Ctx, f.Target, sessionID)
	testutil.RequireNoError(f.T, err)
	return events
}

// WaitForMetric waits until the metric "qwend_" + name equals expected.
func (f *Fixture) WaitForMetric(name string, expected int) {
	f.T.Helper()
	testutil.WaitUntil(f.T, fmt.Sprintf("qwend_%s is %d", name, expected), func() bool { return f.ReadMetric("qwend_"+name) == expected })
}

// CountPromptRuns returns how many times the fake agent has started a prompt equal to text.
func (f *Fixture) CountPromptRuns(text string) int {
	return len(slices.DeleteFunc(fakeagent.ReadStoredPrompts(f.AgentDir), func(other string) bool { return other != text }))
}

// NewGate returns a fake agent directive that blocks the turn until open is called.
func (f *Fixture) NewGate() (waitDirective string, open func()) {
	path := filepath.Join(f.T.TempDir(), "gate")
	return " @wait " + path + " ", func() { testutil.WriteFile(f.T, path, "") }
}
