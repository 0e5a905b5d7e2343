package resources

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// Names of the containers other than v1alpha1.ContainerName.
const (
	// InstallContainer is the init container that copies qwend into the pod.
	InstallContainer = "install"
	// CloneContainer is the init container that clones the repository.
	CloneContainer = "clone"
	// CredentialProxyContainer holds the model's API key and the git credentials.
	CredentialProxyContainer = "credential-proxy"
)

var installCommand = []string{"/qwend", "install", daemonDir}

// buildInstallContainer returns the container that copies qwend and the agent's
// settings to a volume that is read-only for the agent.
func buildInstallContainer(w *Workspace) corev1.Container {
	var args flagList
	// The kubelet would create missing subPath directories as root.
	for _, mount := range []corev1.VolumeMount{workspaceMount, homeMount, stateMount} {
		args.addValue("mkdir", claimRootDir+"/"+mount.SubPath)
	}
	if w.Spec.Git.URL != "" || w.Spec.Model != nil {
		args.addValue("mkdir", proxyStateDir)
	}
	args.addValue("volume", claimRootDir)
	args.addValue("git-url", w.Spec.Git.URL)
	args.addValue("workspace-uid", w.UID)
	args.addSwitch("accept-checkout", w.Spec.Storage.ExistingClaim != "")
	container := buildContainer(w, InstallContainer, w.config.DaemonImage)
	container.ImagePullPolicy = w.config.DaemonImagePullPolicy
	container.Command = slices.Clone(installCommand)
	container.Args = slices.Concat(args, buildAgentFlags(&w.Spec))
	container.VolumeMounts = []corev1.VolumeMount{writableDaemonMount, claimRootMount}
	container.SecurityContext.ReadOnlyRootFilesystem = new(true)
	return container
}

// buildCloneContainer returns the container that clones the repository. It has the git
// credentials, so its HOME is not the agent's home directory, which could configure git.
func buildCloneContainer(w *Workspace) corev1.Container {
	git := w.Spec.Git
	container := buildContainer(w, CloneContainer, w.config.GitImage)
	container.Command = []string{daemonDir + "/qwend", "clone"}
	container.Env = []corev1.EnvVar{{Name: "HOME", Value: tempDir}}
	container.VolumeMounts = []corev1.VolumeMount{daemonMount, workspaceMount, claimRootMount, {Name: cloneHomeVolume, MountPath: tempDir}}
	container.SecurityContext.ReadOnlyRootFilesystem = new(true)
	var args flagList
	args.addValue("url", git.URL)
	args.addValue("ref", git.Ref)
	args.addValue("dir", workspaceDir)
	args.addValue("proxy-state-dir", proxyStateDir)
	args.addValue("submodules", *cmp.Or(git.Submodules, new(true)))
	args.addValue("lfs", *cmp.Or(git.LFS, new(true)))
	if git.SecretRef != nil {
		args.addValue("credentials", gitSecretDir)
		for _, prefix := range git.AllowedURLPrefixes {
			args.addValue("allowed-url-prefix", prefix)
		}
		container.VolumeMounts = append(container.VolumeMounts, gitSecretMount)
	}
	container.Args = args
	return container
}

// buildWorkspaceContainer returns the container of the daemon and the agent.
func buildWorkspaceContainer(w *Workspace) corev1.Container {
	container := buildContainer(w, v1alpha1.ContainerName, w.Spec.Agent.Image)
	container.Command = []string{daemonDir + "/qwend", "serve"}
	container.Args = slices.Concat(buildServeFlags(w), buildAccessFlags(w), buildAgentFlags(&w.Spec))
	container.WorkingDir = workspaceDir
	container.Env = overrideEnv(buildAgentEnv(&w.Spec), w.Spec.Agent.Env)
	container.EnvFrom = w.Spec.Agent.EnvFrom
	container.Ports = []corev1.ContainerPort{
		{Name: v1alpha1.APIPortName, ContainerPort: v1alpha1.APIPort},
		{Name: v1alpha1.AdminPortName, ContainerPort: v1alpha1.AdminPort},
	}
	container.VolumeMounts = []corev1.VolumeMount{
		daemonMount, workspaceMount, homeMount, stateMount, controlMount,
		{Name: tempVolume, MountPath: tempDir}, // Stays writable if a template sets readOnlyRootFilesystem.
	}
	// /readyz blocks for most of a second while the agent starts, so a period of one second adds
	// no delay. The failure thresholds are high because a build may use all of the pod's CPU.
	container.ReadinessProbe = &corev1.Probe{ProbeHandler: buildAdminProbeHandler("/readyz"), PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 6}
	container.LivenessProbe = &corev1.Probe{ProbeHandler: buildAdminProbeHandler("/healthz"), PeriodSeconds: 20, TimeoutSeconds: 10, FailureThreshold: 6}
	if command := w.Spec.Agent.Command; len(command) > 0 {
		container.Args = append(container.Args, "--")
		for _, argument := range command {
			container.Args = append(container.Args, escapeExpansion(argument))
		}
	}
	return container
}

// buildContainer returns an unprivileged container with the agent's resources. On an init
// container they add nothing to the pod's total, and satisfy any quota that the agent satisfies.
func buildContainer(w *Workspace, name, image string) corev1.Container {
	return corev1.Container{
		Name:                     name,
		Image:                    image,
		Resources:                *w.Spec.Agent.Resources,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// buildAgentEnv returns the variables of the workspace container that agent.env can override.
func buildAgentEnv(spec *v1alpha1.QwenWorkspaceSpec) []corev1.EnvVar {
	env := []corev1.EnvVar{{Name: "HOME", Value: homeDir}, {Name: "GIT_CONFIG_SYSTEM", Value: daemonDir + "/gitconfig"}}
	if author := spec.Git.Author; author != nil {
		env = appendVariables(env, author.Name, "GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME")
		env = appendVariables(env, author.Email, "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL")
	}
	return env
}

// appendVariables appends a variable with the literal value for each of names.
func appendVariables(env []corev1.EnvVar, value string, names ...string) []corev1.EnvVar {
	for _, name := range names {
		env = append(env, corev1.EnvVar{Name: name, Value: escapeExpansion(value)})
	}
	return env
}

func buildAdminProbeHandler(path string) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(v1alpha1.AdminPort)}}
}
