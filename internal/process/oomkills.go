package process

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// NewOOMKillCounter returns a function that reads how many processes of this
// process's cgroup the kernel has killed for lack of memory. root is the root
// directory. The function returns 0 on a system without a memory cgroup.
func NewOOMKillCounter(root fs.FS) func() uint64 {
	for _, name := range listOOMCounterFiles(root) {
		if _, found := readOOMKillCount(root, name); found {
			return func() uint64 {
				count, _ := readOOMKillCount(root, name)
				return count
			}
		}
	}
	return func() uint64 { return 0 }
}

// listOOMCounterFiles returns the candidates for cgroup v1 and v2. In a
// container, the cgroup itself may be mounted in place of the hierarchy's root.
func listOOMCounterFiles(root fs.FS) (names []string) {
	cgroups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(cgroups)) {
		_, entry, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch controller, cgroup, _ := strings.Cut(entry, ":"); controller {
		case "memory":
			names = append(names, path.Join("sys/fs/cgroup/memory", cgroup, "memory.oom_control"), "sys/fs/cgroup/memory/memory.oom_control")
		case "":
			names = append(names, path.Join("sys/fs/cgroup", cgroup, "memory.events"), "sys/fs/cgroup/memory.events")
		}
	}
	return names
}

func readOOMKillCount(root fs.FS, name string) (count uint64, found bool) {
	text, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, "oom_kill "); ok {
			count, err := strconv.ParseUint(strings.TrimSpace(value), 10, 64)
			return count, err == nil
		}
	}
	return 0, false
}
