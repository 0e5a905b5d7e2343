package chaos_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/test/chaos"
)

var seeds = flag.Uint64("seeds", 100, "how many seeds to run; pick one with -run 'Test/^seed=7$'")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestClientsAndAgentMatchLogUnderRandomFaults(t *testing.T) {
	agents := []fakeagent.Options{{}, {NoResume: true}, {AssignsSessionIDs: true}, {}, {NoResume: true, NoLoad: true}}
	resources := []wire.VolumeResource{wire.VolumeBytes, wire.VolumeBytes, wire.VolumeInodes}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			stateDisk := newDisk(t, resources[seed%uint64(len(resources))])
			if stateDisk == nil {
				t.Log("cannot mount a tmpfs, so a full disk affects only the agent")
				stateDisk = &disk{dir: t.TempDir(), fill: func() func() { return func() {} }}
			}
			system := newInProcess(t, agents[seed%uint64(len(agents))], stateDisk)
			run := chaos.Start(t, system, chaos.Config{Seed: seed, Sessions: 1 + int(seed%2), Clients: 3, Pause: time.Millisecond, MaxChunks: 40, Backend: system})
			for range 60 {
				run.Step(chaos.Faults{KillAgent: 0.03, Restart: 0.03, FreezeAgent: 0.01, FailModel: 0.015, FillDisk: 0.02})
			}
			run.Finish()
		})
	}
}
