package workspace

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// Field indexes of the cache.
const (
	// indexResource finds the workspaces that hold or request a host or a claim, and the pods that mount a claim.
	indexResource = "resource"
	// indexSecret finds the workspaces and templates that reference a Secret.
	indexSecret = "secret"
	// indexConfigMap finds the workspaces and templates that reference a ConfigMap.
	indexConfigMap = "configMap"
	// indexTemplate finds the workspaces that reference a template.
	indexTemplate = "template"
	// indexActivator finds the EndpointSlices of the activator's own Service.
	indexActivator = "activator"
)

// workspaceIndex maps a watched object to the workspaces that depend on it.
type workspaceIndex struct {
	cache            client.Reader
	config           *resources.Config
	activatorService types.NamespacedName
}

func (x *workspaceIndex) registerIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.QwenWorkspace{}, indexResource, x.listExclusiveResources),
		indexer.IndexField(ctx, &v1alpha1.QwenWorkspace{}, indexSecret, x.listSecretNames),
		indexer.IndexField(ctx, &v1alpha1.QwenWorkspace{}, indexConfigMap, x.listConfigMapNames),
		indexer.IndexField(ctx, &v1alpha1.QwenWorkspace{}, indexTemplate, func(workspace client.Object) []string {
			if reference := workspace.(*v1alpha1.QwenWorkspace).Spec.TemplateRef; reference != nil {
				return []string{reference.Name}
			}
			return nil
		}),
		indexer.IndexField(ctx, &v1alpha1.QwenWorkspaceTemplate{}, indexSecret, x.listSecretNames),
		indexer.IndexField(ctx, &v1alpha1.QwenWorkspaceTemplate{}, indexConfigMap, x.listConfigMapNames),
		indexer.IndexField(ctx, &corev1.Pod{}, indexResource, func(pod client.Object) []string {
			return []string{formatClaimResource(pod.GetNamespace(), podstate.GetClaimName(pod.(*corev1.Pod)))}
		}),
		indexer.IndexField(ctx, &discoveryv1.EndpointSlice{}, indexActivator, func(slice client.Object) []string {
			if slice.GetLabels()[v1alpha1.LabelActivator] != resources.ActivatorSource {
				return nil
			}
			return []string{slice.GetNamespace() + "/" + slice.GetLabels()[discoveryv1.LabelServiceName]}
		}),
	)
}

// listExclusiveResources returns the hosts and claims that a workspace holds or requests.
func (x *workspaceIndex) listExclusiveResources(object client.Object) []string {
	workspace := object.(*v1alpha1.QwenWorkspace)
	names := append(listHeldResources(workspace), formatClaimResource(workspace.Namespace, resources.GetClaimName(workspace.Name, &workspace.Spec)))
	if host := x.config.ResolveHost(workspace); host != "" {
		names = append(names, formatHostResource(host))
	}
	return names
}

// resolveObject applies the chart's defaults to a workspace or a template. An index
// entry must depend on one object only, so a template's references are indexed on the template.
func (x *workspaceIndex) resolveObject(object client.Object) *resources.Workspace {
	if template, ok := object.(*v1alpha1.QwenWorkspaceTemplate); ok {
		return x.config.Resolve(&v1alpha1.QwenWorkspace{Spec: template.Spec})
	}
	return x.config.Resolve(object.(*v1alpha1.QwenWorkspace))
}

func (x *workspaceIndex) listSecretNames(object client.Object) []string {
	var names []string
	desired := x.resolveObject(object)
	if name := desired.CertificateSecretName(); name != "" {
		names = append(names, name)
	}
	for _, reference := range desired.ListSecrets() {
		names = append(names, reference.Name)
	}
	return names
}

func (x *workspaceIndex) listConfigMapNames(object client.Object) []string {
	if name, _, ok := x.resolveObject(object).GetCABundle(); ok {
		return []string{name}
	}
	return nil
}

// mapLabeledWorkspace uses the child's label, because a retained claim has no owner reference.
func mapLabeledWorkspace(_ context.Context, child client.Object) []ctrl.Request {
	name := child.GetLabels()[v1alpha1.LabelWorkspace]
	if name == "" {
		return nil
	}
	return []ctrl.Request{{NamespacedName: types.NamespacedName{Namespace: child.GetNamespace(), Name: name}}}
}

// mapConflictingWorkspaces returns workspace and the workspaces that wait for a host or a claim that it may have released.
func (x *workspaceIndex) mapConflictingWorkspaces(ctx context.Context, workspace client.Object) []ctrl.Request {
	requests := []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(workspace)}}
	for _, resource := range x.listExclusiveResources(workspace) {
		requests = append(requests, x.listRequests(ctx, client.MatchingFields{indexResource: resource})...)
	}
	return requests
}

// newConsumerHandler enqueues the workspaces that reference an object, directly or
// through their template. indexName lists the names of such objects.
func (x *workspaceIndex) newConsumerHandler(indexName string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []ctrl.Request {
		options := []client.ListOption{client.InNamespace(object.GetNamespace()), client.MatchingFields{indexName: object.GetName()}}
		var templates v1alpha1.QwenWorkspaceTemplateList
		if err := x.cache.List(ctx, &templates, options...); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot list templates")
		}
		requests := x.listRequests(ctx, options...)
		for i := range templates.Items {
			requests = append(requests, x.mapTemplateConsumers(ctx, &templates.Items[i])...)
		}
		return requests
	})
}

func (x *workspaceIndex) mapTemplateConsumers(ctx context.Context, template client.Object) []ctrl.Request {
	return x.listRequests(ctx, client.InNamespace(template.GetNamespace()), client.MatchingFields{indexTemplate: template.GetName()})
}

// mapSliceConsumers returns every workspace for a slice of the activator's Service, whose endpoints they copy.
func (x *workspaceIndex) mapSliceConsumers(ctx context.Context, slice client.Object) []ctrl.Request {
	if slice.GetNamespace() == x.activatorService.Namespace && slice.GetLabels()[discoveryv1.LabelServiceName] == x.activatorService.Name {
		return x.listRequests(ctx)
	}
	return mapLabeledWorkspace(ctx, slice)
}

func (x *workspaceIndex) listRequests(ctx context.Context, options ...client.ListOption) []ctrl.Request {
	var list v1alpha1.QwenWorkspaceList
	if err := x.cache.List(ctx, &list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list workspaces")
	}
	requests := make([]ctrl.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}
