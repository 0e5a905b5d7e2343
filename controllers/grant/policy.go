package grant

import (
	"context"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

// forgeryDenial is the message with which the admission policy denies a grant in another user's name.
const forgeryDenial = "spec.user must be the name of the user who creates the grant"

var policyCheckFailures = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "qwen_grant_policy_check_failures_total",
	Help: "Dry runs in which the admission policy did not deny a forged QwenAccessGrant.",
})

// checkPolicy creates a forged grant in a dry run. It returns a cause unless the
// admission policy denies that. A binding can exclude a namespace, so the result applies only to namespace.
func checkPolicy(ctx context.Context, cluster client.Writer, namespace string) (*condition.Cause, error) {
	err := cluster.Create(ctx, &v1alpha1.QwenAccessGrant{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "policy-check-"},
		Spec: v1alpha1.QwenAccessGrantSpec{
			Workspace: "policy-check", WorkspaceUID: "none", User: "qwenworkspace.dev/policy-check",
			Role: v1alpha1.GrantRoleViewer, TokenSHA256: strings.Repeat("0", 64),
		},
	}, client.DryRunAll)
	outcome := "was admitted"
	switch {
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), forgeryDenial):
		return nil, nil
	case condition.IsNamespaceTerminating(err):
		return condition.New(v1alpha1.ReasonWorkspaceMissing, "The namespace is being deleted."), nil
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		outcome = fmt.Sprintf("failed for another reason (%v)", err)
	case err != nil:
		return nil, fmt.Errorf("checking the admission policy: %w", err)
	}
	policyCheckFailures.Inc()
	log.FromContext(ctx).Error(err, "The admission policy of grants is not enforced, so new grants are rejected")
	return condition.New(v1alpha1.ReasonPolicyNotEnforced,
		"The ValidatingAdmissionPolicy qwenaccessgrants.qwenworkspace.dev is not enforced: a dry run of a forged grant %s. "+
			"An administrator must install the policy and its binding, which come with the CRDs.", outcome), nil
}

// hasVerb reports whether the user and the groups of grant have the verb of its role on its workspace.
func hasVerb(ctx context.Context, cluster client.Writer, grant *v1alpha1.QwenAccessGrant) (bool, error) {
	review := &authorizationv1.LocalSubjectAccessReview{
		ObjectMeta: metav1.ObjectMeta{Namespace: grant.Namespace},
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: grant.Spec.User, Groups: grant.Spec.Groups,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Group: v1alpha1.GroupVersion.Group, Resource: "qwenworkspaces",
				Namespace: grant.Namespace, Name: grant.Spec.Workspace, Verb: grant.Spec.Role.Verb(),
			},
		},
	}
	if err := cluster.Create(ctx, review); err != nil {
		return false, fmt.Errorf("reviewing the access of %q: %w", grant.Spec.User, err)
	}
	return review.Status.Allowed, nil
}
