package exclusion

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

const lockRetryInterval = 20 * time.Millisecond

// OpenCheckout returns the Checkout of repo.
func OpenCheckout(ctx context.Context, repo gitrepo.Repository) (Checkout, error) {
	gitDir, err := repo.Run(ctx, "rev-parse", "--absolute-git-dir")
	return Checkout{Dir: repo.Dir, GitDir: filepath.FromSlash(gitDir)}, err
}

// Lock excludes the other syncs and pulls in the checkout, of any process. The other methods require it.
func (c Checkout) Lock(ctx context.Context) (unlock func(), err error) {
	dir := filepath.Join(c.GitDir, filesync.StateDirName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	_, err = lock.TryLockContext(ctx, lockRetryInterval)
	return func() { lock.Close() }, err
}
