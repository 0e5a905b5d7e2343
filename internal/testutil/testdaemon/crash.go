package testdaemon

import (
	"os"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// SimulateMachineCrash kills the daemon, deletes the epoch markers of its logs so
// that each log starts a new epoch, and restarts the daemon.
func (d *Daemon) SimulateMachineCrash(t testing.TB) {
	t.Helper()
	d.Kill()
	markers := testutil.Must(filepath.Glob(filepath.Join(d.StateDir, "*", "*", "epoch")))
	if len(markers) == 0 {
		t.Fatalf("%s contains no epoch marker", d.StateDir)
	}
	for _, marker := range markers {
		testutil.RequireNoError(t, os.Remove(marker))
	}
	d.Start()
}
