package process

import (
	"hash/crc32"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// treeTag identifies a process tree: one child and its descendants. It is stored
// in the soft RLIMIT_LOCKS, which Linux inherits on fork and has not enforced
// since 2.4. Unlike a process group, a session or a variable, the limit survives
// setsid, a double fork, `env -i` and a rewritten process title; unlike a cgroup,
// it needs no privilege. It is no security boundary: a process can change it.
//
// From the most significant bit, a tag holds the daemon's scope, its pid and a serial number.
type treeTag uint64

const (
	serialBits = 16
	pidBits    = 22
	scopeBits  = 24

	// killTimeout bounds the wait for a process that is in uninterruptible sleep.
	killTimeout = 5 * time.Second
)

func newTreeTag(scope uint64, serial uint16) treeTag {
	return treeTag(scope<<(pidBits+serialBits) | uint64(os.Getpid())<<serialBits | uint64(serial))
}

func (m treeTag) getScope() uint64 { return uint64(m) >> (pidBits + serialBits) }
func (m treeTag) daemonPID() int   { return int(m >> serialBits & (1<<pidBits - 1)) }

// hashScope is never zero, so that a limit that a user set is never mistaken for a tag.
func hashScope(name string) uint64 {
	return 1<<scopeBits | uint64(crc32.ChecksumIEEE([]byte(name)))&(1<<scopeBits-1)
}

// children is locked across each fork, so that the reaper never mistakes a new
// child for an orphan.
var children = struct {
	sync.Mutex
	scope   uint64
	serial  uint16
	tags    map[treeTag]bool // Trees that have not been killed yet.
	leaders map[int]bool     // Children that os/exec is waiting for.
}{scope: 1 << scopeBits, tags: map[treeTag]bool{}, leaders: map[int]bool{}}

type processTree struct {
	leader int
	kill   func()
}

func startTree(cmd *exec.Cmd) (processTree, error) {
	children.Lock()
	defer children.Unlock()

	var m treeTag
	for m == 0 || children.tags[m] {
		children.serial++
		m = newTreeTag(children.scope, children.serial)
	}
	// The daemon sets the tag on itself while it forks: setting it on the child
	// afterwards would miss the processes that the child has already started.
	var own unix.Rlimit
	isTagged := unix.Getrlimit(unix.RLIMIT_LOCKS, &own) == nil &&
		unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(m), Max: own.Max}) == nil
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	err := cmd.Start()
	if isTagged {
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &own) // Restoring the previous soft limit cannot fail.
	}
	if err != nil {
		return processTree{}, err
	}

	leader := cmd.Process.Pid
	children.tags[m], children.leaders[leader] = true, true
	return processTree{leader: leader, kill: sync.OnceFunc(func() {
		if !isTagged {
			_ = syscall.Kill(-leader, syscall.SIGKILL)
		}
		killTagged(func(other treeTag) bool { return other == m })
		children.Lock()
		defer children.Unlock()
		delete(children.tags, m)
	})}, nil
}

func (f processTree) unregisterLeader() {
	children.Lock()
	defer children.Unlock()
	delete(children.leaders, f.leader)
}

// killTagged kills the processes whose tag matches. It repeats until none is
// left, since a process may fork during a scan.
func killTagged(matches func(treeTag) bool) {
	self, session := os.Getpid(), getOwnSession()
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		hasSurvivor := false
		for pid := range listPIDs() {
			var limit unix.Rlimit
			if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil || !matches(treeTag(limit.Cur)) {
				continue
			}
			// A plain os/exec child that was forked during startTree inherits
			// the tag, but stays in the daemon's session.
			entry, found := readEntry(pid)
			if !found || entry.session == session || syscall.Kill(pid, syscall.SIGKILL) != nil {
				continue
			}
			if entry.zombie && entry.parent == self {
				reapOrphan(pid)
			}
			hasSurvivor = hasSurvivor || !entry.zombie || entry.parent == self
		}
		if !hasSurvivor {
			return
		}
	}
}
