package blackbox

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/metadata"
	"qwenworkspace.dev/qwen-workspaces/daemon/acp"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// startDaemonWithUlimits starts a daemon limited to 1.5 GiB and 3,000 file descriptors. An
// unrelated client's turn runs throughout the test, and must complete normally.
func startDaemonWithUlimits(t *testing.T, flags ...string) *fixture {
	t.Helper()
	d := startDaemonWith(t, testdaemon.Options{
		Flags:   append([]string{"--writer-idle-timeout-ms", "600000"}, flags...), // unrelatedClient reads nothing until the test ends.
		Wrapper: []string{"sh", "-c", `ulimit -d 1572864 && ulimit -n 3000 && exec "$@"`, "capped"},
	})
	_, unrelatedClient := d.joinNewSession(webSocket)
	id := unrelatedClient.startPermissionRequest()
	t.Cleanup(func() {
		unrelatedClient.sendVote(id, "allow")
		unrelatedClient.expectAgentReceived("allow")
	})
	return d
}

func TestNestingAndTheNumberOfValuesHaveALimit(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	buildNestedParams := func(depth int) string {
		return `{"prompt":[{"type":"text","text":"@nop","x":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}]}`
	}
	buildWideParams := func(values int) string {
		return `{"prompt":[{"type":"text","text":"@nop","x":[` + strings.Repeat("0,", values) + `0]}]}`
	}
	for _, transport := range rawclient.Transports {
		_, c := d.joinNewSession(transport)
		testutil.RequireNoError(t, c.sendRawPrompt(d, buildNestedParams(wire.MaxNesting-4)))
		for _, depth := range []int{wire.MaxNesting, 2 << 20} {
			expectRejection(t, c.sendRawPrompt(d, buildNestedParams(depth)), http.StatusBadRequest, wire.CodeNestingTooDeep)
		}
		testutil.RequireNoError(t, c.sendRawPrompt(d, buildWideParams(wire.MaxValues-100)))
		for _, values := range []int{wire.MaxValues, 4 << 20} {
			expectRejection(t, c.sendRawPrompt(d, buildWideParams(values)), http.StatusRequestEntityTooLarge, wire.CodeBodyTooLarge)
		}
	}
}

func TestHeadersAndNamesHaveALimit(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	s, c := d.joinNewSession(rest)
	path := "/session/" + s.SessionID
	testutil.RequireNoError(t, d.Call(http.MethodGet, path+"/status", nil, nil, "Cookie", strings.Repeat("x", 60<<10)))
	expectRejection(t, d.Call(http.MethodGet, path+"/status", nil, nil, "Cookie", strings.Repeat("x", 100<<10)), http.StatusRequestHeaderFieldsTooLarge, "")

	testutil.RequireNoError(t, c.Prompt(strings.Repeat("n", 128), "@nop"))
	testutil.RequireNoError(t, d.Call(http.MethodPatch, path+"/metadata", object{"displayName": strings.Repeat("é", metadata.MaxTitleLength)}, nil))
	for _, length := range []int{metadata.MaxTitleLength + 1, 50_000} {
		expectRejection(t, c.Prompt(strings.Repeat("n", length), "@nop"), http.StatusBadRequest, "invalid_prompt_id")
		err := d.Call(http.MethodPatch, path+"/metadata", object{"displayName": strings.Repeat("é", length)}, nil)
		expectRejection(t, err, http.StatusBadRequest, "invalid_metadata")
	}

	_, overACP := d.joinNewSession(acpHTTP)
	testutil.RequireNoError(t, overACP.Send(rawclient.EncodeRequest(strings.Repeat("n", 1000), wire.GetHealth.Method, nil)))
	expectRejection(t, overACP.Send(rawclient.EncodeRequest(strings.Repeat("n", 1<<20), wire.GetHealth.Method, nil)), http.StatusBadRequest, wire.CodeInvalidRequest)
	createWithSetup := func(size int) error {
		return d.Call(http.MethodPost, "/session", object{"sessionScope": wire.ScopeThread, "x": strings.Repeat("x", size)}, nil)
	}
	testutil.RequireNoError(t, createWithSetup(255<<10))
	expectRejection(t, createWithSetup(4<<20), http.StatusRequestEntityTooLarge, wire.CodeBodyTooLarge)
}

// expectLimit checks that attempt succeeds exactly limit times, and then always fails with status
// and code.
func expectLimit(t *testing.T, limit, status int, code string, attempt func(i int) error) {
	t.Helper()
	for i := range limit {
		if err := attempt(i); err != nil {
			t.Fatalf("number %d of %d: %v", i+1, limit, err)
		}
	}
	for i := limit; i < limit+200 && !t.Failed(); i++ {
		expectRejection(t, attempt(i), status, code)
	}
}

func TestDefaultCountsHaveALimit(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	var sessions []wire.Session
	var last *client
	expectLimit(t, bridge.DefaultOptions().MaxSessions+session.MaxDetachedSessions-1, http.StatusServiceUnavailable, wire.CodeSessionLimit, func(int) error {
		s, err := d.Target.CreateSession(d.Ctx)
		if err == nil {
			sessions, last = append(sessions, s), d.joinSession(rest, s, joinOptions{})
		}
		return err
	})
	expectLimit(t, bridge.DefaultOptions().MaxPendingPrompts, http.StatusServiceUnavailable, wire.CodePromptQueueFull, func(int) error {
		return last.Prompt("", "@wait")
	})
	expectLimit(t, session.MaxSubscribers-1, http.StatusTooManyRequests, wire.CodeSubscriberLimit, func(int) error {
		_, err := d.tryJoinSession(rest, sessions[0], joinOptions{})
		return err
	})

	connection := d.joinSession(acpHTTP, sessions[1], joinOptions{}).ConnectionID
	expectLimit(t, acp.MaxStreams-1, http.StatusTooManyRequests, wire.CodeSubscriberLimit, func(i int) error {
		_, err := d.Target.OpenStream(d.Ctx, wire.PathACP, wire.HeaderConnectionID, connection, wire.HeaderSessionID, fmt.Sprint("unknown-", i))
		return err
	})
	expectLimit(t, 256-2, http.StatusServiceUnavailable, wire.CodeConnectionLimit, func(i int) error {
		_, err := d.tryJoinSession(webSocket, sessions[2+i%20], joinOptions{})
		return err
	})
	t.Logf("peak memory: %d MiB", d.readPeakMemoryMiB())
}

func TestUnreadRepliesHaveALimit(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	_, c := d.joinNewSession(acpHTTP)
	health := rawclient.EncodeRequest("health", wire.GetHealth.Method, nil) // The reply goes to the connection-level stream, which is not open.
	accepted := 0
	for accepted < 2*acp.MaxBacklog && c.Send(health) == nil {
		accepted++
	}
	if accepted < acp.MaxBacklog*9/10 || accepted > acp.MaxBacklog {
		t.Errorf("%d requests were accepted", accepted)
	}

	_, err := d.Target.OpenStream(d.Ctx, wire.PathACP, wire.HeaderConnectionID, c.ConnectionID)
	testutil.RequireNoError(t, err)
	testutil.WaitUntil(t, "the connection accepts requests again", func() bool { return c.Send(health) == nil })
}

func TestUnreadRepliesOfAllConnectionsShareALimit(t *testing.T) {
	t.Parallel()
	const replyBytes = wire.MaxReadBytes
	d := startDaemonWithUlimits(t)
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(d.Workspace, "page"), bytes.Repeat([]byte("x"), replyBytes), 0o600))
	var connections [4]*client
	for i := range connections {
		_, connections[i] = d.joinNewSession(acpHTTP)
	}
	readRequest := rawclient.EncodeRequest("read", wire.ReadFile.Method, object{"path": "page"})
	var err error
	sent := 0
	for ; err == nil && sent < 2*acp.MaxBacklogBytes/replyBytes; sent++ {
		err = connections[sent%len(connections)].Send(readRequest)
	}
	expectRejection(t, err, http.StatusTooManyRequests, wire.CodeRequestLimit)
	testutil.ExpectEqual(t, "the limit was reached", sent*replyBytes >= acp.MaxBacklogBytes*9/10, true)
	d.expectServing()
	d.expectPeakMemoryBelow(640)
}

func TestAbandonedConnectionsAreEvicted(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	for range 1000 {
		d.Post(wire.PathACP, rawclient.EncodeRequest("1", wire.MethodInitialize, object{}), nil)
	}
	testutil.ExpectEqual(t, "connections", d.ReadMetric("qwend_acp_connections"), 256)
	_, c := d.joinNewSession(acpHTTP)
	c.expectTurn("@say alive", "alive")
}
