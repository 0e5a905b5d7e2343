package cluster

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// Host returns the address of the API server.
func (c *Client) Host() string { return c.config.Host }

// GetUser returns the user and the groups that the API server derives from the kubeconfig's credentials.
func (c *Client) GetUser(ctx context.Context) (authenticationv1.UserInfo, error) {
	review, err := c.authentication.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return authenticationv1.UserInfo{}, c.explainError(err, "create", "selfsubjectreviews", "")
	}
	return review.Status.UserInfo, nil
}

// HasRole reports whether the user has the verb of role on ws.
func (c *Client) HasRole(ctx context.Context, ws *v1alpha1.QwenWorkspace, role v1alpha1.GrantRole) (bool, error) {
	return c.isAllowed(ctx, authorizationv1.ResourceAttributes{Verb: role.Verb(), Group: v1alpha1.GroupVersion.Group, Resource: workspaceResource, Name: ws.Name})
}

// CanReadToken reports whether the user may read the Secret with the token of ws.
func (c *Client) CanReadToken(ctx context.Context, ws *v1alpha1.QwenWorkspace) (bool, error) {
	return c.isAllowed(ctx, authorizationv1.ResourceAttributes{Verb: "get", Resource: "secrets", Name: ws.Status.TokenSecretName})
}

func (c *Client) isAllowed(ctx context.Context, attributes authorizationv1.ResourceAttributes) (bool, error) {
	attributes.Namespace = c.namespace
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes}}
	review, err := c.authorization.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, c.explainError(err, "create", "selfsubjectaccessreviews", "")
}
