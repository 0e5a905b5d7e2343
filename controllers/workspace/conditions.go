package workspace

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
)

// observations are the results of the steps, from which the status is computed.
type observations struct {
	*podResult
	claim   *corev1.PersistentVolumeClaim
	causes  []*condition.Cause
	blocked bool
	// missingCertificate is separate from causes, where it would hide the pod's
	// state. It affects only Ready: an issuer may need the Ingress to create the Secret.
	missingCertificate *condition.Cause
}

// computePhase returns the phase, and the cause that Ready reports if nothing has
// failed. podFailure is the diagnosis of a pod that is not ready, and may be nil.
func computePhase(o observations, previous v1alpha1.Phase, podFailure *condition.Cause) (v1alpha1.Phase, *condition.Cause) {
	terminating, primary := podstate.IsTerminating(o.pod), condition.SelectPrimary(o.causes)
	switch {
	case o.isAsleep():
		return v1alpha1.PhaseSleeping, condition.New(v1alpha1.ReasonSleeping, "The workspace is asleep. A request wakes it.")
	case o.observation.Suspended && (o.pod == nil || terminating):
		return v1alpha1.PhaseSuspended, condition.New(v1alpha1.ReasonSuspended, "The workspace is suspended.")
	case podstate.IsReady(o.pod):
		return v1alpha1.PhaseRunning, condition.New(v1alpha1.ReasonRunning, "The agent is ready.")
	case podFailure != nil && podFailure.Stalled, o.pod == nil && o.blocked && primary != nil && primary.Stalled:
		return v1alpha1.PhaseFailed, nil
	case previous == v1alpha1.PhaseWaking:
		return v1alpha1.PhaseWaking, condition.New(v1alpha1.ReasonWaking, "The workspace is waking. Requests are held until it is ready.")
	case terminating:
		return v1alpha1.PhaseStarting, condition.New(v1alpha1.ReasonPodTerminating, "The pod is terminating after any running turn, and will be replaced.")
	}
	return v1alpha1.PhaseStarting, condition.New(v1alpha1.ReasonStarting, "The pod is starting.")
}

// setSummaryConditions sets Ready, UpToDate, Stalled and Reconciling. phaseCause is the second result of computePhase.
func setSummaryConditions(conditions condition.Setter, o observations, phase v1alpha1.Phase, phaseCause *condition.Cause) {
	primary, pendingStop := condition.SelectPrimary(o.causes), o.decision.Condition
	notReady := primary
	if phase.IsAvailable() {
		notReady = cmp.Or(primary, o.missingCertificate)
	}
	conditions.Set(v1alpha1.ConditionReady, phase.IsAvailable() && notReady == nil, cmp.Or(notReady, phaseCause))

	switch {
	case o.isOutdated() && pendingStop != nil:
		conditions.Set(v1alpha1.ConditionUpToDate, false, pendingStop)
	case o.blocked && primary != nil:
		conditions.Set(v1alpha1.ConditionUpToDate, false, primary)
	default:
		conditions.Set(v1alpha1.ConditionUpToDate, true, condition.New(v1alpha1.ReasonUpToDate, "No change is waiting for a new pod."))
	}

	var stalled, reconciling *condition.Cause
	switch {
	case primary != nil && primary.Stalled:
		stalled = primary
	case phase == v1alpha1.PhaseStarting:
		reconciling = cmp.Or(primary, phaseCause)
	default:
		reconciling = cmp.Or(primary, pendingStop, notReady)
	}
	conditions.SetOrRemove(v1alpha1.ConditionStalled, stalled)
	conditions.SetOrRemove(v1alpha1.ConditionReconciling, reconciling)
}
