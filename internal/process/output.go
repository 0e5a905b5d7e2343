package process

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// Output reads what a child writes to a pipe, through Go's poller.
type Output struct{ file *os.File }

// NewOutput returns both ends of a pipe. The caller closes the child's end
// once the child has started.
func NewOutput() (output *Output, childEnd *os.File, err error) {
	readEnd, childEnd, err := os.Pipe()
	return &Output{file: readEnd}, childEnd, err
}

// EnlargePipe sets the buffer of pipe to the system's maximum, so that a burst
// needs fewer wake-ups. The kernel limits the total per user.
func EnlargePipe(pipe *os.File) { enlargePipe(pipe) }

// Read closes the pipe when it returns an error.
func (o *Output) Read(p []byte) (int, error) {
	n, err := o.file.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		n, err = o.readBuffered(p)
	}
	if err != nil {
		_ = o.Close()
	}
	return n, err
}

// Finish makes Read return io.EOF once the pipe is empty, even if a
// descendant still holds the write end.
func (o *Output) Finish() { _ = o.file.SetReadDeadline(time.Now()) }

// Close discards the unread output.
func (o *Output) Close() error { return o.file.Close() }

func (o *Output) readBuffered(p []byte) (n int, err error) {
	raw, err := o.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	if err != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
