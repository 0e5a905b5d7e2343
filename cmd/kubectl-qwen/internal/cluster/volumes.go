package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const (
	claimResource     = "persistentvolumeclaims"
	claimPollInterval = 500 * time.Millisecond
)

// DeleteWorkspace deletes ws, and not a later workspace of the same name.
func (c *Client) DeleteWorkspace(ctx context.Context, ws *v1alpha1.QwenWorkspace) error {
	err := c.workspaces.Delete(ctx, ws.Name, *metav1.NewPreconditionDeleteOptions(string(ws.UID)))
	return c.explainError(err, "delete", workspaceResource, ws.Name)
}

// GetManagedClaim returns the claim that the operator has created for a workspace called name, or nil.
func (c *Client) GetManagedClaim(ctx context.Context, name string) (*corev1.PersistentVolumeClaim, error) {
	claim, err := c.core.PersistentVolumeClaims(c.namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil && claim.Labels[v1alpha1.LabelWorkspace] == name:
		return claim, nil
	case err == nil || apierrors.IsNotFound(err):
		return nil, nil
	}
	return nil, c.explainError(err, "get", claimResource, name)
}

// DeleteClaim deletes claim, if it still exists. With isDryRun it only checks the permission.
func (c *Client) DeleteClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, isDryRun bool) error {
	options := metav1.NewPreconditionDeleteOptions(string(claim.UID))
	if isDryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if err := c.core.PersistentVolumeClaims(c.namespace).Delete(ctx, claim.Name, *options); !apierrors.IsNotFound(err) {
		return c.explainError(err, "delete", claimResource, claim.Name)
	}
	return nil
}

// WaitUntilClaimIsGone returns once claim, which is being deleted, does not exist.
func (c *Client) WaitUntilClaimIsGone(ctx context.Context, claim *corev1.PersistentVolumeClaim, timeout time.Duration) error {
	err := wait.PollUntilContextTimeout(ctx, claimPollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		current, err := c.GetManagedClaim(ctx, claim.Name)
		return err == nil && (current == nil || current.UID != claim.UID), err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("volume %q is still being deleted after %s: see `kubectl describe pvc %s -n %s`", claim.Name, timeout, claim.Name, c.namespace)
	}
	return err
}

// ListRetainedClaims returns the claims of deleted workspaces. workspaces must be all those in the client's namespace.
func (c *Client) ListRetainedClaims(ctx context.Context, workspaces []v1alpha1.QwenWorkspace) ([]corev1.PersistentVolumeClaim, error) {
	list, err := c.core.PersistentVolumeClaims(c.namespace).List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelWorkspace})
	if err != nil {
		return nil, c.explainError(err, "list", claimResource, "")
	}
	isUsed := map[[2]string]bool{}
	for i := range workspaces {
		for _, name := range ListClaimNames(&workspaces[i]) {
			isUsed[[2]string{workspaces[i].Namespace, name}] = true
		}
	}
	return slices.DeleteFunc(list.Items, func(claim corev1.PersistentVolumeClaim) bool {
		return isUsed[[2]string{claim.Namespace, claim.Name}] || len(claim.OwnerReferences) > 0 || claim.DeletionTimestamp != nil
	}), nil
}

// ListClaimNames returns the claims that ws requests and holds, which differ during a change.
func ListClaimNames(ws *v1alpha1.QwenWorkspace) []string {
	if ws.Spec.Storage.ExistingClaim == "" {
		return []string{ws.Name, ws.Status.ClaimName}
	}
	return []string{ws.Spec.Storage.ExistingClaim, ws.Status.ClaimName}
}
