package grant

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
)

// Cache indexes of grants, which Setup registers.
const (
	indexWorkspace = "grant.workspace"
	IndexUID       = "grant.uid"
)

func extractWorkspace(object client.Object) []string {
	return []string{object.(*v1alpha1.QwenAccessGrant).Spec.Workspace}
}

// ExtractUID is the function of IndexUID.
func ExtractUID(object client.Object) []string { return []string{string(object.GetUID())} }

// MapWorkspace is a handler.MapFunc from a grant to its workspace.
func MapWorkspace(_ context.Context, object client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: getWorkspaceKey(object.(*v1alpha1.QwenAccessGrant))}}
}

// EncodeActive returns the content of the grants file of workspace. It does not
// depend on the time, because the daemon checks the expiry.
func EncodeActive(ctx context.Context, cache client.Reader, workspace *v1alpha1.QwenWorkspace) (string, error) {
	grants, err := listGrants(ctx, cache, client.ObjectKeyFromObject(workspace), client.UnsafeDisableDeepCopy)
	var entries []access.Grant
	for _, grant := range grants {
		if grant.IsActive() && grant.Spec.WorkspaceUID == workspace.UID {
			entries = append(entries, newFileEntry(&grant))
		}
	}
	return access.EncodeGrants(entries), err
}

// FindWorkspace returns the key of the workspace to which token gives access, or false if token is not that of a valid grant.
func FindWorkspace(ctx context.Context, cache client.Reader, token string) (types.NamespacedName, bool, error) {
	uid, secret, ok := access.ParseToken(token)
	if !ok {
		return types.NamespacedName{}, false, nil
	}
	var list v1alpha1.QwenAccessGrantList
	if err := cache.List(ctx, &list, client.MatchingFields{IndexUID: uid}, client.UnsafeDisableDeepCopy); err != nil || len(list.Items) == 0 {
		return types.NamespacedName{}, false, err
	}
	grant := &list.Items[0]
	if entry := newFileEntry(grant); !grant.IsActive() || entry.IsExpired(time.Now()) || !entry.MatchesSecret(secret) {
		return types.NamespacedName{}, false, nil
	}
	key, workspace := getWorkspaceKey(grant), &v1alpha1.QwenWorkspace{}
	err := cache.Get(ctx, key, workspace, client.UnsafeDisableDeepCopy)
	return key, err == nil && workspace.UID == grant.Spec.WorkspaceUID, client.IgnoreNotFound(err)
}

// listGrants lists the grants that name the workspace key, with any workspace UID.
func listGrants(ctx context.Context, cache client.Reader, key types.NamespacedName, options ...client.ListOption) ([]v1alpha1.QwenAccessGrant, error) {
	var list v1alpha1.QwenAccessGrantList
	err := cache.List(ctx, &list, append(options, client.InNamespace(key.Namespace), client.MatchingFields{indexWorkspace: key.Name})...)
	return list.Items, err
}

func getWorkspaceKey(grant *v1alpha1.QwenAccessGrant) types.NamespacedName {
	return types.NamespacedName{Namespace: grant.Namespace, Name: grant.Spec.Workspace}
}

// newFileEntry returns grant in the form of the daemon's grants file.
func newFileEntry(grant *v1alpha1.QwenAccessGrant) access.Grant {
	return access.Grant{
		ID:          string(grant.UID),
		Actor:       wire.Actor{User: grant.Spec.User, SharedWith: grant.Spec.SharedWith},
		Role:        wire.Role(grant.Spec.Role),
		TokenSHA256: grant.Spec.TokenSHA256,
		ExpiresAt:   computeExpiry(grant).UTC(),
	}
}

// computeExpiry applies the default and the maximum lifetime to spec.expiresAt.
func computeExpiry(grant *v1alpha1.QwenAccessGrant) time.Time {
	lifetime := v1alpha1.DefaultGrantLifetime
	if requested := grant.Spec.ExpiresAt; requested != nil {
		lifetime = min(requested.Sub(grant.CreationTimestamp.Time), v1alpha1.MaxGrantLifetime)
	}
	return grant.CreationTimestamp.Add(lifetime)
}
