package client_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func (f *fixture) newRESTClient(token string) *client.Client {
	config := f.newConfigWithToken(f.daemon.URL, func() string { return token })
	c := client.New(client.NewReconnecting(config, client.Retry{Transports: []string{wire.TransportREST}}))
	f.Cleanup(func() { _ = c.Close() })
	return c
}

func (f *fixture) openListener(address string) (listener *net.TCPListener, port int) {
	listener = testutil.Must(net.Listen("tcp", address)).(*net.TCPListener)
	f.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func (f *fixture) limitConnection(conn *net.TCPConn) *net.TCPConn {
	f.Cleanup(func() { _ = conn.Close() })
	testutil.RequireNoError(f, conn.SetDeadline(time.Now().Add(testutil.Timeout)))
	return conn
}

// startForwarding returns a connection that c forwards to port, and the result of ForwardConnection.
func (f *fixture) startForwarding(c *client.Client, port int) (*net.TCPConn, <-chan error) {
	listener, _ := f.openListener("127.0.0.1:0")
	local := testutil.Must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
	accepted, result := testutil.Must(listener.AcceptTCP()), make(chan error, 1)
	go func() { result <- c.ForwardConnection(f.ctx, port, accepted) }()
	return f.limitConnection(local), result
}

// openTunnel returns both ends of a forwarded connection to a server on address.
func (f *fixture) openTunnel(c *client.Client, address string) (local, remote *net.TCPConn, result <-chan error) {
	server, port := f.openListener(address)
	local, result = f.startForwarding(c, port)
	testutil.RequireNoError(f, server.SetDeadline(time.Now().Add(testutil.Timeout)))
	return local, f.limitConnection(testutil.Must(server.AcceptTCP())), result
}

func (f *fixture) expectTransfer(sender, receiver *net.TCPConn) {
	f.Helper()
	data := make([]byte, 3<<20)
	rand.Read(data)
	go func() {
		_, _ = sender.Write(data)
		_ = sender.CloseWrite()
	}()
	if actual, err := io.ReadAll(receiver); err != nil || !bytes.Equal(actual, data) {
		f.Errorf("received %d bytes and the error %v, expected the %d bytes that were sent", len(actual), err, len(data))
	}
}

func (f *fixture) expectReset(conn net.Conn) {
	f.Helper()
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		f.Errorf("read error = %v, expected a reset", err)
	}
}

func TestEachDirectionOfATunnelClosesSeparately(t *testing.T) {
	f := newFixture(t)
	c := f.newRESTClient(testdaemon.Token)
	local, remote, result := f.openTunnel(c, "127.0.0.1:0")
	f.expectTransfer(local, remote)
	f.expectTransfer(remote, local)
	testutil.RequireNoError(t, <-result)

	local, remote, result = f.openTunnel(c, "127.0.0.1:0")
	f.expectTransfer(remote, local)
	f.expectTransfer(local, remote)
	testutil.RequireNoError(t, <-result)
}

func TestTunnelReachesAServerOnIPv6Loopback(t *testing.T) {
	f := newFixture(t)
	local, remote, _ := f.openTunnel(f.newRESTClient(testdaemon.Token), "[::1]:0")
	f.expectTransfer(remote, local)
}

func TestTunnelBlocksTheSenderWhileTheReceiverDoesNotRead(t *testing.T) {
	f := newFixture(t, "--heartbeat=50ms", "--writer-idle-timeout-ms=200")
	local, remote, _ := f.openTunnel(f.newRESTClient(testdaemon.Token), "127.0.0.1:0")
	// The last write blocks for longer than the daemon's timeout for other connections.
	sentBytes, chunk := 0, make([]byte, 1<<20)
	for err := error(nil); !errors.Is(err, os.ErrDeadlineExceeded); {
		if err != nil || sentBytes > 256<<20 {
			t.Fatalf("sent %d bytes with the error %v, expected the writes to block", sentBytes, err)
		}
		var length int
		testutil.RequireNoError(t, remote.SetWriteDeadline(time.Now().Add(time.Second)))
		length, err = remote.Write(chunk)
		sentBytes += length
	}
	f.expectTransfer(local, remote)
	testutil.RequireNoError(t, remote.CloseWrite())
	testutil.ExpectEqual(t, "received bytes", testutil.Must(io.Copy(io.Discard, local)), int64(sentBytes))
}

func TestTunnelIsResetWhenItsGrantIsRevokedOrTheDaemonDies(t *testing.T) {
	grants := testdaemon.NewGrantsFile(t)
	token := grants.Add(wire.Identity{User: "alice", Role: wire.RoleDeveloper})
	f := newFixture(t, "--grants-file", grants.Path)
	local, remote, result := f.openTunnel(f.newRESTClient(token), "127.0.0.1:0")
	f.expectTransfer(local, remote)
	grants.Revoke(token)
	f.expectReset(local)
	if err := <-result; !errors.Is(err, client.ErrConnectionReset) {
		t.Errorf("error = %v, expected %v", err, client.ErrConnectionReset)
	}

	c := f.newRESTClient(testdaemon.Token)
	local, remote, _ = f.openTunnel(c, "127.0.0.1:0")
	f.expectTransfer(local, remote)
	f.daemon.Kill()
	f.expectReset(local)
	f.daemon.Start()
	local, remote, _ = f.openTunnel(c, "127.0.0.1:0")
	f.expectTransfer(remote, local)
}

func TestOnlyOtherLoopbackPortsAreListedAndForwardedForDevelopers(t *testing.T) {
	grants := testdaemon.NewGrantsFile(t)
	viewerToken := grants.Add(wire.Identity{User: "bob", Role: wire.RoleViewer})
	f := newFixture(t, "--grants-file", grants.Path, "--git-url=https://git.example/shop.git", "--git-credentials="+t.TempDir())
	c := f.newRESTClient(testdaemon.Token)
	expectRejection := func(c *client.Client, port int, code string) {
		t.Helper()
		local, result := f.startForwarding(c, port)
		if err := <-result; !wire.HasCode(err, code) {
			t.Errorf("port %d: error = %v, expected %s", port, err, code)
		}
		f.expectReset(local)
	}
	_, openPort := f.openListener("127.0.0.1:0")
	_, otherAddressPort := f.openListener("127.0.0.2:0")
	expectRejection(f.newRESTClient(viewerToken), openPort, wire.CodeForbiddenRole)
	expectRejection(c, otherAddressPort, wire.CodePortNotListening)
	testutil.WaitUntil(t, "the audit line has the failure", func() bool {
		return strings.Contains(f.daemon.Output(), `"action":"forwardPort","outcome":"failed","code":"`+wire.CodePortNotListening)
	})

	listed := testutil.Must(c.ListPorts(f.ctx)).Ports
	isListed := func(port int) bool {
		return slices.ContainsFunc(listed, func(other wire.ListeningPort) bool { return other.Port == port })
	}
	testutil.ExpectEqual(t, "the open port is listed", slices.Contains(listed, wire.ListeningPort{Port: openPort, Process: "client.test"}), true)
	testutil.ExpectEqual(t, "the port of another address is listed", isListed(otherAddressPort), false)
	proxyURL := testutil.Must(c.RunCommand(f.ctx, wire.RunCommandParams{
		CommandID: "a", Command: "git ls-remote --get-url https://git.example/shop.git", WaitMs: 30000,
	})).Output
	for _, reservedURL := range []string{f.daemon.URL, f.daemon.AdminURL, proxyURL} {
		port := testutil.Must(strconv.Atoi(testutil.Must(url.Parse(strings.TrimSpace(reservedURL))).Port()))
		expectRejection(c, port, wire.CodePortForbidden)
		testutil.ExpectEqual(t, reservedURL+" is listed", isListed(port), false)
	}
}

func TestTunnelWaitsForAServerOfTheSetup(t *testing.T) {
	f := newFixture(t, "--setup-on-start=true")
	reserved, port := f.openListener("127.0.0.1:0")
	testutil.RequireNoError(t, reserved.Close())
	local, _ := f.startForwarding(f.newRESTClient(testdaemon.Token), port)
	testutil.WaitUntil(t, "the daemon has the request", func() bool { return strings.Contains(f.daemon.Output(), `"forwardPort"`) })
	server, _ := f.openListener(reserved.Addr().String())
	f.expectTransfer(f.limitConnection(testutil.Must(server.AcceptTCP())), local)
}

func TestChangesBeyondTheJSONLimitAreStreamed(t *testing.T) {
	f := newFixture(t)
	testutil.WriteFile(t, filepath.Join(f.daemon.Workspace, "large"), strings.Repeat("a long line\n", wire.MaxExportBytes/10))
	c := f.newRESTClient(testdaemon.Token)
	if _, err := c.ExportChanges(f.ctx, wire.ExportParams{}); !wire.HasCode(err, wire.CodeContentTooLarge) {
		t.Errorf("error = %v, expected %s", err, wire.CodeContentTooLarge)
	}
	body := testutil.Must(c.OpenChanges(f.ctx, wire.ExportParams{}))
	defer body.Close()
	var patch bytes.Buffer
	testutil.RequireNoError(t, snapshot.Read(body, func(part snapshot.Part) error { return testutil.GetError(patch.ReadFrom(part.Body)) }))
	testutil.ExpectEqual(t, "added lines", bytes.Count(patch.Bytes(), []byte("+a long line\n")), wire.MaxExportBytes/10)
}
