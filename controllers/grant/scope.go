package grant

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

// scope is one reconciliation of the grants of a workspace. It sends each dry run and access review at most once.
type scope struct {
	writer *apply.Client
	now    time.Time
	grants []v1alpha1.QwenAccessGrant
	// workspace is nil if it does not exist or is being deleted.
	workspace   *v1alpha1.QwenWorkspace
	checkPolicy func() (*condition.Cause, error)
	// verbResults is keyed by a role, a user and the user's groups.
	verbResults map[string]bool
}

func (r *reconciler) newScope(ctx context.Context, key types.NamespacedName, grants []v1alpha1.QwenAccessGrant, writes *apply.WriteLog) (*scope, error) {
	s := &scope{
		writer: &apply.Client{Cluster: r.cluster, Writes: writes}, now: time.Now(), grants: grants, verbResults: map[string]bool{},
		checkPolicy: sync.OnceValues(func() (*condition.Cause, error) { return checkPolicy(ctx, r.cluster, key.Namespace) }),
	}
	// The cache may not hold a new workspace yet, so a mismatch is confirmed with the API server.
	for _, reader := range []client.Reader{r.cluster, r.apiReader} {
		s.workspace = &v1alpha1.QwenWorkspace{}
		if err := reader.Get(ctx, key, s.workspace); client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err != nil || !s.workspace.DeletionTimestamp.IsZero() {
			s.workspace = nil
		}
		if s.countGrants(s.hasWorkspace) == len(grants) {
			break
		}
	}
	return s, nil
}

// hasWorkspace reports whether the workspace that grant names by UID exists.
func (s *scope) hasWorkspace(grant *v1alpha1.QwenAccessGrant) bool {
	return s.workspace != nil && s.workspace.UID == grant.Spec.WorkspaceUID
}

func (s *scope) hasVerb(ctx context.Context, grant *v1alpha1.QwenAccessGrant) (bool, error) {
	key := fmt.Sprintf("%s %q %q", grant.Spec.Role, grant.Spec.User, grant.Spec.Groups)
	if allowed, isKnown := s.verbResults[key]; isKnown {
		return allowed, nil
	}
	allowed, err := hasVerb(ctx, s.writer.Cluster, grant)
	if err == nil {
		s.verbResults[key] = allowed
	}
	return allowed, err
}

func (s *scope) countGrants(matches func(*v1alpha1.QwenAccessGrant) bool) (count int) {
	for index := range s.grants {
		if matches(&s.grants[index]) {
			count++
		}
	}
	return count
}
