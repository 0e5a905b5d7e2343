package client_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// interceptedConn passes the result of each read to intercept, whose error fails the read.
type interceptedConn struct {
	net.Conn
	intercept func([]byte) error
}

func (c interceptedConn) Read(buf []byte) (int, error) {
	n, err := c.Conn.Read(buf)
	if lost := c.intercept(buf[:n]); lost != nil {
		return 0, lost
	}
	return n, err
}

// sendUnacknowledgedPrompt drops the connection that carries a prompt's acknowledgement, and allows
// a reconnect only after the prompt's context is cancelled.
func (f *fixture) sendUnacknowledgedPrompt(session string) error {
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	var lost atomic.Bool
	intercept := func(data []byte) error {
		if bytes.Contains(data, []byte(`"promptId"`)) && lost.CompareAndSwap(false, true) {
			return net.ErrClosed
		}
		return nil
	}
	httpClient := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return interceptedConn{conn, intercept}, err
	}}
	resolver := func(attempt context.Context, _ bool) (client.Endpoint, error) {
		if lost.Load() && ctx.Err() == nil {
			cancel()
			<-attempt.Done()
			return client.Endpoint{}, attempt.Err()
		}
		return client.Endpoint{URL: f.daemon.URL, Token: testdaemon.Token, HTTPClient: &http.Client{Transport: httpClient}}, nil
	}
	c := f.newClient(client.NewReconnecting(client.Config{Resolver: resolver}, client.Retry{Transports: []string{f.transportType}}))
	_, err := c.Prompt(ctx, client.Text(session, "@wait"))
	return err
}

func TestCancelOfUnacknowledgedPromptAffectsNoOtherTurn(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		direct := f.newBasicClient(f.daemon.URL)
		session, gate := f.createSession(direct), f.TempDir()+"/gate"
		subscription := testutil.Must(direct.Subscribe(f.ctx, session, client.SubscribeOptions{}))
		f.expectError(f.sendUnacknowledgedPrompt(session), context.Canceled)
		f.collectAgentText(takeUntil(subscription.Events(), wire.EventPromptCancelled))

		otherPrompt := client.Text(session, "@wait "+gate+" @say done")
		otherPrompt.Meta.Qwen.PromptID = "others"
		testutil.Must(direct.Submit(f.ctx, otherPrompt))
		f.expectError(f.sendUnacknowledgedPrompt(session), context.Canceled)
		f.createEmptyFile(gate)
		f.expectResponse(direct, session, "hello", "echo: hello") // This would block if the unacknowledged prompt were still running.
		if actual := f.collectAgentText(direct.Turn(f.ctx, otherPrompt)); actual != "done" {
			f.Errorf("the other client's turn returned %q", actual)
		}
	})
}

func TestUnacknowledgedPromptIsNotCancelledWithoutKeySupport(t *testing.T) {
	f := newFixture(t)
	f.transportType = wire.TransportREST
	direct := f.newBasicClient(f.daemon.URL)
	session := f.createSession(direct)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	proxy := faultproxy.Start(t, f.daemon.URL, func(w http.ResponseWriter, request *http.Request, backend http.Handler) bool {
		switch {
		case strings.HasSuffix(request.URL.Path, "/capabilities"):
			httpapi.WriteJSON(w, http.StatusOK, []byte("{}"))
			return true
		case strings.HasSuffix(request.URL.Path, "/prompt"):
			cancel()
			return faultproxy.DropFirstResponse("@wait")(w, request, backend)
		case strings.HasSuffix(request.URL.Path, "/cancel"):
			t.Error("a cancel was sent")
		}
		return false
	})
	_, err := f.newReconnectingClient(proxy.URL).Prompt(ctx, client.Text(session, "@wait"))
	if f.expectError(err, context.Canceled); !strings.Contains(err.Error(), "may still be running") {
		t.Errorf("unexpected result: %v", err)
	}
}

func TestUnsentPromptNeedsNoCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := client.New(client.NewReconnecting(client.Config{Resolver: func(attempt context.Context, _ bool) (client.Endpoint, error) {
		cancel()
		<-attempt.Done()
		return client.Endpoint{}, attempt.Err()
	}}, client.Retry{}))
	defer c.Close()
	if _, err := c.Prompt(ctx, client.Text("any", "hello")); err == nil || err.Error() != context.Canceled.Error() {
		t.Errorf("unexpected result: %v", err)
	}
}

func TestCancelledContextAbortsCallInDaemon(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		// The first agent process works, and every later one never responds.
		const once = `mkdir "$0" && exec "$1"; while read -r _; do :; done`
		f.daemon.Stop()
		f.daemon.Agent = []string{"sh", "-c", once, f.TempDir() + "/started", testdaemon.BuildFakeAgent(f)}
		f.daemon.Start()
		c := f.newBasicClient(f.daemon.URL)
		_, err := c.Prompt(f.ctx, client.Text(f.createSession(c), "@crash"))
		f.expectDaemonError(err, http.StatusInternalServerError, wire.CodeAgentDied)

		id, done := uuid.New().String(), make(chan error)
		exists := func() bool {
			_, err := os.Stat(filepath.Join(f.daemon.StateDir, "sessions", id))
			return err == nil
		}
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		go func() {
			_, err := c.CreateSession(ctx, wire.CreateSessionParams{SessionID: id})
			done <- err
		}()
		testutil.WaitUntil(f, "the session is being started", exists)
		cancel()
		f.expectError(<-done, context.Canceled)
		testutil.WaitUntil(f, "the session is rolled back", func() bool { return !exists() })
	}, "--initialize-timeout-ms", "600000")
}
