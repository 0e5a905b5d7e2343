// Package controllers holds the scheme and the cache configuration that the
// operator's reconcilers share. Each reconciler is a subpackage. The tests of
// this package run the whole operator against a real API server.
package controllers

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
)

// LeaseName is the name of the leader election Lease. The operator's Role repeats it.
const LeaseName = "qwen-operator.qwenworkspace.dev"

// NewScheme returns a scheme with the types that the operator reads and writes.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(authorizationv1.AddToScheme, corev1.AddToScheme, discoveryv1.AddToScheme, networkingv1.AddToScheme, gatewayv1.Install, v1alpha1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

// NewCacheOptions limits the cache to the custom resources, their children, the metadata
// of Secrets and ConfigMaps, and the activator's EndpointSlices in
// operatorNamespace. An empty namespaces selects all namespaces.
func NewCacheOptions(namespaces []string, operatorNamespace string) cache.Options {
	activatorSlices := cache.ByObject{Label: newLabelSelector(v1alpha1.LabelActivator)}
	options := cache.Options{DefaultLabelSelector: newLabelSelector(v1alpha1.LabelWorkspace), DefaultTransform: trimObject}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		activatorSlices.Namespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			options.DefaultNamespaces[namespace] = cache.Config{}
			activatorSlices.Namespaces[namespace] = cache.Config{}
		}
		if operatorNamespace != "" {
			activatorSlices.Namespaces[operatorNamespace] = cache.Config{}
		}
	}
	options.ByObject = map[client.Object]cache.ByObject{
		&v1alpha1.QwenWorkspace{}:         {Label: labels.Everything()},
		&v1alpha1.QwenWorkspaceTemplate{}: {Label: labels.Everything()},
		&v1alpha1.QwenTask{}:              {Label: labels.Everything()},
		&v1alpha1.QwenAccessGrant{}:       {Label: labels.Everything()},
		apply.NewMetadata("Secret"):       {Label: labels.Everything()},
		apply.NewMetadata("ConfigMap"):    {Label: labels.Everything()},
		&discoveryv1.EndpointSlice{}:      activatorSlices,
	}
	return options
}

// newLabelSelector selects the objects that have the label key, with any value.
func newLabelSelector(key string) labels.Selector {
	requirement, err := labels.NewRequirement(key, selection.Exists, nil)
	utilruntime.Must(err)
	return labels.NewSelector().Add(*requirement)
}

// trimObject drops unused fields before an object is cached. A cached object must therefore be patched, never updated.
func trimObject(in any) (any, error) {
	switch object := in.(type) {
	case *metav1.PartialObjectMetadata:
		// `kubectl apply` copies a Secret's data into an annotation.
		object.Annotations, object.Labels = nil, nil
	case *corev1.Pod:
		podstate.TrimPod(object)
	case *v1alpha1.QwenWorkspace, *v1alpha1.QwenWorkspaceTemplate, *v1alpha1.QwenTask:
		delete(object.(client.Object).GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return cache.TransformStripManagedFields()(in)
}
