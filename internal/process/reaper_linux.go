package process

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// BecomeSubreaper makes this process the parent of its children's orphans and reaps
// them until ctx ends, as PID 1 must. It first kills the processes of any dead
// daemon with the same scope, such as the same state directory.
//
// Children of plain os/exec keep their exit status, unless they are given a
// session of their own.
func BecomeSubreaper(ctx context.Context, scope string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	own := hashScope(scope)
	children.Lock()
	children.scope = own
	children.Unlock()

	killTagged(func(m treeTag) bool {
		if m.getScope() != own {
			return false
		}
		daemon, found := readEntry(m.daemonPID())
		return !found || daemon.zombie
	})

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGCHLD)
	go func() {
		defer signal.Stop(signals)
		for {
			select {
			case <-signals:
				reapOrphans()
			case <-ctx.Done():
				return
			}
		}
	}()
	return nil
}

// reapOrphans waits for each zombie by pid, since wait(-1) would consume the statuses of os/exec.
func reapOrphans() {
	self, session := os.Getpid(), getOwnSession()
	for pid := range listPIDs() {
		if e, found := readEntry(pid); found && e.zombie && e.parent == self && e.session != session {
			reapOrphan(pid)
		}
	}
}

func reapOrphan(pid int) {
	children.Lock()
	defer children.Unlock()
	if !children.leaders[pid] {
		_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // Wait4 fails if another goroutine has reaped pid.
	}
}
