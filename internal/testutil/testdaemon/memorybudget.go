package testdaemon

import (
	"fmt"
	"net"
	"net/http"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// ExhaustMemoryBudget opens stalled uploads until the daemon rejects large messages. release closes them.
func (d *Daemon) ExhaustMemoryBudget() (release func()) {
	d.t.Helper()
	var stalled []net.Conn
	release = func() {
		for _, conn := range stalled {
			_ = conn.Close()
		}
	}
	d.t.Cleanup(release)
	// Each upload omits its last byte, and is larger than the socket buffers.
	body := make([]byte, wire.MaxBodyBytes-1)
	testutil.WaitUntil(d.t, "the daemon rejects a large message", func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(d.URL, "http://"))
		if err != nil {
			d.t.Fatal(err)
		}
		stalled = append(stalled, conn)
		_, _ = fmt.Fprintf(conn, "POST /session HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", Token, wire.MaxBodyBytes)
		_, _ = conn.Write(body)
		return d.rejectsLargeMessage()
	})
	return release
}

func (d *Daemon) rejectsLargeMessage() bool {
	request, _ := http.NewRequest(http.MethodPost, d.URL+"/session", strings.NewReader(strings.Repeat("x", 2*wire.SmallBodyBytes))) // The URL is valid.
	request.Header.Set("Authorization", "Bearer "+Token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		d.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusServiceUnavailable
}
