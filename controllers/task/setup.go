package task

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// DefaultStallTimeout outlasts a few retries of a clone, and a Secret that is applied after its task.
const DefaultStallTimeout = time.Minute

// Options configure the reconciler.
type Options struct {
	Config *resources.Config
	// Workers is the number of tasks that are reconciled concurrently. It does not limit the running tasks.
	Workers int
	// StallTimeout is how long a task waits for a missing template or a failed workspace before it fails.
	StallTimeout time.Duration
	// InspectInterval is how often the running workspace of an expired task is inspected for unpushed work.
	InspectInterval time.Duration
}

// Setup adds the reconciler to manager, which must use controllers.NewScheme and controllers.NewCacheOptions.
func Setup(manager ctrl.Manager, options Options) error {
	cluster, apiReader := manager.GetClient(), manager.GetAPIReader()
	r := &reconciler{
		Options: options, cluster: cluster, apiReader: apiReader, recorder: manager.GetEventRecorder("qwen-operator"),
		daemons: &daemonClient{cache: cluster, apiReader: apiReader, inspectInterval: options.InspectInterval},
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&v1alpha1.QwenTask{}).
		Owns(&v1alpha1.QwenWorkspace{}).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
			r.enqueue = queue.Add // Sources start before the workers.
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: options.Workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, time.Minute),
		}).
		Complete(r)
}
