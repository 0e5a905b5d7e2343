package workspace

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/activity"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// maxRetryDelay caps every exponential backoff in this package.
const maxRetryDelay = time.Minute

// openShiftKind is served only by OpenShift.
var openShiftKind = schema.GroupVersionKind{Group: "security.openshift.io", Version: "v1", Kind: "SecurityContextConstraints"}

// Options configure the reconciler.
type Options struct {
	Config *resources.Config
	// Namespaces are the managed namespaces. Empty means all.
	Namespaces []string
	// ActivatorService is the Service that selects the activator's replicas. If it is unset, no workspace sleeps.
	ActivatorService types.NamespacedName
	// Role is the operator's ClusterRole, or its Role in each namespace, which an uninstall
	// deletes. It owns the activator's EndpointSlices. If it is unset, each workspace owns its slice.
	Role rbacv1.RoleRef
	// RouteDelay is the time that proxies take to apply a change of endpoints.
	RouteDelay time.Duration
	// VolumeBindTimeout is how long a claim may be unbound before the status reports VolumeUnbound.
	VolumeBindTimeout time.Duration
	// WakeTimeout is how long a waking workspace stays Ready.
	WakeTimeout time.Duration
	// MonitorInterval is the interval at which the daemon of each ready pod is polled for its health.
	MonitorInterval time.Duration
	// BackgroundCommandTimeout is how long an operator upgrade waits for a workspace's background commands.
	BackgroundCommandTimeout time.Duration
	// Resolver resolves the host of network.proxy.
	Resolver Resolver
	// Workers is the number of workspaces that are reconciled concurrently.
	Workers int
	// MaxConcurrentUpgrades is the number of pods that are replaced concurrently for a new operator or new defaults.
	MaxConcurrentUpgrades int
}

// Setup adds the reconciler to manager, which must use controllers.NewScheme and
// controllers.NewCacheOptions, and have the indexes of grant.Setup. It sets options.Config.OpenShift.
func Setup(ctx context.Context, manager ctrl.Manager, options Options) (err error) {
	if options.Config.OpenShift, err = isKindServed(manager.GetRESTMapper(), openShiftKind); err != nil {
		return fmt.Errorf("detecting OpenShift: %w", err)
	}
	index := &workspaceIndex{cache: manager.GetCache(), config: options.Config, activatorService: options.ActivatorService}
	if err := index.registerIndexes(ctx, manager.GetFieldIndexer()); err != nil {
		return err
	}
	notifications := make(chan event.TypedGenericEvent[types.NamespacedName], 1024)
	r := newReconciler(manager, options, func(key types.NamespacedName) {
		select {
		case notifications <- event.TypedGenericEvent[types.NamespacedName]{Object: key}:
		case <-ctx.Done():
		}
	})

	byLabel := handler.EnqueueRequestsFromMapFunc(mapLabeledWorkspace)
	workspaceController, err := ctrl.NewControllerManagedBy(manager).
		Named("qwenworkspace").
		Watches(&v1alpha1.QwenWorkspace{}, handler.EnqueueRequestsFromMapFunc(index.mapConflictingWorkspaces)).
		Watches(&v1alpha1.QwenWorkspaceTemplate{}, handler.EnqueueRequestsFromMapFunc(index.mapTemplateConsumers)).
		Watches(&v1alpha1.QwenAccessGrant{}, handler.EnqueueRequestsFromMapFunc(grant.MapWorkspace)).
		Watches(&corev1.Pod{}, byLabel).
		Watches(&corev1.Service{}, byLabel).
		Watches(&corev1.PersistentVolumeClaim{}, byLabel).
		Watches(&networkingv1.Ingress{}, byLabel).
		Watches(&networkingv1.NetworkPolicy{}, byLabel).
		Watches(&discoveryv1.EndpointSlice{}, handler.EnqueueRequestsFromMapFunc(index.mapSliceConsumers)).
		Watches(apply.NewMetadata("Secret"), index.newConsumerHandler(indexSecret), builder.WithPredicates(r.references.secrets.newEvictionPredicate())).
		Watches(apply.NewMetadata("ConfigMap"), index.newConsumerHandler(indexConfigMap), builder.WithPredicates(r.references.configMaps.newEvictionPredicate())).
		WatchesRawSource(source.Channel(notifications, handler.TypedEnqueueRequestsFromMapFunc(
			func(_ context.Context, key types.NamespacedName) []ctrl.Request {
				return []ctrl.Request{{NamespacedName: key}}
			}))).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: options.Workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, maxRetryDelay),
		}).
		Build(r)
	if err != nil {
		return err
	}
	r.routes.httpRoutes = &httpRouteWatch{mapper: manager.GetRESTMapper(), addWatch: func() error {
		return workspaceController.Watch(source.Kind[client.Object](manager.GetCache(), &gatewayv1.HTTPRoute{}, byLabel))
	}}
	if _, err := r.routes.httpRoutes.ensureStarted(); err != nil {
		return err
	}
	if options.ActivatorService.Name == "" {
		return nil
	}
	if options.Role.Name != "" {
		err = manager.Add(&roleLinker{
			cluster: r.cluster, apiReader: r.apiReader, role: options.Role,
			operatorNamespace: options.ActivatorService.Namespace, managedNamespaces: options.Namespaces,
		})
	}
	return errors.Join(err, manager.Add(&sliceSweeper{router: r.activator, workers: options.Workers}))
}

// isKindServed reports whether the API server serves kind.
func isKindServed(mapper meta.RESTMapper, kind schema.GroupVersionKind) (bool, error) {
	_, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// newReconciler connects the reconciler's parts. They call enqueue to request the reconciliation of a workspace.
func newReconciler(manager ctrl.Manager, options Options, enqueue func(types.NamespacedName)) *reconciler {
	cluster, apiReader := manager.GetClient(), manager.GetAPIReader()
	recorder := manager.GetEventRecorder("qwen-operator")
	holders, lookups, poller := newHolderRegistry(cluster), newLookupCache(apiReader), activity.NewPoller(enqueue)
	references := &referenceResolver{
		secrets:    &digestCache{kind: "Secret", cache: cluster, apiReader: apiReader},
		configMaps: &digestCache{kind: "ConfigMap", cache: cluster, apiReader: apiReader},
	}
	eviction := evictionPolicy{sleepEnabled: options.ActivatorService.Name != ""}
	return &reconciler{
		config: options.Config, cluster: cluster, apiReader: apiReader, holders: holders,

		references: references,
		control:    &controlPatcher{eviction: eviction},
		expiry:     &expiryManager{cluster: cluster, events: eventReporter{recorder}, poller: poller},
		volumes:    &volumeManager{holders: holders, lookups: lookups},
		isolation:  &isolationManager{lookups: lookups, dns: newDNSCache(options.Resolver)},
		routes:     &routeManager{cache: cluster, holders: holders, lookups: lookups},
		pods: &podManager{
			cluster: cluster, recorder: recorder, references: references, poller: poller, eviction: eviction,
			upgrades: newUpgradeLimiter(options.MaxConcurrentUpgrades, enqueue), routeDelay: options.RouteDelay,
			monitorInterval: options.MonitorInterval, commandTimeout: options.BackgroundCommandTimeout,
		},
		activator: &activatorRouter{
			cluster: cluster, apiReader: apiReader, service: options.ActivatorService, role: options.Role, routeDelay: options.RouteDelay,
		},
		status: &statusReporter{
			apiReader: apiReader, events: eventReporter{recorder}, poller: poller,
			volumeBindTimeout: options.VolumeBindTimeout, wakeTimeout: options.WakeTimeout,
		},
	}
}
