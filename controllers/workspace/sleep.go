package workspace

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace/lifecycle"
)

// getSleepAfter returns the effective spec.sleepAfter, which is 0 for a workspace that never sleeps.
func getSleepAfter(desired *resources.Workspace, bypassesActivator bool) time.Duration {
	switch {
	case desired.Spec.SleepAfter != nil:
		return desired.Spec.SleepAfter.Duration
	case bypassesActivator:
		return 0
	}
	return resources.DefaultSleepAfter
}

// processWake records a new value of the wake annotation as activity, which also
// cancels a sleep in progress. It moves a sleeping workspace that has to run to phase Waking.
func processWake(s *scope, sleepAfter time.Duration) {
	status := &s.workspace.Status
	wake := s.workspace.Annotations[v1alpha1.AnnotationWake]
	requested := wake != "" && wake != status.ObservedWake
	status.ObservedWake = wake
	if requested && status.LastActiveTime != nil {
		status.LastActiveTime = new(metav1.NewTime(s.now))
	}
	if status.Phase == v1alpha1.PhaseSleeping && !s.workspace.Spec.Suspended && (requested || sleepAfter == 0) {
		status.Phase = v1alpha1.PhaseWaking
	}
}

// maxKeptAwakeDelay bounds how long an activity lasts before the condition KeptAwake
// reports it. Reporting every turn would cost two status writes for each.
const maxKeptAwakeDelay = 5 * time.Minute

// sleepInhibitor is a state that prevents a running workspace from sleeping.
type sleepInhibitor struct {
	reason, message string
	isActive        func(lifecycle.Observation) bool
}

// sleepInhibitors are in order of precedence.
var sleepInhibitors = [...]sleepInhibitor{
	{
		v1alpha1.ReasonReplacementBlocked, "No new pod could start after a sleep. The condition Ready has the cause.",
		func(o lifecycle.Observation) bool { return o.Blocked },
	}, {
		v1alpha1.ReasonActivatorUnavailable, "No replica of the operator's activator is ready, so no request could wake the workspace.",
		func(o lifecycle.Observation) bool { return isSleepDue(o) && !o.ActivatorAvailable },
	}, {
		v1alpha1.ReasonDaemonUnreachable, fmt.Sprintf("The operator cannot reach port %d of the pod to read its activity.", v1alpha1.AdminPort),
		func(o lifecycle.Observation) bool { return isSleepDue(o) && o.Reading.Err != nil },
	}, {
		v1alpha1.ReasonBackgroundCommands, "A background command of the agent, such as a development server, is running.",
		func(o lifecycle.Observation) bool { return o.Reading.BackgroundCommands > 0 },
	}, {
		v1alpha1.ReasonTurnRunning, "A turn is running or is waiting for a permission.",
		func(o lifecycle.Observation) bool { return o.Reading.Turns > 0 || o.Reading.PendingPermissions > 0 },
	}, {
		v1alpha1.ReasonOpenRequests, "A client has an open request or event stream.",
		func(o lifecycle.Observation) bool { return o.Reading.OpenRequests > 0 },
	},
}

// inhibitorTimers has a timer for each of sleepInhibitors.
type inhibitorTimers [len(sleepInhibitors)]conditionTimer

func isSleepDue(o lifecycle.Observation) bool {
	return !o.LastActiveTime.IsZero() && o.Now.Sub(o.LastActiveTime) >= o.SleepAfter
}

// setKeptAwakeCondition reports the first inhibitor that has been active for sleepAfter or maxKeptAwakeDelay.
func setKeptAwakeCondition(s *scope, conditions condition.Setter, timers *inhibitorTimers, o lifecycle.Observation) {
	running := s.workspace.Status.Phase == v1alpha1.PhaseRunning
	if running && o.SleepAfter > 0 && o.Reading.Time.IsZero() {
		return // The first reading after an operator restart is pending.
	}
	var cause *condition.Cause
	if running && o.SleepAfter == 0 && s.desired.Spec.SleepAfter == nil {
		cause = condition.New(v1alpha1.ReasonActivatorUnreachable, "The workspace's load balancer is not known to reach the activator, "+
			"so a request might not wake the workspace. Set sleepAfter to enable sleep anyway.")
	}
	reportedReason := getConditionReason(&s.workspace.Status, v1alpha1.ConditionKeptAwake)
	for index, inhibitor := range sleepInhibitors {
		active := running && o.SleepAfter > 0 && inhibitor.isActive(o)
		remaining := min(o.SleepAfter, maxKeptAwakeDelay) - timers[index].recordSample(active, s.now)
		switch {
		case !active || cause != nil:
		case remaining <= 0 || inhibitor.reason == reportedReason:
			cause = condition.New(inhibitor.reason, "%s", inhibitor.message)
		default:
			s.requeueAfter(remaining)
		}
	}
	conditions.SetOrRemove(v1alpha1.ConditionKeptAwake, cause)
}
