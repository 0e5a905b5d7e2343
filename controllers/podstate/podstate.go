// Package podstate interprets a workspace's pod for the reconciler and the activator.
package podstate

import (
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// IsReady reports whether pod passes its readiness probe and is not being deleted. A nil pod is not ready.
func IsReady(pod *corev1.Pod) bool {
	return pod != nil && !IsTerminating(pod) && !HasExited(pod) &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
}

// IsTerminating reports whether pod exists and is being deleted.
func IsTerminating(pod *corev1.Pod) bool {
	return pod != nil && !pod.DeletionTimestamp.IsZero()
}

// HasExited reports whether pod is in a terminal phase, so that its containers will not run again.
func HasExited(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// GetDaemonState returns the state of the daemon's container, or nil if that container is not running.
func GetDaemonState(pod *corev1.Pod) *corev1.ContainerStateRunning {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == v1alpha1.ContainerName && pod.Status.PodIP != "" {
			return status.State.Running
		}
	}
	return nil
}

// GetAddress returns the pod's IP joined with port, or "" if the pod has no IP.
func GetAddress(pod *corev1.Pod, port int) string {
	if pod.Status.PodIP == "" || HasExited(pod) { // The IP of an exited pod may have been reassigned.
		return ""
	}
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// GetStopPurpose returns the purpose in the pod's stop request, or "" if no stop is requested.
func GetStopPurpose(pod *corev1.Pod) string {
	purpose, _, _ := strings.Cut(pod.Annotations[v1alpha1.AnnotationStopRequest], " ")
	return purpose
}

// SupportsGrants reports whether the pod's daemon reads a grants file.
func SupportsGrants(pod *corev1.Pod) bool {
	_, isAnnotated := pod.Annotations[v1alpha1.AnnotationGrants]
	return isAnnotated
}

// HasCloned reports whether the pod's clone container has succeeded.
func HasCloned(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == resources.CloneContainer && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
	})
}

// GetClaimName returns the name of the claim behind the pod's data volume.
func GetClaimName(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.Name == resources.DataVolume && volume.PersistentVolumeClaim != nil {
			return volume.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}

// TrimPod reduces the memory of a cached pod by dropping the fields that the operator never reads.
func TrimPod(pod *corev1.Pod) {
	pod.Spec = corev1.PodSpec{Volumes: []corev1.Volume{{Name: resources.DataVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: GetClaimName(pod)},
	}}}}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i, s := range statuses {
			statuses[i] = corev1.ContainerStatus{Name: s.Name, Image: s.Image, State: s.State, LastTerminationState: s.LastTerminationState}
		}
	}
}
