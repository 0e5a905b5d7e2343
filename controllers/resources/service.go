package resources

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// Values of v1alpha1.LabelActivator.
const (
	// ActivatorSource marks the activator's own Service, and therefore its EndpointSlices.
	ActivatorSource = "source"
	// ActivatorRoute marks a copy of those slices that belongs to a workspace's Service.
	ActivatorRoute = "route"
)

// BuildService returns the Service in front of the workspace's daemon. Its
// annotations let the activator identify the workspace while it has no pod.
func (w *Workspace) BuildService(tokenHash, host string) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: buildChildMeta(w, w.Name),
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{v1alpha1.LabelWorkspace: w.Name, v1alpha1.LabelServing: "true"},
			Ports: []corev1.ServicePort{{
				Name:       v1alpha1.APIPortName,
				Protocol:   corev1.ProtocolTCP,
				Port:       v1alpha1.APIPort,
				TargetPort: intstr.FromInt32(v1alpha1.APIPort),
			}},
		},
	}
	service.Annotations = map[string]string{v1alpha1.AnnotationTokenHash: tokenHash, v1alpha1.AnnotationHost: host}
	if mayUseGKEIngress(w.Spec.Expose) {
		// GKE needs a network endpoint group for a ClusterIP Service, and not every cluster adds one by default.
		service.Annotations["cloud.google.com/neg"] = `{"ingress": true}`
	}
	return service
}

// mayUseGKEIngress reports whether expose selects a class of GKE, or no class, which GKE also serves.
func mayUseGKEIngress(expose *v1alpha1.Expose) bool {
	if expose == nil || expose.Gateway != nil {
		return false
	}
	class := cmp.Or(expose.IngressClassName, expose.Annotations[ingressClassAnnotation])
	return class == "" || DetectIngressController(class) == ControllerGKE
}

// BuildURL returns the workspace's URL: the public URL of host, or the Service's URL if host is empty.
func (w *Workspace) BuildURL(host string) string {
	switch {
	case host == "":
		return fmt.Sprintf("http://%s.%s.svc:%d", w.Name, w.Namespace, v1alpha1.APIPort)
	case dereference(w.Spec.Expose).TLS == v1alpha1.TLSNone:
		return "http://" + host
	}
	return "https://" + host
}

// ActivatorSliceName returns a name with a dot, which cannot collide with the slices that Kubernetes creates.
func (w *Workspace) ActivatorSliceName() string { return w.Name + ".activator" }

// BuildActivatorSlice returns the EndpointSlice that adds the activator's
// endpoints from source to the workspace's Service.
func (w *Workspace) BuildActivatorSlice(source *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  buildChildMeta(w, w.ActivatorSliceName()),
		AddressType: source.AddressType,
	}
	slice.Labels[v1alpha1.LabelActivator] = ActivatorRoute
	slice.Labels[discoveryv1.LabelServiceName] = w.Name
	slice.Labels[discoveryv1.LabelManagedBy] = v1alpha1.GroupVersion.Group
	for _, port := range source.Ports {
		slice.Ports = []discoveryv1.EndpointPort{{Name: new(v1alpha1.APIPortName), Protocol: new(corev1.ProtocolTCP), Port: port.Port}}
	}
	for _, endpoint := range source.Endpoints {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: endpoint.Addresses,
			NodeName:  endpoint.NodeName,
			Zone:      endpoint.Zone,
			TargetRef: endpoint.TargetRef,
			// Ingress controllers interpret unset conditions differently.
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
		})
	}
	return slice
}
