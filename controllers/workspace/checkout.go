package workspace

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/repository"
)

// The volume's own record decides which repository it holds, and the install
// container checks that record at each pod start. The status keeps a copy, so
// that an edit of git.url stalls the workspace without stopping its pod.

// getCheckoutURL returns the repository that claim is known to hold, or "". claim may be nil.
func getCheckoutURL(s *scope, claim *corev1.PersistentVolumeClaim) string {
	if claim == nil || s.workspace.Status.ClonedTo != claim.UID {
		return ""
	}
	return s.workspace.Status.CheckoutURL
}

// checkRepository returns a cause if git.url names another repository than claim is known to hold.
func checkRepository(s *scope, claim *corev1.PersistentVolumeClaim) *condition.Cause {
	actualURL, expectedURL := getCheckoutURL(s, claim), repository.FormatURL(s.desired.Spec.Git.URL)
	if actualURL == "" || expectedURL == "" || s.desired.Spec.Storage.ExistingClaim != "" || repository.IsSameRepository(actualURL, expectedURL) {
		return nil
	}
	return newMismatchCause(claim.Namespace, claim.Name, (&repository.MismatchError{ActualURL: actualURL, ExpectedURL: expectedURL}).Error())
}

// findPodMismatch returns a cause if the install container of pod has rejected the volume.
func findPodMismatch(pod *corev1.Pod) *condition.Cause {
	index := slices.IndexFunc(pod.Status.InitContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Name == resources.InstallContainer })
	if index < 0 {
		return nil
	}
	exit := getLastExit(pod.Status.InitContainerStatuses[index])
	if exit == nil || exit.ExitCode != repository.MismatchExitCode {
		return nil
	}
	return newMismatchCause(pod.Namespace, podstate.GetClaimName(pod), getOutput(exit))
}

func newMismatchCause(namespace, claimName, detail string) *condition.Cause {
	return condition.NewStalled(v1alpha1.ReasonRepositoryMismatch, "PersistentVolumeClaim %[2]q cannot be used: %[3]s. "+
		"To delete its code, home directory and sessions and start again, run `kubectl delete pvc -n %[1]s %[2]s`. "+
		"To accept its content, set storage.existingClaim: %[2]s.", namespace, claimName, detail)
}

// isReleasingClaim reports whether a user has deleted claim to resolve a
// mismatch. That deletion cannot finish until pod, which mounts the claim, is stopped.
func isReleasingClaim(s *scope, pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && !claim.DeletionTimestamp.IsZero() && cmp.Or(checkRepository(s, claim), findPodMismatch(pod)) != nil
}

// canSkipClone reports whether claim already has a checkout of git.url.
func canSkipClone(s *scope, claim *corev1.PersistentVolumeClaim) bool {
	checkoutURL := s.workspace.Status.CheckoutURL
	return s.workspace.Status.ClonedTo == claim.UID && (checkoutURL == "" || checkoutURL == repository.FormatURL(s.desired.Spec.Git.URL))
}

// recordCheckout sets status.clonedTo, checkoutURL and volumeRevision. It waits until pod is ready, to share the status write of that transition.
func recordCheckout(s *scope, pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) {
	if claim == nil || podstate.GetClaimName(pod) != claim.Name {
		return
	}
	status, volumeRevision := &s.workspace.Status, resources.ComputeVolumeRevision(claim.UID, pod)
	if !podstate.IsReady(pod) {
		if status.VolumeRevision != volumeRevision {
			status.VolumeRevision = "" // pod may change the files' owner, even if it never becomes ready.
		}
		return
	}
	status.VolumeRevision = volumeRevision
	if podstate.HasCloned(pod) {
		status.ClonedTo = claim.UID
	}
	if url := pod.Annotations[v1alpha1.AnnotationGitURL]; url != "" && status.ClonedTo == claim.UID {
		status.CheckoutURL = url
	}
}
