// Package process starts child processes and kills them together with their
// descendants.
//
// Each child leads a new session. On Linux it also carries a tag that its
// descendants inherit, so Kill finds those that left the session and signals no
// unrelated process. On other systems Kill signals the process group.
package process

import (
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a started child, with its descendants.
type Process struct {
	pid    int
	tree   processTree
	exited chan struct{}
	status syscall.WaitStatus // Valid once exited is closed.
}

// Start starts cmd, whose standard streams must be files or nil. The Process
// calls cmd.Wait, and the caller must eventually call Kill.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the forking thread exits, so this
		// goroutine holds the thread until the child has exited.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()

		var err error
		if p.tree, err = startTree(cmd); err != nil {
			started <- err
			return
		}
		p.pid = cmd.Process.Pid
		started <- nil

		_ = cmd.Wait() // ProcessState has the same information as the error.
		if cmd.ProcessState != nil {
			p.status, _ = cmd.ProcessState.Sys().(syscall.WaitStatus)
		}
		p.tree.unregisterLeader()
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// OOMPriority orders processes for the kernel's out-of-memory killer. The
// daemon keeps its own score, which is below both values.
type OOMPriority int

// The priorities, as the percentage of the distance from the daemon's score to the maximum.
const (
	OOMPriorityAgent   OOMPriority = 50
	OOMPriorityCommand OOMPriority = 100
)

// RaiseOOMScore makes the kernel kill the child and its descendants before the
// daemon when memory runs out. It has no effect where /proc does not allow it.
func (p *Process) RaiseOOMScore(priority OOMPriority) { raiseOOMScore(p.pid, priority) }

// Exited is closed once the child itself has exited. Its descendants may still run.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Status waits for the child to exit, and returns its wait status.
func (p *Process) Status() syscall.WaitStatus {
	<-p.exited
	return p.status
}

// Terminate sends SIGTERM to the child's process group.
func (p *Process) Terminate() { p.signalGroup(syscall.SIGTERM) }

// Kill sends SIGKILL to the child and its descendants, and returns when they
// have exited. Kill is idempotent.
func (p *Process) Kill() {
	p.signalGroup(syscall.SIGKILL)
	<-p.exited
	p.tree.kill()
}

func (p *Process) signalGroup(signal syscall.Signal) {
	select {
	case <-p.exited: // The pid may have been reused.
	default:
		_ = syscall.Kill(-p.pid, signal) // Kill fails only if the group has just exited.
	}
}
