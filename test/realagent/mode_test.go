//go:build conformance

package realagent

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// expectMode checks the mode that the session reports, and whether an edit and
// a command run although every permission request is denied.
func (f *fixture) expectMode(t *testing.T, sessionID, mode string) {
	t.Helper()
	loaded, err := f.client.ResumeSession(newContext(t), wire.RestoreParams{SessionID: sessionID})
	testutil.RequireNoError(t, err)
	testutil.ExpectEqual(t, "reported mode", loaded.State.Modes.Current, mode)
	if mode == "auto" {
		return // The model decides what runs, and the demo model cannot.
	}
	path := filepath.Join(f.Workspace, "marker")
	for prompt, isExpected := range map[string]bool{
		"@write " + path + " text": mode == wire.ModeAutoEdit || mode == "yolo",
		"@shell touch " + path:     mode == "yolo",
	} {
		reply := f.runTurn(t, sessionID, prompt)
		if hasRun := os.Remove(path) == nil; hasRun != isExpected {
			t.Errorf("in mode %s, %q ran without approval: %v; reply: %q", mode, prompt, hasRun, reply)
		}
	}
}

func (f *fixture) restartDaemon(flags ...string) {
	f.Stop()
	f.Flags = append(f.Flags, flags...)
	f.Start()
}

func TestSessionsStartInTheConfiguredMode(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		for _, mode := range wire.ApprovalModes() {
			f.restartDaemon("--approval-mode", mode)
			f.expectMode(t, f.createSession(t, ""), mode)
		}
	})
}

func TestSessionSwitchesToEveryModeAndKeepsItAcrossARestart(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		sessionID := f.createSession(t, "")
		for _, mode := range append(wire.ApprovalModes(), wire.ModeAutoEdit) {
			_, err := f.client.SetApprovalMode(newContext(t), wire.SetApprovalModeParams{SessionID: sessionID, Mode: mode})
			testutil.RequireNoError(t, err)
			f.expectMode(t, sessionID, mode)
		}
		f.restartDaemon("--approval-mode", "yolo")
		f.expectMode(t, sessionID, wire.ModeAutoEdit)
	})
}

func TestModesWorkBehindAWrapperThatIsTransparentToCommands(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		wrapper := filepath.Join(t.TempDir(), "qwen")
		testutil.RequireNoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\nexec "+agent[0]+` "$@"`), 0o700))
		f := newFixture(t, testdaemon.Options{
			Agent: []string{wrapper, "--acp"}, Flags: []string{"--approval-mode", "yolo"}, Env: []string{"NODE_OPTIONS=--no-warnings"},
		})
		sessionID := f.createSession(t, "")
		f.expectMode(t, sessionID, "yolo")
		f.runTurn(t, sessionID, `@shell printf %s "$NODE_OPTIONS" >options`)
		testutil.ExpectEqual(t, "NODE_OPTIONS", string(testutil.Must(os.ReadFile(filepath.Join(f.Workspace, "options")))), "--no-warnings")
	})
}

func TestSessionWithNoChosenModeFollowsTheDefaultAndLogsTheChange(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent})
		sessionID := f.createSession(t, "")
		f.runTurn(t, sessionID, "@pong")

		defaults := []string{"yolo", wire.ModeDefault}
		var loaded wire.LoadedSession
		for _, mode := range defaults {
			f.restartDaemon("--approval-mode", mode)
			loaded = testutil.Must(f.client.LoadSession(newContext(t), wire.RestoreParams{SessionID: sessionID}))
			testutil.ExpectEqual(t, "mode", loaded.State.Modes.Current, mode)
		}
		var logged []string
		for _, event := range slices.Concat(loaded.CompactedReplay, loaded.LiveJournal) {
			if event.Type == wire.EventApprovalModeChanged {
				logged = append(logged, wire.Payload[wire.ApprovalModeChanged](&event).Next)
			}
		}
		if !slices.Equal(logged, defaults) {
			t.Errorf("logged modes = %v, expected %v", logged, defaults)
		}
	})
}
