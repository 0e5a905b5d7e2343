package cluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// getTerminalError returns an error if ws cannot become ready without a user's intervention.
func getTerminalError(ws *v1alpha1.QwenWorkspace) error {
	switch {
	case ws.Spec.Suspended && ws.Status.Phase != v1alpha1.PhaseRunning:
		return newPermanentError(nil, "workspace %q is suspended: start it with `kubectl qwen resume %s -n %s`", ws.Name, ws.Name, ws.Namespace)
	case isStatusCurrent(ws) && ws.Status.Phase == v1alpha1.PhaseFailed:
		return newNotReadyError(ws, "not ready, "+describeState(ws))
	}
	return nil
}

func isStatusCurrent(ws *v1alpha1.QwenWorkspace) bool {
	return ws.Status.ObservedGeneration >= ws.Generation
}

// describeState returns the reason and the message of the condition that explains the state of ws.
func describeState(ws *v1alpha1.QwenWorkspace) string {
	condition := meta.FindStatusCondition(ws.Status.Conditions, v1alpha1.ConditionReady)
	if condition == nil || !isStatusCurrent(ws) {
		return "waiting for the operator"
	}
	// For a running workspace, only Reconciling explains a pending stop.
	if reconciling := meta.FindStatusCondition(ws.Status.Conditions, v1alpha1.ConditionReconciling); reconciling != nil &&
		reconciling.Status == metav1.ConditionTrue && ws.Status.Phase == v1alpha1.PhaseRunning {
		condition = reconciling
	}
	if condition.Message == "" {
		return condition.Reason
	}
	return fmt.Sprintf("%s (%s)", condition.Reason, condition.Message)
}
