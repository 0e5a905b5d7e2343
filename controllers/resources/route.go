package resources

import (
	"cmp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// BuildIngress returns the Ingress of an exposed workspace, configured for controller.
func (w *Workspace) BuildIngress(controller IngressController) *networkingv1.Ingress {
	expose := w.Spec.Expose
	path := networkingv1.HTTPIngressPath{
		Path:     "/",
		PathType: new(networkingv1.PathTypePrefix),
		Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
			Name: w.Name,
			Port: networkingv1.ServiceBackendPort{Name: v1alpha1.APIPortName},
		}},
	}
	ingress := &networkingv1.Ingress{
		ObjectMeta: buildChildMeta(w, w.Name),
		Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{
			Host: expose.Host,
			IngressRuleValue: networkingv1.IngressRuleValue{
				HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{path}},
			},
		}}},
	}
	ingress.Annotations = mergeMaps(buildIngressAnnotations(w, controller), expose.Annotations)
	if class := expose.IngressClassName; class != "" {
		ingress.Spec.IngressClassName = new(class)
		if controller == ControllerGKE { // GKE reads only the annotation.
			ingress.Annotations[ingressClassAnnotation] = class
		}
	}
	if expose.TLSSecretName != "" {
		ingress.Spec.TLS = []networkingv1.IngressTLS{{Hosts: []string{expose.Host}, SecretName: expose.TLSSecretName}}
	}
	return ingress
}

// GatewayNamespace returns the namespace of the Gateway that the workspace references.
func (w *Workspace) GatewayNamespace() string {
	return cmp.Or(w.Spec.Expose.Gateway.Namespace, w.Namespace)
}

// BuildHTTPRoute returns the route of a workspace that references a Gateway.
// Each of gateway and class is nil if it could not be read.
func (w *Workspace) BuildHTTPRoute(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) *gatewayv1.HTTPRoute {
	expose := w.Spec.Expose
	parent := gatewayv1.ParentReference{
		Group:     new(gatewayv1.Group(gatewayv1.GroupName)),
		Kind:      new(gatewayv1.Kind("Gateway")),
		Namespace: new(gatewayv1.Namespace(w.GatewayNamespace())),
		Name:      gatewayv1.ObjectName(expose.Gateway.Name),
	}
	if section := expose.Gateway.SectionName; section != "" {
		parent.SectionName = new(gatewayv1.SectionName(section))
	} else if expose.TLS == v1alpha1.TLSExternal {
		parent.Port = findHTTPSPort(gateway)
	}
	backend := gatewayv1.BackendRef{
		BackendObjectReference: gatewayv1.BackendObjectReference{
			Group: new(gatewayv1.Group("")),
			Kind:  new(gatewayv1.Kind("Service")),
			Name:  gatewayv1.ObjectName(w.Name),
			Port:  new(gatewayv1.PortNumber(v1alpha1.APIPort)),
		},
		Weight: new(int32(1)),
	}
	route := &gatewayv1.HTTPRoute{
		ObjectMeta: buildChildMeta(w, w.Name),
		Spec: gatewayv1.HTTPRouteSpec{
			CommonRouteSpec: gatewayv1.CommonRouteSpec{ParentRefs: []gatewayv1.ParentReference{parent}},
			Hostnames:       []gatewayv1.Hostname{gatewayv1.Hostname(expose.Host)},
			Rules: []gatewayv1.HTTPRouteRule{{
				Matches: []gatewayv1.HTTPRouteMatch{{
					Path: &gatewayv1.HTTPPathMatch{Type: new(gatewayv1.PathMatchPathPrefix), Value: new("/")},
				}},
				BackendRefs: []gatewayv1.HTTPBackendRef{{BackendRef: backend}},
			}},
		},
	}
	if supportsRequestTimeout(gateway, class) {
		// The request timeout limits the total duration of a stream; zero disables it.
		route.Spec.Rules[0].Timeouts = &gatewayv1.HTTPRouteTimeouts{Request: new(gatewayv1.Duration("0s"))}
	}
	route.Annotations = expose.Annotations
	return route
}

// supportsRequestTimeout reports whether the Gateway accepts a route with timeouts. A
// class that lists no features is assumed to, since Envoy's default ends streams after 15 s.
func supportsRequestTimeout(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) bool {
	if features := dereference(class).Status.SupportedFeatures; len(features) > 0 {
		return slices.Contains(features, gatewayv1.SupportedFeature{Name: "HTTPRouteRequestTimeout"})
	}
	return DetectGatewayController(gateway, class) != ControllerGKE
}

// findHTTPSPort returns the port that keeps a route off the plain HTTP listeners of gateway.
// It returns nil if gateway has no HTTPS listener, so TLS must terminate in front of it.
func findHTTPSPort(gateway *gatewayv1.Gateway) *gatewayv1.PortNumber {
	if gateway == nil {
		return new(gatewayv1.PortNumber(443))
	}
	for _, listener := range gateway.Spec.Listeners {
		if listener.Protocol == gatewayv1.HTTPSProtocolType {
			return new(listener.Port)
		}
	}
	return nil
}
