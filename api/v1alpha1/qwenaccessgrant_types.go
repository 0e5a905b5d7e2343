package v1alpha1

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// QwenAccessGrant gives a Kubernetes user a role in one workspace for a limited
// time. `kubectl qwen` creates it. The bearer token is `UID.SECRET`.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=qag
// +kubebuilder:selectablefield:JSONPath=`.spec.workspace`
// +kubebuilder:selectablefield:JSONPath=`.spec.user`
// +kubebuilder:printcolumn:name="Workspace",type=string,JSONPath=`.spec.workspace`
// +kubebuilder:printcolumn:name="User",type=string,JSONPath=`.spec.user`
// +kubebuilder:printcolumn:name="Shared-with",type=string,JSONPath=`.spec.sharedWith`
// +kubebuilder:printcolumn:name="Role",type=string,JSONPath=`.spec.role`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Accepted")].reason`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.status.expiresAt`
type QwenAccessGrant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec is immutable: create another grant"
	Spec QwenAccessGrantSpec `json:"spec"`
	// +optional
	Status QwenAccessGrantStatus `json:"status,omitzero"`
}

// QwenAccessGrantList is a list of grants.
//
// +kubebuilder:object:root=true
type QwenAccessGrantList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []QwenAccessGrant `json:"items"`
}

// QwenAccessGrantSpec describes a grant. It is immutable.
type QwenAccessGrantSpec struct {
	// Workspace is the name of a workspace in the grant's namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Workspace string `json:"workspace"`
	// WorkspaceUID is the UID of that workspace. The grant does not apply to a later workspace of the same name.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	WorkspaceUID types.UID `json:"workspaceUID"`
	// User is the name of the user who creates the grant, as `kubectl auth whoami` prints it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	User string `json:"user"`
	// Groups are groups of that user. The user must keep the verb of the role, by name or through one of them.
	// +kubebuilder:validation:MaxItems=2048
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=atomic
	Groups []string `json:"groups,omitempty"`
	// Role `viewer` requires the verb `view` on the workspace, and `developer` the verb `develop`.
	Role GrantRole `json:"role"`
	// TokenSHA256 is the SHA-256 of the token's secret, in hexadecimal.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	TokenSHA256 string `json:"tokenSHA256"`
	// ExpiresAt is at most 30 days after the grant's creation. Default: 12 hours after it.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// SharedWith labels the person to whom the user gives the token.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^\P{C}*$`
	SharedWith string `json:"sharedWith,omitempty"`
}

// QwenAccessGrantStatus is the operator's decision on a grant.
type QwenAccessGrantStatus struct {
	// Conditions holds Accepted. A grant gives access only while that is true. A rejected grant is deleted after a minute.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// ExpiresAt is the time at which an accepted grant expires and is deleted.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// GrantRole is the level of access that a grant gives.
//
// +kubebuilder:validation:Enum=viewer;developer
type GrantRole string

const (
	// GrantRoleViewer may read sessions, events, changes and usage.
	GrantRoleViewer GrantRole = "viewer"
	// GrantRoleDeveloper may call every operation.
	GrantRoleDeveloper GrantRole = "developer"
)

// Verb returns the RBAC verb on a workspace that r requires.
func (r GrantRole) Verb() string {
	if r == GrantRoleViewer {
		return "view"
	}
	return "develop"
}

// GetAcceptedCondition returns nil until the operator has accepted or rejected g.
func (g *QwenAccessGrant) GetAcceptedCondition() *metav1.Condition {
	return meta.FindStatusCondition(g.Status.Conditions, ConditionAccepted)
}

// IsActive reports whether g is accepted and not being deleted. It does not check the expiry.
func (g *QwenAccessGrant) IsActive() bool {
	return meta.IsStatusConditionTrue(g.Status.Conditions, ConditionAccepted) && g.Status.ExpiresAt != nil && g.DeletionTimestamp.IsZero()
}

// GrantKind is the kind of a grant.
const GrantKind = "QwenAccessGrant"

// AnnotationGrants holds the content of the daemon's grants file, on a pod. A pod
// without it runs a daemon that accepts only the workspace token.
const AnnotationGrants = "qwenworkspace.dev/grants"

// Limits of grants. The counts keep AnnotationGrants within the 256 KiB of a pod's annotations.
const (
	DefaultGrantLifetime = 12 * time.Hour
	MaxGrantLifetime     = 30 * 24 * time.Hour
	// MaxGrantsPerUser applies to each workspace, and includes the user's shares.
	MaxGrantsPerUser      = 20
	MaxGrantsPerWorkspace = 200
)

// ConditionAccepted is true once the operator has verified a grant.
const ConditionAccepted = "Accepted"

// Reasons of ConditionAccepted. It also uses ReasonInvalidSpec and ReasonForbidden.
const (
	ReasonAccepted = "Accepted"
	// ReasonPolicyNotEnforced means that the API server would admit a grant in another user's name.
	ReasonPolicyNotEnforced = "PolicyNotEnforced"
	// ReasonOperatorUnavailable means that no operator checked the admission policy when the grant was created.
	ReasonOperatorUnavailable    = "OperatorUnavailable"
	ReasonWorkspaceMissing       = "WorkspaceMissing"
	ReasonUserLimitExceeded      = "UserLimitExceeded"
	ReasonWorkspaceLimitExceeded = "WorkspaceLimitExceeded"
)
