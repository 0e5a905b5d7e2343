package daemon

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// newUserTimeoutControl returns a function that sets TCP_USER_TIMEOUT, which accepted sockets
// inherit. TCP keep-alive would never fire, because heartbeats are always in flight.
func newUserTimeoutControl(timeout time.Duration) func(string, string, syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(timeout.Milliseconds()))
		})
		return errors.Join(controlErr, err)
	}
}
