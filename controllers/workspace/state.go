package workspace

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
)

// workspaceState is kept in memory between the reconciliations of a workspace.
// Each field is passed to one step. Losing the state, as an operator restart
// does, only restarts some timeouts.
type workspaceState struct {
	writes       apply.WriteLog
	pod          podState
	servingTimer conditionTimer
	delivery     controlDelivery
	expiry       expiryState
	status       statusState
}

// stateStore holds the state of every workspace. The work queue serializes the access to each state.
type stateStore struct{ states sync.Map }

func (s *stateStore) getOrCreate(key types.NamespacedName) *workspaceState {
	state, ok := s.states.Load(key)
	if !ok {
		state, _ = s.states.LoadOrStore(key, &workspaceState{})
	}
	return state.(*workspaceState)
}

func (s *stateStore) removeState(key types.NamespacedName) { s.states.Delete(key) }

// conditionTimer measures how long a boolean condition has been true.
type conditionTimer struct{ startTime time.Time }

// recordSample records the value of the condition at now, and returns how long the condition has been true.
func (t *conditionTimer) recordSample(isTrue bool, now time.Time) time.Duration {
	if !isTrue {
		t.startTime = time.Time{}
		return 0
	}
	if t.startTime.IsZero() {
		t.startTime = now
	}
	return now.Sub(t.startTime)
}
