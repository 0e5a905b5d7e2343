package blackbox

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// readSetupOutput polls as `kubectl qwen create` does, until isComplete accepts the accumulated result.
func (d *fixture) readSetupOutput(isComplete func(wire.SetupOutput) bool) wire.SetupOutput {
	var result wire.SetupOutput
	for !isComplete(result) {
		var part wire.SetupOutput
		testutil.RequireNoError(d.T, d.Call(http.MethodGet, "/workspace/setup?offset="+strconv.FormatInt(result.NextOffset, 10), nil, &part))
		part.Output = result.Output + part.Output
		result = part
	}
	return result
}

func (d *fixture) readSetupActivity() (activity wire.Activity) {
	_, err := rawclient.Target{URL: d.AdminURL}.Call(d.Ctx, http.MethodGet, "/activity", nil, &activity)
	testutil.RequireNoError(d.T, err)
	return activity
}

func isSetupFinished(result wire.SetupOutput) bool {
	return result.State != "" && result.State != wire.SetupRunning
}

func TestPromptWaitsForSetupWhoseOutputStreams(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--setup-on-create=mkfifo gate; echo installing; read line <gate; echo installed", "--setup-on-start=sleep 600 & echo serving")
	d.readSetupOutput(func(result wire.SetupOutput) bool { return result.Output == "installing\n" })
	if activity := d.readSetupActivity(); !activity.Busy || *activity.Setup != (wire.SetupStatus{State: wire.SetupRunning, Step: "onCreate"}) {
		t.Errorf("activity during setup = %+v, setup = %+v", activity, activity.Setup)
	}

	_, c := d.joinNewSession(rawclient.REST)
	c.sendPrompt("first", "hello")
	if notice := string(c.waitForEvent(wire.EventNotice).Raw); !strings.Contains(notice, "Waiting for setup.onCreate") {
		t.Errorf("notice = %s", notice)
	}
	testutil.ExpectEqual(t, "prompt runs during setup", d.CountPromptRuns("hello"), 0)
	testutil.WriteFile(t, filepath.Join(d.Workspace, "gate"), "go\n")
	c.waitForEvent(wire.EventTurnComplete)
	testutil.ExpectEqual(t, "output", d.readSetupOutput(isSetupFinished).Output, "installing\ninstalled\nserving\n")
	testutil.ExpectEqual(t, "background commands with a process left by onStart", d.readSetupActivity().BackgroundCommands, 0)
}

func TestOnCreateDoesNotRunAgainAfterARestart(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--setup-on-create=echo create >>runs", "--setup-on-start=echo start >>runs")
	d.readSetupOutput(isSetupFinished)
	d.Stop()
	d.Start()
	d.readSetupOutput(isSetupFinished)
	testutil.ExpectEqual(t, "runs", string(testutil.Must(os.ReadFile(filepath.Join(d.Workspace, "runs")))), "create\nstart\nstart\n")
}

func TestFailedSetupIsReportedOncePerSessionAndPromptsStillRun(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--setup-on-create=echo 'npm error 404'; exit 1")
	expected := wire.SetupStatus{State: wire.SetupFailed, Step: "onCreate", Error: "setup.onCreate exited with status 1", LastLines: "npm error 404"}
	testutil.ExpectEqual(t, "status", d.readSetupOutput(isSetupFinished).SetupStatus, expected)
	testutil.ExpectEqual(t, "status in /activity", *d.readSetupActivity().Setup, expected)

	session, c := d.joinNewSession(rawclient.REST)
	c.expectTurn("@say alive", "alive")
	c.expectTurn("@say alive", "alive")
	notices := filterFrames(d.ReadHistory(session.SessionID), matchType(wire.EventNotice))
	if len(notices) != 1 || !strings.Contains(string(notices[0].Raw), "npm error 404") {
		t.Errorf("notices = %v, expected one with the last lines", notices)
	}
}
