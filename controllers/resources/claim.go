package resources

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// GetClaimName returns the name of the claim that the workspace with name and spec uses.
func GetClaimName(name string, spec *v1alpha1.QwenWorkspaceSpec) string {
	return cmp.Or(spec.Storage.ExistingClaim, name)
}

// BuildClaim returns the workspace's claim. A retained claim has no owner
// reference, so retention needs neither a finalizer nor a running operator.
func (w *Workspace) BuildClaim() *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: buildChildMeta(w, w.Name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: w.Spec.Storage.StorageClassName,
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: *w.Spec.Storage.Size},
			},
		},
	}
	if w.Spec.Storage.WhenDeleted == v1alpha1.Retain {
		claim.OwnerReferences = nil
	}
	return claim
}
