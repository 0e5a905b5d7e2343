package blackbox

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

const authorizationHeader = "Authorization: Bearer " + testdaemon.Token + "\r\n"

// dialAndSend opens a TCP connection to url, and writes text.
func dialAndSend(t *testing.T, url, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testutil.RequireNoError(t, errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.SetDeadline(time.Now().Add(2*testutil.Timeout))))
	_, err = io.WriteString(conn, text)
	testutil.RequireNoError(t, err)
	return conn
}

func formatPostHeader(path, headers string) string {
	return "POST " + path + " HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n" + headers + "\r\n"
}

func readStatusCode(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testutil.RequireNoError(t, err)
	return response.StatusCode
}

func waitForClose(t *testing.T, description string, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the daemon never closed the connection of %s", description)
	}
}

func (d *fixture) expectServing() {
	d.T.Helper()
	d.Target.HTTP.CloseIdleConnections()
	for _, transport := range rawclient.Transports {
		_, c := d.joinNewSession(transport)
		c.expectTurn("@say alive", "alive")
		c.Close()
	}
}

func (d *fixture) expectPeakMemoryBelow(limitMiB int) {
	d.T.Helper()
	peak := d.readPeakMemoryMiB()
	if d.T.Logf("peak memory: %d MiB", peak); peak > limitMiB {
		d.T.Errorf("expected %d MiB at most", limitMiB)
	}
}

// infiniteReader returns spaces without end.
type infiniteReader struct{}

func (infiniteReader) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte(" "), len(p))), nil
}

func TestOversizedBodyIsRejectedWithoutBuffering(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	for _, path := range []string{"/session", wire.PathACP} {
		declared := dialAndSend(t, d.URL, formatPostHeader(path, authorizationHeader+"Content-Length: 1000000000000\r\n"))
		testutil.ExpectEqual(t, "the status for a declared size", readStatusCode(t, declared), http.StatusRequestEntityTooLarge)

		chunked := dialAndSend(t, d.URL, formatPostHeader(path, authorizationHeader+"Transfer-Encoding: chunked\r\n")+"ffffffffff\r\n")
		go func() { _, _ = io.CopyN(chunked, infiniteReader{}, 4*wire.MaxBodyBytes) }()
		testutil.ExpectEqual(t, "the status for an unbounded body", readStatusCode(t, chunked), http.StatusRequestEntityTooLarge)
	}

	socket, _, err := websocket.Dial(d.Ctx, d.URL+wire.PathACP, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testdaemon.Token}}})
	testutil.RequireNoError(t, err)
	defer func() { _ = socket.CloseNow() }()
	testutil.RequireNoError(t, socket.Write(d.Ctx, websocket.MessageText, []byte(rawclient.EncodeRequest("1", wire.MethodInitialize, object{}))))
	_, _, err = socket.Read(d.Ctx)
	testutil.RequireNoError(t, err)
	message, err := socket.Writer(d.Ctx, websocket.MessageText)
	testutil.RequireNoError(t, err)
	_, err = io.CopyN(message, infiniteReader{}, 4*wire.MaxBodyBytes)
	testutil.RequireNoError(t, errors.Join(err, message.Close()))
	_, reply, err := socket.Read(d.Ctx)
	if !bytes.Contains(reply, []byte(wire.CodeBodyTooLarge)) {
		t.Errorf("the socket answered %s, %v", reply, err)
	}
	d.expectPeakMemoryBelow(256)
}

func TestIncompleteRequestsRunNothingAndBlockNoClient(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	s := d.CreateSession()
	body := string(wire.MustMarshal(buildPromptParams("@say half")))
	var conns []net.Conn
	for range 200 { // Each request declares 30 MiB, and stalls after a complete JSON prompt.
		conns = append(conns, dialAndSend(t, d.URL, formatPostHeader("/session/"+s.SessionID+"/prompt", authorizationHeader+"Content-Length: 31457280\r\n")+body))
	}
	d.expectServing()
	d.expectPeakMemoryBelow(64)
	for _, conn := range conns {
		testutil.RequireNoError(t, conn.(*net.TCPConn).CloseWrite())
		testutil.ExpectEqual(t, "the status", readStatusCode(t, conn), http.StatusBadRequest)
	}
	testutil.ExpectEqual(t, "events", len(d.ReadHistory(s.SessionID)), 0)

	slow := dialAndSend(t, d.URL, "")
	for _, b := range []byte(formatPostHeader("/session/"+s.SessionID+"/prompt", authorizationHeader+fmt.Sprintf("Content-Length: %d\r\n", len(body))) + body) {
		_, err := slow.Write([]byte{b})
		testutil.RequireNoError(t, err)
	}
	testutil.ExpectEqual(t, "the status of a request sent byte by byte", readStatusCode(t, slow), http.StatusAccepted)
}

// maxFloodOutputBytes allows for the audit lines of unauthenticated requests during a few minutes.
const maxFloodOutputBytes = 48 << 10

func TestFailedLoginFloodBlocksNoClientAndLogsLittle(t *testing.T) {
	t.Parallel()
	const attempts = 2000
	d := startDaemonWithUlimits(t)
	logOffset := len(d.Output())
	for i := range attempts {
		// The rejection must not wait for the body.
		conn := dialAndSend(t, d.URL, formatPostHeader("/session", fmt.Sprintf("Authorization: Bearer guess-%d\r\nContent-Length: 1000\r\n", i)))
		if status := readStatusCode(t, conn); status != http.StatusUnauthorized {
			t.Fatalf("attempt %d returned %d", i, status)
		}
		testutil.RequireNoError(t, conn.Close())
		if i%500 == 0 {
			d.expectServing()
		}
	}
	testutil.ExpectEqual(t, "failed logins", d.ReadMetric("qwend_failed_logins_total"), attempts)
	testutil.ExpectEqual(t, "the daemon's output is short", len(d.Output()[logOffset:]) < maxFloodOutputBytes, true)
	d.expectPeakMemoryBelow(64)
}

func TestIdleConnectionFloodBlocksNoClient(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	for _, url := range []string{d.URL, d.AdminURL} {
		for i := range 3500 { // This exceeds the daemon's file descriptor limit.
			dialAndSend(t, url, []string{"", "GET / HT", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"}[i%4])
		}
		d.expectServing()
	}
	testutil.ExpectEqual(t, "the daemon ran out of descriptors", strings.Contains(d.Output(), "too many open files"), false)
	testutil.ExpectEqual(t, "the daemon's log is short", len(d.Output()) < maxFloodOutputBytes, true)
	d.expectPeakMemoryBelow(160)
}
