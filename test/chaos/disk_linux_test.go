package chaos_test

import (
	"os/exec"
	"sync"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

var canMountTmpfs = sync.OnceValue(func() bool {
	return exec.Command("unshare", "--user", "--map-root-user", "--mount", "true").Run() == nil
})

// newDisk returns a small tmpfs, or nil if this system denies user namespaces.
func newDisk(t *testing.T, resource wire.VolumeResource) *disk {
	if !canMountTmpfs() {
		return nil
	}
	tmpfs := testdaemon.MountTmpfs(t, 4<<20)
	return &disk{dir: tmpfs.Dir, fill: func() func() { return tmpfs.Exhaust(t, resource) }}
}
