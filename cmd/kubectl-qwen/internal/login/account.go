package login

import (
	"context"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
)

// labelRenewable marks a grant whose token only the plugin stores. Deleting it costs its user no more than a new login.
const labelRenewable = "qwenworkspace.dev/renewable"

// Request describes a new grant.
type Request struct {
	// Role is empty for the highest role that the user has.
	Role v1alpha1.GrantRole
	// TTL is 0 for v1alpha1.DefaultGrantLifetime.
	TTL        time.Duration
	SharedWith string
}

// account is the Kubernetes user's access to one workspace.
type account struct {
	cluster   *cluster.Client
	workspace *v1alpha1.QwenWorkspace
	user      authenticationv1.UserInfo
	// grants are the user's active grants for workspace, oldest first, after loadGrants.
	grants []v1alpha1.QwenAccessGrant
}

func loadAccount(ctx context.Context, clusterClient *cluster.Client, ws *v1alpha1.QwenWorkspace) (*account, error) {
	if !ws.Status.GrantsSupported {
		return nil, cluster.NewFinalError("workspace %q accepts no grants yet: its operator or its pod is of an earlier release, "+
			"and a pod is upgraded once it is idle; see `kubectl describe qwenworkspace %[1]s -n %s`", ws.Name, ws.Namespace)
	}
	user, err := clusterClient.GetUser(ctx)
	return &account{cluster: clusterClient, workspace: ws, user: user}, err
}

func (a *account) loadGrants(ctx context.Context) error {
	grants, err := a.cluster.ListGrants(ctx, a.workspace, a.user.Username)
	if apierrors.IsForbidden(err) {
		return newNoRoleError(a.workspace, a.user.Username, v1alpha1.GrantRoleViewer)
	}
	a.grants = slices.DeleteFunc(grants, func(grant v1alpha1.QwenAccessGrant) bool { return !grant.IsActive() })
	return err
}

func (a *account) getRecordKey() recordKey {
	return recordKey{host: a.cluster.Host(), user: a.user.Username, workspaceUID: a.workspace.UID}
}

// isValid reports whether the grant of credential exists, and has not expired.
func (a *account) isValid(credential Credential) bool {
	uid, _, _ := access.ParseToken(credential.Token)
	return time.Now().Before(credential.ExpiresAt) && slices.ContainsFunc(a.grants, func(grant v1alpha1.QwenAccessGrant) bool { return string(grant.UID) == uid })
}

// isFresh reports whether credential is valid, and not due for renewal.
func (a *account) isFresh(credential Credential) bool {
	return a.isValid(credential) && time.Now().Before(credential.getRenewalTime())
}

// selectRole returns the first of candidates that the user has. The last candidate is the lowest.
func (a *account) selectRole(ctx context.Context, candidates ...v1alpha1.GrantRole) (v1alpha1.GrantRole, error) {
	for _, role := range candidates {
		if hasRole, err := a.cluster.HasRole(ctx, a.workspace, role); hasRole || err != nil {
			return role, err
		}
	}
	return "", newNoRoleError(a.workspace, a.user.Username, candidates[len(candidates)-1])
}

// resolveRole returns role if the user has it. For an empty role, it returns the user's highest.
func (a *account) resolveRole(ctx context.Context, role v1alpha1.GrantRole) (v1alpha1.GrantRole, error) {
	if role == "" {
		return a.selectRole(ctx, v1alpha1.GrantRoleDeveloper, v1alpha1.GrantRoleViewer)
	}
	return a.selectRole(ctx, role)
}

// issueCredential creates a grant for request, whose Role must be set.
func (a *account) issueCredential(ctx context.Context, request Request, isRenewable bool) (Credential, error) {
	if err := a.evictGrant(ctx); err != nil {
		return Credential{}, err
	}
	secret, hash := access.GenerateSecret()
	grant := &v1alpha1.QwenAccessGrant{
		ObjectMeta: metav1.ObjectMeta{GenerateName: a.workspace.Name + "-"},
		Spec: v1alpha1.QwenAccessGrantSpec{
			Workspace: a.workspace.Name, WorkspaceUID: a.workspace.UID, User: a.user.Username, Groups: a.user.Groups,
			Role: request.Role, TokenSHA256: hash, SharedWith: request.SharedWith,
		},
	}
	now := time.Now().Round(0) // The monotonic clock stops during a system suspend.
	if request.TTL != 0 {
		grant.Spec.ExpiresAt = new(metav1.NewTime(now.Add(request.TTL)))
	}
	if isRenewable {
		grant.Labels = map[string]string{labelRenewable: "true"}
	}
	grant, err := a.cluster.CreateGrant(ctx, grant)
	if err != nil {
		return Credential{}, err
	}
	return Credential{
		Token: access.FormatToken(string(grant.UID), secret), User: a.user.Username, Role: request.Role,
		// The lifetime is measured on the cluster's clock, which may differ from the local one.
		IssuedAt: now, ExpiresAt: now.Add(grant.Status.ExpiresAt.Sub(grant.CreationTimestamp.Time)),
	}, nil
}

// evictGrant deletes the oldest renewable grant if the user is at the limit, as CI jobs with no persistent home directory soon are.
func (a *account) evictGrant(ctx context.Context) error {
	index := slices.IndexFunc(a.grants, func(grant v1alpha1.QwenAccessGrant) bool { return grant.Labels[labelRenewable] == "true" })
	if len(a.grants) < v1alpha1.MaxGrantsPerUser || index < 0 {
		return nil
	}
	return a.cluster.DeleteGrant(ctx, &a.grants[index])
}
