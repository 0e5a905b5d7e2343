package workspace

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace/lifecycle"
)

// oomReportDuration is how long the condition OutOfMemory stays after a kill.
const oomReportDuration = time.Hour

// setHealthConditions sets the conditions that report on the volume, the memory
// and the image. Without a reading, as during sleep or after an operator
// restart, the conditions that the daemon reported stay as they are.
func setHealthConditions(s *scope, conditions condition.Setter, o observations) {
	conditions.SetOrRemove(v1alpha1.ConditionVolumeReused, findVolumeReuse(s, o.claim))

	reading := o.observation.Reading
	if reading.IsValid() {
		conditions.SetOrRemove(v1alpha1.ConditionVolumeFull, describeFullVolume(s, reading.VolumeExhausted))
		conditions.SetOrRemove(v1alpha1.ConditionGitLFSMissing, describeMissingLFS(s, reading.GitLFSMissing))
	}

	cause, killTime := findLastOOMKill(o.pod, reading.LastOOMKill)
	switch remaining := killTime.Add(oomReportDuration).Sub(s.now); {
	case remaining > 0:
		conditions.Set(v1alpha1.ConditionOutOfMemory, true, cause)
		s.requeueAfter(remaining)
	case reading.IsValid() || o.pod == nil:
		conditions.SetOrRemove(v1alpha1.ConditionOutOfMemory, nil)
	}
}

func describeFullVolume(s *scope, exhausted wire.VolumeResource) *condition.Cause {
	remedy := "raise storage.size"
	if s.desired.Spec.Storage.ExistingClaim != "" {
		remedy = "expand the claim"
	}
	const format = "PersistentVolumeClaim %q has no free %s, so writes fail. Delete files, or %s."
	switch exhausted {
	case wire.VolumeBytes:
		return condition.New(v1alpha1.ReasonOutOfSpace, format, s.workspace.Status.ClaimName, "space", remedy)
	case wire.VolumeInodes:
		return condition.New(v1alpha1.ReasonOutOfInodes, format, s.workspace.Status.ClaimName, "inodes", remedy)
	}
	return nil
}

func describeMissingLFS(s *scope, isMissing bool) *condition.Cause {
	if !isMissing {
		return nil
	}
	return condition.New(v1alpha1.ReasonGitLFSMissing, "The repository uses Git LFS, but image %q has no git-lfs, so the agent "+
		"cannot fetch or commit LFS files. Set agent.image to an image that has git-lfs.", s.desired.Spec.Agent.Image)
}

// findLastOOMKill returns the latest OOM kill among the containers of pod, which
// may be nil, and processKillTime, at which the daemon saw a single process killed.
func findLastOOMKill(pod *corev1.Pod, processKillTime time.Time) (cause *condition.Cause, killTime time.Time) {
	if pod == nil {
		return nil, time.Time{}
	}
	containerName, victim, killTime := v1alpha1.ContainerName, "a process in container", processKillTime
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if containerKillTime := getOOMKillTime(status); containerKillTime.After(killTime) {
			containerName, victim, killTime = status.Name, "container", containerKillTime
		}
	}
	if killTime.IsZero() {
		return nil, killTime
	}
	return condition.New(v1alpha1.ReasonOutOfMemory, "The kernel killed %s %q at %s, because the container ran out of memory. Raise %s.",
		victim, containerName, killTime.UTC().Format(time.RFC3339), getMemoryLimitField(containerName)), killTime
}

// getOOMKillTime returns the zero time unless the container's last exit was an OOM kill.
func getOOMKillTime(status corev1.ContainerStatus) time.Time {
	if exit := getLastExit(status); exit != nil && exit.Reason == reasonOOMKilled {
		return exit.FinishedAt.Time
	}
	return time.Time{}
}

// getMemoryLimitField returns the field of the spec that sets the memory limit of a container.
func getMemoryLimitField(containerName string) string {
	switch containerName {
	case v1alpha1.ContainerName, resources.InstallContainer, resources.CloneContainer:
		return "agent.resources.limits.memory"
	}
	return fmt.Sprintf("resources.limits.memory of container %q in podTemplate.spec", containerName)
}

// computeSetupCause returns the cause of the condition SetupComplete, or nil if that condition is to stay as it is.
func computeSetupCause(status *v1alpha1.QwenWorkspaceStatus, o lifecycle.Observation) *condition.Cause {
	switch setup := o.Reading.Setup; {
	case o.Change == lifecycle.ChangeSpec: // The result of the outdated pod does not apply to the current spec.
	case setup == nil:
		isStarting := status.Phase == v1alpha1.PhaseStarting || status.Phase == v1alpha1.PhaseWaking
		if !isStarting && meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionSetupComplete) != nil {
			return nil
		}
	case setup.State == wire.SetupRunning:
		return condition.New(v1alpha1.ReasonSetupRunning, "The setup commands are running. Prompts wait for them.")
	case setup.State == wire.SetupSucceeded:
		return condition.New(v1alpha1.ReasonSetupSucceeded, "The setup commands succeeded.")
	case setup.State == wire.SetupFailed:
		return condition.New(v1alpha1.ReasonSetupFailed, "%s", strings.TrimSpace(setup.Error+"\n"+setup.LastLines))
	}
	return condition.New(v1alpha1.ReasonSetupPending, "The setup commands have not started.")
}

func hasSetupCommands(desired *resources.Workspace) bool {
	return desired.Spec.Setup.OnCreate != "" || desired.Spec.Setup.OnStart != ""
}
