package workspace

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// routeManager reconciles the workspace's public host and the Ingress or HTTPRoute that serves it.
type routeManager struct {
	cache      client.Reader
	holders    *holderRegistry
	lookups    *lookupCache
	httpRoutes *httpRouteWatch
}

// routeResult describes the workspace's Ingress or HTTPRoute.
type routeResult struct {
	// applied is true if the route exists.
	applied bool
	// bypassesActivator is true if the route's controller may ignore the activator's endpoints.
	bypassesActivator bool
}

// ensureService returns false if the Service cannot be created. A Service of
// that name may then belong to another owner, and must not receive the workspace's traffic.
func ensureService(ctx context.Context, s *scope, token tokenState, host string) (bool, *condition.Cause, error) {
	if !token.known {
		return true, nil, nil
	}
	desired := s.desired.BuildService(token.hash, host)
	service, err := s.children.CreateOrPatch(ctx, desired, func(existing *corev1.Service) {
		if len(existing.Spec.Ports) == 1 { // A user may have changed the type to NodePort or LoadBalancer.
			desired.Spec.Ports[0].NodePort = existing.Spec.Ports[0].NodePort
		}
		existing.Spec.Selector, existing.Spec.Ports = desired.Spec.Selector, desired.Spec.Ports
	})
	if cause := condition.FromError(err); cause != nil {
		return service != nil || !cause.Stalled, cause, nil
	}
	return true, nil, err
}

// acquireHost returns the public host, or "" if the workspace requests none or cannot have it.
func (m *routeManager) acquireHost(ctx context.Context, s *scope) (string, *condition.Cause, error) {
	expose := s.desired.Spec.Expose
	switch {
	case expose == nil:
		return "", nil, nil
	case expose.Host == "":
		return "", condition.NewStalled(v1alpha1.ReasonInvalidSpec, "expose.host is required, because the operator has no domain."), nil
	case expose.TLS == "" && expose.TLSSecretName == "":
		return "", condition.NewStalled(v1alpha1.ReasonInvalidSpec,
			"Host %q requires expose.tlsSecretName, or expose.tls: External (a proxy holds the certificate) or None (clear text).", expose.Host), nil
	}
	holder := m.holders.electHolder(ctx, formatHostResource(expose.Host), s.key)
	switch {
	case holder == s.key:
		return expose.Host, nil, nil
	case holder.Namespace == s.key.Namespace:
		return "", condition.NewStalled(v1alpha1.ReasonHostConflict, "Host %q belongs to workspace %q.", expose.Host, holder.Name), nil
	}
	cause := condition.NewStalled(v1alpha1.ReasonHostConflict, "Host %q belongs to a workspace in another namespace, which the operator's log names.", expose.Host)
	cause.LogValues = []any{"holder", holder.String()}
	return "", cause, nil
}

// ensureRoute applies or deletes the route, and sets status.url. It sets status.host for as long as a route may serve that host.
func (m *routeManager) ensureRoute(ctx context.Context, s *scope, host string, hasService bool) (routeResult, *condition.Cause, error) {
	status := &s.workspace.Status
	defer func() { status.URL = s.desired.BuildURL(status.Host) }()
	if host == "" || !hasService {
		err := errors.Join(deleteIngress(ctx, s), m.deleteHTTPRoute(ctx, s))
		if err == nil {
			status.Host = ""
		}
		return routeResult{}, nil, err
	}
	// The route of the other kind is deleted only after the new route exists.
	ensureNewRoute, deleteOldRoute := m.ensureIngress, m.deleteHTTPRoute
	if s.desired.Spec.Expose.Gateway != nil {
		ensureNewRoute, deleteOldRoute = m.ensureHTTPRoute, deleteIngress
	}
	route, cause, err := ensureNewRoute(ctx, s)
	if !route.applied {
		return route, cause, err
	}
	status.Host = host
	return route, cause, deleteOldRoute(ctx, s)
}

func (m *routeManager) ensureIngress(ctx context.Context, s *scope) (routeResult, *condition.Cause, error) {
	controllerName, err := m.resolveIngressController(ctx, s)
	if err != nil {
		return routeResult{}, nil, err
	}
	controller := resources.DetectIngressController(controllerName)
	desired := s.desired.BuildIngress(controller)
	_, err = s.children.CreateOrPatch(ctx, desired, func(existing *networkingv1.Ingress) {
		// The API server sets the default class on creation only.
		desired.Spec.IngressClassName = cmp.Or(desired.Spec.IngressClassName, existing.Spec.IngressClassName)
		existing.Spec = desired.Spec
	})
	// GKE serves an Ingress without a class, and has no IngressClass by which to detect it.
	return routeResult{applied: err == nil, bypassesActivator: controllerName == "" || !s.desired.CanReachActivator(controller)}, nil, err
}

// resolveIngressController returns the controller of the workspace's IngressClass, otherwise the class name, which may be "".
func (m *routeManager) resolveIngressController(ctx context.Context, s *scope) (string, error) {
	expose := s.desired.Spec.Expose
	className := cmp.Or(expose.IngressClassName, expose.Annotations["kubernetes.io/ingress.class"])
	classes, err := m.lookups.listIngressClasses(ctx, s)
	for _, class := range classes {
		if class.Name == className || className == "" && class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" {
			return class.Spec.Controller, nil
		}
	}
	return className, err
}

func deleteIngress(ctx context.Context, s *scope) error {
	return s.children.DeleteIfOwned[networkingv1.Ingress](ctx, s.key.Name)
}

// checkCertificate returns a cause if the Secret with the Ingress's certificate does not exist.
func (m *routeManager) checkCertificate(ctx context.Context, s *scope, host string) (*condition.Cause, error) {
	name := s.desired.CertificateSecretName()
	if name == "" || host == "" {
		return nil, nil
	}
	if secret, err := getCachedMetadata(ctx, m.cache, "Secret", s.buildKey(name)); secret != nil || err != nil {
		return nil, err
	}
	return condition.New(v1alpha1.ReasonSecretMissing, "Secret %q, named by expose.tlsSecretName, does not exist in namespace %q yet. "+
		"If the proxy holds the certificate, set expose.tls: External instead.", name, s.key.Namespace), nil
}
