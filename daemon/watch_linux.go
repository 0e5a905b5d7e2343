package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// newFileReader returns a function that reads path until ctx ends. If the file's directory is on a read-only
// mount, as in a pod, the function keeps reading in that directory. The agent cannot write there, but in
// an image with a writable /run it could rename a parent of the mount point, and create its own file at path.
func newFileReader(ctx context.Context, path string) func() ([]byte, error) {
	var filesystem unix.Statfs_t
	if dirPath := filepath.Dir(path); unix.Statfs(dirPath, &filesystem) == nil && filesystem.Flags&unix.ST_RDONLY != 0 {
		if dir, err := os.OpenFile(dirPath, unix.O_PATH, 0); err == nil {
			path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
			context.AfterFunc(ctx, func() { _ = dir.Close() })
		}
	}
	return func() ([]byte, error) { return os.ReadFile(path) }
}
