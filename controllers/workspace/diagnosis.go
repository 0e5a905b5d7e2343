package workspace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

const (
	// agentStartDelay is how long the daemon runs before it is first polled for an agent error.
	agentStartDelay   = 2 * time.Second
	agentPollInterval = 3 * time.Second
)

// reasonOOMKilled is the reason with which the kubelet reports an OOM kill.
const reasonOOMKilled = "OOMKilled"

// diagnosis reports why a pod is not ready.
type diagnosis struct {
	// cause is nil if the pod only needs more time.
	cause *condition.Cause
	// requeueAfter and pollInterval specify when to diagnose again. 0 leaves that to watch events.
	requeueAfter, pollInterval time.Duration
}

// diagnosePod is a pure function of the observations of a pod that is not ready.
func diagnosePod(o observations, volumeBindTimeout time.Duration) diagnosis {
	pod, now := o.pod, o.observation.Now
	if podstate.HasExited(pod) {
		return diagnosis{cause: condition.New(v1alpha1.ReasonPodFailed, "The pod exited and is being replaced: %s",
			strings.TrimSpace(cmp.Or(pod.Status.Reason, string(pod.Status.Phase))+". "+pod.Status.Message))}
	}
	if cause := findPodMismatch(pod); cause != nil {
		return diagnosis{cause: cause}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if cause := diagnoseContainer(status); cause != nil {
			return diagnosis{cause: cause}
		}
	}
	daemon := podstate.GetDaemonState(pod)
	if daemon == nil {
		return diagnoseScheduling(pod, o.claim, pod.CreationTimestamp.Add(volumeBindTimeout).Sub(now))
	}
	if remaining := daemon.StartedAt.Add(agentStartDelay).Sub(now); remaining > 0 {
		return diagnosis{requeueAfter: remaining}
	}
	result := diagnosis{pollInterval: agentPollInterval}
	if agentError := o.observation.Reading.AgentError; agentError != "" {
		result.cause = condition.NewStalled(v1alpha1.ReasonAgentFailed, "%s", agentError)
	}
	return result
}

// diagnoseScheduling reports an unbound claim only once remainingBindTime has run out.
func diagnoseScheduling(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim, remainingBindTime time.Duration) diagnosis {
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type != corev1.PodScheduled:
		case c.Status == corev1.ConditionTrue:
			return diagnosis{}
		// A claim may wait for its pod to be scheduled, so the scheduler's other reasons take precedence.
		case c.Message != "" && !strings.Contains(c.Message, "unbound"):
			return diagnosis{cause: condition.New(v1alpha1.ReasonUnschedulable, "The pod cannot be scheduled: %s", c.Message)}
		}
	}
	if claim == nil || claim.Status.Phase == corev1.ClaimBound {
		return diagnosis{}
	}
	if remainingBindTime > 0 {
		return diagnosis{requeueAfter: remainingBindTime}
	}
	detail := "it has no storage class, and the cluster has no default class"
	if className := claim.Spec.StorageClassName; className != nil {
		detail = fmt.Sprintf("storage class %q has not provisioned a volume", *className)
	}
	return diagnosis{cause: condition.New(v1alpha1.ReasonVolumeUnbound, "PersistentVolumeClaim %q is not bound: %s.", claim.Name, detail)}
}

func diagnoseContainer(status corev1.ContainerStatus) *condition.Cause {
	if waiting := status.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError":
			return condition.NewStalled(v1alpha1.ReasonImagePullFailed, "Image %q cannot be pulled: %s", status.Image, waiting.Message)
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError", "PostStartHookError":
			return condition.NewStalled(v1alpha1.ReasonContainerFailed, "Container %q cannot start: %s", status.Name, waiting.Message)
		}
	}
	// The last failure of the clone is reported during its retry too, so that the status does not flap.
	exit := getLastExit(status)
	if exit == nil || exit.ExitCode == 0 || status.State.Running != nil && status.Name != resources.CloneContainer {
		return nil
	}
	var cause *condition.Cause
	switch output := getOutput(exit); {
	case exit.Reason == reasonOOMKilled:
		cause = condition.New(v1alpha1.ReasonOutOfMemory, "Container %q ran out of memory. Raise %s.", status.Name, getMemoryLimitField(status.Name))
	case status.Name == resources.CloneContainer:
		return condition.NewStalled(v1alpha1.ReasonCloneFailed, "The clone failed: %s", output)
	case status.Name == resources.CredentialProxyContainer:
		cause = condition.New(v1alpha1.ReasonCredentialProxyFailed,
			"Container %q exited with status %d, so the agent cannot reach the model or the git server: %s", status.Name, exit.ExitCode, output)
	default:
		cause = condition.New(v1alpha1.ReasonContainerFailed, "Container %q exited with status %d: %s", status.Name, exit.ExitCode, output)
	}
	// The kubelet's first restart is immediate, so only a container in backoff makes the activator reject requests.
	cause.Stalled = status.State.Waiting != nil
	return cause
}

// getLastExit returns nil for a container that has never exited.
func getLastExit(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

// getOutput returns the termination message, which the kubelet fills with the end of the container's log.
func getOutput(exit *corev1.ContainerStateTerminated) string { return strings.TrimSpace(exit.Message) }
