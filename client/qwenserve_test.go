//go:build conformance

package client_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// startQwenServe starts Qwen Code's own daemon with the offline model, and returns its URL.
func startQwenServe(t *testing.T, workspace string) string {
	model := httptest.NewServer(new(demomodel.Model))
	t.Cleanup(model.Close)
	cmd := exec.CommandContext(t.Context(), "qwen", "serve", "--port", "0", "--no-web", "--workspace", workspace)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "QWEN_SERVER_TOKEN="+testdaemon.Token,
		"OPENAI_BASE_URL="+model.URL+"/v1", "OPENAI_API_KEY=none", "OPENAI_MODEL=demo",
		"QWEN_USAGE_STATISTICS_ENABLED=false", "QWEN_TELEMETRY_ENABLED=false")
	cmd.Dir, cmd.SysProcAttr = workspace, &syscall.SysProcAttr{Setpgid: true}
	// After SIGKILL, its agent would still be writing to HOME while the test removes that directory.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	output := testutil.Must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	drained := make(chan struct{})
	t.Cleanup(func() {
		select {
		case <-drained: // The pipe closes when the last process of the group has exited.
		case <-time.After(testutil.Timeout):
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		_ = cmd.Wait()
	})
	listening := regexp.MustCompile(`listening on (http://[\d.:]+)`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() {
				defer close(drained)
				_, _ = io.Copy(io.Discard, output)
			}()
			return match[1]
		}
	}
	t.Fatal("qwen serve did not start")
	return ""
}

func TestBasicsWorkAgainstQwenServe(t *testing.T) {
	workspace := t.TempDir()
	url := startQwenServe(t, workspace)
	proxy := testdaemon.NewProxy(t, url)
	// qwen serve requires its own port in Host, so the dialer, not the URL, points to the proxy.
	viaProxy := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(proxy.URL, "http://"))
	}}}
	config := client.Config{Resolver: func(context.Context, bool) (client.Endpoint, error) {
		return client.Endpoint{URL: url, Token: testdaemon.Token, HTTPClient: viaProxy}, nil
	}}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	f := &fixture{T: t, ctx: ctx}
	c := f.newClient(client.NewReconnecting(config, client.Retry{ConnectLimit: time.Minute}))

	session := f.createSession(c)
	if actual := c.Transport().Type(); actual != wire.TransportREST {
		t.Errorf("negotiated %s", actual)
	}
	f.expectResponse(c, session, "@pong", "pong")

	testutil.Must(c.SetApprovalMode(ctx, wire.SetApprovalModeParams{SessionID: session, Mode: "default"}))
	f.expectResponse(c, session, "@write "+filepath.Join(workspace, "a.txt")+" hello", "tool said", func(event wire.Event) {
		var request wire.PermissionRequest
		if event.Type == wire.EventPermissionRequest && wire.Unmarshal(event.Data, &request) == nil {
			vote := wire.VoteParams{SessionID: session, RequestID: request.RequestID}
			vote.Outcome = wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: "proceed_once"}
			f.requireNoError(c.VoteInSession(ctx, vote))
			proxy.ResetConnections()
		}
	})
	if file := testutil.Must(c.ReadFile(ctx, wire.ReadFileParams{Path: "a.txt"})); file.Content != "hello" {
		t.Errorf("read %+v", file)
	}
	_, err := c.StatFile(ctx, wire.PathParams{Path: "missing"})
	f.expectDaemonError(err, http.StatusNotFound, wire.CodePathNotFound)

	cancellable, cancelTurn := context.WithCancel(ctx)
	defer cancelTurn()
	for event, err := range c.Turn(cancellable, client.Text(session, "@stream 10000 100")) {
		if _, isAgentText := client.AgentText(event); isAgentText {
			cancelTurn()
		} else if err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	}
	testutil.WaitUntil(t, "the turn is cancelled", func() bool { return !testutil.Must(c.GetSessionStatus(ctx, session)).HasActivePrompt })

	if list := testutil.Must(c.ListSessions(ctx, wire.ListSessionsParams{})); len(list.Sessions) != 1 || list.Sessions[0].SessionID != session {
		t.Errorf("listed %+v", list)
	}
	if loaded := testutil.Must(c.LoadSession(ctx, wire.RestoreParams{SessionID: session})); len(loaded.CompactedReplay) == 0 {
		t.Errorf("loaded %+v", loaded)
	}
	f.requireNoError(c.CloseSession(ctx, session))
	_, err = c.GetSessionStatus(ctx, session)
	f.expectDaemonError(err, http.StatusNotFound, wire.CodeSessionNotFound)

	_, err = client.Negotiate(ctx, f.newConfigWithToken(url, func() string { return "wrong" }))
	f.expectDaemonError(err, http.StatusUnauthorized, wire.CodeUnauthorized)
}
