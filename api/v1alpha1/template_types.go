package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// QwenWorkspaceTemplate holds defaults for the workspaces that name it in `templateRef`.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=qwt
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.spec.model.name`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.agent.image`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type QwenWorkspaceTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.templateRef)",message="a template cannot reference another template"
	// +kubebuilder:validation:XValidation:rule="!self.?expose.host.hasValue() && !self.?storage.existingClaim.hasValue() && !self.?auth.tokenSecretRef.hasValue() && !self.?suspended.orValue(false)",message="a template must not set expose.host, storage.existingClaim, auth.tokenSecretRef or suspended: each is specific to one workspace"
	// +kubebuilder:validation:XValidation:rule="!self.?git.secretRef.hasValue() || has(self.git.url) || has(self.git.allowedURLPrefixes)",message="git.secretRef needs url or allowedURLPrefixes"
	// +kubebuilder:validation:XValidation:rule="!self.?git.allowedURLPrefixes.hasValue() || has(self.git.secretRef)",message="git.allowedURLPrefixes needs secretRef"
	// +kubebuilder:validation:XValidation:rule="!self.?git.allowPush.orValue(false) || has(self.git.secretRef)",message="git.allowPush needs secretRef"
	// +kubebuilder:validation:XValidation:rule="!self.?git.ref.hasValue() || has(self.git.url)",message="git.ref needs url"
	Spec QwenWorkspaceSpec `json:"spec,omitzero"`
}

// QwenWorkspaceTemplateList is a list of templates.
//
// +kubebuilder:object:root=true
type QwenWorkspaceTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []QwenWorkspaceTemplate `json:"items"`
}

// TemplateKind is the kind of a template.
const TemplateKind = "QwenWorkspaceTemplate"

// TemplateRef names a QwenWorkspaceTemplate in the workspace's namespace.
type TemplateRef struct {
	// Name is the template's name.
	Name ObjectName `json:"name"`
}

// TemplateValues serves the clients that may read a workspace but not its template.
type TemplateValues struct {
	// GitRef is the inherited git.ref.
	GitRef string `json:"gitRef,omitempty"`
	// SleepAfter is the inherited sleepAfter.
	SleepAfter *Duration `json:"sleepAfter,omitempty"`
}

// ConditionGitCredentialWithheld is present, and true, while the workspace's git.url is
// outside the allowedURLPrefixes of its template's credential. It does not affect Ready.
const ConditionGitCredentialWithheld = "GitCredentialWithheld"

// Reasons of a workspace's conditions that concern its template.
const (
	ReasonTemplateMissing = "TemplateMissing"
	ReasonURLNotAllowed   = "URLNotAllowed"
)
