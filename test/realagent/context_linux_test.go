//go:build conformance

package realagent

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/background"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/modelcontext"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

var markerPattern = regexp.MustCompile(`MARKER_[A-Z]+`)

// expectContext runs a turn, and checks which markers the model's request contains.
func (f *fixture) expectContext(t *testing.T, sessionID string, expectedMarkers ...string) {
	t.Helper()
	f.runTurn(t, sessionID, "@pong")
	markers := slices.Compact(markerPattern.FindAllString(string(f.getLastRequest().Body), -1))
	if !slices.Equal(markers, expectedMarkers) {
		t.Errorf("markers in the model's context = %v, expected %v", markers, expectedMarkers)
	}
}

// listNoticesWithCode returns the messages of the logged notices that have the given code.
func (f *fixture) listNoticesWithCode(sessionID, code string) (notices []string) {
	loaded := testutil.Must(f.client.LoadSession(f.T.Context(), wire.RestoreParams{SessionID: sessionID}))
	for _, event := range slices.Concat(loaded.CompactedReplay, loaded.LiveJournal) {
		if notice := wire.Payload[wire.Notice](&event); event.Type == wire.EventNotice && notice.Code == code {
			notices = append(notices, notice.Message)
		}
	}
	return notices
}

func TestClearedContextStaysClearedAfterARestart(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		sessionID := f.createSession(t, "yolo")
		for _, command := range []string{"/clear", "/reset", "/new"} {
			f.runTurn(t, sessionID, "MARKER_OLD @pong")
			f.runTurn(t, sessionID, command)
			f.expectContext(t, sessionID)
		}
		f.runTurn(t, sessionID, "MARKER_NEW @pong")
		f.restartDaemon()
		f.expectContext(t, sessionID, "MARKER_NEW")

		f.runTurn(t, sessionID, "/clear")
		f.restartDaemon()
		f.expectContext(t, sessionID)
		f.expectMode(t, sessionID, "yolo")
		testutil.ExpectEqual(t, "clear notices", len(f.listNoticesWithCode(sessionID, journal.NoticeContextCleared)), 4)
		testutil.ExpectEqual(t, "rebuild notices", len(f.listNoticesWithCode(sessionID, modelcontext.NoticeRebuilt)), 0)
	})
}

func TestCommandsThatChangeTheContextNeedNoRebuild(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		sessionID := f.createSession(t, "yolo")
		for _, prompt := range []string{"MARKER_OLD @shell seq 3000", "@big 64", "/compress-fast", "/btw MARKER_ASIDE @pong", "/compress", "MARKER_NEW @pong"} {
			_, _ = f.tryTurn(t, sessionID, prompt) // The agent may find nothing to compress.
		}
		markersBeforeRestart := slices.Compact(markerPattern.FindAllString(string(f.getLastRequest().Body), -1))
		f.restartDaemon()
		f.expectContext(t, sessionID, markersBeforeRestart...)
		testutil.ExpectEqual(t, "rebuild notices", len(f.listNoticesWithCode(sessionID, modelcontext.NoticeRebuilt)), 0)
	})
}

func TestContextIsRebuiltFromTheLogWhenTheAgentsTranscriptIsDamaged(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		writeFiles(t, f.Workspace, map[string]string{"file": "MARKER_OUTPUT"})
		damageFuncs := map[string]func(transcript []byte) []byte{
			"deleted":   nil,
			"emptied":   func([]byte) []byte { return nil },
			"truncated": func(transcript []byte) []byte { return bytes.Split(transcript, []byte("MARKER_SECOND"))[0] },
			"corrupted": func(transcript []byte) []byte {
				return bytes.ReplaceAll(transcript, []byte("MARKER_FIRST"), []byte(`"`))
			},
		}
		sessionIDs := map[string]string{}
		for name := range damageFuncs {
			sessionIDs[name] = f.createSession(t, "yolo")
			f.runTurn(t, sessionIDs[name], "MARKER_FIRST @shell cat file")
			f.runTurn(t, sessionIDs[name], "MARKER_SECOND @pong")
		}
		f.Stop()
		for name, damage := range damageFuncs {
			path := testutil.Must(filepath.Glob(filepath.Join(f.Home, ".qwen/projects/*/chats", sessionIDs[name]+".jsonl")))[0]
			transcript := testutil.Must(os.ReadFile(path))
			if testutil.RequireNoError(t, os.Remove(path)); damage != nil {
				testutil.RequireNoError(t, os.WriteFile(path, damage(transcript), 0o600))
			}
		}
		f.Start()
		for name, sessionID := range sessionIDs {
			if _, err := f.tryTurn(t, sessionID, "@fail 400"); err == nil {
				t.Errorf("%s: the turn did not fail", name)
			}
			f.expectContext(t, sessionID, "MARKER_FIRST", "MARKER_OUTPUT", "MARKER_SECOND")
		}
		f.restartDaemon()
		for name, sessionID := range sessionIDs {
			f.expectContext(t, sessionID, "MARKER_FIRST", "MARKER_OUTPUT", "MARKER_SECOND")
			// The failed turn and the next turn each announce a rebuild. The second restart needs none.
			testutil.ExpectEqual(t, name+": rebuild notices", len(f.listNoticesWithCode(sessionID, modelcontext.NoticeRebuilt)), 2)
		}
	})
}

func TestTurnsAfterAFullVolumeStayInTheContext(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		tmpfs := testdaemon.MountTmpfs(t, 16<<20)
		f := newFixture(t, testdaemon.Options{Agent: agent, Wrapper: tmpfs.Wrapper, Env: []string{"QWEN_RUNTIME_DIR=" + tmpfs.MountPoint}})
		sessionID := f.createSession(t, "")
		f.runTurn(t, sessionID, "MARKER_BEFORE @pong")
		release := tmpfs.Exhaust(t, wire.VolumeBytes)
		f.runTurn(t, sessionID, "MARKER_FULL "+strings.Repeat("padding ", 1000)+"@pong")
		release()
		f.runTurn(t, sessionID, "MARKER_FREED @pong")
		testutil.ExpectEqual(t, "failure notices", len(f.listNoticesWithCode(sessionID, journal.NoticeRecordingFailed)), 1)
		f.restartDaemon()
		f.expectContext(t, sessionID, "MARKER_BEFORE", "MARKER_FULL", "MARKER_FREED")
		testutil.ExpectEqual(t, "rebuild notices", len(f.listNoticesWithCode(sessionID, modelcontext.NoticeRebuilt)), 1)
	})
}

func TestStopNamesTheBackgroundCommandsThatItEnds(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		sessionID := f.createSession(t, "yolo")
		f.runTurn(t, sessionID, `@tool run_shell_command {"command":"tail -f /dev/null","is_background":true}`)
		f.restartDaemon()
		if notices := f.listNoticesWithCode(sessionID, background.NoticeCommandsEnded); len(notices) != 1 || !strings.Contains(notices[0], "tail -f /dev/null") {
			t.Errorf("notices = %v, expected one that names the command", notices)
		}
	})
}
