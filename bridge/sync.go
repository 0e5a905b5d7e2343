package bridge

import (
	"context"
	"path/filepath"

	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/syncserver"
)

func (b *Bridge) newSyncServer() *syncserver.Server {
	return syncserver.New(syncserver.Config{
		Dir: filepath.Join(resolveDir(b.options.StateDir), "sync"), WorkTree: b.Dir(), ExcludedDirs: b.listUnrecordedDirs(),
		ClonedRef: b.options.ClonedRef, Checkpoints: b.Checkpoints,
		// As a prompt does, a sync runs after a failed setup.
		WaitForSetup: func(ctx context.Context) error {
			_, _ = b.Setup.Wait(ctx)
			return ctx.Err()
		},
	})
}
