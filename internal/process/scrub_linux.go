package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func scrubProcess(names []string) error {
	eraseFromInitialEnvironment(names)
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("making the daemon undumpable: %w", err)
	}
	return nil
}

// eraseFromInitialEnvironment zeroes the named variables in the block that
// /proc/PID/environ shows, which unsetenv does not modify. Only root can read
// that file of an undumpable process, so errors are ignored.
func eraseFromInitialEnvironment(names []string) {
	fields := readStatFields(os.Getpid())
	if len(fields) <= fieldEnvironmentEnd {
		return
	}
	start, _ := strconv.ParseUint(fields[fieldEnvironmentStart], 10, 64)
	end, _ := strconv.ParseUint(fields[fieldEnvironmentEnd], 10, 64)
	if end <= start {
		return
	}
	block := make([]byte, end-start)
	local, remote := []unix.Iovec{{Base: &block[0]}}, []unix.RemoteIovec{{Base: uintptr(start), Len: len(block)}}
	local[0].SetLen(len(block))
	if n, err := unix.ProcessVMReadv(os.Getpid(), local, remote, 0); err != nil || n != len(block) {
		return
	}
	for variable := range bytes.SplitSeq(block, []byte{0}) {
		for _, name := range names {
			if bytes.HasPrefix(variable, []byte(name+"=")) {
				clear(variable)
			}
		}
	}
	_, _ = unix.ProcessVMWritev(os.Getpid(), local, remote, 0)
}
