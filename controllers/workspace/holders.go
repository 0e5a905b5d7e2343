package workspace

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// holderRegistry assigns a host or a claim that several workspaces request to
// the workspace that already holds it, otherwise to the oldest. The status
// persists the assignment; the registry covers the interval until that write.
type holderRegistry struct {
	cache client.Reader

	mu                sync.Mutex
	holderByResource  map[string]types.NamespacedName
	resourcesByHolder map[types.NamespacedName][]string
}

func newHolderRegistry(cache client.Reader) *holderRegistry {
	return &holderRegistry{cache: cache, holderByResource: map[string]types.NamespacedName{}, resourcesByHolder: map[types.NamespacedName][]string{}}
}

func formatHostResource(host string) string { return "host/" + host }

func formatClaimResource(namespace, name string) string { return "claim/" + namespace + "/" + name }

// listHeldResources returns the resources that the status of workspace records.
func listHeldResources(workspace *v1alpha1.QwenWorkspace) []string {
	var held []string
	if workspace.Status.Host != "" {
		held = append(held, formatHostResource(workspace.Status.Host))
	}
	if workspace.Status.ClaimName != "" {
		held = append(held, formatClaimResource(workspace.Namespace, workspace.Status.ClaimName))
	}
	return held
}

// electHolder assigns resource to one of the workspaces that request it, which include requester, and returns that workspace.
func (r *holderRegistry) electHolder(ctx context.Context, resource string, requester types.NamespacedName) types.NamespacedName {
	r.mu.Lock()
	defer r.mu.Unlock()
	var candidates v1alpha1.QwenWorkspaceList
	// The cache is synced and the index exists, so List cannot fail.
	_ = r.cache.List(ctx, &candidates, client.MatchingFields{indexResource: resource}, client.UnsafeDisableDeepCopy)
	if len(candidates.Items) == 0 {
		return requester
	}
	getRank := func(workspace *v1alpha1.QwenWorkspace) int {
		switch {
		case client.ObjectKeyFromObject(workspace) == r.holderByResource[resource]:
			return 0
		case slices.Contains(listHeldResources(workspace), resource):
			return 1
		}
		return 2
	}
	elected := slices.MinFunc(candidates.Items, func(a, b v1alpha1.QwenWorkspace) int {
		return cmp.Or(getRank(&a)-getRank(&b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	holder := client.ObjectKeyFromObject(&elected)
	r.holderByResource[resource] = holder
	if !slices.Contains(r.resourcesByHolder[holder], resource) {
		r.resourcesByHolder[holder] = append(r.resourcesByHolder[holder], resource)
	}
	return holder
}

func (r *holderRegistry) releaseResources(holder types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range r.resourcesByHolder[holder] {
		if r.holderByResource[resource] == holder {
			delete(r.holderByResource, resource)
		}
	}
	delete(r.resourcesByHolder, holder)
}
