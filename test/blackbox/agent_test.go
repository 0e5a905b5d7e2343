package blackbox

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// runPIDScript runs a prompt whose output is "pid: N", and returns N.
func (c *client) runPIDScript(script string) int {
	c.t.Helper()
	text, _ := c.runTurn(script)
	pid, err := strconv.Atoi(strings.TrimPrefix(text, "pid: "))
	testutil.RequireNoError(c.t, err)
	return pid
}

// waitForProcessExit waits until the process pid has exited and been reaped.
func waitForProcessExit(t *testing.T, description string, pid int) {
	t.Helper()
	testutil.WaitUntil(t, description+" has exited", func() bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) })
}

func TestKilledAgentEndsEveryTurnAndTheNextPromptWorks(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		_, c := d.joinNewSession(transport)
		_, other := d.joinNewSession(transport)
		pid := c.runPIDScript("@pid")
		other.startPermissionRequest()
		c.sendPrompt("running", "@say a @wait")
		c.readUntil(isChunk)
		c.sendPrompt("queued", "@say queued")
		c.waitForEvent(wire.EventPendingPromptAdded)
		testutil.RequireNoError(t, syscall.Kill(pid, syscall.SIGKILL))

		for _, name := range []string{"running", "queued"} {
			if end := c.waitForEvent(wire.EventTurnError); end.PromptID != name || end.ResultCode != wire.CodeAgentDied || !strings.Contains(string(end.Raw), "killed") {
				t.Errorf("%s ended with %v", name, end)
			}
		}
		other.waitForEvent(wire.EventPermissionResolved)
		testutil.ExpectEqual(t, "the other session's end", other.waitForEvent(wire.EventTurnError).ResultCode, wire.CodeAgentDied)
		c.expectTurn("@status", "mode=default model=small turns=2")
		other.expectTurn("@status", "mode=default model=small turns=1")
	})
}

func TestSessionIsRestoredWithContextModeAndModel(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"-no-load", "-no-resume", "-own-ids"} {
		t.Run(flag, func(t *testing.T) {
			d := startDaemonWith(t, testdaemon.Options{AgentFlags: []string{flag}})
			s, c := d.joinNewSession(webSocket)
			_, unused := d.joinNewSession(rest)
			d.Post("/session/"+s.SessionID+"/approval-mode", object{"mode": "plan"}, nil)
			d.Post("/session/"+s.SessionID+"/model", object{"modelId": "large"}, nil)
			c.expectTurn("@nop", "")
			if _, end := c.runTurn("@crash 7"); !strings.Contains(string(end.Raw), "status 7") || !strings.Contains(string(end.Raw), "fake-agent: crashed") {
				t.Errorf("the error lacks the exit status or the agent's stderr: %v", end)
			}
			c.expectTurn("@status", "mode=plan model=large turns=2")
			unused.expectTurn("@status", "mode=default model=small turns=0")

			d.Kill()
			d.Start()
			d.joinSession(rest, s, joinOptions{}).expectTurn("@status", "mode=plan model=large turns=3")
			if strings.Contains(joinAgentText(d.ReadHistory(s.SessionID)), fakeagent.ReplayedText) {
				t.Error("the agent's replay reached the log")
			}
		})
	}
}

func TestTurnThatTheAgentStartsIsLoggedAndCountsAsActivity(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	wait, open := d.NewGate()
	c.expectTurn("@later @say mine"+wait, "")
	started, chunk := c.waitForEvent(wire.EventTurnStarted), c.readFrame()
	if !strings.Contains(string(started.Raw), `"source":"agent"`) || chunk.Text != "mine" || chunk.PromptID != started.PromptID {
		t.Errorf("the turn began with %v and %v", started, chunk)
	}
	var activity wire.Activity
	_, err := rawclient.Target{URL: d.AdminURL}.Call(d.Ctx, http.MethodGet, "/activity", nil, &activity)
	testutil.RequireNoError(t, err)
	testutil.ExpectEqual(t, "turns", activity.Turns, 1)
	open()
	testutil.ExpectEqual(t, "the turn that ends", c.waitForEvent(wire.EventTurnComplete).PromptID, started.PromptID)
}

func TestInvalidAgentOutputAndErrorsAffectOnlyTheirTurn(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		_, c := d.joinNewSession(transport)
		c.expectTurn("@say a @garbage @say b", "ab")
		c.sendPrompt("", "@fail 401 the key is wrong")
		c.sendPrompt("", "@say queued")
		if end := c.waitForEvent(wire.EventTurnError); !strings.Contains(string(end.Raw), "401 the key is wrong") {
			t.Errorf("the model's error became %v", end)
		}
		frames, _ := c.readUntil(isTurnEnd)
		testutil.ExpectEqual(t, "the next turn", joinAgentText(frames), "queued")
		testutil.ExpectEqual(t, "starts", d.ReadMetric("qwend_agent_starts_total"), 1)
	})
}

func TestUpdatesBeforeSessionNewResponseAreLogged(t *testing.T) {
	t.Parallel()
	d := startDaemonWith(t, testdaemon.Options{AgentFlags: []string{"-early-updates", "100", "-own-ids"}})
	expectChunks(t, d.ReadHistory(d.CreateSession().SessionID), 100)
}

func TestAgentStartFailureReturnsItsCause(t *testing.T) {
	t.Parallel()
	for cause, command := range map[string][]string{
		"no-such-agent":     {"no-such-agent"},
		"status 9: no key":  {"sh", "-c", "echo no key >&2; exit 9"},
		"answer initialize": {"sleep", "600"},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			d := startDaemonWith(t, testdaemon.Options{Agent: command, Flags: []string{"--initialize-timeout-ms", "2000"}})
			_, overREST := d.Target.CreateSession(d.Ctx)
			_, overHTTP := d.tryJoinSession(acpHTTP, wire.Session{}, joinOptions{})
			_, overSocket := d.tryJoinSession(webSocket, wire.Session{}, joinOptions{})
			for _, err := range []error{overREST, overHTTP, overSocket} {
				expectRejection(t, err, http.StatusBadGateway, wire.CodeAgentUnavailable)
				for part := range strings.SplitSeq(cause, ": ") {
					if !strings.Contains(wire.AsError(err).Message, part) {
						t.Errorf("%q does not contain %q", err, part)
					}
				}
			}
		})
	}
}
