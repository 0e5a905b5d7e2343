//go:build !linux

package process

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// BecomeSubreaper does nothing: only Linux has subreapers.
func BecomeSubreaper(context.Context, string) error { return nil }

func scrubProcess([]string) error { return nil }

func enlargePipe(*os.File) {}

func raiseOOMScore(int, OOMPriority) {}

// processTree is the child's process group.
type processTree struct{ kill func() }

func startTree(cmd *exec.Cmd) (processTree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return processTree{kill: sync.OnceFunc(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })}, cmd.Start()
}

func (processTree) unregisterLeader() {}
