package stream

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestFlushedWritesOfAnySizeArriveInOrder(t *testing.T) {
	sizes := []int{1, minCoalescedBytes, 1, 64 << 10, maxWriteBytes + 1, minCoalescedBytes}
	var parts []string
	for index, size := range sizes {
		parts = append(parts, strings.Repeat(strconv.Itoa(index), size))
	}
	for _, useHTTP2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for _, part := range parts {
				if err := writeAndFlush(r.Context(), w, []byte(part)); err != nil {
					t.Error(err)
				}
			}
		}))
		protocols := new(http.Protocols)
		protocols.SetHTTP1(!useHTTP2)
		protocols.SetUnencryptedHTTP2(useHTTP2)
		server.Listener, server.Config.ConnContext, server.Config.Protocols = CoalescingListener{server.Listener.(*net.TCPListener)}, WithConn, protocols
		server.Start()
		client := &http.Client{Transport: &http.Transport{Protocols: protocols}}
		for range 2 { // The second request reuses the connection.
			response, err := client.Do(testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)))
			testutil.RequireNoError(t, err)
			body := testutil.Must(io.ReadAll(response.Body))
			response.Body.Close()
			testutil.ExpectEqual(t, "the body is complete over "+response.Proto, string(body) == strings.Join(parts, ""), true)
		}
		client.CloseIdleConnections()
		server.Close()
	}
}
