package resources

import (
	"fmt"
	"regexp"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// IngressController is a kind of ingress controller, Gateway controller or cloud load balancer.
type IngressController string

// The controllers that need specific settings, which docs/ingress.md explains.
const (
	ControllerOther        IngressController = ""
	ControllerIngressNginx IngressController = "ingress-nginx"
	ControllerF5Nginx      IngressController = "f5-nginx"
	ControllerTraefik      IngressController = "traefik"
	// ControllerHAProxyTech is the controller of HAProxy Technologies.
	ControllerHAProxyTech IngressController = "haproxytech"
	// ControllerHAProxyIngress is the community project haproxy-ingress.
	ControllerHAProxyIngress IngressController = "haproxy-ingress"
	// ControllerHAProxy is either of the two: both name their class "haproxy".
	ControllerHAProxy   IngressController = "haproxy"
	ControllerContour   IngressController = "contour"
	ControllerOpenShift IngressController = "openshift"
	ControllerALB       IngressController = "alb"
	ControllerAzure     IngressController = "azure"
	ControllerGKE       IngressController = "gke"
)

const (
	ingressClassAnnotation  = "kubernetes.io/ingress.class"
	albTargetTypeAnnotation = "alb.ingress.kubernetes.io/target-type"
	// albMaxIdleSeconds is the highest idle timeout that an AWS load balancer accepts.
	albMaxIdleSeconds = 4000
)

// controllerPatterns match controller names, which contain a slash, and class names. The first match applies.
var controllerPatterns = []struct {
	pattern    *regexp.Regexp
	controller IngressController
}{
	{regexp.MustCompile(`nginx\.org/`), ControllerF5Nginx},
	{regexp.MustCompile(`nginx`), ControllerIngressNginx},
	{regexp.MustCompile(`traefik`), ControllerTraefik},
	{regexp.MustCompile(`^haproxy\.org/`), ControllerHAProxyTech},
	{regexp.MustCompile(`^haproxy-ingress\.github\.io/`), ControllerHAProxyIngress},
	{regexp.MustCompile(`haproxy`), ControllerHAProxy},
	{regexp.MustCompile(`contour`), ControllerContour},
	{regexp.MustCompile(`^(openshift\.io/ingress-to-route|openshift-default)$`), ControllerOpenShift},
	{regexp.MustCompile(`^azure[/-]application-gateway`), ControllerAzure},
	// Alibaba Cloud and Azure also have products that are named ALB.
	{regexp.MustCompile(`^((ingress\.k8s\.aws|gateway\.k8s\.aws|eks\.amazonaws\.com)/alb|(aws-)?alb(-internal|-external)?)$`), ControllerALB},
	{regexp.MustCompile(`^(gce(-internal|-regional-external)?|gke-l7-.*|networking\.gke\.io/gateway|k8s\.io/ingress-gce)$`), ControllerGKE},
}

// DetectIngressController identifies a controller by name, which is a controller name or a class name.
func DetectIngressController(name string) IngressController {
	for _, entry := range controllerPatterns {
		if entry.pattern.MatchString(name) {
			return entry.controller
		}
	}
	return ControllerOther
}

// DetectGatewayController identifies the controller of gateway. Each argument is nil if it could not be read.
func DetectGatewayController(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) IngressController {
	if class != nil {
		return DetectIngressController(string(class.Spec.ControllerName))
	}
	return DetectIngressController(string(dereference(gateway).Spec.GatewayClassName))
}

// CanReachActivator reports whether controller uses every EndpointSlice of a
// Service. A load balancer that registers pods itself skips the activator's slice.
func (w *Workspace) CanReachActivator(controller IngressController) bool {
	if controller == ControllerALB {
		return dereference(w.Spec.Expose).Annotations[albTargetTypeAnnotation] == "instance"
	}
	return controller != ControllerGKE && controller != ControllerAzure
}

// getIngressTimeout returns the timeout to set on the ingress controller. Heartbeats
// keep streams active, but a request that the activator holds is idle for minutes.
func getIngressTimeout(w *Workspace) time.Duration { return max(getIdleTimeout(w), time.Hour) }

// buildIngressAnnotations configures controller for streams and large prompts,
// and disables plain HTTP for a host that has a certificate.
func buildIngressAnnotations(w *Workspace, controller IngressController) map[string]string {
	var annotations, tlsAnnotations map[string]string
	seconds := int(getIngressTimeout(w).Seconds())
	timeout := fmt.Sprintf("%ds", seconds)
	bodySize := fmt.Sprintf("%dm", wire.MaxBodyBytes>>20)
	switch controller {
	case ControllerIngressNginx: // Redirects to HTTPS by default.
		annotations = map[string]string{
			"nginx.ingress.kubernetes.io/proxy-read-timeout": fmt.Sprint(seconds),
			"nginx.ingress.kubernetes.io/proxy-send-timeout": fmt.Sprint(seconds),
			"nginx.ingress.kubernetes.io/proxy-body-size":    bodySize,
			"nginx.ingress.kubernetes.io/proxy-buffering":    "off",
		}
	case ControllerF5Nginx: // Redirects to HTTPS by default.
		annotations = map[string]string{
			"nginx.org/proxy-read-timeout":   timeout,
			"nginx.org/proxy-send-timeout":   timeout,
			"nginx.org/client-max-body-size": bodySize,
			"nginx.org/proxy-buffering":      "False",
			"nginx.org/websocket-services":   w.Name,
		}
	case ControllerTraefik:
		tlsAnnotations = map[string]string{"traefik.ingress.kubernetes.io/router.tls": "true"}
	case ControllerHAProxyTech:
		annotations = map[string]string{"haproxy.org/timeout-server": timeout}
		tlsAnnotations = map[string]string{"haproxy.org/ssl-redirect": "true"}
	case ControllerHAProxyIngress:
		annotations = map[string]string{"haproxy-ingress.github.io/timeout-server": timeout, "haproxy-ingress.github.io/timeout-tunnel": timeout}
		tlsAnnotations = map[string]string{"haproxy-ingress.github.io/ssl-redirect": "true"}
	case ControllerHAProxy:
		return mergeMaps(buildIngressAnnotations(w, ControllerHAProxyTech), buildIngressAnnotations(w, ControllerHAProxyIngress))
	case ControllerContour:
		annotations = map[string]string{"projectcontour.io/response-timeout": "infinity", "projectcontour.io/websocket-routes": "/"}
		tlsAnnotations = map[string]string{"ingress.kubernetes.io/force-ssl-redirect": "true"}
	case ControllerOpenShift: // Redirects to HTTPS by default.
		annotations = map[string]string{"haproxy.router.openshift.io/timeout": timeout}
	case ControllerALB:
		annotations = map[string]string{
			// The default, instance, requires a NodePort Service.
			albTargetTypeAnnotation:                              "ip",
			"alb.ingress.kubernetes.io/load-balancer-attributes": fmt.Sprintf("idle_timeout.timeout_seconds=%d", min(seconds, albMaxIdleSeconds)),
			"alb.ingress.kubernetes.io/healthcheck-path":         "/health",
		}
		tlsAnnotations = map[string]string{"alb.ingress.kubernetes.io/listen-ports": `[{"HTTPS":443}]`}
	case ControllerAzure:
		annotations = map[string]string{
			"appgw.ingress.kubernetes.io/request-timeout": fmt.Sprint(seconds),
			// The default is the pod's readiness probe, whose port the NetworkPolicy blocks.
			"appgw.ingress.kubernetes.io/health-probe-port": fmt.Sprint(v1alpha1.APIPort),
			"appgw.ingress.kubernetes.io/health-probe-path": "/health",
		}
		tlsAnnotations = map[string]string{"appgw.ingress.kubernetes.io/ssl-redirect": "true"}
	case ControllerGKE:
		tlsAnnotations = map[string]string{"kubernetes.io/ingress.allow-http": "false"}
	}
	// With TLSExternal a cloud load balancer terminates TLS itself; any other controller may receive plain HTTP.
	isCloud := controller == ControllerALB || controller == ControllerGKE || controller == ControllerAzure
	if expose := w.Spec.Expose; expose.TLSSecretName != "" || isCloud && expose.TLS == v1alpha1.TLSExternal {
		return mergeMaps(annotations, tlsAnnotations)
	}
	return annotations
}
