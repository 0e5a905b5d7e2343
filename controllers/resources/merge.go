package resources

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
)

// mergeSpec fills the fields that spec omits from defaults, which is a template, the
// chart's workspaceDefaults or builtInDefaults. It keeps an empty model or
// proxy, so that the empty value also declines the next defaults.
func mergeSpec(spec v1alpha1.QwenWorkspaceSpec, defaults *v1alpha1.QwenWorkspaceSpec) v1alpha1.QwenWorkspaceSpec {
	// The model is never merged, because a workspace's own URL must not receive the default key.
	spec.Model = cmp.Or(spec.Model, defaults.Model)
	spec.Git = mergeGit(dereference(spec.Git), dereference(defaults.Git))
	spec.Setup = v1alpha1.Setup{
		OnCreate: cmp.Or(spec.Setup.OnCreate, defaults.Setup.OnCreate),
		OnStart:  cmp.Or(spec.Setup.OnStart, defaults.Setup.OnStart),
		Timeout:  cmp.Or(spec.Setup.Timeout, defaults.Setup.Timeout),
	}
	spec.Agent = mergeAgent(spec.Agent, defaults.Agent)
	spec.Storage.Size = cmp.Or(spec.Storage.Size, defaults.Storage.Size)
	spec.Storage.StorageClassName = cmp.Or(spec.Storage.StorageClassName, defaults.Storage.StorageClassName)
	spec.Storage.WhenDeleted = cmp.Or(spec.Storage.WhenDeleted, defaults.Storage.WhenDeleted)
	if spec.Expose != nil { // The defaults never expose a workspace that omits this field.
		spec.Expose = mergeExpose(*spec.Expose, dereference(defaults.Expose))
	}
	spec.Sessions = mergeSessions(spec.Sessions, defaults.Sessions)
	spec.Network = mergeNetwork(spec.Network, defaults.Network)
	spec.SleepAfter = cmp.Or(spec.SleepAfter, defaults.SleepAfter)
	spec.DeleteAfter = cmp.Or(spec.DeleteAfter, defaults.DeleteAfter)
	spec.Budget.TokensPerDay = cmp.Or(spec.Budget.TokensPerDay, defaults.Budget.TokensPerDay)
	if defaults.PodTemplate != nil {
		spec.PodTemplate = mergePodMetadata(dereference(spec.PodTemplate), defaults.PodTemplate.Metadata)
	}
	return spec
}

func mergeGit(git, defaults v1alpha1.Git) *v1alpha1.Git {
	git.URL = cmp.Or(git.URL, defaults.URL)
	if git.URL == defaults.URL {
		git.Ref = cmp.Or(git.Ref, defaults.Ref)
	}
	if git.SecretRef == nil && isCredentialAllowed(&defaults, git.URL) {
		git.SecretRef, git.AllowedURLPrefixes = defaults.SecretRef, defaults.AllowedURLPrefixes
		// The right to push any ref belongs to the credential, and any pushBranches declines it.
		git.AllowPush = git.AllowPush || defaults.AllowPush && git.PushBranches == nil
	}
	if git.PushBranches == nil && git.SecretRef != nil { // An empty list declines the default.
		git.PushBranches = defaults.PushBranches
	}
	git.Author = cmp.Or(git.Author, defaults.Author)
	git.Submodules = cmp.Or(git.Submodules, defaults.Submodules)
	git.LFS = cmp.Or(git.LFS, defaults.LFS)
	return &git
}

// isCredentialAllowed reports whether defaults has a credential that may be sent to rawURL.
func isCredentialAllowed(defaults *v1alpha1.Git, rawURL string) bool {
	if defaults.SecretRef == nil || rawURL == "" {
		return false
	}
	remote, err := gitremote.Parse(rawURL)
	return rawURL == defaults.URL || err == nil && remote.IsUnderAny(defaults.AllowedURLPrefixes)
}

func mergeAgent(agent, defaults v1alpha1.Agent) v1alpha1.Agent {
	agent.Image = cmp.Or(agent.Image, defaults.Image)
	if len(agent.Command) == 0 {
		agent.Command = defaults.Command
	}
	agent.ApprovalMode = cmp.Or(agent.ApprovalMode, defaults.ApprovalMode)
	agent.TrustRepository = cmp.Or(agent.TrustRepository, defaults.TrustRepository)
	agent.AllowClientMCP = cmp.Or(agent.AllowClientMCP, defaults.AllowClientMCP)
	agent.Settings = cmp.Or(agent.Settings, defaults.Settings)
	agent.Env = overrideEnv(defaults.Env, agent.Env)
	agent.EnvFrom = slices.Concat(defaults.EnvFrom, agent.EnvFrom)
	agent.Resources = cmp.Or(agent.Resources, defaults.Resources)
	return agent
}

func mergeExpose(expose, defaults v1alpha1.Expose) *v1alpha1.Expose {
	if expose.Gateway == nil && expose.IngressClassName == "" && expose.TLSSecretName == "" {
		expose.Gateway = defaults.Gateway
	}
	if expose.Gateway == nil {
		expose.IngressClassName = cmp.Or(expose.IngressClassName, defaults.IngressClassName)
	}
	if expose.TLS == "" && expose.TLSSecretName == "" {
		expose.TLS = defaults.TLS
		if expose.Gateway == nil {
			expose.TLSSecretName = defaults.TLSSecretName
		}
	}
	expose.IdleTimeout = cmp.Or(expose.IdleTimeout, defaults.IdleTimeout)
	expose.Annotations = mergeMaps(defaults.Annotations, expose.Annotations)
	return &expose
}

func mergeSessions(sessions, defaults v1alpha1.Sessions) v1alpha1.Sessions {
	return v1alpha1.Sessions{
		Grace:             cmp.Or(sessions.Grace, defaults.Grace),
		Max:               cmp.Or(sessions.Max, defaults.Max),
		PermissionPolicy:  cmp.Or(sessions.PermissionPolicy, defaults.PermissionPolicy),
		PermissionTimeout: cmp.Or(sessions.PermissionTimeout, defaults.PermissionTimeout),
		TurnIdleTimeout:   cmp.Or(sessions.TurnIdleTimeout, defaults.TurnIdleTimeout),
	}
}

func mergeNetwork(network, defaults v1alpha1.Network) v1alpha1.Network {
	network.Isolation = cmp.Or(network.Isolation, defaults.Isolation)
	network.Egress = slices.Concat(defaults.Egress, network.Egress)
	network.Ingress = slices.Concat(defaults.Ingress, network.Ingress)
	network.CABundleRef = cmp.Or(network.CABundleRef, defaults.CABundleRef)
	network.Proxy = cmp.Or(network.Proxy, defaults.Proxy)
	return network
}

// mergePodMetadata leaves template.Spec unchanged: patches cannot be merged, so BuildPod applies each in turn.
func mergePodMetadata(template v1alpha1.PodTemplate, defaults v1alpha1.PodMetadata) *v1alpha1.PodTemplate {
	template.Metadata.Labels = mergeMaps(defaults.Labels, template.Metadata.Labels)
	template.Metadata.Annotations = mergeMaps(defaults.Annotations, template.Metadata.Annotations)
	return &template
}

// overrideEnv returns the variables of base that overrides does not set, followed by overrides.
func overrideEnv(base, overrides []corev1.EnvVar) []corev1.EnvVar {
	kept := slices.DeleteFunc(slices.Clone(base), func(variable corev1.EnvVar) bool {
		return slices.ContainsFunc(overrides, func(override corev1.EnvVar) bool { return override.Name == variable.Name })
	})
	return append(kept, overrides...)
}
