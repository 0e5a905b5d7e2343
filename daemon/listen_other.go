//go:build !linux

package daemon

import (
	"syscall"
	"time"
)

// newUserTimeoutControl returns nil: other systems rely on their own retransmission limit.
func newUserTimeoutControl(time.Duration) func(string, string, syscall.RawConn) error { return nil }
