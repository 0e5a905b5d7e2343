package resources

import (
	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// Names of the pod's volumes.
const (
	// DataVolume is the volume of the workspace's claim.
	DataVolume = "data"

	daemonVolume    = "qwend"
	controlVolume   = "control"
	tempVolume      = "qwend-tmp"
	gitSecretVolume = "git-credentials"
	cloneHomeVolume = "clone-home"
)

// Paths in the pod's containers.
const (
	claimRootDir  = "/volume"
	workspaceDir  = "/workspace"
	homeDir       = "/home/agent"
	stateDir      = "/var/lib/qwend"
	proxyStateDir = claimRootDir + "/proxy"
	daemonDir     = "/opt/qwend"
	tempDir       = "/tmp"
	controlDir    = "/var/run/qwen/control"
	gitSecretDir  = "/var/run/qwen/git"

	tokenHashFile   = "token-hash"
	grantsFile      = "grants"
	stopRequestFile = "stop-request"
	budgetFile      = "budget"
	oomKillFile     = "oom-killed-at"
)

var (
	// The directories of the claim that the agent can access.
	workspaceMount = corev1.VolumeMount{Name: DataVolume, SubPath: "workspace", MountPath: workspaceDir}
	homeMount      = corev1.VolumeMount{Name: DataVolume, SubPath: "home", MountPath: homeDir}
	stateMount     = corev1.VolumeMount{Name: DataVolume, SubPath: "state", MountPath: stateDir}

	// proxyStateDir is reached through the claim's root. It is missing on a volume of an
	// earlier release, and the kubelet starts no container whose subPath it cannot create on a full volume.
	claimRootMount = corev1.VolumeMount{Name: DataVolume, MountPath: claimRootDir}

	controlMount        = corev1.VolumeMount{Name: controlVolume, MountPath: controlDir, ReadOnly: true}
	daemonMount         = corev1.VolumeMount{Name: daemonVolume, MountPath: daemonDir, ReadOnly: true}
	writableDaemonMount = corev1.VolumeMount{Name: daemonVolume, MountPath: daemonDir}
	gitSecretMount      = corev1.VolumeMount{Name: gitSecretVolume, MountPath: gitSecretDir, ReadOnly: true}
)

func buildVolumes(w *Workspace) []corev1.Volume {
	volumes := []corev1.Volume{
		{Name: DataVolume, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: GetClaimName(w.Name, &w.Spec)},
		}},
		buildEmptyDirVolume(daemonVolume),
		buildEmptyDirVolume(tempVolume),
		// A changed annotation reaches its file within a second; a changed Secret takes up to a minute.
		{Name: controlVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{
				buildAnnotationFile(tokenHashFile, v1alpha1.AnnotationTokenHash),
				buildAnnotationFile(grantsFile, v1alpha1.AnnotationGrants),
				buildAnnotationFile(stopRequestFile, v1alpha1.AnnotationStopRequest),
				buildAnnotationFile(oomKillFile, v1alpha1.AnnotationOOMKilledAt),
				buildAnnotationFile(budgetFile, v1alpha1.AnnotationBudget),
			},
		}}},
	}
	if w.Spec.Git.URL != "" {
		volumes = append(volumes, buildEmptyDirVolume(cloneHomeVolume))
	}
	if secret, ok := w.GetGitSecret(); ok {
		// Optional, so that a workspace with a checkout still starts after the Secret is deleted.
		volumes = append(volumes, corev1.Volume{Name: gitSecretVolume, VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{SecretName: secret.Name, DefaultMode: new(int32(0o440)), Optional: new(true)},
		}})
	}
	return volumes
}

func buildEmptyDirVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func buildAnnotationFile(path, annotation string) corev1.DownwardAPIVolumeFile {
	return corev1.DownwardAPIVolumeFile{
		Path:     path,
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotation + "']"},
	}
}
