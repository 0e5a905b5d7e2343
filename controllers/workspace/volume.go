package workspace

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// volumeManager reconciles the workspace's PersistentVolumeClaim.
type volumeManager struct {
	holders *holderRegistry
	lookups *lookupCache
}

// ensureClaim returns the claim that the workspace holds, or nil, and sets status.claimName.
func (m *volumeManager) ensureClaim(ctx context.Context, s *scope) (claim *corev1.PersistentVolumeClaim, cause *condition.Cause, err error) {
	if err := disownRetainedClaim(ctx, s); err != nil {
		return nil, nil, err
	}
	name := resources.GetClaimName(s.key.Name, &s.workspace.Spec)
	if holder := m.holders.electHolder(ctx, formatClaimResource(s.key.Namespace, name), s.key); holder != s.key {
		return nil, newClaimInUseCause(name, holder.Name), nil
	}
	if s.workspace.Spec.Storage.ExistingClaim != "" {
		claim, cause, err = m.getExistingClaim(ctx, s, name)
	} else {
		claim, err = ensureManagedClaim(ctx, s)
	}
	if cause != nil || err != nil {
		return claim, cause, err
	}
	s.workspace.Status.ClaimName = name
	if !claim.DeletionTimestamp.IsZero() {
		cause = condition.NewStalled(v1alpha1.ReasonVolumeTerminating,
			"PersistentVolumeClaim %q is being deleted, and its files are lost once no pod mounts it. Copy them before the pod stops.", name).WithPolling()
	}
	return claim, cause, nil
}

func newClaimInUseCause(claimName, workspaceName string) *condition.Cause {
	return condition.NewStalled(v1alpha1.ReasonVolumeInUse, "PersistentVolumeClaim %q is used by workspace %q.", claimName, workspaceName)
}

func (m *volumeManager) getExistingClaim(ctx context.Context, s *scope, name string) (*corev1.PersistentVolumeClaim, *condition.Cause, error) {
	claim, err := m.lookups.getObject[corev1.PersistentVolumeClaim](ctx, s, s.buildKey(name))
	if err != nil {
		return nil, nil, err
	}
	if claim == nil {
		return nil, condition.NewStalled(v1alpha1.ReasonVolumeMissing,
			"PersistentVolumeClaim %q, named by storage.existingClaim, does not exist.", name).WithPolling(), nil
	}
	if owner := metav1.GetControllerOfNoCopy(claim); owner != nil && owner.Kind == v1alpha1.Kind && owner.UID != s.workspace.UID {
		return nil, newClaimInUseCause(name, owner.Name).WithPolling(), nil // The claim would be deleted with its owner.
	}
	return claim, nil, nil
}

// ensureManagedClaim creates the workspace's own claim, and keeps its owner reference in line with storage.whenDeleted.
func ensureManagedClaim(ctx context.Context, s *scope) (*corev1.PersistentVolumeClaim, error) {
	existing, err := s.children.Get[corev1.PersistentVolumeClaim](ctx, s.key.Name)
	if err != nil {
		return nil, err
	}
	desired, createdFor := s.desired.BuildClaim(), string(s.workspace.UID)
	if existing != nil {
		createdFor = existing.Annotations[v1alpha1.AnnotationCreatedFor]
	}
	if createdFor != "" {
		metav1.SetMetaDataAnnotation(&desired.ObjectMeta, v1alpha1.AnnotationCreatedFor, createdFor)
	}
	return s.children.CreateOrPatch(ctx, desired, func(existing *corev1.PersistentVolumeClaim) {
		if metav1.IsControlledBy(existing, s.workspace) != (len(desired.OwnerReferences) > 0) {
			removeOwner(existing, s.workspace)
			existing.OwnerReferences = append(existing.OwnerReferences, desired.OwnerReferences...)
		}
	})
}

// findVolumeReuse returns a cause if claim, which may be nil, was retained from an earlier workspace of the same name.
func findVolumeReuse(s *scope, claim *corev1.PersistentVolumeClaim) *condition.Cause {
	if claim == nil || s.workspace.Spec.Storage.ExistingClaim != "" {
		return nil
	}
	// The timestamps have a resolution of one second, so they decide only for a claim without the annotation.
	reused := claim.CreationTimestamp.Before(&s.workspace.CreationTimestamp)
	if createdFor, ok := claim.Annotations[v1alpha1.AnnotationCreatedFor]; ok {
		reused = createdFor != string(s.workspace.UID)
	}
	if !reused {
		return nil
	}
	return condition.New(v1alpha1.ReasonVolumeReused, "PersistentVolumeClaim %q, created at %s, was retained from an earlier workspace of this name, "+
		"with its files, home directory and sessions. To start with an empty volume, delete both the workspace and the claim.",
		claim.Name, claim.CreationTimestamp.UTC().Format(time.RFC3339))
}

// disownRetainedClaim retains the workspace's own claim once its own spec sets
// whenDeleted: Retain, or storage.existingClaim, which may name that same claim.
func disownRetainedClaim(ctx context.Context, s *scope) error {
	if storage := s.workspace.Spec.Storage; storage.ExistingClaim == "" && storage.WhenDeleted != v1alpha1.Retain {
		return nil
	}
	claim, err := s.children.Get[corev1.PersistentVolumeClaim](ctx, s.key.Name)
	if claim == nil || !metav1.IsControlledBy(claim, s.workspace) {
		return err
	}
	return s.children.Patch(ctx, claim, func() { removeOwner(claim, s.workspace) })
}

func removeOwner(claim *corev1.PersistentVolumeClaim, owner client.Object) {
	claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(reference metav1.OwnerReference) bool { return reference.UID == owner.GetUID() })
}

// expandClaim applies the workspace's own storage.size only, so that a new default does not expand every volume.
func expandClaim(ctx context.Context, s *scope, claim *corev1.PersistentVolumeClaim) error {
	size := s.workspace.Spec.Storage.Size
	if size == nil || claim == nil || !claim.DeletionTimestamp.IsZero() || claim.Status.Phase != corev1.ClaimBound ||
		size.Cmp(*claim.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	return s.children.Patch(ctx, claim, func() { claim.Spec.Resources.Requests[corev1.ResourceStorage] = *size })
}

// checkClaimUnmounted returns a cause while the pod of the claim's previous workspace still exists.
func checkClaimUnmounted(ctx context.Context, cache client.Reader, claim *corev1.PersistentVolumeClaim) (*condition.Cause, error) {
	var pods corev1.PodList
	mountsClaim := client.MatchingFields{indexResource: formatClaimResource(claim.Namespace, claim.Name)}
	if err := cache.List(ctx, &pods, mountsClaim, client.UnsafeDisableDeepCopy); err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	return condition.New(v1alpha1.ReasonVolumeInUse, "PersistentVolumeClaim %q is still mounted by pod %q.", claim.Name, pods.Items[0].Name).WithPolling(), nil
}

// releaseUnusedClaim lets other workspaces use a claim that this workspace, which has no pod, does not request.
func releaseUnusedClaim(s *scope) {
	if s.workspace.Status.ClaimName != resources.GetClaimName(s.key.Name, &s.workspace.Spec) {
		s.workspace.Status.ClaimName = ""
	}
}
