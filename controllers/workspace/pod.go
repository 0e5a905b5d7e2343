package workspace

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/activity"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace/lifecycle"
	"qwenworkspace.dev/qwen-workspaces/internal/repository"
)

// setupMonitorInterval replaces a longer monitor interval until the setup commands have finished.
const setupMonitorInterval = time.Second

// podManager observes the workspace's pod, and executes the decision of package lifecycle.
type podManager struct {
	cluster    client.Client
	recorder   events.EventRecorder
	references *referenceResolver
	poller     *activity.Poller
	upgrades   *upgradeLimiter
	eviction   evictionPolicy

	routeDelay, monitorInterval, commandTimeout time.Duration
}

// podState is what podManager keeps between reconciliations.
type podState struct {
	history lifecycle.History
	// validatedRevision is the last pod revision that the API server accepted in a dry run.
	validatedRevision string
}

// podDependencies are the results of earlier steps that the pod depends on.
type podDependencies struct {
	token     tokenState
	checksums podChecksums
	// claim may be nil only if blocked is true.
	claim   *corev1.PersistentVolumeClaim
	blocked bool

	activatorReady, bypassesActivator bool
	// isExpired stops the pod as a suspension does.
	isExpired bool
}

// podResult is the result of ensurePod.
type podResult struct {
	// pod is nil if the workspace has no pod.
	pod         *corev1.Pod
	observation lifecycle.Observation
	decision    lifecycle.Decision
}

func (r *podResult) isAsleep() bool {
	return r.observation.Asleep || r.decision.Action == lifecycle.ActionSleep
}

func (r *podResult) isOutdated() bool { return r.observation.Change != lifecycle.ChangeNone }

// isServing reports whether the Service is to send requests to the pod.
func (r *podResult) isServing() bool {
	return podstate.IsReady(r.pod) && !r.decision.Control.Diverted && !r.isAsleep()
}

// ensurePod creates, keeps or stops the pod. The returned cause reports why no new pod can start.
func (m *podManager) ensurePod(ctx context.Context, s *scope, state *podState, deps podDependencies) (*podResult, *condition.Cause, error) {
	result := &podResult{observation: m.observeWorkspace(s, state, deps)}
	pod, err := s.children.Get[corev1.Pod](ctx, s.key.Name)
	if pod != nil {
		err = s.children.CheckOwner(pod)
	}
	if err != nil {
		return result, nil, err
	}
	if pod == nil {
		m.poller.RemoveWorkspace(s.key)
		releaseUnusedClaim(s)
		m.makeDecision(ctx, s, state, result)
		if result.decision.Action != lifecycle.ActionCreatePod {
			return result, nil, nil
		}
		pod, cause, err := m.createPod(ctx, s, deps, result.observation.SleepAfter > 0)
		result.pod = pod
		return result, cause, err
	}

	recordCheckout(s, pod, deps.claim)
	o := &result.observation
	result.pod, o.Pod, o.Reading = pod, observePod(pod), m.poller.GetReading(newPollTarget(s.key, pod))
	var cause *condition.Cause
	switch {
	case o.Asleep || o.Pod.Terminating || o.Pod.Exited:
	case isReleasingClaim(s, pod, deps.claim):
		o.Change = lifecycle.ChangeSpec
	case !o.Blocked:
		o.Change, cause, err = m.detectChange(ctx, s, state, pod, deps)
		o.Blocked = cause != nil || err != nil
	}
	m.makeDecision(ctx, s, state, result)
	m.poller.SetMonitorInterval(newPollTarget(s.key, pod), m.getMonitorInterval(*o))
	if actionErr := m.executeAction(ctx, s, result); actionErr != nil || o.Suspended {
		return result, nil, actionErr // A suspension needs no new pod.
	}
	return result, cause, err
}

// observeWorkspace returns the part of the observation that does not depend on the pod.
func (m *podManager) observeWorkspace(s *scope, state *podState, deps podDependencies) lifecycle.Observation {
	sleepAfter := getSleepAfter(s.desired, deps.bypassesActivator)
	processWake(s, sleepAfter)
	o := lifecycle.Observation{
		Now:                  s.now,
		History:              state.history,
		Suspended:            s.workspace.Spec.Suspended || deps.isExpired,
		Asleep:               s.workspace.Status.Phase == v1alpha1.PhaseSleeping && !s.workspace.Spec.Suspended,
		Blocked:              deps.blocked,
		UpgradeSlotAvailable: m.upgrades.isSlotAvailable(s.key),
		SleepAfter:           sleepAfter,
		// A user who sets sleepAfter asserts that the load balancer does reach the activator.
		ActivatorAvailable: deps.activatorReady && (!deps.bypassesActivator || sleepAfter > 0),
		RouteDelay:         m.routeDelay,
		CommandTimeout:     m.commandTimeout,
	}
	if lastActive := s.workspace.Status.LastActiveTime; lastActive != nil {
		o.LastActiveTime = lastActive.Time
	}
	return o
}

// getMonitorInterval returns 0 for a pod that is not ready, whose diagnosis polls the daemon.
func (m *podManager) getMonitorInterval(o lifecycle.Observation) time.Duration {
	if !o.Pod.Ready || !o.Pod.DaemonRunning {
		return 0
	}
	if setup := o.Reading.Setup; setup != nil && setup.State == wire.SetupRunning {
		return min(m.monitorInterval, setupMonitorInterval)
	}
	return m.monitorInterval
}

func observePod(pod *corev1.Pod) *lifecycle.Pod {
	return &lifecycle.Pod{
		UID: pod.UID, CreationTime: pod.CreationTimestamp.Time, Control: readControl(pod),
		Ready: podstate.IsReady(pod), DaemonRunning: podstate.GetDaemonState(pod) != nil,
		Exited: podstate.HasExited(pod), Terminating: podstate.IsTerminating(pod),
	}
}

// makeDecision sets result.decision, and applies the parts of it that send no request to the API server.
func (m *podManager) makeDecision(ctx context.Context, s *scope, state *podState, result *podResult) {
	result.decision = lifecycle.Decide(result.observation)
	for !m.upgrades.applyOperation(s.key, result.decision.UpgradeSlot) {
		result.observation.UpgradeSlotAvailable = false // Another worker acquired the last slot.
		result.decision = lifecycle.Decide(result.observation)
	}
	log.FromContext(ctx).V(1).Info("Evaluated the pod lifecycle", "state", result.decision.State)
	state.history = result.decision.History
	s.requeueAfter(result.decision.RequeueAfter)
	if interval := result.decision.PollInterval; interval > 0 {
		m.poller.SchedulePoll(newPollTarget(s.key, result.pod), interval)
	}
}

// executeAction executes the decision for an existing pod.
func (m *podManager) executeAction(ctx context.Context, s *scope, result *podResult) error {
	purpose := result.decision.StopPurpose
	if purpose != "" {
		podStops.WithLabelValues(purpose).Inc()
	}
	switch reading := result.observation.Reading; result.decision.Action {
	case lifecycle.ActionSleep:
		s.workspace.Status.Phase = v1alpha1.PhaseSleeping
		s.workspace.Status.LastActiveTime = new(metav1.NewTime(reading.Time.Add(-reading.IdleDuration())))
	case lifecycle.ActionDeletePod:
		if purpose != "" {
			m.recorder.Eventf(s.workspace, nil, corev1.EventTypeNormal, v1alpha1.ReasonStopping, "StopPod", "Stopping the pod, with no turn running: %s.", purpose)
		}
		if purpose != "" && reading.BackgroundCommands > 0 {
			m.recorder.Eventf(s.workspace, nil, corev1.EventTypeWarning, v1alpha1.ReasonBackgroundCommandsEnded, "StopPod",
				"Stopping the pod (%s) terminates the agent's background commands: %d running.", purpose, reading.BackgroundCommands)
		}
		return s.children.Delete(ctx, result.pod)
	}
	return nil
}

func (m *podManager) createPod(ctx context.Context, s *scope, deps podDependencies, willSleep bool) (*corev1.Pod, *condition.Cause, error) {
	pod, cause, err := m.buildPod(ctx, s, deps)
	if pod == nil {
		return nil, cause, err
	}
	if cause, err := checkClaimUnmounted(ctx, m.cluster, deps.claim); cause != nil || err != nil {
		return nil, cause, err
	}
	if s.workspace.Status.VolumeRevision == resources.ComputeVolumeRevision(deps.claim.UID, pod) {
		s.desired.RemoveInstallContainer(pod)
	}
	m.eviction.setAnnotations(pod.Annotations, s.desired.Spec.PodTemplate, willSleep)
	if url := repository.FormatURL(s.desired.Spec.Git.URL); url != "" {
		pod.Annotations[v1alpha1.AnnotationGitURL] = url
	}
	if err := s.children.Create(ctx, pod); err != nil {
		return nil, nil, err
	}
	return pod, nil, nil
}

func (m *podManager) buildPod(ctx context.Context, s *scope, deps podDependencies) (*corev1.Pod, *condition.Cause, error) {
	cloned := canSkipClone(s, deps.claim)
	if reference, ok := s.desired.GetGitSecret(); ok && !cloned {
		if _, cause, err := readReference(ctx, s, m.references.secrets, reference); cause != nil || err != nil {
			return nil, cause, err
		}
	}
	pod, err := s.desired.BuildPod(resources.PodInput{
		TokenHash: deps.token.hash, Grants: deps.token.grants,
		SecretChecksums: deps.checksums.secrets, CABundleChecksum: deps.checksums.caBundle, Cloned: cloned,
		// A workspace that has used the checkout with its own git.url may drop that URL.
		VolumeReused: findVolumeReuse(s, deps.claim) != nil && s.workspace.Status.ClonedTo != deps.claim.UID,
	})
	if err != nil {
		return nil, condition.NewStalled(v1alpha1.ReasonInvalidSpec, "%v", err), nil
	}
	return pod, nil, nil
}

// detectChange compares existing with the desired pod. It reports a change only if the API server would accept the desired pod.
func (m *podManager) detectChange(ctx context.Context, s *scope, state *podState, existing *corev1.Pod, deps podDependencies) (lifecycle.Change, *condition.Cause, error) {
	desired, cause, err := m.buildPod(ctx, s, deps)
	if desired == nil {
		return lifecycle.ChangeNone, cause, err
	}
	revision := desired.Annotations[v1alpha1.AnnotationRevision]
	if revision == existing.Annotations[v1alpha1.AnnotationRevision] {
		return lifecycle.ChangeNone, nil, nil
	}
	if revision != state.validatedRevision {
		if err := m.validatePod(ctx, desired); err != nil {
			return lifecycle.ChangeNone, nil, err
		}
		state.validatedRevision = revision
	}
	if desired.Annotations[v1alpha1.AnnotationSpecRevision] == existing.Annotations[v1alpha1.AnnotationSpecRevision] {
		return lifecycle.ChangeUpgrade, nil, nil
	}
	return lifecycle.ChangeSpec, nil, nil
}

// validatePod creates pod in a dry run. It ignores the errors that the existing pod
// causes: the name conflict, which the API server checks last, and an exceeded quota.
func (m *podManager) validatePod(ctx context.Context, pod *corev1.Pod) error {
	err := m.cluster.Create(ctx, pod.DeepCopy(), client.DryRunAll)
	if cause := condition.FromError(err); apierrors.IsAlreadyExists(err) || cause != nil && cause.Reason == v1alpha1.ReasonQuotaExceeded {
		return nil
	}
	return err
}

// removeWorkspace discards the reading and the upgrade slot of a deleted workspace.
func (m *podManager) removeWorkspace(key types.NamespacedName) {
	m.poller.RemoveWorkspace(key)
	m.upgrades.applyOperation(key, lifecycle.SlotRelease)
}

func newPollTarget(workspace types.NamespacedName, pod *corev1.Pod) activity.Target {
	return activity.Target{Workspace: workspace, Pod: pod.UID, Address: podstate.GetAddress(pod, v1alpha1.AdminPort)}
}
