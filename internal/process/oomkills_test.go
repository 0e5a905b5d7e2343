package process

import (
	"testing"
	"testing/fstest"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const (
	cgroupV1Counters = "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"
	cgroupV2Counters = "low 0\nhigh 0\nmax 812\noom 5\noom_kill 3\noom_group_kill 1\n"
)

func TestOOMKillCounterIsFoundInEachCgroupLayout(t *testing.T) {
	for name, c := range map[string]struct {
		cgroups, path, text string
		expected            uint64
	}{
		"v2 in a container":    {"0::/\n", "memory.events", cgroupV2Counters, 3},
		"v2 on a host":         {"0::/user.slice/a.scope\n", "user.slice/a.scope/memory.events", cgroupV2Counters, 3},
		"v1 in a container":    {"5:cpu:/pod\n4:memory:/kubepods/pod\n0::/\n", "memory/memory.oom_control", cgroupV1Counters, 3},
		"v1 on a host":         {"4:memory:/a\n", "memory/a/memory.oom_control", cgroupV1Counters, 3},
		"no memory controller": {"0::/\n", "cpu.stat", "", 0},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.cgroups)}, "sys/fs/cgroup/" + c.path: {Data: []byte(c.text)}}
		testutil.ExpectEqual(t, name, NewOOMKillCounter(root)(), c.expected)
	}
}

func FuzzOOMKillCounterReadsOnlyTheCgroupFiles(f *testing.F) {
	f.Add("0::/\n", cgroupV2Counters)
	f.Add("4:memory:/../..\n", cgroupV1Counters)
	f.Fuzz(func(t *testing.T, cgroups, counters string) {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(cgroups)}, "sys/fs/cgroup/memory.events": {Data: []byte(counters)}}
		expected, _ := readOOMKillCount(root, "sys/fs/cgroup/memory.events")
		if count := NewOOMKillCounter(root)(); count != 0 && count != expected {
			t.Errorf("count = %d, expected 0 or %d", count, expected)
		}
	})
}
