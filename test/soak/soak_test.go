//go:build soak

package soak

import (
	"flag"
	"net/http"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/test/chaos"
)

var (
	duration = flag.Duration("duration", 20*time.Minute, "how long to soak")
	seed     = flag.Uint64("seed", uint64(time.Now().Unix()), "the seed of the steps")
)

// daemonSystem is the built daemon as a chaos.System.
type daemonSystem struct {
	*testdaemon.Daemon
	t              *testing.T
	client         *http.Client
	crashSessionID string
}

func (b *daemonSystem) Target() rawclient.Target {
	return rawclient.Target{URL: b.URL, Token: testdaemon.Token, HTTP: b.client}
}

func (b *daemonSystem) ListPrompts() []string { return fakeagent.ReadStoredPrompts(b.AgentDir) }

func (b *daemonSystem) KillAgent() {
	conn, err := rawclient.Open(b.t.Context(), b.Target(), rawclient.WebSocket, b.crashSessionID, rawclient.Options{})
	if err != nil {
		b.t.Fatal(err)
	}
	defer conn.Close()
	var f rawclient.Frame
	for err = conn.Prompt("", "@crash"); err == nil && !f.Type.EndsTurn(); {
		f, err = conn.Next()
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *daemonSystem) Restart(graceful bool) {
	if !graceful {
		b.Kill()
	} else if status := b.Stop(); status != 0 {
		b.t.Errorf("after SIGTERM the daemon exited with %d", status)
	}
	b.Start()
}

type usage struct{ goroutines, descriptors, heapMiB, residentMiB int }

func (b *daemonSystem) readUsage() usage {
	b.client.CloseIdleConnections()
	return usage{
		b.ReadMetric("go_goroutines"), b.ReadMetric("process_open_fds"),
		b.ReadMetric("go_memstats_heap_alloc_bytes") >> 20, b.ReadMetric("process_resident_memory_bytes") >> 20,
	}
}

func (b *daemonSystem) waitUntilIdle() {
	testutil.WaitUntil(b.t, "no session is in memory", func() bool { return b.ReadMetric("qwend_sessions") == 0 })
}

func TestNoEventIsLostOrDuplicatedAndNoResourceLeaks(t *testing.T) {
	t.Logf("seed %d, for %v", *seed, *duration)
	b := &daemonSystem{t: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	b.Daemon = testdaemon.Start(t, testdaemon.Options{Flags: []string{
		"--max-sessions", "33", "--session-idle-timeout-ms", "2000", "--drain-timeout", "1s", "--initialize-timeout-ms", "60000",
	}})
	spare, err := b.Target().CreateSession(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	b.crashSessionID = spare.SessionID
	b.waitUntilIdle()
	before := b.readUsage()

	run := chaos.Start(t, b, chaos.Config{Seed: *seed, Sessions: 32, Clients: 3, Pause: 100 * time.Millisecond, MaxChunks: 30})
	// A restart would hide a leak, so the second half has none.
	for _, faults := range []chaos.Faults{{KillAgent: 0.0007, Restart: 0.0007}, {KillAgent: 0.0007}} {
		for end := time.Now().Add(*duration / 2); time.Now().Before(end) && !t.Failed(); {
			run.Step(faults)
		}
		t.Logf("steps so far: %v; the daemon uses %+v", run.StepCounts, b.readUsage())
	}
	t.Logf("all %d events reached all of their clients", run.Finish())

	// The Go runtime returns memory over several minutes, after its next collection.
	b.waitUntilIdle()
	after := b.readUsage()
	for deadline := time.Now().Add(5 * time.Minute); !after.isAtBaseline(before) && time.Now().Before(deadline); after = b.readUsage() {
		time.Sleep(time.Second)
	}
	if t.Logf("the daemon began with %+v and ended with %+v", before, after); !after.isAtBaseline(before) {
		t.Error("the daemon's resource usage did not return to its baseline")
	}
}

// isAtBaseline compares u with before. The margins cover the binary's resident pages, the runtime's
// tables, and the records of /acp connections.
func (u usage) isAtBaseline(before usage) bool {
	return u.goroutines <= before.goroutines && u.descriptors <= before.descriptors &&
		u.heapMiB <= before.heapMiB+2 && u.residentMiB <= before.residentMiB+12
}
