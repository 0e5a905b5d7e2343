//go:build !linux

package chaos_test

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// newDisk returns nil, because only Linux can mount a file system without root.
func newDisk(*testing.T, wire.VolumeResource) *disk { return nil }
