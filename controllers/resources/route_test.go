package resources_test

import (
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestControllersAreDetectedByControllerNameOrClassName(t *testing.T) {
	for expected, names := range map[resources.IngressController][]string{
		resources.ControllerIngressNginx:   {"k8s.io/ingress-nginx", "nginx", "nginx-internal"},
		resources.ControllerF5Nginx:        {"nginx.org/ingress-controller"},
		resources.ControllerTraefik:        {"traefik.io/ingress-controller"},
		resources.ControllerHAProxyTech:    {"haproxy.org/ingress-controller/haproxy"},
		resources.ControllerHAProxyIngress: {"haproxy-ingress.github.io/controller"},
		resources.ControllerHAProxy:        {"haproxy"},
		resources.ControllerOpenShift:      {"openshift.io/ingress-to-route"},
		resources.ControllerALB:            {"ingress.k8s.aws/alb", "eks.amazonaws.com/alb", "alb"},
		resources.ControllerAzure:          {"azure/application-gateway", "azure-application-gateway"},
		resources.ControllerGKE:            {"gce", "gce-internal", "gke-l7-global-external-managed", "networking.gke.io/gateway"},
		resources.ControllerOther: {
			"", "istio.io/ingress-controller", "cilium.io/ingress-controller", "globalbalancer", "gke-istio",
			"ingress.k8s.alibabacloud/alb", "alb.networking.azure.io/alb-controller", "azure-alb-external",
		},
	} {
		for _, name := range names {
			testutil.ExpectEqual(t, "controller of "+name, resources.DetectIngressController(name), expected)
		}
	}
}

func TestIngressAnnotationsMatchTheController(t *testing.T) {
	for _, test := range []struct {
		controller resources.IngressController
		expose     string
		// expected maps an annotation to its value, or to "" if it must be absent.
		expected map[string]string
	}{
		{resources.ControllerTraefik, "tlsSecretName: cert", map[string]string{"traefik.ingress.kubernetes.io/router.tls": "true"}},
		{resources.ControllerTraefik, "tls: External", map[string]string{"traefik.ingress.kubernetes.io/router.tls": ""}},
		{resources.ControllerTraefik, "tls: None", map[string]string{"traefik.ingress.kubernetes.io/router.tls": ""}},
		{resources.ControllerGKE, "tls: External, ingressClassName: gce-internal", map[string]string{
			"kubernetes.io/ingress.class": "gce-internal", "kubernetes.io/ingress.allow-http": "false",
		}},
		{resources.ControllerALB, "tls: External", map[string]string{"alb.ingress.kubernetes.io/target-type": "ip"}},
		{resources.ControllerALB, "tls: External, annotations: {alb.ingress.kubernetes.io/target-type: instance}", map[string]string{
			"alb.ingress.kubernetes.io/target-type": "instance",
		}},
		{resources.ControllerAzure, "tls: None", map[string]string{
			"appgw.ingress.kubernetes.io/health-probe-port": "4170", "appgw.ingress.kubernetes.io/health-probe-path": "/health",
		}},
		{resources.ControllerHAProxyIngress, "tlsSecretName: cert", map[string]string{
			"haproxy-ingress.github.io/timeout-server": "3600s", "haproxy-ingress.github.io/ssl-redirect": "true", "haproxy.org/timeout-server": "",
		}},
		{resources.ControllerHAProxy, "tls: None", map[string]string{
			"haproxy-ingress.github.io/timeout-server": "3600s", "haproxy.org/timeout-server": "3600s", "haproxy.org/ssl-redirect": "",
		}},
		{resources.ControllerOpenShift, "tlsSecretName: cert", map[string]string{"haproxy.router.openshift.io/timeout": "3600s"}},
	} {
		actual := resolveWorkspace(t, "", "expose: {host: a.test, "+test.expose+"}").BuildIngress(test.controller).Annotations
		for name, expected := range test.expected {
			testutil.ExpectEqual(t, name+" with "+test.expose, actual[name], expected)
		}
	}
}

func TestLoadBalancersThatRegisterPodsCannotReachTheActivator(t *testing.T) {
	workspace := resolveWorkspace(t, "", "expose: {host: a.test, tls: External}")
	for controller, expected := range map[resources.IngressController]bool{
		resources.ControllerALB: false, resources.ControllerAzure: false, resources.ControllerGKE: false,
		resources.ControllerTraefik: true, resources.ControllerOther: true,
	} {
		testutil.ExpectEqual(t, string(controller)+" reaches the activator", workspace.CanReachActivator(controller), expected)
	}
	throughNodes := resolveWorkspace(t, "", "expose: {annotations: {alb.ingress.kubernetes.io/target-type: instance}}")
	testutil.ExpectEqual(t, "ALB with instance targets reaches the activator", throughNodes.CanReachActivator(resources.ControllerALB), true)
}

func TestServiceRequestsANetworkEndpointGroupOnlyForAGKEIngress(t *testing.T) {
	for spec, expected := range map[string]string{
		"expose: {ingressClassName: gce}":     `{"ingress": true}`,
		"expose: {}":                          `{"ingress": true}`,
		"expose: {ingressClassName: traefik}": "",
		"expose: {gateway: {name: public}}":   "",
		"":                                    "",
	} {
		service := resolveWorkspace(t, "", spec).BuildService("hash", "a.test")
		testutil.ExpectEqual(t, "NEG annotation with "+spec, service.Annotations["cloud.google.com/neg"], expected)
	}
}

func TestHTTPRouteHasTimeoutsOnlyIfTheGatewaySupportsThem(t *testing.T) {
	newGateway := func(className gatewayv1.ObjectName) *gatewayv1.Gateway {
		return &gatewayv1.Gateway{Spec: gatewayv1.GatewaySpec{GatewayClassName: className}}
	}
	newClass := func(controller gatewayv1.GatewayController, features ...gatewayv1.FeatureName) *gatewayv1.GatewayClass {
		class := &gatewayv1.GatewayClass{Spec: gatewayv1.GatewayClassSpec{ControllerName: controller}}
		for _, feature := range features {
			class.Status.SupportedFeatures = append(class.Status.SupportedFeatures, gatewayv1.SupportedFeature{Name: feature})
		}
		return class
	}
	workspace := resolveWorkspace(t, "", "expose: {host: a.test, tls: External, gateway: {name: public}}")
	for name, test := range map[string]struct {
		gateway  *gatewayv1.Gateway
		class    *gatewayv1.GatewayClass
		expected bool
	}{
		"unreadable Gateway": {nil, nil, true},
		"no features listed": {newGateway("eg"), newClass("gateway.envoyproxy.io/gatewayclass-controller"), true},
		"feature listed":     {newGateway("eg"), newClass("example.com/controller", "HTTPRoute", "HTTPRouteRequestTimeout"), true},
		"feature not listed": {newGateway("other"), newClass("example.com/controller", "HTTPRoute"), false},
		"GKE by class name":  {newGateway("gke-l7-global-external-managed"), nil, false},
		"GKE by controller":  {newGateway("custom"), newClass("networking.gke.io/gateway"), false},
	} {
		testutil.ExpectEqual(t, name, workspace.BuildHTTPRoute(test.gateway, test.class).Spec.Rules[0].Timeouts != nil, test.expected)
	}
}
