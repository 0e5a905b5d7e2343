package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

// RetentionPolicy selects whether the volume is deleted with its workspace.
//
// +kubebuilder:validation:Enum=Retain;Delete
type RetentionPolicy string

const (
	// Retain keeps the volume for a later workspace of the same name.
	Retain RetentionPolicy = "Retain"
	// Delete removes the volume with the workspace.
	Delete RetentionPolicy = "Delete"
)

// Storage is the workspace's volume.
//
// +kubebuilder:validation:XValidation:rule="!has(self.existingClaim) || !(has(self.size) || has(self.storageClassName) || (has(self.whenDeleted) && self.whenDeleted == 'Delete'))",message="an existingClaim is never resized or deleted: omit size, storageClassName and whenDeleted"
type Storage struct {
	// Size can grow where the storage class allows, and never shrinks. Default: 10Gi.
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).isGreaterThan(quantity('1M'))",message="must be more than 1M: specify a unit, as in 10Gi"
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity(string(oldSelf)))",message="a volume cannot shrink"
	Size *resource.Quantity `json:"size,omitempty"`
	// StorageClassName applies when the claim is created. Default: the cluster's default class.
	StorageClassName *string `json:"storageClassName,omitempty"`
	// ExistingClaim is a PersistentVolumeClaim that no other workspace uses.
	ExistingClaim ObjectName `json:"existingClaim,omitempty"`
	// WhenDeleted defaults to Retain.
	WhenDeleted RetentionPolicy `json:"whenDeleted,omitempty"`
}

// PodTemplate is merged into the generated pod, after the chart's default template.
type PodTemplate struct {
	// +optional
	Metadata PodMetadata `json:"metadata,omitzero"`
	// Spec is a strategic merge patch of a PodSpec: runtimeClassName,
	// nodeSelector, tolerations, sidecars, volumes. The agent's container is `workspace`.
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec *runtime.RawExtension `json:"spec,omitempty"`
}

// PodMetadata is added to the pod's metadata.
type PodMetadata struct {
	// Labels are added to the pod's labels.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are added to the pod's annotations.
	Annotations map[string]string `json:"annotations,omitempty"`
}
