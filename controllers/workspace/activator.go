package workspace

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

// OpenShift requires this permission for a slice that lists pod addresses.
//
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices/restricted,verbs=create

// activatorRouter reconciles the EndpointSlice that adds the activator's pods
// to a workspace's Service. The slice must not outlive those pods: the next
// pods to get their IP addresses would receive the clients' tokens.
type activatorRouter struct {
	cluster    client.Client
	apiReader  client.Reader
	service    types.NamespacedName
	role       rbacv1.RoleRef
	routeDelay time.Duration
	// disabled is set once the operator's namespace is being deleted.
	disabled atomic.Bool
}

// findEndpoints returns the activator's ready endpoints as one slice, or nil if there are none.
func (r *activatorRouter) findEndpoints(ctx context.Context) *discoveryv1.EndpointSlice {
	if r.disabled.Load() {
		return nil
	}
	var list discoveryv1.EndpointSliceList
	// The cache is synced and the index exists, so List cannot fail.
	_ = r.cluster.List(ctx, &list, client.MatchingFields{indexActivator: r.service.String()})
	var merged *discoveryv1.EndpointSlice
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready == nil || !*ready {
				continue
			}
			if merged == nil {
				merged = &discoveryv1.EndpointSlice{AddressType: slice.AddressType, Ports: slice.Ports}
			}
			merged.Endpoints = append(merged.Endpoints, endpoint)
		}
	}
	if merged != nil {
		slices.SortFunc(merged.Endpoints, func(a, b discoveryv1.Endpoint) int { return strings.Compare(a.Addresses[0], b.Addresses[0]) })
	}
	return merged
}

// ensureSlice adds endpoints to the Service of a workspace that has been ready,
// whenever its pod is not serving. It returns false if that failed, in which
// case the pod must stay in the Service.
func (r *activatorRouter) ensureSlice(ctx context.Context, s *scope, servingTimer *conditionTimer, endpoints *discoveryv1.EndpointSlice, serving bool) (bool, *condition.Cause, error) {
	remainingDelay := r.routeDelay - servingTimer.recordSample(serving, s.now)
	name := s.desired.ActivatorSliceName()
	existing, err := s.children.Get[discoveryv1.EndpointSlice](ctx, name)
	switch {
	case err != nil, existing == nil && (serving || s.workspace.Status.LastActiveTime == nil):
		return true, nil, err
	case endpoints == nil, serving && remainingDelay <= 0: // After routeDelay, proxies send requests to the pod.
		return false, nil, s.children.DeleteIfOwned[discoveryv1.EndpointSlice](ctx, name)
	case serving:
		s.requeueAfter(remainingDelay)
	}
	desired := s.desired.BuildActivatorSlice(endpoints)
	if existing == nil && r.role.Name != "" {
		// The role owns the slice, because an uninstall revokes the operator's permissions before it can clean up.
		// Its UID is never cached: after the role is recreated, every new slice would be garbage collected.
		role, err := getRoleMetadata(ctx, r.apiReader, r.role, s.key.Namespace)
		if err != nil {
			return false, nil, err
		}
		desired.OwnerReferences = []metav1.OwnerReference{{APIVersion: role.APIVersion, Kind: role.Kind, Name: role.Name, UID: role.UID}}
	}
	_, err = s.children.CreateOrPatch(ctx, desired, func(existing *discoveryv1.EndpointSlice) {
		existing.Endpoints, existing.Ports = desired.Endpoints, desired.Ports
	})
	return err == nil || existing != nil, nil, err
}
