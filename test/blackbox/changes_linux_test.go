//go:build conformance

package blackbox

import (
	"fmt"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	goclient "qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func TestCheckpointsNeitherFillTheVolumeNorFailATurn(t *testing.T) {
	t.Parallel()
	tmpfs := testdaemon.MountTmpfs(t, 100<<20)
	runScript := func(script string) string { return testgit.RunScript(t, tmpfs.Dir, script) }
	dir := t.TempDir()
	testgit.RunScript(t, dir, "git init -q; seq 1 30 > lines; git add .; git commit -qm first")
	f := openCheckoutFixture(t, testdaemon.Options{Workspace: dir, StateDir: filepath.Join(tmpfs.MountPoint, "state"), Wrapper: tmpfs.Wrapper})
	runScript(`head -c $(( ($(stat -f -c '%a * %S' .)) - 3000000 )) /dev/zero > filler`)
	changes := f.runTurn("head -c 4000000 /dev/urandom > large; echo first >> lines")
	testutil.ExpectEqual(t, "files", describeFiles(changes.Files)+fmt.Sprint(changes.Skipped), "modified lines +1 -0[large]")

	wait, open := f.NewGate()
	accepted := testutil.Must(f.client.Submit(f.Ctx, goclient.Text(f.sessionID, wait)))
	testutil.WaitUntil(t, "the agent has the prompt", func() bool { return f.CountPromptRuns(wait) == 1 })
	f.runScript("head -c 900000 /dev/urandom > second")
	release := tmpfs.Exhaust(t, wire.VolumeInodes)
	open()
	f.waitForEvent(f.sessionID, accepted.Cursor, wire.EventTurnComplete)
	f.expectUndoRejection(wire.UndoParams{}, wire.CodeTurnNotFound, "turn 2 were not recorded")

	release()
	testutil.ExpectEqual(t, "files", describeFiles(f.runTurn("echo third > third").Files), "added third +1 -0")
	f.undoTurn(1)
	f.runScript("git diff --quiet; test -f second; test -f third")
}
