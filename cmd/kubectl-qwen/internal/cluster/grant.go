package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const (
	grantResource = "qwenaccessgrants"
	// decisionTimeout is how long the operator may take to accept or reject a grant.
	decisionTimeout = 10 * time.Second
	// cleanupTimeout bounds the deletion of a grant that cannot be used.
	cleanupTimeout = 2 * time.Second
)

// decisionBackoff polls, because a user may list grants but not watch them.
var decisionBackoff = wait.Backoff{Duration: 25 * time.Millisecond, Factor: 1.5, Steps: 10, Cap: 500 * time.Millisecond}

// ListGrants returns the grants for ws, oldest first. Unless user is empty, it returns only the grants of that user.
func (c *Client) ListGrants(ctx context.Context, ws *v1alpha1.QwenWorkspace, user string) ([]v1alpha1.QwenAccessGrant, error) {
	selector := fields.Set{"spec.workspace": ws.Name}
	if user != "" {
		selector["spec.user"] = user
	}
	grants, err := c.listGrants(ctx, selector)
	slices.SortStableFunc(grants, func(a, b v1alpha1.QwenAccessGrant) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return slices.DeleteFunc(grants, func(grant v1alpha1.QwenAccessGrant) bool { return grant.Spec.WorkspaceUID != ws.UID }), err
}

func (c *Client) listGrants(ctx context.Context, selector fields.Set) ([]v1alpha1.QwenAccessGrant, error) {
	list, err := c.grants.List(ctx, metav1.ListOptions{FieldSelector: selector.AsSelector().String()})
	if err != nil {
		return nil, c.explainError(err, "list", grantResource, "")
	}
	return list.Items, nil
}

// CreateGrant creates grant, and returns it once the operator has accepted it. A grant that is not accepted is deleted.
func (c *Client) CreateGrant(ctx context.Context, grant *v1alpha1.QwenAccessGrant) (*v1alpha1.QwenAccessGrant, error) {
	created, err := c.grants.Create(ctx, grant, metav1.CreateOptions{FieldManager: fieldManager})
	if err != nil {
		return nil, c.explainError(err, "create", grantResource, "")
	}
	accepted, err := c.waitUntilGrantAccepted(ctx, created)
	if err != nil {
		cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = c.DeleteGrant(cleanupCtx, created) // Its secret is discarded, and the operator deletes it after it expires.
	}
	return accepted, err
}

func (c *Client) waitUntilGrantAccepted(ctx context.Context, created *v1alpha1.QwenAccessGrant) (*v1alpha1.QwenAccessGrant, error) {
	name := created.Spec.Workspace
	for deadline, getDelay := time.Now().Add(decisionTimeout), decisionBackoff.DelayFunc(); time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(getDelay()):
		}
		grants, err := c.listGrants(ctx, fields.Set{"metadata.name": created.Name})
		switch {
		case err != nil:
			return nil, err
		case len(grants) == 0:
			return nil, &Error{message: fmt.Sprintf("cannot log in to workspace %q: the grant %s was deleted before it was accepted", name, created.Name)}
		case grants[0].IsActive():
			return &grants[0], nil
		}
		if rejection := grants[0].GetAcceptedCondition(); rejection != nil {
			return nil, NewFinalError("the operator rejected a grant for workspace %q: %s (%s)", name, rejection.Reason, strings.TrimSuffix(rejection.Message, "."))
		}
	}
	return nil, &Error{message: fmt.Sprintf("no grant for workspace %q was accepted within %s: check that the operator is running", name, decisionTimeout)}
}

// DeleteGrant deletes grant. It returns no error if grant does not exist.
func (c *Client) DeleteGrant(ctx context.Context, grant *v1alpha1.QwenAccessGrant) error {
	err := c.grants.Delete(ctx, grant.Name, *metav1.NewPreconditionDeleteOptions(string(grant.UID)))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return c.explainError(err, "delete", grantResource, grant.Name)
}
