//go:build !linux

package daemon

import (
	"context"
	"os"
)

// newFileReader returns a function that reads path.
func newFileReader(_ context.Context, path string) func() ([]byte, error) {
	return func() ([]byte, error) { return os.ReadFile(path) }
}
