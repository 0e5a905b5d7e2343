package blackbox

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

func TestChildInAnotherProcessGroupIsKilledWithAgent(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	child := c.runPIDScript("@spawn") // The child keeps the agent's stdout open.
	_, end := c.runTurn("@crash")
	testutil.ExpectEqual(t, "the end", end.ResultCode, wire.CodeAgentDied)
	waitForProcessExit(t, "the crashed agent's child", child)

	child = c.runPIDScript("@spawn")
	d.Stop()
	waitForProcessExit(t, "the stopped agent's child", child)
}

func TestAgentDoesNotOutliveAKilledDaemon(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	agent := c.runPIDScript("@pid @freeze") // A frozen agent does not detect EOF on stdin.
	c.sendPrompt("", "@nop")
	t.Cleanup(func() {
		if t.Failed() {
			_ = syscall.Kill(agent, syscall.SIGKILL)
		}
	})
	d.Kill()
	testutil.WaitUntil(t, "the agent is dead", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", agent))
		return err != nil || strings.Contains(string(stat), ") Z ") // A zombie counts as dead, because init may not have reaped it.
	})
}

func (d *fixture) readPeakMemoryMiB() int {
	return d.ReadMetric("process_resident_memory_peak_bytes") >> 20
}

func TestStalledSubscribersBlockNoClientAndLoseNoEvent(t *testing.T) {
	t.Parallel()
	const chunkCount, chunkBytes = 1000, 100_000
	d := startDaemon(t, "--writer-idle-timeout-ms", "600000")
	s := d.CreateSession()
	var stalled []*client
	for _, transport := range rawclient.Transports {
		stalled = append(stalled, d.joinSession(transport, s, joinOptions{RawOnlyBytes: chunkBytes}))
	}
	readAll := func(c *client) {
		var parsed []frame
		large := 0
		for f := c.readFrame(); !isTurnEnd(f); f = c.readFrame() {
			if len(f.Raw) >= chunkBytes {
				large++
			} else {
				parsed = append(parsed, f)
			}
		}
		testutil.ExpectEqual(t, "large chunks on "+string(c.Transport), large, chunkCount)
		expectChunks(t, parsed, chunkCount)
	}

	before := d.readPeakMemoryMiB()
	reading := d.joinSession(rest, s, joinOptions{RawOnlyBytes: chunkBytes})
	reading.sendPrompt("", strings.Repeat(fmt.Sprint("@size ", chunkBytes, " @chunks 1 "), chunkCount))
	readAll(reading)
	for _, c := range stalled {
		readAll(c)
	}
	growthMiB := d.readPeakMemoryMiB() - before
	t.Logf("100 MB of output raised the peak of memory from %d MiB by %d MiB", before, growthMiB)
	if growthMiB > 40 {
		t.Error("peak memory grew by more than 40 MiB")
	}
}

func TestFrozenAgentIsReplaced(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--session-restore-timeout-ms", "3000")
	_, c := d.joinNewSession(rest)
	agent := c.runPIDScript("@pid")
	testutil.RequireNoError(t, syscall.Kill(agent, syscall.SIGSTOP))

	expectRejection(t, d.Call("POST", "/session", wire.CreateSessionParams{Scope: wire.ScopeThread}, nil), 504, wire.CodeAgentTimeout)
	waitForProcessExit(t, "the frozen agent", agent)
	c.expectTurn("@say again", "again")
}
