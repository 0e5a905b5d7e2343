package lifecycle

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/activity"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var now = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

const (
	updateRequest  = "update 2027-01-02T12:00:00Z"
	sleepRequest   = "sleep 2027-01-02T12:00:00Z"
	suspendRequest = "suspend 2027-01-02T12:00:00Z"
)

// newObservation returns a ready, up-to-date and idle pod that was last active ten minutes ago, changed by modifiers.
func newObservation(modifiers ...modifier) Observation {
	o := Observation{
		Now:                  now,
		Pod:                  &Pod{UID: "pod", CreationTime: now.Add(-time.Hour), Ready: true, DaemonRunning: true},
		Reading:              activity.Reading{Time: now},
		UpgradeSlotAvailable: true,
		LastActiveTime:       now.Add(-10 * time.Minute),
		SleepAfter:           time.Hour,
		ActivatorAvailable:   true,
		CommandTimeout:       time.Hour,
		RouteDelay:           5 * time.Second,
	}
	for _, modify := range modifiers {
		modify(&o)
	}
	return o
}

type modifier = func(*Observation)

func removePod(o *Observation)        { o.Pod = nil }
func setSuspended(o *Observation)     { o.Suspended = true }
func setAsleep(o *Observation)        { o.Asleep = true }
func setBlocked(o *Observation)       { o.Blocked = true }
func changeSpec(o *Observation)       { o.Change = ChangeSpec }
func upgradeOperator(o *Observation)  { o.Change = ChangeUpgrade }
func fillSlots(o *Observation)        { o.UpgradeSlotAvailable = false }
func removeActivator(o *Observation)  { o.ActivatorAvailable = false }
func setUnready(o *Observation)       { o.Pod.Ready = false }
func stopDaemon(o *Observation)       { o.Pod.Ready, o.Pod.DaemonRunning = false, false }
func setExited(o *Observation)        { o.Pod.Ready, o.Pod.DaemonRunning, o.Pod.Exited = false, false, true }
func setTerminating(o *Observation)   { o.Pod.Ready, o.Pod.Terminating = false, true }
func startTurn(o *Observation)        { o.Reading.Turns, o.Reading.Busy = 1, true }
func startCommand(o *Observation)     { o.Reading.BackgroundCommands, o.Reading.Busy = 1, true }
func failPoll(o *Observation)         { o.Reading.Err = errors.New("connection refused") }
func setStaleReading(o *Observation)  { o.Reading.Time = now.Add(-time.Minute) }
func divertPod(o *Observation)        { o.Pod.Control.Diverted = true }
func elapseRouteDelay(o *Observation) { o.History.DivertedSince = now.Add(-o.RouteDelay) }
func elapseIdleWait(o *Observation)   { o.History.StopPendingSince = now.Add(-idleWaitTimeout) }

func elapseSleepAfter(o *Observation) {
	o.LastActiveTime, o.Reading.IdleMs = now.Add(-o.SleepAfter), o.SleepAfter.Milliseconds()
}

func requestStop(request string) modifier {
	return func(o *Observation) { o.Pod.Control = Control{Diverted: true, StopRequest: request} }
}

func acknowledgeStop(request string) modifier {
	return func(o *Observation) { o.Reading.Stop = &wire.StopStatus{Request: request, Ready: o.Reading.Turns == 0} }
}

// outcome is the part of a Decision that the table compares.
type outcome struct {
	state   State
	action  Action
	control Control
	slot    SlotOperation
	reason  string
	requeue time.Duration
	poll    time.Duration
}

func TestDecide(t *testing.T) {
	const (
		waitingForTurn     = v1alpha1.ReasonWaitingForTurn
		waitingForCommands = v1alpha1.ReasonWaitingForBackgroundCommands
		stopping           = v1alpha1.ReasonStopping
	)
	diverted := Control{Diverted: true}
	for name, test := range map[string]struct {
		modifiers []modifier
		expected  outcome
	}{
		"no pod":            {[]modifier{removePod}, outcome{state: StateCreating, action: ActionCreatePod}},
		"no pod, blocked":   {[]modifier{removePod, setBlocked}, outcome{state: StateBlocked}},
		"no pod, suspended": {[]modifier{removePod, setSuspended}, outcome{state: StateSuspended, slot: SlotRelease}},
		"no pod, asleep":    {[]modifier{removePod, setAsleep}, outcome{state: StateAsleep, slot: SlotRelease}},

		"a starting pod keeps its upgrade slot": {[]modifier{setUnready}, outcome{state: StateStarting}},
		"a ready pod is requeued for sleep":     {nil, outcome{state: StateServing, slot: SlotRelease, requeue: 50 * time.Minute}},
		"an evicted pod is diverted":            {[]modifier{setTerminating}, outcome{state: StateTerminating, control: diverted}},
		"an evicted pod stays in the Service without an activator": {
			[]modifier{setTerminating, removeActivator}, outcome{state: StateTerminating},
		},
		"a pod that was stopped while idle is not patched again": {
			[]modifier{requestStop(updateRequest), setTerminating, func(o *Observation) { o.History.IdleStoppedPod = o.Pod.UID }},
			outcome{state: StateTerminating, control: Control{true, updateRequest}},
		},
		"an exited pod is deleted": {[]modifier{setExited}, outcome{state: StateExited, action: ActionDeletePod}},
		"a pod that exits immediately is kept for the minimum delay": {
			[]modifier{setExited, func(o *Observation) { o.Pod.CreationTime = now }}, outcome{state: StateExited, requeue: minReplacementDelay},
		},
		"a series of exited pods backs off": {
			[]modifier{setExited, func(o *Observation) { o.Pod.CreationTime, o.History.FailingSince = now, now.Add(-20*time.Second) }},
			outcome{state: StateExited, requeue: 20 * time.Second},
		},

		"an update waits for a turn": {
			[]modifier{changeSpec, startTurn}, outcome{state: StateWaitingForTurn, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an update waits for a fresh reading": {
			[]modifier{changeSpec, setStaleReading}, outcome{state: StateWaitingForTurn, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an update diverts an idle pod": {
			[]modifier{changeSpec}, outcome{state: StateDiverting, control: diverted, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an update diverts a busy pod after idleWaitTimeout": {
			[]modifier{changeSpec, startTurn, elapseIdleWait},
			outcome{state: StateDiverting, control: diverted, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an update waits for the route delay": {
			[]modifier{changeSpec, divertPod},
			outcome{state: StateDiverting, control: diverted, reason: waitingForTurn, requeue: 5 * time.Second, poll: turnPollInterval},
		},
		"an update requests the stop after the route delay": {
			[]modifier{changeSpec, divertPod, elapseRouteDelay},
			outcome{state: StateStopRequested, control: Control{true, updateRequest}, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an update without an activator skips the diversion": {
			[]modifier{changeSpec, removeActivator},
			outcome{state: StateStopRequested, control: Control{false, updateRequest}, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an update ignores the acknowledgement of another request": {
			[]modifier{changeSpec, requestStop(updateRequest), acknowledgeStop("update earlier")},
			outcome{state: StateStopRequested, control: Control{true, updateRequest}, reason: waitingForTurn, poll: handshakePollInterval},
		},
		"an update waits for a turn that raced with the request": {
			[]modifier{changeSpec, startTurn, requestStop(updateRequest), acknowledgeStop(updateRequest)},
			outcome{state: StateStopRequested, control: Control{true, updateRequest}, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an update deletes the pod after the acknowledgement": {
			[]modifier{changeSpec, requestStop(updateRequest), acknowledgeStop(updateRequest)},
			outcome{state: StateStopping, action: ActionDeletePod, control: Control{true, updateRequest}, reason: stopping, poll: handshakePollInterval},
		},
		"an update deletes a pod without a daemon": {
			[]modifier{changeSpec, stopDaemon}, outcome{state: StateStopping, action: ActionDeletePod, reason: stopping},
		},
		"an update deletes an unready pod whose daemon is unreachable": {
			[]modifier{changeSpec, setUnready, failPoll}, outcome{state: StateStopping, action: ActionDeletePod, reason: stopping, poll: turnPollInterval},
		},
		"an update keeps a ready pod whose daemon is unreachable": {
			[]modifier{changeSpec, failPoll}, outcome{state: StateDaemonUnreachable, reason: v1alpha1.ReasonDaemonUnreachable, poll: turnPollInterval},
		},
		"a suspension replaces the request of an update": {
			[]modifier{setSuspended, requestStop(updateRequest), acknowledgeStop(updateRequest)},
			outcome{state: StateStopRequested, control: Control{true, suspendRequest}, reason: waitingForTurn, poll: turnPollInterval},
		},

		"a canceled stop withdraws the request first": {
			[]modifier{requestStop(updateRequest)}, outcome{state: StateResuming, control: diverted, slot: SlotRelease, requeue: 50 * time.Minute},
		},
		"a canceled stop stays diverted until the daemon admits prompts": {
			[]modifier{divertPod, acknowledgeStop(updateRequest)},
			outcome{state: StateResuming, control: diverted, slot: SlotRelease, requeue: 50 * time.Minute, poll: handshakePollInterval},
		},
		"a canceled stop returns the pod to the Service": {
			[]modifier{divertPod}, outcome{state: StateResuming, slot: SlotRelease, requeue: 50 * time.Minute, poll: handshakePollInterval},
		},

		"an upgrade acquires a slot for an idle pod": {
			[]modifier{upgradeOperator}, outcome{state: StateDiverting, control: diverted, slot: SlotAcquire, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an upgrade never diverts a busy pod": {
			[]modifier{upgradeOperator, startTurn, elapseIdleWait}, outcome{state: StateWaitingForTurn, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an upgrade waits for a slot": {
			[]modifier{upgradeOperator, fillSlots},
			outcome{state: StateUpgradeQueued, slot: SlotWait, reason: v1alpha1.ReasonUpgradeQueued, requeue: upgradeQueueRecheckInterval},
		},
		"a queued upgrade does not prevent sleep": {
			[]modifier{upgradeOperator, fillSlots, elapseSleepAfter, requestStop(sleepRequest), acknowledgeStop(sleepRequest)},
			outcome{
				state: StateStopping, action: ActionSleep, control: Control{true, sleepRequest}, slot: SlotWait,
				reason: v1alpha1.ReasonUpgradeQueued, requeue: upgradeQueueRecheckInterval, poll: handshakePollInterval,
			},
		},
		"an upgrade waits for background commands without a slot": {
			[]modifier{upgradeOperator, startCommand, fillSlots},
			outcome{state: StateWaitingForCommands, slot: SlotRelease, reason: waitingForCommands, requeue: time.Hour, poll: commandPollInterval},
		},
		"an upgrade is withdrawn for a command that raced with it": {
			[]modifier{upgradeOperator, startCommand, requestStop(updateRequest), acknowledgeStop(updateRequest)},
			outcome{state: StateWaitingForCommands, control: diverted, slot: SlotRelease, reason: waitingForCommands, requeue: time.Hour, poll: commandPollInterval},
		},
		"an upgrade does not start the command timeout during a turn": {
			[]modifier{upgradeOperator, startCommand, startTurn}, outcome{state: StateWaitingForTurn, reason: waitingForTurn, poll: turnPollInterval},
		},
		"an upgrade proceeds after the command timeout": {
			[]modifier{upgradeOperator, startCommand, func(o *Observation) { o.History.CommandWaitSince = now.Add(-o.CommandTimeout) }},
			outcome{state: StateDiverting, control: diverted, slot: SlotAcquire, reason: waitingForTurn, poll: turnPollInterval},
		},
		"a change of the spec does not wait for background commands": {
			[]modifier{changeSpec, startCommand}, outcome{state: StateDiverting, control: diverted, reason: waitingForTurn, poll: turnPollInterval},
		},
		"a change of the spec needs no slot": {
			[]modifier{changeSpec, fillSlots}, outcome{state: StateDiverting, control: diverted, reason: waitingForTurn, poll: turnPollInterval},
		},

		"sleep diverts an idle pod": {
			[]modifier{elapseSleepAfter}, outcome{state: StateDiverting, control: diverted, slot: SlotRelease, poll: turnPollInterval},
		},
		"sleep waits for a fresh reading": {
			[]modifier{elapseSleepAfter, setStaleReading}, outcome{state: StateServing, slot: SlotRelease, poll: turnPollInterval},
		},
		"sleep polls a busy pod after another sleepAfter": {
			[]modifier{elapseSleepAfter, startTurn}, outcome{state: StateServing, slot: SlotRelease, poll: time.Hour},
		},
		"sleep is canceled by activity during the handshake": {
			[]modifier{elapseSleepAfter, requestStop(sleepRequest), acknowledgeStop(sleepRequest), func(o *Observation) { o.Reading.IdleMs = 0 }},
			outcome{state: StateResuming, control: diverted, slot: SlotRelease, poll: time.Hour},
		},
		"sleep writes the status before it deletes the pod": {
			[]modifier{elapseSleepAfter, requestStop(sleepRequest), acknowledgeStop(sleepRequest)},
			outcome{state: StateStopping, action: ActionSleep, control: Control{true, sleepRequest}, slot: SlotRelease, poll: handshakePollInterval},
		},
		"sleep deletes the pod after the status write": {[]modifier{setAsleep}, outcome{state: StateStopping, action: ActionDeletePod}},
		"no sleep while blocked":                       {[]modifier{elapseSleepAfter, setBlocked}, outcome{state: StateServing, slot: SlotRelease}},
		"no sleep without an activator":                {[]modifier{elapseSleepAfter, removeActivator}, outcome{state: StateServing, slot: SlotRelease}},
		"no sleep while the daemon is unreachable": {
			[]modifier{elapseSleepAfter, failPoll}, outcome{state: StateServing, slot: SlotRelease, poll: unreachablePollInterval},
		},
		"no sleep with sleepAfter 0": {
			[]modifier{elapseSleepAfter, func(o *Observation) { o.SleepAfter = 0 }}, outcome{state: StateServing, slot: SlotRelease},
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := Decide(newObservation(test.modifiers...))
			actual := outcome{state: d.State, action: d.Action, control: d.Control, slot: d.UpgradeSlot, requeue: d.RequeueAfter, poll: d.PollInterval}
			if d.Condition != nil {
				actual.reason = d.Condition.Reason
			}
			testutil.ExpectEqual(t, "decision", actual, test.expected)
		})
	}
}

func TestReadyPodIsStoppedOnlyAfterItsDaemonAcknowledges(t *testing.T) {
	modifiers := []modifier{
		setSuspended, setBlocked, changeSpec, upgradeOperator, fillSlots, removeActivator, startTurn, startCommand, failPoll, setStaleReading,
		divertPod, elapseRouteDelay, elapseIdleWait, elapseSleepAfter,
		requestStop(updateRequest), requestStop(sleepRequest), requestStop(suspendRequest),
		acknowledgeStop(updateRequest), acknowledgeStop(sleepRequest), acknowledgeStop(suspendRequest),
	}
	random, stopCount := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		o := newObservation()
		for _, modify := range modifiers {
			if random.IntN(3) == 0 {
				modify(&o)
			}
		}
		if Decide(o).Action == ActionNone {
			continue
		}
		stopCount++
		if stop := o.Reading.Stop; o.Reading.Turns > 0 || stop == nil || !stop.Ready || stop.Request != o.Pod.Control.StopRequest {
			t.Fatalf("stopped pod %+v on observation %+v", *o.Pod, o)
		}
	}
	if stopCount == 0 {
		t.Fatal("no generated observation led to a stop")
	}
}
