package workspace

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/internal/repository"
)

// eventTypeByReason lists the reasons of the conditions other than Ready that have an Event.
var eventTypeByReason = map[string]string{
	v1alpha1.ReasonVolumeReused:                 corev1.EventTypeNormal,
	v1alpha1.ReasonWaitingForBackgroundCommands: corev1.EventTypeNormal,
	v1alpha1.ReasonInactive:                     corev1.EventTypeWarning,
	v1alpha1.ReasonOutOfSpace:                   corev1.EventTypeWarning,
	v1alpha1.ReasonOutOfInodes:                  corev1.EventTypeWarning,
	v1alpha1.ReasonOutOfMemory:                  corev1.EventTypeWarning,
	v1alpha1.ReasonGitLFSMissing:                corev1.EventTypeWarning,
	v1alpha1.ReasonURLNotAllowed:                corev1.EventTypeWarning,
	v1alpha1.ReasonSetupFailed:                  corev1.EventTypeWarning,
}

// eventReporter records Events and log lines for the transitions of a written status.
type eventReporter struct{ recorder events.EventRecorder }

// reportTransitions compares the status of workspace with previous. primary is the cause that Ready reports, or nil.
func (r eventReporter) reportTransitions(ctx context.Context, workspace *v1alpha1.QwenWorkspace, previous *v1alpha1.QwenWorkspaceStatus, primary *condition.Cause) {
	for _, current := range workspace.Status.Conditions {
		switch current.Type {
		case v1alpha1.ConditionReady, v1alpha1.ConditionStalled, v1alpha1.ConditionReconciling:
			continue
		}
		old := meta.FindStatusCondition(previous.Conditions, current.Type)
		if eventType, ok := eventTypeByReason[current.Reason]; ok && (old == nil || old.Message != current.Message) {
			log.FromContext(ctx).Info("Workspace condition changed", "type", current.Type, "reason", current.Reason, "message", current.Message)
			r.recordEvent(workspace, eventType, current.Reason, current.Message)
		}
	}
	r.reportReadyTransition(ctx, workspace, previous, primary)
	r.reportCheckoutTransition(workspace, previous)
}

// reportReadyTransition reports a new reason of Ready. A normal start records no Event, to save a write for each workspace.
func (r eventReporter) reportReadyTransition(ctx context.Context, workspace *v1alpha1.QwenWorkspace, previous *v1alpha1.QwenWorkspaceStatus, primary *condition.Cause) {
	ready := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.Reason == getConditionReason(previous, v1alpha1.ConditionReady) {
		return
	}
	logger := log.FromContext(ctx)
	if primary != nil {
		logger = logger.WithValues(primary.LogValues...)
	}
	logger.Info("Workspace changed state", "phase", workspace.Status.Phase, "reason", ready.Reason, "message", ready.Message)
	switch ready.Reason {
	case v1alpha1.ReasonStarting, v1alpha1.ReasonRunning, v1alpha1.ReasonPodTerminating, v1alpha1.ReasonAwaitingCleanup:
	case v1alpha1.ReasonSleeping, v1alpha1.ReasonWaking, v1alpha1.ReasonSuspended:
		r.recordEvent(workspace, corev1.EventTypeNormal, ready.Reason, ready.Message)
	default:
		r.recordEvent(workspace, corev1.EventTypeWarning, ready.Reason, ready.Message)
	}
}

func (r eventReporter) reportCheckoutTransition(workspace *v1alpha1.QwenWorkspace, previous *v1alpha1.QwenWorkspaceStatus) {
	oldURL, newURL := previous.CheckoutURL, workspace.Status.CheckoutURL
	switch {
	case oldURL == "" || oldURL == newURL || previous.ClonedTo != workspace.Status.ClonedTo:
	case repository.IsSameRepository(oldURL, newURL):
		r.recordEvent(workspace, corev1.EventTypeNormal, v1alpha1.ReasonRepositoryChanged, "The checkout's URL changed from "+oldURL+" to "+newURL+".")
	default:
		r.recordEvent(workspace, corev1.EventTypeWarning, v1alpha1.ReasonRepositoryChanged,
			"The checkout of "+oldURL+" is used for "+newURL+", because storage.existingClaim accepts it.")
	}
}

func (r eventReporter) recordEvent(workspace *v1alpha1.QwenWorkspace, eventType, reason, message string) {
	r.recorder.Eventf(workspace, nil, eventType, reason, "Reconcile", "%s", condition.TruncateMessage(message))
}
