package resources

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// annotationDefaultContainer selects the container of `kubectl exec` and `kubectl logs`.
const annotationDefaultContainer = "kubectl.kubernetes.io/default-container"

// ComputeVolumeRevision identifies what the init containers of pod do to the claim with claimUID.
func ComputeVolumeRevision(claimUID types.UID, pod *corev1.Pod) string {
	return computeDigest(claimUID, pod.Annotations[v1alpha1.AnnotationRevision])
}

// RemoveInstallContainer shortens the start of pod, whose volume an earlier pod
// with the same volume revision must have prepared.
//
// The kubelet notices the exit of an init container up to a second late. But it starts
// ordinary containers in order without delay, and waits for each postStart hook. So the
// credential proxy starts first, and its hook installs qwend without touching the volume.
func (w *Workspace) RemoveInstallContainer(pod *corev1.Pod) {
	spec := &pod.Spec
	proxyIndex := slices.IndexFunc(spec.Containers, matchContainerName(CredentialProxyContainer))
	switch {
	case !needsCredentialProxy(&w.Spec), proxyIndex < 0, spec.Containers[proxyIndex].Lifecycle != nil:
		return
	case slices.ContainsFunc(spec.InitContainers, matchContainerName(CloneContainer)): // It runs the installed qwend.
		return
	case w.Spec.Storage.ExistingClaim != "": // Another workload may have changed the files' owner since.
		return
	case dereference(spec.ShareProcessNamespace): // The agent could read the model's key from the hook's environment.
		return
	}
	flags := buildAgentFlags(&w.Spec)
	command := slices.Concat(installCommand, flags.listUnescapedArgs())
	spec.Containers[proxyIndex].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
	spec.Containers = moveToFront(spec.Containers, CredentialProxyContainer)
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, matchContainerName(InstallContainer))
	pod.Annotations = mergeMaps(map[string]string{annotationDefaultContainer: v1alpha1.ContainerName}, pod.Annotations)
}
