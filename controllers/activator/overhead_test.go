//go:build bench

package activator

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// TestSpeed prints the activator's latency overhead, compared with direct requests to a stub daemon.
func TestSpeed(t *testing.T) {
	const token, eventBytes, batch = "token", 250, 50
	events := bytes.Repeat([]byte("x"), eventBytes*batch)
	through, direct := newFixture(t, DefaultLimits), &fixture{T: t}
	addresses := make(chan net.Addr, 1)
	through.addWorkspace("shop", token, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/address" {
			addresses <- r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		count, _ := strconv.Atoi(r.URL.Query().Get("events"))
		for range count / batch {
			_, _ = w.Write(events)
			_ = http.NewResponseController(w).Flush()
		}
	})
	through.expectResponse(testRequest{method: http.MethodGet, path: "/address", token: token}, http.StatusOK, "")
	direct.url = "http://" + (<-addresses).String()

	fmt.Print("\n| Through the activator | Per | Direct | Through | Times |\n|---|---|--:|--:|--:|\n")
	for _, row := range []struct {
		name, per         string
		units, events, kb int
	}{
		{"An empty request", "request", 1, 0, 0},
		{"A stream of 1,000 events", "event", 1000, 1000, 0},
		{"A stream of 200,000 events", "event", 200_000, 200_000, 0},
		{"A body of 64 KB", "KB", 64, 0, 64},
		{"A body of 8 MB", "KB", 8000, 0, 8000},
	} {
		body := make([]byte, row.kb*1000)
		measureMedian := func(f *fixture) float64 {
			var samples []time.Duration
			for range 9 {
				startedAt := time.Now()
				response, err := f.sendRequest(testRequest{method: http.MethodPost, path: fmt.Sprint("/x?events=", row.events), token: token, body: bytes.NewReader(body)})
				testutil.RequireNoError(t, err)
				size, err := io.Copy(io.Discard, response.Body)
				if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK || int(size) != row.events*eventBytes {
					t.Fatalf("%s: status %d, %d bytes, error %v", row.name, response.StatusCode, size, err)
				}
				samples = append(samples, time.Since(startedAt))
			}
			slices.Sort(samples)
			return float64(samples[len(samples)/2]) / float64(time.Microsecond) / float64(row.units)
		}
		directTime, proxiedTime := measureMedian(direct), measureMedian(through)
		fmt.Printf("| %s | %s | %.2f µs | %.2f µs | %.1f |\n", row.name, row.per, directTime, proxiedTime, proxiedTime/directTime)
	}
}
