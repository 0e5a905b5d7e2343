package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// QwenWorkspace is a coding agent in a dedicated pod, with a volume and a URL.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=qws
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.status.url`
// +kubebuilder:printcolumn:name="Up-to-date",type=string,JSONPath=`.status.conditions[?(@.type=="UpToDate")].status`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",message="the name also names a Service: use at most 63 lowercase letters, digits and hyphens, starting with a letter"
type QwenWorkspace struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:validation:XValidation:rule="has(self.templateRef) || !self.?git.allowPush.orValue(false) || has(self.git.secretRef)",message="git.allowPush needs secretRef"
	// +kubebuilder:validation:XValidation:rule="has(self.templateRef) || size(self.?git.pushBranches.orValue([])) == 0 || has(self.git.secretRef)",message="git.pushBranches needs secretRef"
	// +kubebuilder:validation:XValidation:rule="has(self.templateRef) || !self.?git.ref.hasValue() || has(self.git.url)",message="git.ref needs url"
	// +kubebuilder:validation:XValidation:rule="has(self.templateRef) || !self.?git.secretRef.hasValue() || has(self.git.url)",message="git.secretRef needs url"
	// +kubebuilder:validation:XValidation:rule="!self.?git.allowedURLPrefixes.hasValue()",message="git.allowedURLPrefixes is valid only in a template"
	Spec QwenWorkspaceSpec `json:"spec,omitzero"`
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status QwenWorkspaceStatus `json:"status,omitzero"`
}

// HasPendingWake reports whether the operator has yet to observe the last value of AnnotationWake.
func (w *QwenWorkspace) HasPendingWake() bool {
	value := w.Annotations[AnnotationWake]
	return value != "" && value != w.Status.ObservedWake
}

// QwenWorkspaceList is a list of workspaces.
//
// +kubebuilder:object:root=true
type QwenWorkspaceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []QwenWorkspace `json:"items"`
}

// QwenWorkspaceSpec describes a workspace. An omitted field takes its value from
// the template, then from the chart's `workspaceDefaults`, then from the default stated here.
type QwenWorkspaceSpec struct {
	// TemplateRef selects the template.
	TemplateRef *TemplateRef `json:"templateRef,omitempty"`
	// Model is the model API that the agent uses. It replaces the default model
	// as a whole; `model: {}` declines the default model.
	Model *Model `json:"model,omitempty"`
	// Git is the repository that is cloned on the first start.
	Git *Git `json:"git,omitempty"`
	// Setup holds the commands that prepare the checkout for the agent.
	// +optional
	Setup Setup `json:"setup,omitzero"`
	// Agent configures the coding agent and its container.
	// +optional
	Agent Agent `json:"agent,omitzero"`
	// Storage is the volume that holds the checkout, the agent's home directory and the sessions.
	// +optional
	Storage Storage `json:"storage,omitzero"`
	// Expose publishes the workspace outside the cluster; if omitted, the workspace
	// has only a Service. `expose: {}` uses a host under the chart's domain.
	Expose *Expose `json:"expose,omitempty"`
	// Sessions sets the daemon's limits, timeouts and permission policy.
	// +optional
	Sessions Sessions `json:"sessions,omitzero"`
	// Auth selects the Secret that holds the workspace token.
	// +optional
	Auth Auth `json:"auth,omitzero"`
	// Network configures the NetworkPolicy, the HTTP proxy and the trusted certificate authorities.
	// +optional
	Network Network `json:"network,omitzero"`
	// SleepAfter is the idle time after which the pod is stopped until the next
	// request. 0 disables sleep. Default: 1h, or 0 behind a load balancer that
	// cannot reach the activator.
	SleepAfter *Duration `json:"sleepAfter,omitempty"`
	// DeleteAfter is the time without activity after which the workspace is deleted, following
	// `storage.whenDeleted`. An Event announces the deletion. 0 means never, which is the default.
	DeleteAfter *Duration `json:"deleteAfter,omitempty"`
	// Budget limits the tokens that the workspace may use.
	// +optional
	Budget Budget `json:"budget,omitzero"`
	// Suspended stops the pod once no turn is running. Requests do not wake a suspended workspace.
	Suspended bool `json:"suspended,omitempty"`
	// PodTemplate is merged into the generated pod.
	PodTemplate *PodTemplate `json:"podTemplate,omitempty"`
}

// ObjectName is the name of an object in the workspace's namespace.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type ObjectName = string

// SecretRef names a Secret in the workspace's namespace.
type SecretRef struct {
	// Name is the Secret's name.
	Name ObjectName `json:"name"`
}

// SecretKeyRef names one key of a Secret in the workspace's namespace.
type SecretKeyRef struct {
	// Name is the Secret's name.
	Name ObjectName `json:"name"`
	// Key defaults to `apiKey` for a model and to `token` for a token.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// ConfigMapKeyRef names one key of a ConfigMap in the workspace's namespace.
type ConfigMapKeyRef struct {
	// Name is the ConfigMap's name.
	Name ObjectName `json:"name"`
	// Key defaults to `ca.crt`.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}
