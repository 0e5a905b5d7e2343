package lifecycle

import (
	"cmp"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

const (
	// Intervals between readings: during a turn, during the handshake, while background commands run, and after a failed poll.
	turnPollInterval        = time.Second
	handshakePollInterval   = 250 * time.Millisecond
	commandPollInterval     = 30 * time.Second
	unreachablePollInterval = 30 * time.Second
	// readingTolerance is how much older than its poll interval a reading may be and still count as fresh.
	readingTolerance = 3 * time.Second

	// idleWaitTimeout is how long an update or suspension waits for a reading with no turn
	// before it starts the handshake anyway. Traffic depends on the operator from then on.
	idleWaitTimeout = 10 * time.Minute
	// upgradeQueueRecheckInterval lets a queued workspace take a slot that has expired.
	upgradeQueueRecheckInterval = 5 * time.Minute

	// Bounds of the backoff between the replacements of pods that exit, as when their node rejects them.
	minReplacementDelay = 5 * time.Second
	maxReplacementDelay = time.Minute
)

// Decide returns the next step in the lifecycle of the observed pod.
func Decide(o Observation) Decision {
	if o.Pod == nil {
		return decideWithoutPod(o)
	}
	d := Decision{Control: o.Pod.Control, History: o.History}
	switch {
	case o.Pod.Terminating:
		return decideTerminating(o, d)
	case o.Asleep:
		d.State, d.Action, d.History.IdleStoppedPod = StateStopping, ActionDeletePod, o.Pod.UID
		return d
	case o.Pod.Exited:
		return decideExited(o, d)
	case o.Suspended:
		return decideStop(o, d, v1alpha1.StopForSuspend)
	case o.Change != ChangeNone:
		return decideStop(o, d, v1alpha1.StopForUpdate)
	}
	d.History.StopPendingSince, d.History.CommandWaitSince = time.Time{}, time.Time{}
	if o.Pod.Ready {
		d.UpgradeSlot, d.History.FailingSince = SlotRelease, time.Time{}
	}
	return decideSleep(o, d)
}

func decideWithoutPod(o Observation) Decision {
	d := Decision{History: History{FailingSince: o.History.FailingSince}}
	switch {
	case o.Suspended:
		d.State, d.UpgradeSlot = StateSuspended, SlotRelease
	case o.Asleep:
		d.State, d.UpgradeSlot = StateAsleep, SlotRelease
	case o.Blocked:
		d.State = StateBlocked
	default:
		d.State, d.Action = StateCreating, ActionCreatePod
	}
	return d
}

// decideTerminating diverts a pod that was evicted or deleted by a user, and may
// be finishing a turn. The activator forwards votes to that pod and holds new
// prompts, which some proxies would keep sending to a terminating pod.
func decideTerminating(o Observation, d Decision) Decision {
	d.State = StateTerminating
	if o.History.IdleStoppedPod != o.Pod.UID && !o.Asleep {
		d.Control = Control{Diverted: !o.LastActiveTime.IsZero() && o.ActivatorAvailable}
	}
	return d
}

// decideExited deletes a pod in a terminal phase, with exponential backoff from its creation time.
func decideExited(o Observation, d Decision) Decision {
	d.State, d.History.FailingSince = StateExited, cmp.Or(o.History.FailingSince, o.Now)
	delay := min(max(o.Pod.CreationTime.Sub(d.History.FailingSince), minReplacementDelay), maxReplacementDelay)
	if remaining := o.Pod.CreationTime.Add(delay).Sub(o.Now); remaining > 0 {
		d.RequeueAfter = remaining
	} else {
		d.Action = ActionDeletePod
	}
	return d
}

// decideStop deletes the pod for purpose, an update or a suspension, once no turn is running.
func decideStop(o Observation, d Decision, purpose string) Decision {
	if !o.Pod.DaemonRunning {
		return completeStop(o, d, purpose)
	}
	isUpgrade := purpose == v1alpha1.StopForUpdate && o.Change == ChangeUpgrade
	// During a turn, the count includes foreground commands, which must not start the timeout.
	if isUpgrade && o.Reading.BackgroundCommands > 0 && (o.Reading.Turns == 0 || !o.History.CommandWaitSince.IsZero()) {
		d.History.CommandWaitSince = cmp.Or(o.History.CommandWaitSince, o.Now)
		if deadline := d.History.CommandWaitSince.Add(o.CommandTimeout); o.Now.Before(deadline) {
			return waitForCommands(o, d, deadline)
		}
	}
	needsSlot := isUpgrade && o.Pod.Ready
	if needsSlot && !o.UpgradeSlotAvailable {
		return waitForUpgradeSlot(o, d)
	}

	d.History.StopPendingSince = cmp.Or(o.History.StopPendingSince, o.Now)
	d.PollInterval = turnPollInterval
	if o.Reading.Err != nil {
		if !o.Pod.Ready {
			return completeStop(o, d, purpose) // The daemon is unhealthy, and SIGTERM still lets a turn finish.
		}
		d = cancelStop(o, d)
		d.State, d.Condition = StateDaemonUnreachable, condition.New(v1alpha1.ReasonDaemonUnreachable,
			"The pod is kept, because the operator cannot query its daemon for running turns. Allow the operator to reach port %d, or delete the pod.",
			v1alpha1.AdminPort)
		return d
	}

	d.State, d.Condition = StateWaitingForTurn, condition.New(v1alpha1.ReasonWaitingForTurn, "The pod is stopped as soon as no turn is running.")
	handshakeStarted := o.Pod.Control != Control{}
	isIdle := o.isReadingFresh(turnPollInterval) && o.Reading.Turns == 0 && !o.Reading.Time.Before(d.History.StopPendingSince)
	timedOut := !isUpgrade && o.Now.Sub(d.History.StopPendingSince) >= idleWaitTimeout
	if !handshakeStarted && !isIdle && !timedOut {
		return d
	}
	if needsSlot {
		d.UpgradeSlot = SlotAcquire
	}
	if d = advanceHandshake(o, d, purpose); d.State == StateStopping {
		return completeStop(o, d, purpose)
	}
	return d
}

func completeStop(o Observation, d Decision, purpose string) Decision {
	d.State, d.Action, d.StopPurpose = StateStopping, ActionDeletePod, purpose
	d.Condition, d.History.IdleStoppedPod = condition.New(v1alpha1.ReasonStopping, "The pod is stopping."), o.Pod.UID
	return d
}

// waitForCommands keeps the pod in the Service until deadline, and leaves its upgrade slot to other workspaces.
func waitForCommands(o Observation, d Decision, deadline time.Time) Decision {
	d.PollInterval = commandPollInterval
	d = cancelStop(o, d)
	d.State, d.UpgradeSlot, d.RequeueAfter = StateWaitingForCommands, SlotRelease, deadline.Sub(o.Now)
	d.Condition = condition.New(v1alpha1.ReasonWaitingForBackgroundCommands, "The operator, its defaults or the template changed. The operator replaces the pod "+
		"when the agent's background commands have exited, and terminates those that are still running after %s.", deadline.UTC().Format(time.RFC3339))
	return d
}

// waitForUpgradeSlot still lets the workspace sleep: the queue can take hours, and a wake starts an upgraded pod.
func waitForUpgradeSlot(o Observation, d Decision) Decision {
	d = decideSleep(o, d)
	if d.State == StateServing {
		d.State = StateUpgradeQueued
	}
	d.UpgradeSlot, d.RequeueAfter = SlotWait, selectShorterDelay(d.RequeueAfter, upgradeQueueRecheckInterval)
	d.Condition = condition.New(v1alpha1.ReasonUpgradeQueued, "The operator, its defaults or the template changed, and other workspaces' pods are replaced first.")
	return d
}

// decideSleep stops a pod that has been idle for SleepAfter, and otherwise
// keeps it in the Service. A workspace whose activity is unknown stays awake.
func decideSleep(o Observation, d Decision) Decision {
	d.State = StateStarting
	if o.Pod.Ready {
		d.State = StateServing
	}
	if o.SleepAfter == 0 || o.LastActiveTime.IsZero() || o.Blocked || !o.Pod.Ready || !o.Pod.DaemonRunning {
		return cancelStop(o, d)
	}
	if remaining := o.LastActiveTime.Add(o.SleepAfter).Sub(o.Now); remaining > 0 {
		d.RequeueAfter = remaining
		return cancelStop(o, d)
	}
	switch idle := o.Reading.IdleDuration(); {
	case !o.ActivatorAvailable:
		return cancelStop(o, d)
	case o.Reading.Err != nil:
		d.PollInterval = min(o.SleepAfter, unreachablePollInterval)
		return cancelStop(o, d)
	case !o.Reading.Time.IsZero() && idle < o.SleepAfter:
		// Sleep cannot be due any sooner, so this polls a workspace in use about once per SleepAfter.
		d.PollInterval = max(o.SleepAfter-idle, handshakePollInterval)
		return cancelStop(o, d)
	}
	d.PollInterval = turnPollInterval
	if !o.isReadingFresh(turnPollInterval) {
		return d
	}
	// The reading that completes the handshake also shows that there was no activity before it.
	if d = advanceHandshake(o, d, v1alpha1.StopForSleep); d.State == StateStopping {
		d.Action, d.StopPurpose = ActionSleep, v1alpha1.StopForSleep
	}
	return d
}

// advanceHandshake takes the next step of the stop handshake. The state of the
// result is StateStopping once the daemon has acknowledged the stop request.
func advanceHandshake(o Observation, d Decision, purpose string) Decision {
	if d.Control.StopRequest == "" && o.Pod.Ready && o.ActivatorAvailable {
		d.State = StateDiverting
		if !d.Control.Diverted {
			d.Control.Diverted, d.History.DivertedSince = true, time.Time{}
			return d
		}
		d.History.DivertedSince = cmp.Or(o.History.DivertedSince, o.Now)
		if remaining := d.History.DivertedSince.Add(o.RouteDelay).Sub(o.Now); remaining > 0 {
			d.RequeueAfter = remaining
			return d
		}
	}
	d.State = StateStopRequested
	if !d.Control.hasStopPurpose(purpose) {
		// The timestamp distinguishes this request from an earlier one that was withdrawn.
		d.Control.StopRequest = purpose + " " + o.Now.UTC().Format(time.RFC3339Nano)
		return d
	}
	if o.Reading.Turns == 0 {
		d.PollInterval = handshakePollInterval
	}
	// The age of the reading is irrelevant: an acknowledgement holds until the request is withdrawn.
	if stop := o.Reading.Stop; stop != nil && stop.Ready && stop.Request == d.Control.StopRequest {
		d.State = StateStopping
	}
	return d
}

// cancelStop reverses the handshake, if it has started. The pod rejoins the
// Service only after its daemon admits prompts again.
func cancelStop(o Observation, d Decision) Decision {
	switch {
	case d.Control.StopRequest != "":
		d.State, d.Control.StopRequest = StateResuming, ""
	case d.Control.Diverted && !o.Pod.DaemonRunning:
		d.Control.Diverted = false
	case d.Control.Diverted:
		d.State, d.PollInterval = StateResuming, selectShorterDelay(d.PollInterval, handshakePollInterval)
		d.Control.Diverted = !o.isReadingFresh(handshakePollInterval) || o.Reading.Stop != nil
	}
	return d
}

func (o Observation) isReadingFresh(pollInterval time.Duration) bool {
	return o.Now.Sub(o.Reading.Time) < pollInterval+readingTolerance
}

// selectShorterDelay returns the shorter of two delays, of which current may be unset (0).
func selectShorterDelay(current, delay time.Duration) time.Duration {
	return min(cmp.Or(current, delay), delay)
}
