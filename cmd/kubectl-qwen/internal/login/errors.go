package login

import (
	"errors"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
)

// errSecretPreferred means that the workspace token gives the user a higher role than a grant would.
var errSecretPreferred = errors.New("the user may read the workspace token")

// noRoleError means that the user lacks the RBAC permissions of a role.
type noRoleError struct{ error }

func (e noRoleError) Unwrap() error { return e.error }

func newNoRoleError(ws *v1alpha1.QwenWorkspace, user string, role v1alpha1.GrantRole) error {
	missing, clusterRoles := "no role", "qwenworkspace-session-viewer or qwenworkspace-developer"
	if role == v1alpha1.GrantRoleDeveloper {
		missing, clusterRoles = "no developer role", "qwenworkspace-developer"
	}
	return noRoleError{cluster.NewFinalError("user %q has %s in workspace %q: ask an administrator for a RoleBinding to the ClusterRole %s in namespace %q",
		user, missing, ws.Name, clusterRoles, ws.Namespace)}
}

// isUnexpectedFailure reports whether err prevents a login that the user's permissions and the workspace allow.
func isUnexpectedFailure(ws *v1alpha1.QwenWorkspace, err error) bool {
	_, hasNoRole := errors.AsType[noRoleError](err)
	return ws.Status.GrantsSupported && !hasNoRole && !errors.Is(err, errSecretPreferred)
}
