package workspace

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

func (m *routeManager) ensureHTTPRoute(ctx context.Context, s *scope) (result routeResult, _ *condition.Cause, _ error) {
	if installed, err := m.httpRoutes.ensureStarted(); err != nil {
		return result, nil, err
	} else if !installed {
		return result, condition.NewStalled(v1alpha1.ReasonGatewayAPIMissing,
			"expose.gateway requires the Gateway API CRDs, which are not installed in this cluster.").WithPolling(), nil
	}
	key := types.NamespacedName{Namespace: s.desired.GatewayNamespace(), Name: s.desired.Spec.Expose.Gateway.Name}
	gateway, err := m.lookups.getObject[gatewayv1.Gateway](ctx, s, key)
	if err != nil {
		return result, nil, err
	}
	var class *gatewayv1.GatewayClass
	if gateway != nil {
		if class, err = m.lookups.getObject[gatewayv1.GatewayClass](ctx, s, types.NamespacedName{Name: string(gateway.Spec.GatewayClassName)}); err != nil {
			return result, nil, err
		}
	}
	result.bypassesActivator = !s.desired.CanReachActivator(resources.DetectGatewayController(gateway, class))
	desired := s.desired.BuildHTTPRoute(gateway, class)
	route, err := s.children.CreateOrPatch(ctx, desired, func(existing *gatewayv1.HTTPRoute) { existing.Spec = desired.Spec })
	if err != nil {
		return result, nil, err
	}
	result.applied = true
	return result, findRejection(route, key), nil
}

// findRejection returns a cause if gateway has rejected the current generation of route.
func findRejection(route *gatewayv1.HTTPRoute, gateway types.NamespacedName) *condition.Cause {
	for _, parent := range route.Status.Parents {
		switch accepted := meta.FindStatusCondition(parent.Conditions, string(gatewayv1.RouteConditionAccepted)); {
		case accepted == nil:
		case accepted.Status == metav1.ConditionTrue:
			return nil
		case accepted.Status == metav1.ConditionFalse && accepted.ObservedGeneration == route.Generation:
			return condition.NewStalled(v1alpha1.ReasonRouteRejected, "Gateway %q rejected the HTTPRoute: %s: %s", gateway, accepted.Reason, accepted.Message)
		}
	}
	return nil
}

func (m *routeManager) deleteHTTPRoute(ctx context.Context, s *scope) error {
	if !m.httpRoutes.started.Load() {
		return nil
	}
	return s.children.DeleteIfOwned[gatewayv1.HTTPRoute](ctx, s.key.Name)
}

// httpRouteWatch starts the watch on HTTPRoutes once their CRD is installed.
type httpRouteWatch struct {
	mapper   meta.RESTMapper
	addWatch func() error

	mu      sync.Mutex // Serializes ensureStarted.
	started atomic.Bool
}

func (w *httpRouteWatch) ensureStarted() (installed bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started.Load() {
		return true, nil
	}
	if installed, err := isKindServed(w.mapper, schema.GroupVersion(gatewayv1.GroupVersion).WithKind("HTTPRoute")); !installed {
		return false, err
	}
	if err := w.addWatch(); err != nil {
		return false, err
	}
	w.started.Store(true)
	return true, nil
}
