//go:build conformance

package blackbox

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// runOnEachResource calls test with an empty tmpfs, a resource to exhaust, and the text that must name that resource.
func runOnEachResource(t *testing.T, test func(t *testing.T, tmpfs testdaemon.Tmpfs, resource wire.VolumeResource, cause string)) {
	t.Parallel()
	for resource, cause := range map[wire.VolumeResource]string{wire.VolumeBytes: "no free space", wire.VolumeInodes: "no free inodes"} {
		t.Run(string(resource), func(t *testing.T) {
			t.Parallel()
			test(t, testdaemon.MountTmpfs(t, 24<<20), resource, cause)
		})
	}
}

func (d *fixture) readExhaustedResource() wire.VolumeResource {
	d.T.Helper()
	var activity wire.Activity
	_, err := rawclient.Target{URL: d.AdminURL}.Call(d.Ctx, http.MethodGet, "/activity", nil, &activity)
	testutil.RequireNoError(d.T, err)
	return activity.VolumeExhausted
}

func expectSubstring(t *testing.T, label, text, substring string) {
	t.Helper()
	if !strings.Contains(text, substring) {
		t.Errorf("%s does not contain %q: %s", label, substring, text)
	}
}

func TestFullVolumeIsNamedInNoticesErrorsAndActivity(t *testing.T) {
	runOnEachResource(t, func(t *testing.T, tmpfs testdaemon.Tmpfs, resource wire.VolumeResource, cause string) {
		d := startDaemonWith(t, testdaemon.Options{Workspace: tmpfs.MountPoint, Wrapper: tmpfs.Wrapper})
		_, c := d.joinNewSession(rest)
		expectNotices := func(count int) frame {
			t.Helper()
			frames, end := c.readUntil(isTurnEnd)
			notices := filterFrames(frames, matchType(wire.EventNotice))
			testutil.ExpectEqual(t, "notices", len(notices), count)
			for _, notice := range notices {
				expectSubstring(t, "the notice", string(notice.Raw), cause)
			}
			return end
		}

		wait, open := d.NewGate()
		c.sendPrompt("", "@say started"+wait)
		c.readUntil(isChunk)
		release := tmpfs.Exhaust(t, resource)
		open()
		testutil.ExpectEqual(t, "the end of the turn that filled the volume", expectNotices(1).ResultCode, wire.StopEndTurn)
		testutil.ExpectEqual(t, "volumeExhausted", d.readExhaustedResource(), resource)
		c.sendPrompt("", "@fail")
		expectSubstring(t, "the turn's error", string(expectNotices(1).Raw), cause)
		err := d.Call(http.MethodPost, "/file/write", object{"path": "new", "mode": "create", "content": "text"}, nil)
		expectSubstring(t, "the write's error", wire.AsError(err).Message, cause)

		release()
		testutil.ExpectEqual(t, "volumeExhausted", d.readExhaustedResource(), "")
		c.sendPrompt("", "@nop")
		expectNotices(0)
	})
}

func TestInstallSucceedsOnAVolumeWithNoFreeInodes(t *testing.T) {
	t.Parallel()
	tmpfs := testdaemon.MountTmpfs(t, 1<<20)
	tmpfs.Exhaust(t, wire.VolumeInodes)
	output, err := exec.CommandContext(t.Context(), testdaemon.BuildDaemon(t), "install", t.TempDir(),
		"--volume", tmpfs.Dir, "--workspace-uid", "uid", "--mkdir", filepath.Join(tmpfs.Dir, "proxy")).CombinedOutput()
	expectSubstring(t, "the output", string(output), "The volume is full")
	testutil.RequireNoError(t, err)
}

func TestDaemonStartsOnFullVolumeAndRecoversWithoutRestart(t *testing.T) {
	runOnEachResource(t, func(t *testing.T, tmpfs testdaemon.Tmpfs, resource wire.VolumeResource, cause string) {
		release := tmpfs.Exhaust(t, resource)
		d := startDaemonWith(t, testdaemon.Options{StateDir: filepath.Join(tmpfs.MountPoint, "state"), Wrapper: tmpfs.Wrapper})
		expectRecovery := func() (s wire.Session) {
			t.Helper()
			testutil.ExpectEqual(t, "volumeExhausted", d.readExhaustedResource(), resource)
			_, err := d.Target.CreateSession(d.Ctx)
			expectRejection(t, err, http.StatusBadGateway, wire.CodeAgentUnavailable)
			expectSubstring(t, "the error", wire.AsError(err).Message, cause)
			release()
			testutil.WaitUntil(t, "the agent starts", func() bool {
				s, err = d.Target.CreateSession(d.Ctx)
				return err == nil
			})
			return s
		}
		s := expectRecovery()
		d.joinSession(rest, s, joinOptions{}).expectTurn("@say first", "first")
		testutil.ExpectEqual(t, "the exit status", d.Stop(), 0)

		// A changed flag makes the next start rewrite the agent's settings.
		d.Flags = []string{"--approval-mode", "plan"}
		release = tmpfs.Exhaust(t, resource)
		d.Start()
		testutil.ExpectEqual(t, "the stored history", joinAgentText(d.ReadHistory(s.SessionID)), "first")
		expectRecovery()
		d.joinSession(rest, s, joinOptions{}).expectTurn("@say second", "second")
	})
}

func TestCompletedTurnSurvivesShutdownOnFullVolume(t *testing.T) {
	runOnEachResource(t, func(t *testing.T, tmpfs testdaemon.Tmpfs, resource wire.VolumeResource, _ string) {
		d := startDaemonWith(t, testdaemon.Options{StateDir: tmpfs.MountPoint, Wrapper: tmpfs.Wrapper})
		existing, c := d.joinNewSession(rest)
		c.expectTurn("@nop", "")
		testutil.WaitUntil(t, "the reserve is allocated", func() bool {
			entries, _ := os.ReadDir(filepath.Join(tmpfs.Dir, "reserve"))
			return len(entries) == 16
		})

		tmpfs.Exhaust(t, resource)
		created, other := d.joinNewSession(rest)
		for _, c := range []*client{c, other} {
			c.runTurn("@chunks 2000")
		}
		testutil.ExpectEqual(t, "log_degraded", d.ReadMetric("qwend_log_degraded"), 1)
		testutil.ExpectEqual(t, "the exit status", d.Stop(), 0)

		d.Start()
		for _, s := range []wire.Session{existing, created} {
			replay, _ := d.joinSession(rest, s, joinOptions{After: &s.Cursor}).readUntil(matchType(wire.EventReplayComplete))
			expectChunks(t, replay, 2000)
			testutil.ExpectEqual(t, "resyncs", len(filterFrames(replay, matchType(wire.EventResyncRequired))), 0)
			testutil.ExpectEqual(t, "failed turns", len(filterFrames(replay, matchType(wire.EventTurnError))), 0)
		}
	})
}
