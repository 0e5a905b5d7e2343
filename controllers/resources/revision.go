package resources

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// computeRevision returns a digest of all inputs of pod. The workspace's UID is a
// salt, so that a user who can read pods cannot find those with equal Secrets.
func computeRevision(w *Workspace, input PodInput, pod *corev1.Pod) string {
	return computeDigest(w.UID, input.SecretChecksums, input.CABundleChecksum, pod.Labels, pod.Annotations, pod.Spec)
}

// computeSpecRevision returns a digest of the pod's inputs that the workspace
// itself declares. For an unchanged workspace it must be equal in every release:
// a different value counts as a user's edit, which bypasses maxConcurrentUpgrades.
func computeSpecRevision(w *Workspace, input PodInput) string {
	spec := w.declaredSpec
	values := []any{
		w.UID, filterDeclaredChecksums(w, input.SecretChecksums), spec.Model, spec.Git, spec.Agent, spec.Sessions,
		spec.PodTemplate, spec.Storage.ExistingClaim, dereference(spec.Expose).IdleTimeout,
	}
	// An optional input is appended only when it is set, which keeps the digest of other workspaces stable.
	if spec.Setup != (v1alpha1.Setup{}) {
		values = append(values, spec.Setup)
	}
	if spec.Network.Proxy != nil {
		values = append(values, spec.Network.Proxy)
	}
	if spec.Network.CABundleRef != nil {
		values = append(values, spec.Network.CABundleRef, input.CABundleChecksum)
	}
	if spec.TemplateRef != nil {
		values = append(values, spec.TemplateRef)
	}
	return computeDigest(values...)
}

// filterDeclaredChecksums omits the checksums of Secrets that only the template or the
// defaults reference, because those change for many workspaces at once.
func filterDeclaredChecksums(w *Workspace, checksums []string) []string {
	all, declared := listPodSecrets(&w.Spec), listPodSecrets(w.declaredSpec)
	var kept []string
	for index, checksum := range checksums {
		if slices.Contains(declared, all[index]) {
			kept = append(kept, checksum)
		}
	}
	return kept
}

func computeDigest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // API types always encode.
	return hex.EncodeToString(hash.Sum(nil)[:10])
}
