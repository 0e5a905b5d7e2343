package process

import (
	"os"

	"golang.org/x/sys/unix"
)

// pipeBytes is the default of /proc/sys/fs/pipe-max-size.
const pipeBytes = 1 << 20

func enlargePipe(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		// On an error the pipe keeps the default size, which is only slower.
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, pipeBytes) })
	}
}
