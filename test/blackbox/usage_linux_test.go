//go:build conformance

package blackbox

import (
	"os"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestFillingTheVolumeDoesNotResetTheBudget(t *testing.T) {
	runOnEachResource(t, func(t *testing.T, tmpfs testdaemon.Tmpfs, resource wire.VolumeResource, _ string) {
		d, model := startDaemonWithBudget(t, testdaemon.Options{StateDir: tmpfs.MountPoint, Wrapper: tmpfs.Wrapper}, 1)
		tmpfs.Exhaust(t, resource)
		d.expectTurnResult("@model", wire.StopEndTurn)
		d.Kill()
		d.Start()
		d.expectTurnResult("@model", wire.CodeBudgetExceeded)
		testutil.ExpectEqual(t, "model requests", len(model.Requests()), 1)
	})
}

func TestBudgetIsEnforcedOnAVolumeThatWasAlwaysFull(t *testing.T) {
	runOnEachResource(t, func(t *testing.T, tmpfs testdaemon.Tmpfs, resource wire.VolumeResource, _ string) {
		release := tmpfs.Exhaust(t, resource)
		stateDir := t.TempDir() // Only the counts are on the tmpfs, so that the agent can start.
		testutil.RequireNoError(t, os.Symlink(tmpfs.MountPoint, filepath.Join(stateDir, "proxy")))
		d, _ := startDaemonWithBudget(t, testdaemon.Options{StateDir: stateDir, Wrapper: tmpfs.Wrapper}, 1)
		d.expectTurnResult("@model @model", wire.CodeBudgetExceeded)
		release()
		d.Stop()
		d.Start()
		d.expectTurnResult("@model", wire.CodeBudgetExceeded)
	})
}
