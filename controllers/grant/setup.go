package grant

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// workerCount keeps a login from waiting for the access reviews of other workspaces.
const workerCount = 4

// Options configure the reconciler.
type Options struct {
	// ReviewInterval is the interval at which the verb of each grant's user, and the admission policy, are checked.
	ReviewInterval time.Duration
	// RejectionRetention is how long a rejected grant is kept, so that its user can read the status.
	RejectionRetention time.Duration
}

// DefaultOptions end a user's access within a minute of the loss of the verb.
var DefaultOptions = Options{ReviewInterval: 30 * time.Second, RejectionRetention: time.Minute}

// Setup adds the reconciler to manager, and the indexes that EncodeActive and FindWorkspace need to its cache.
func Setup(ctx context.Context, manager ctrl.Manager, options Options) error {
	err := errors.Join(
		manager.GetFieldIndexer().IndexField(ctx, &v1alpha1.QwenAccessGrant{}, indexWorkspace, extractWorkspace),
		manager.GetFieldIndexer().IndexField(ctx, &v1alpha1.QwenAccessGrant{}, IndexUID, ExtractUID),
	)
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(manager).
		Named("qwenaccessgrant").
		Watches(&v1alpha1.QwenAccessGrant{}, handler.EnqueueRequestsFromMapFunc(MapWorkspace)).
		Watches(&v1alpha1.QwenWorkspace{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workerCount,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, options.ReviewInterval),
		}).
		Complete(&reconciler{
			Options: options, cluster: manager.GetClient(), apiReader: manager.GetAPIReader(),
			recorder: manager.GetEventRecorder("qwen-operator"), getStartTime: sync.OnceValue(time.Now),
			policyCheckLimiter: rate.NewLimiter(rate.Every(options.ReviewInterval), 1),
		})
}
