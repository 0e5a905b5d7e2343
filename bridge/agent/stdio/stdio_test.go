package stdio

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

var discardLogger = slog.New(slog.DiscardHandler)

func startScript(t *testing.T, script string) agent.Channel {
	t.Helper()
	channel, err := Command{Args: []string{"sh", "-c", script}, Log: discardLogger}.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { channel.Stop(t.Context()) })
	return channel
}

func TestLargeFramesAreTransferredInBothDirections(t *testing.T) {
	channel := startScript(t, "cat")
	sent := bytes.Repeat([]byte("0123456789abcdef"), 1<<19)
	go func() { _, _ = channel.Write(sent) }()
	actual := make([]byte, len(sent))
	if _, err := io.ReadFull(channel, actual); err != nil || !bytes.Equal(actual, sent) {
		t.Errorf("the echo differs: %v", err)
	}
}

func TestErrorIdentifiesMissingAgentExecutable(t *testing.T) {
	_, err := Command{Args: []string{"no-such-agent"}, Log: discardLogger}.Start()
	if err == nil || !strings.Contains(err.Error(), `"no-such-agent": executable file not found`) {
		t.Errorf("error = %v", err)
	}
}

func TestExitErrorHasTheStatusAndTheStderrTail(t *testing.T) {
	for script, expected := range map[string]string{
		"echo no >&2; printf key >&2; exit 3": "the agent exited with status 3: no\nkey",
		"kill -9 $$":                          "the agent was ended by signal 9 (killed)",
		"true":                                "the agent exited with status 0",
	} {
		if actual := startScript(t, script).Wait().Error(); actual != expected {
			t.Errorf("%s: %q, expected %q", script, actual, expected)
		}
	}
}

func TestReadEndsWithTheAgentThoughItsChildHoldsThePipe(t *testing.T) {
	channel := startScript(t, "sleep 300 & echo bye")
	if actual, err := io.ReadAll(channel); string(actual) != "bye\n" || err != nil {
		t.Errorf("read %q, %v", actual, err)
	}
}

func TestWriteToExitingAgentDoesNotBlock(t *testing.T) {
	channel := startScript(t, "exec 3<&0; sleep 300 <&3 & head -c 1 >/dev/null")
	if _, err := channel.Write(make([]byte, 8<<20)); err == nil {
		t.Error("the write succeeded")
	}
}

func TestStopSendsSIGTERMAndThenSIGKILL(t *testing.T) {
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		trap, expected string
		ctx            context.Context
	}{{"exit 7", "status 7", t.Context()}, {"", "signal 9", expired}} {
		channel := startScript(t, "trap '"+c.trap+"' TERM; echo ready; while :; do sleep 0.05; done")
		if _, err := bufio.NewReader(channel).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		channel.Stop(c.ctx)
		if err := channel.Wait(); !strings.Contains(err.Error(), c.expected) {
			t.Errorf("exit error = %v, expected %s", err, c.expected)
		}
	}
}

func TestDumpedFramesAreExcludedFromStderrTailAndLog(t *testing.T) {
	var logged bytes.Buffer
	log := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	tail := stderrFilter{log: log, ignoredPrefixes: frameDumpPrefixes}.readTail(strings.NewReader(`starting
Error handling request {
  method: 'session/prompt',
  params: { text: 'private' }
} { code: -32603, data: 'private' }
Failed to parse JSON message: {"private
Error: out of memory
    at main (cli.js:1)
`))
	if expected := "starting\nError: out of memory\n    at main (cli.js:1)"; tail != expected {
		t.Errorf("tail = %q, expected %q", tail, expected)
	}
	if strings.Contains(logged.String(), "private") || !strings.Contains(logged.String(), "out of memory") {
		t.Errorf("log = %s", &logged)
	}
}

func FuzzTailIsBoundedAndEndsWithTheLastLine(f *testing.F) {
	f.Add(strings.Repeat("line\n", 100))
	f.Add(strings.Repeat("é", 5000))
	f.Add("Error handling request {\n")
	f.Fuzz(func(t *testing.T, noise string) {
		tail := stderrFilter{log: discardLogger, ignoredPrefixes: frameDumpPrefixes}.readTail(strings.NewReader(noise + "\nlast"))
		if len(tail) > tailLines*(maxLineBytes+1) || !strings.HasSuffix(tail, "last") {
			t.Errorf("tail = %q", tail)
		}
	})
}
