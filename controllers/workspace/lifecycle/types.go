// Package lifecycle decides what happens to a workspace's pod.
//
// Decide is a pure function: it has no client, clock or global state. The
// reconciler gathers an Observation and executes the Decision.
//
// A pod whose daemon is running is deleted only after the stop handshake,
// which cannot race with a prompt:
//
//  1. Diverting: the pod leaves the Service, and the activator receives its traffic.
//  2. StopRequested: once proxies have applied that change, an annotation instructs
//     the daemon to stop. The activator holds the prompts that the daemon rejects.
//  3. The daemon reports that no turn is running and that it admits none.
//
// Resuming reverses these steps if the stop is canceled.
package lifecycle

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/controllers/activity"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

// Observation is the state of a workspace at one instant.
type Observation struct {
	Now time.Time
	// Pod is nil if the workspace has no pod.
	Pod *Pod
	// Reading is the last response of the pod's daemon.
	Reading activity.Reading
	// History is that of the previous Decision.
	History History

	// Suspended is spec.suspended.
	Suspended bool
	// Asleep is true if the phase is Sleeping and no wake is requested.
	Asleep bool
	// Blocked is true if no new pod could start. A working pod then does not sleep.
	Blocked bool
	// Change is the difference between Pod and the desired pod.
	Change Change
	// UpgradeSlotAvailable is true if the workspace holds an upgrade slot or one is free.
	UpgradeSlotAvailable bool

	// LastActiveTime is zero until the workspace has been ready once.
	LastActiveTime time.Time
	// SleepAfter is 0 for a workspace that never sleeps.
	SleepAfter time.Duration
	// ActivatorAvailable is true if requests reach the activator while Pod is out of the Service.
	ActivatorAvailable bool
	// RouteDelay is the time that proxies take to apply a change of endpoints.
	RouteDelay time.Duration
	// CommandTimeout is how long an upgrade waits for background commands.
	CommandTimeout time.Duration
}

// Pod is the part of a pod's state that the lifecycle depends on.
type Pod struct {
	UID          types.UID
	CreationTime time.Time
	Control      Control

	Ready, DaemonRunning, Exited, Terminating bool
}

// Control is the part of a running pod's metadata that drives the stop handshake.
type Control struct {
	// Diverted removes the pod from the Service, which leaves only the activator.
	Diverted bool
	// StopRequest is the stop's purpose and a timestamp, or "" if no stop is requested.
	StopRequest string
}

func (c Control) hasStopPurpose(purpose string) bool {
	return strings.HasPrefix(c.StopRequest, purpose+" ")
}

// Change classifies the difference between a pod and the desired pod.
type Change int

const (
	// ChangeNone means that the pod is up to date.
	ChangeNone Change = iota
	// ChangeSpec means that the workspace's spec or one of its Secrets has changed.
	ChangeSpec
	// ChangeUpgrade means that only the operator, its defaults or the template have changed, which affects many workspaces at once.
	ChangeUpgrade
)

// History is what one Decision passes to the next. Losing it, as an operator
// restart does, only restarts some timeouts.
type History struct {
	// StopPendingSince is when a replacement or suspension began to wait for the turns to end.
	StopPendingSince time.Time
	// CommandWaitSince is when an upgrade began to wait for background commands.
	CommandWaitSince time.Time
	// DivertedSince is when the pod was first observed out of the Service.
	DivertedSince time.Time
	// FailingSince is when the first of a series of pods exited without becoming ready.
	FailingSince time.Time
	// IdleStoppedPod is the last pod that was deleted with no turn running.
	IdleStoppedPod types.UID
}

// Decision is the result of Decide.
type Decision struct {
	State  State
	Action Action
	// StopPurpose is set if Action completes a planned stop.
	StopPurpose string
	// Control is the desired control metadata of the pod.
	Control Control
	// UpgradeSlot is the operation on the workspace's upgrade slot.
	UpgradeSlot SlotOperation
	// Condition reports why a pod that has to be replaced or suspended still exists.
	Condition *condition.Cause
	// RequeueAfter is the delay until the decision can change without a watch event, or 0.
	RequeueAfter time.Duration
	// PollInterval is the delay from Observation.Reading to the next reading. 0 schedules none.
	PollInterval time.Duration
	// History is the input of the next call of Decide.
	History History
}

// State names a stage of the lifecycle.
type State string

// States without a pod.
const (
	StateCreating  State = "Creating"
	StateBlocked   State = "Blocked"
	StateSuspended State = "Suspended"
	StateAsleep    State = "Asleep"
)

// States of a pod for which no stop is pending.
const (
	StateStarting    State = "Starting"
	StateServing     State = "Serving"
	StateResuming    State = "Resuming"
	StateExited      State = "Exited"
	StateTerminating State = "Terminating"
)

// States of a planned stop, in their order.
const (
	StateWaitingForCommands State = "WaitingForCommands"
	StateUpgradeQueued      State = "UpgradeQueued"
	StateDaemonUnreachable  State = "DaemonUnreachable"
	StateWaitingForTurn     State = "WaitingForTurn"
	StateDiverting          State = "Diverting"
	StateStopRequested      State = "StopRequested"
	StateStopping           State = "Stopping"
)

// Action is a change that the reconciler makes.
type Action int

const (
	// ActionNone creates and deletes nothing.
	ActionNone Action = iota
	// ActionCreatePod creates the desired pod.
	ActionCreatePod
	// ActionDeletePod deletes the pod, with its grace period.
	ActionDeletePod
	// ActionSleep sets the phase to Sleeping. The pod is deleted only after that
	// status write, so that a restarted operator does not recreate it.
	ActionSleep
)

// SlotOperation is an operation on the limiter of concurrent upgrades.
type SlotOperation int

const (
	// SlotKeep changes nothing.
	SlotKeep SlotOperation = iota
	// SlotWait queues the workspace for a slot.
	SlotWait
	// SlotAcquire takes a slot. If that fails, the Decision is void, and
	// Decide must be called again with UpgradeSlotAvailable set to false.
	SlotAcquire
	// SlotRelease frees the workspace's slot, if it holds one.
	SlotRelease
)
