package workspace

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/activity"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
)

// statusReporter computes the workspace's status, writes it, and reports its transitions.
type statusReporter struct {
	apiReader client.Reader
	events    eventReporter
	poller    *activity.Poller

	volumeBindTimeout, wakeTimeout time.Duration
}

// statusState is what statusReporter keeps between reconciliations.
type statusState struct {
	failureTimer, wakingTimer conditionTimer
	// wakeStartTime is set from a wake request until the wake's duration is measured.
	wakeStartTime   time.Time
	inhibitorTimers inhibitorTimers

	podRedactor, setupRedactor messageRedactor
}

// updateConditions sets the phase and the conditions in s.workspace.
func (r *statusReporter) updateConditions(ctx context.Context, s *scope, state *statusState, o observations) {
	status := &s.workspace.Status
	podFailure := r.findPodFailure(ctx, s, state, o)
	phase, phaseCause := computePhase(o, status.Phase, podFailure)
	for _, cause := range []*condition.Cause{podFailure, r.checkWakeTimeout(s, state, o.pod, phase)} {
		if cause != nil {
			o.causes = append(o.causes, cause)
		}
	}
	if phase == v1alpha1.PhaseRunning && status.Phase != phase {
		status.LastActiveTime = new(metav1.NewTime(s.now))
	}
	status.Phase, status.ObservedGeneration = phase, s.workspace.Generation
	status.GrantsSupported = o.pod == nil || podstate.SupportsGrants(o.pod)
	conditions := condition.Setter{Conditions: &status.Conditions, Generation: s.workspace.Generation}
	conditions.UpdateGenerations()
	setSummaryConditions(conditions, o, phase, phaseCause)
	setHealthConditions(s, conditions, o)
	setKeptAwakeCondition(s, conditions, &state.inhibitorTimers, o.observation)
	if !s.desired.IsTemplateMissing() {
		status.Template = s.desired.GetTemplateValues()
		r.setSetupCondition(ctx, s, state, conditions, o)
		conditions.SetOrRemove(v1alpha1.ConditionGitCredentialWithheld, describeWithheldCredential(s.desired))
	}

	// Poll unwatched causes with exponential backoff: each delay equals the duration of the failure so far.
	needsPolling := slices.ContainsFunc(o.causes, func(cause *condition.Cause) bool { return cause.NeedsPolling })
	if duration := state.failureTimer.recordSample(needsPolling, s.now); needsPolling {
		s.requeueAfter(min(max(duration, time.Second), maxRetryDelay))
	}
}

func (r *statusReporter) setSetupCondition(ctx context.Context, s *scope, state *statusState, conditions condition.Setter, o observations) {
	if !hasSetupCommands(s.desired) {
		conditions.SetOrRemove(v1alpha1.ConditionSetupComplete, nil)
		return
	}
	cause := computeSetupCause(&s.workspace.Status, o.observation)
	if cause == nil {
		return
	}
	if cause.Reason == v1alpha1.ReasonSetupFailed {
		cause.Message = state.setupRedactor.redactMessage(ctx, r.apiReader, s, cause.Message)
	}
	conditions.Set(v1alpha1.ConditionSetupComplete, cause.Reason == v1alpha1.ReasonSetupSucceeded, cause)
}

// findPodFailure returns why the pod is not ready, or nil. The failures of an outdated pod do not apply to the current spec.
func (r *statusReporter) findPodFailure(ctx context.Context, s *scope, state *statusState, o observations) *condition.Cause {
	if o.pod == nil || o.isAsleep() || o.isOutdated() || podstate.IsReady(o.pod) || podstate.IsTerminating(o.pod) {
		return nil
	}
	result := diagnosePod(o, r.volumeBindTimeout)
	s.requeueAfter(result.requeueAfter)
	if result.pollInterval > 0 {
		r.poller.SchedulePoll(newPollTarget(s.key, o.pod), result.pollInterval)
	}
	if result.cause != nil {
		result.cause.Message = state.podRedactor.redactMessage(ctx, r.apiReader, s, result.cause.Message)
	}
	return result.cause
}

// checkWakeTimeout returns a cause once a wake has taken longer than wakeTimeout. The wake itself continues.
func (r *statusReporter) checkWakeTimeout(s *scope, state *statusState, pod *corev1.Pod, phase v1alpha1.Phase) *condition.Cause {
	waking := phase == v1alpha1.PhaseWaking
	remaining := r.wakeTimeout - state.wakingTimer.recordSample(waking, s.now)
	if !waking {
		return nil
	}
	// An earlier leader may have reported the timeout already.
	if remaining > 0 && getConditionReason(&s.workspace.Status, v1alpha1.ConditionReady) != v1alpha1.ReasonWakeTimedOut {
		s.requeueAfter(remaining)
		return nil
	}
	detail := "its pod is not ready"
	if podstate.IsTerminating(pod) {
		detail = "its previous pod is still terminating"
	}
	return condition.New(v1alpha1.ReasonWakeTimedOut, "The workspace has been waking for more than %s, and %s. See `kubectl describe pod %s`.",
		r.wakeTimeout, detail, s.key.Name)
}

// patchStatus writes the status if it differs from previous. It is the only write of a reconciliation to its workspace.
func (r *statusReporter) patchStatus(ctx context.Context, s *scope, state *statusState, previous *v1alpha1.QwenWorkspaceStatus, causes []*condition.Cause) error {
	if equality.Semantic.DeepEqual(previous, &s.workspace.Status) {
		return nil
	}
	// Omit the spec, so that only the status is encoded to compute the patch.
	identity := metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name, UID: s.workspace.UID}
	original := &v1alpha1.QwenWorkspace{ObjectMeta: identity, Status: *previous}
	modified := &v1alpha1.QwenWorkspace{ObjectMeta: identity, Status: *s.workspace.Status.DeepCopy()}
	if err := s.children.PatchStatus(ctx, original, modified); err != nil {
		return client.IgnoreNotFound(err)
	}
	recordWakeMetrics(s, state, previous.Phase)
	r.events.reportTransitions(ctx, s.workspace, previous, condition.SelectPrimary(causes))
	return nil
}

func recordWakeMetrics(s *scope, state *statusState, previous v1alpha1.Phase) {
	phase := s.workspace.Status.Phase
	if previous == v1alpha1.PhaseSleeping && phase != previous && !s.workspace.Spec.Suspended {
		wakes.Inc()
		state.wakeStartTime = s.now
	}
	if phase != v1alpha1.PhaseWaking && !state.wakeStartTime.IsZero() {
		if phase == v1alpha1.PhaseRunning {
			wakeDuration.Observe(time.Since(state.wakeStartTime).Seconds())
		}
		state.wakeStartTime = time.Time{}
	}
}

// getConditionReason returns "" if status has no condition of conditionType.
func getConditionReason(status *v1alpha1.QwenWorkspaceStatus, conditionType string) string {
	if found := meta.FindStatusCondition(status.Conditions, conditionType); found != nil {
		return found.Reason
	}
	return ""
}
