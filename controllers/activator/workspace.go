package activator

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
)

const wakePatchTimeout = 10 * time.Second

var (
	errAsleep    = wire.Errorf(wire.CodeWorkspaceAsleep, "the workspace is asleep, and a passive request does not wake it")
	errSuspended = wire.Errorf(wire.CodeWorkspaceSuspended, "the workspace is suspended: set spec.suspended to false to start it")
	errDeleted   = wire.Errorf(wire.CodeWorkspaceUnavailable, "the workspace has been deleted")
)

// workspaceClient reads workspaces from the manager's cache, and wakes them.
type workspaceClient struct {
	cluster client.Client
}

// workspaceState is a snapshot of a workspace and its pod.
type workspaceState struct {
	// workspace shares memory with the cache, and must not be modified.
	workspace *v1alpha1.QwenWorkspace
	ready     metav1.Condition
	// asleep is also true during a stop for sleep, since a new connection would be lost with the pod.
	asleep bool
	// daemonAddress is the pod's API address, or "". The daemon may not be listening yet.
	daemonAddress string
}

func (c workspaceClient) getState(ctx context.Context, key types.NamespacedName) (workspaceState, error) {
	state, pod := workspaceState{workspace: &v1alpha1.QwenWorkspace{}}, &corev1.Pod{}
	if err := c.cluster.Get(ctx, key, state.workspace, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return state, errDeleted
	} else if err != nil {
		return state, err
	}
	if err := c.cluster.Get(ctx, key, pod, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return state, err
	}
	if ready := meta.FindStatusCondition(state.workspace.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		state.ready = *ready
	}
	state.asleep = state.workspace.Status.Phase == v1alpha1.PhaseSleeping
	// After a planned stop, a terminating pod has no running turn that could need a vote.
	if purpose := podstate.GetStopPurpose(pod); metav1.IsControlledBy(pod, state.workspace) && (pod.DeletionTimestamp.IsZero() || purpose == "") {
		state.daemonAddress = podstate.GetAddress(pod, v1alpha1.APIPort)
		state.asleep = state.asleep || purpose == v1alpha1.StopForSleep
	}
	if state.asleep && state.workspace.Spec.Suspended {
		return state, errSuspended
	}
	return state, nil
}

// getTerminalError returns an error if waiting cannot make the workspace accept a request.
func (s workspaceState) getTerminalError() error {
	switch {
	case s.workspace.Spec.Suspended:
		return errSuspended
	case s.workspace.Status.Phase == v1alpha1.PhaseFailed && s.workspace.Status.ObservedGeneration == s.workspace.Generation:
		return s.newUnavailableError("the workspace cannot start: %s", s.ready.Message)
	}
	return nil
}

func (s workspaceState) newUnavailableError(format string, args ...any) error {
	return wire.Errorf(wire.CodeWorkspaceUnavailable, format, args...).With("reason", s.ready.Reason)
}

// getHealthError returns the reason why the workspace is not ready, or nil.
func (s workspaceState) getHealthError() error {
	if err := s.getTerminalError(); err != nil {
		return err
	}
	if s.ready.Status == metav1.ConditionFalse {
		return s.newUnavailableError("the workspace is not ready: %s", s.ready.Message)
	}
	return nil
}

// requestWake sets the wake annotation for the reconciler, which may run on another
// replica. The optimistic lock lets only one of the replicas' patches succeed.
func (c workspaceClient) requestWake(ctx context.Context, workspace *v1alpha1.QwenWorkspace) error {
	// Ignore cancellation of ctx, because the other held requests depend on this patch.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakePatchTimeout)
	defer cancel()
	patched := workspace.DeepCopy()
	metav1.SetMetaDataAnnotation(&patched.ObjectMeta, v1alpha1.AnnotationWake, time.Now().UTC().Format(time.RFC3339Nano))
	err := c.cluster.Patch(ctx, patched, client.MergeFromWithOptions(workspace.DeepCopy(), client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}
