package resources

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
)

// credentialProxyPort is the loopback port of the credential proxy.
const credentialProxyPort = 4172

func needsCredentialProxy(spec *v1alpha1.QwenWorkspaceSpec) bool {
	return spec.Model != nil || hasGitCredentials(spec.Git)
}

// hasGitCredentials reports whether git has a Secret, or an HTTP URL whose user may be a token.
func hasGitCredentials(git *v1alpha1.Git) bool {
	remote, _ := gitremote.Parse(git.URL) // The clone reports an invalid URL.
	return git.SecretRef != nil || remote.IsHTTP() && remote.User != ""
}

// buildCredentialProxyContainer returns the only long-running container that has the model's
// API key and the git credentials. It has no probe, so it adds no delay to the pod's readiness.
func buildCredentialProxyContainer(w *Workspace) corev1.Container {
	container := buildContainer(w, CredentialProxyContainer, w.config.DaemonImage)
	container.ImagePullPolicy = w.config.DaemonImagePullPolicy
	container.Command = []string{"/qwend", "proxy"}
	container.Resources = buildCredentialProxyResources(w.Spec.Agent.Resources)
	container.VolumeMounts = []corev1.VolumeMount{writableDaemonMount, claimRootMount}
	container.SecurityContext.ReadOnlyRootFilesystem = new(true)

	var args flagList
	args.addValue("port", credentialProxyPort)
	args.addValue("shared-dir", daemonDir)
	args.addValue("state-dir", proxyStateDir)
	args.addValue("log-format", "json")
	if model := w.Spec.Model; model != nil {
		args.addValue("model-base-url", model.BaseURL)
		args.addValue("model-protocol", model.Protocol)
		args.addValue("budget-file", controlDir+"/"+budgetFile)
		container.VolumeMounts = append(container.VolumeMounts, controlMount)
	}
	if key := getModelKeySelector(w.Spec.Model); key != nil {
		container.Env = []corev1.EnvVar{{Name: "QWEND_MODEL_API_KEY", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: key}}}
	}
	if git := w.Spec.Git; hasGitCredentials(git) {
		args.addValue("git-url", git.URL)
		for _, pattern := range git.PushBranches {
			args.addValue("git-push-branch", pattern)
		}
		args.addSwitch("git-allow-push", git.AllowPush)
		if git.SecretRef != nil {
			args.addValue("git-credentials", gitSecretDir)
			for _, prefix := range git.AllowedURLPrefixes {
				args.addValue("git-allowed-url-prefix", prefix)
			}
			container.VolumeMounts = append(container.VolumeMounts, gitSecretMount)
		}
	}
	container.Args = args
	return container
}

// buildCredentialProxyResources sets a CPU limit only if agent has one, since a ResourceQuota
// on limits.cpu requires it of every container.
func buildCredentialProxyResources(agent *corev1.ResourceRequirements) corev1.ResourceRequirements {
	requirements := corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5m"), corev1.ResourceMemory: resource.MustParse("16Mi")},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")},
	}
	if _, hasLimit := agent.Limits[corev1.ResourceCPU]; hasLimit {
		requirements.Limits[corev1.ResourceCPU] = resource.MustParse("500m")
	}
	return requirements
}
