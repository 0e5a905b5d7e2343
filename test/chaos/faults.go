package chaos

import "qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"

// Backend injects faults behind the daemon, and reports what the model received.
type Backend interface {
	// FreezeAgent suspends the agent until the daemon replaces it.
	FreezeAgent()
	SetModelFailing(isFailing bool)
	SetDiskFull(isFull bool)
	ListModelRequests() []fakeagent.ModelRequest
}

// Faults holds the probability of each fault in one step.
type Faults struct {
	KillAgent, Restart float64
	// These faults require Config.Backend. The last two last until a "recover" step.
	FreezeAgent, FailModel, FillDisk float64
}

// injectRandomFault returns the name of the fault that it injected, or "".
func (r *Run) injectRandomFault(faults Faults) string {
	chance := r.random.Float64()
	for _, fault := range []struct {
		name        string
		probability float64
		inject      func()
	}{
		{"kill daemon", faults.Restart * 2 / 3, func() { r.restartDaemon(false) }},
		{"stop daemon", faults.Restart / 3, func() { r.restartDaemon(true) }},
		{"kill agent", faults.KillAgent, r.system.KillAgent},
		{"freeze agent", faults.FreezeAgent, func() { r.Backend.FreezeAgent() }},
		{"fail model", faults.FailModel, func() { r.Backend.SetModelFailing(true) }},
		{"fill disk", faults.FillDisk, func() { r.Backend.SetDiskFull(true) }},
		{"recover", 2 * (faults.FailModel + faults.FillDisk), r.clearFaults},
	} {
		if chance -= fault.probability; chance < 0 {
			fault.inject()
			return fault.name
		}
	}
	return ""
}

func (r *Run) restartDaemon(graceful bool) {
	r.generation.Add(1)
	r.system.Restart(graceful)
	r.generation.Add(1)
}

func (r *Run) clearFaults() {
	if r.Backend != nil {
		r.Backend.SetModelFailing(false)
		r.Backend.SetDiskFull(false)
	}
}
