package grant

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
)

// The reconciler needs create for the dry run, and deletecollection because the
// admission policy requires it for deleting the grant of another user.
//
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenaccessgrants,verbs=get;list;watch;create;patch;delete;deletecollection
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenaccessgrants/status,verbs=patch
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=localsubjectaccessreviews,verbs=create

// reconciler reconciles all grants of a workspace together, so that concurrent
// grants cannot exceed the limits. The key of a request is that of the workspace.
type reconciler struct {
	Options
	cluster   client.Client
	apiReader client.Reader
	recorder  events.EventRecorder
	// getStartTime returns the time of its first call, which follows the leader election.
	getStartTime func() time.Time
	// policyCheckLimiter admits one periodic check of the policy per ReviewInterval, for all workspaces.
	policyCheckLimiter *rate.Limiter
	// states holds a *workspaceState for each workspace that has a grant.
	states sync.Map
}

// workspaceState is kept between reconciliations. The work queue serializes the access to it.
type workspaceState struct {
	writes         apply.WriteLog
	nextReviewTime time.Time
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	r.getStartTime()
	stored, _ := r.states.LoadOrStore(request.NamespacedName, &workspaceState{})
	state := stored.(*workspaceState)
	if state.writes.PruneObserved(ctx, r.cluster); !state.writes.IsEmpty() {
		return ctrl.Result{RequeueAfter: time.Second}, nil // A fallback: the watch event normally arrives first.
	}
	grants, err := listGrants(ctx, r.cluster, request.NamespacedName)
	if len(grants) == 0 {
		r.states.Delete(request.NamespacedName)
		return ctrl.Result{}, err
	}
	slices.SortFunc(grants, func(a, b v1alpha1.QwenAccessGrant) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	s, err := r.newScope(ctx, request.NamespacedName, grants, &state.writes)
	if err != nil {
		return ctrl.Result{}, err
	}

	isReviewDue := !s.now.Before(state.nextReviewTime)
	for index := range grants {
		err = errors.Join(err, client.IgnoreNotFound(r.reconcileGrant(ctx, s, &grants[index], isReviewDue)))
	}
	if r.policyCheckLimiter.Allow() {
		_, checkErr := s.checkPolicy() // Logs and counts a missing policy before a user is affected.
		err = errors.Join(err, checkErr)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	if isReviewDue {
		state.nextReviewTime = s.now.Add(r.ReviewInterval)
	}
	return ctrl.Result{RequeueAfter: r.getRequeueDelay(s, state.nextReviewTime)}, nil
}

func (r *reconciler) reconcileGrant(ctx context.Context, s *scope, grant *v1alpha1.QwenAccessGrant, isReviewDue bool) error {
	var reason string
	switch {
	case !grant.DeletionTimestamp.IsZero():
		return nil
	case grant.GetAcceptedCondition() == nil:
		return r.decideGrant(ctx, s, grant)
	case !s.now.Before(r.getDeletionTime(grant)) && grant.IsActive():
		reason = "it has expired"
	case !s.now.Before(r.getDeletionTime(grant)):
		reason = "it was rejected"
	case !grant.IsActive():
		return nil
	case !s.hasWorkspace(grant):
		reason = "its workspace was deleted"
	case isReviewDue:
		if allowed, err := s.hasVerb(ctx, grant); allowed || err != nil {
			return err
		}
		reason = "its user has lost the verb " + grant.Spec.Role.Verb()
	default:
		return nil
	}
	log.FromContext(ctx).Info("Deleting a grant", "grant", grant.Name, "user", grant.Spec.User, "reason", reason)
	return s.writer.Delete(ctx, grant)
}

// getDeletionTime returns the expiry of an accepted grant, or the end of the retention of any other.
func (r *reconciler) getDeletionTime(grant *v1alpha1.QwenAccessGrant) time.Time {
	if grant.IsActive() {
		return grant.Status.ExpiresAt.Time
	}
	return grant.CreationTimestamp.Add(r.RejectionRetention)
}

// getRequeueDelay returns the time until the next deletion or review.
func (r *reconciler) getRequeueDelay(s *scope, nextReviewTime time.Time) time.Duration {
	delay := nextReviewTime.Sub(s.now)
	for index := range s.grants {
		if remaining := r.getDeletionTime(&s.grants[index]).Sub(s.now); remaining > 0 {
			delay = min(delay, remaining)
		}
	}
	return delay
}
