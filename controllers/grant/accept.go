package grant

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

// maxFailoverDuration is how long before the reconciler's start a grant may have been created, and still be accepted.
const maxFailoverDuration = time.Minute

// decideGrant accepts or rejects a new grant.
func (r *reconciler) decideGrant(ctx context.Context, s *scope, grant *v1alpha1.QwenAccessGrant) error {
	rejection, err := r.findRejection(ctx, s, grant)
	if err != nil {
		return err
	}
	if rejection != nil {
		if s.hasWorkspace(grant) {
			r.recorder.Eventf(s.workspace, grant, corev1.EventTypeWarning, rejection.Reason, "RejectGrant", "%s",
				condition.TruncateMessage("Rejected the grant "+grant.Name+". "+rejection.Message))
		}
		return writeDecision(ctx, s, grant, false, rejection)
	}
	if err := setOwner(ctx, s, grant); err != nil {
		return err
	}
	return writeDecision(ctx, s, grant, true, condition.New(v1alpha1.ReasonAccepted, "The grant is valid until it expires."))
}

// findRejection returns why grant cannot be accepted, or nil. The checks that send a request come last.
func (r *reconciler) findRejection(ctx context.Context, s *scope, grant *v1alpha1.QwenAccessGrant) (*condition.Cause, error) {
	entry := newFileEntry(grant)
	switch invalid := entry.Validate(); {
	case !s.hasWorkspace(grant):
		return condition.New(v1alpha1.ReasonWorkspaceMissing, "There is no workspace %q with the UID %q.", grant.Spec.Workspace, grant.Spec.WorkspaceUID), nil
	case invalid != nil:
		return condition.New(v1alpha1.ReasonInvalidSpec, "The daemon cannot load the grant: %v.", invalid), nil
	case entry.IsExpired(s.now):
		return condition.New(v1alpha1.ReasonInvalidSpec, "spec.expiresAt is in the past: the operator's time is %s.", s.now.UTC().Format(time.RFC3339)), nil
	case r.getStartTime().Sub(grant.CreationTimestamp.Time) > maxFailoverDuration:
		return condition.New(v1alpha1.ReasonOperatorUnavailable, "No operator was running to verify the grant when it was created. Create another."), nil
	}
	if rejection := checkLimits(s, grant); rejection != nil {
		return rejection, nil
	}
	if rejection, err := s.checkPolicy(); rejection != nil || err != nil {
		return rejection, err
	}
	// The policy has checked the verb with attributes of the user that the grant lacks, on which some authorizers depend.
	if allowed, err := s.hasVerb(ctx, grant); !allowed {
		return condition.New(v1alpha1.ReasonForbidden, "Neither the user's name nor spec.groups has the verb %s on the workspace. Grant it with a RoleBinding.",
			grant.Spec.Role.Verb()), err
	}
	return nil, nil
}

func checkLimits(s *scope, grant *v1alpha1.QwenAccessGrant) *condition.Cause {
	isCounted := func(other *v1alpha1.QwenAccessGrant) bool {
		return other.IsActive() && s.hasWorkspace(other) && other.Status.ExpiresAt.After(s.now)
	}
	isCountedForUser := func(other *v1alpha1.QwenAccessGrant) bool {
		return isCounted(other) && other.Spec.User == grant.Spec.User
	}
	switch {
	case s.countGrants(isCountedForUser) >= v1alpha1.MaxGrantsPerUser:
		return condition.New(v1alpha1.ReasonUserLimitExceeded,
			"The user has %d grants for this workspace, which is the limit. Delete one: see `kubectl get qwenaccessgrants -n %s`.",
			v1alpha1.MaxGrantsPerUser, grant.Namespace)
	case s.countGrants(isCounted) >= v1alpha1.MaxGrantsPerWorkspace:
		return condition.New(v1alpha1.ReasonWorkspaceLimitExceeded,
			"The workspace has %d grants, which is the limit. Delete one: see `kubectl get qwenaccessgrants -n %s`.",
			v1alpha1.MaxGrantsPerWorkspace, grant.Namespace)
	}
	return nil
}

// setOwner lets the garbage collector delete grant with its workspace, also while no operator runs.
func setOwner(ctx context.Context, s *scope, grant *v1alpha1.QwenAccessGrant) error {
	owned := grant.DeepCopy()
	if err := controllerutil.SetOwnerReference(s.workspace, owned, s.writer.Cluster.Scheme()); err != nil {
		return err
	}
	return s.writer.Patch(ctx, grant, func() { grant.OwnerReferences = owned.OwnerReferences })
}

// writeDecision updates grant only if the write succeeds, so that the limits count what is stored.
func writeDecision(ctx context.Context, s *scope, grant *v1alpha1.QwenAccessGrant, isAccepted bool, cause *condition.Cause) error {
	decided := grant.DeepCopy()
	condition.Setter{Conditions: &decided.Status.Conditions, Generation: grant.Generation}.Set(v1alpha1.ConditionAccepted, isAccepted, cause)
	if isAccepted {
		decided.Status.ExpiresAt = new(metav1.NewTime(computeExpiry(grant)))
	}
	if err := s.writer.PatchStatus(ctx, grant.DeepCopy(), decided); err != nil {
		return err
	}
	*grant = *decided
	log.FromContext(ctx).Info("Decided on a grant", "grant", grant.Name, "reason", cause.Reason,
		"user", grant.Spec.User, "role", grant.Spec.Role, "sharedWith", grant.Spec.SharedWith)
	return nil
}
