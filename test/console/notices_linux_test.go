//go:build conformance

package console

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestNotices(t *testing.T) {
	tmpfs := testdaemon.MountTmpfs(t, 4<<20)
	daemon := testdaemon.Start(t, testdaemon.Options{Workspace: tmpfs.MountPoint, Wrapper: tmpfs.Wrapper})
	tmpfs.Exhaust(t, wire.VolumeBytes)
	runScript(t, "notices.mjs", daemon)
}
