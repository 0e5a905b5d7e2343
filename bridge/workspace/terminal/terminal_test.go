package terminal

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

type fixture struct {
	*testing.T
	*Manager
}

func newFixture(t *testing.T) fixture {
	workspace, err := filepath.EvalSymlinks(t.TempDir())
	if err := errors.Join(err, os.Mkdir(filepath.Join(workspace, "sub"), 0o700), process.BecomeSubreaper(t.Context(), workspace)); err != nil {
		t.Fatal(err)
	}
	m := New(workspace, []string{"PATH=" + os.Getenv("PATH"), "GIVEN=by-daemon"}, func() {})
	t.Cleanup(m.Close)
	return fixture{t, m}
}

func (f fixture) callMethod(method, params string) string {
	f.Helper()
	result, err := f.Handle(f.Context(), "s", "terminal/"+method, jsontext.Value(params))
	if err != nil {
		f.Fatalf("%s %s: %v", method, params, err)
	}
	return string(wire.MustMarshal(result))
}

// runToExit runs a command until it exits, and returns the result of terminal/output.
func (f fixture) runToExit(params string) string {
	ref := f.callMethod("create", params)
	f.callMethod("wait_for_exit", ref)
	return f.callMethod("output", ref)
}

func TestCommandsRunWithTheRequestedParameters(t *testing.T) {
	t.Setenv("DAEMON_ONLY", "leaked")
	f := newFixture(t)
	const ok = `"exitStatus":{"exitCode":0,"signal":null}}`
	for params, expected := range map[string]string{
		`{"command":"echo a; echo b >&2; exit 3"}`:                                       `{"output":"a\nb\n","truncated":false,"exitStatus":{"exitCode":3,"signal":null}}`,
		`{"command":"printf","args":["%s","$(id); *"]}`:                                  `{"output":"$(id); *","truncated":false,` + ok,
		`{"command":"printf $GIVEN$OWN$DAEMON_ONLY","env":[{"name":"OWN","value":"!"}]}`: `{"output":"by-daemon!","truncated":false,` + ok,
		`{"command":"pwd","cwd":"sub","outputByteLimit":null}`:                           `{"output":"` + f.workspace + `/sub\n","truncated":false,` + ok,
		`{"command":"printf aéé","outputByteLimit":3}`:                                   `{"output":"é","truncated":true,` + ok,
		`{"command":"seq 300000","outputByteLimit":7}`:                                   `{"output":"300000\n","truncated":true,` + ok,
		`{"command":"echo a","outputByteLimit":0}`:                                       `{"output":"","truncated":true,` + ok,
		`{"command":"cat"}`: `{"output":"","truncated":false,` + ok,
	} {
		if actual := f.runToExit(params); actual != expected {
			t.Errorf("%s:\n actual %s\nwant %s", params, actual, expected)
		}
	}
}

func TestKilledTerminalStaysReadableUntilReleased(t *testing.T) {
	f := newFixture(t)
	ref := f.callMethod("create", `{"command":"sleep","args":["300"]}`)
	if actual := f.callMethod("output", ref); actual != `{"output":"","truncated":false}` || f.CountRunning() != 1 {
		t.Errorf("while running: %s, count %d", actual, f.CountRunning())
	}
	f.callMethod("kill", ref)
	if actual := f.callMethod("wait_for_exit", ref); actual != `{"exitCode":null,"signal":"SIGKILL"}` || f.CountRunning() != 0 {
		t.Errorf("after the kill: %s, count %d", actual, f.CountRunning())
	}
	f.callMethod("release", ref)
	if _, err := f.Handle(t.Context(), "s", "terminal/output", jsontext.Value(ref)); !wire.HasCode(err, wire.CodeTerminalNotFound) {
		t.Errorf("after the release: %v", err)
	}
}

func TestReleasingASessionKillsItsBackgroundProcesses(t *testing.T) {
	f := newFixture(t)
	var actual snapshot
	if err := wire.Unmarshal([]byte(f.runToExit(`{"command":"sleep 300 & printf $!"}`)), &actual); err != nil {
		t.Fatal(err)
	}
	pid, err := strconv.Atoi(actual.Output)
	if err != nil {
		t.Fatal(err)
	}
	f.ReleaseSession("another")
	if syscall.Kill(pid, 0) != nil {
		t.Fatal("the background command exited with its shell")
	}
	f.ReleaseSession("s")
	testutil.WaitUntil(t, "the background command has exited", func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestBadRequestsGetTypedErrors(t *testing.T) {
	f := newFixture(t)
	ref := f.callMethod("create", `{"command":"sleep 300"}`)
	for range MaxTerminals - 1 {
		f.callMethod("create", `{"command":"true"}`)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct{ session, method, params, code, message string }{
		{"t", "create", `{}`, wire.CodeInvalidParams, "needs a command"},
		{"t", "create", `{"command":7}`, wire.CodeInvalidParams, "command"},
		{"t", "create", `{"command":"true","outputByteLimit":-1}`, wire.CodeInvalidParams, "outputByteLimit"},
		{"t", "create", `{"command":"true","cwd":"nowhere"}`, wire.CodeInvalidParams, "nowhere"},
		{"t", "kill", ref, wire.CodeTerminalNotFound, "term-1"},
		{"s", "resize", ref, wire.CodeMethodNotFound, "resize"},
		{"s", "create", `{"command":"true"}`, wire.CodeTerminalLimit, "32"},
		{"s", "wait_for_exit", ref, wire.CodeRequestCancelled, "cancelled"},
	} {
		_, err := f.Handle(cancelled, c.session, "terminal/"+c.method, jsontext.Value(c.params))
		if !wire.HasCode(err, c.code) || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%s %s: error = %v, expected %s about %q", c.method, c.params, err, c.code, c.message)
		}
	}
	f.Close()
	if _, err := f.Handle(t.Context(), "t", "terminal/create", jsontext.Value(`{"command":"true"}`)); !wire.HasCode(err, wire.CodeDaemonShutdown) {
		t.Errorf("after Close: %v", err)
	}
}
