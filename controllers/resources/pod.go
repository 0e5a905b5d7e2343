package resources

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const (
	// defaultUserID is the user `node` of the Qwen Code image.
	defaultUserID = 1000
	// terminationGraceSeconds is the time that a running turn gets after an eviction.
	terminationGraceSeconds = 600
)

// PodInput holds the inputs of a pod that are not in the workspace's spec.
type PodInput struct {
	TokenHash string
	// Grants is the content of the daemon's grants file. It does not change the revision.
	Grants string
	// SecretChecksums identify the contents of ListPodSecrets, in the same order.
	SecretChecksums []string
	// CABundleChecksum identifies the content of GetCABundle.
	CABundleChecksum string
	// Cloned omits the clone container. It does not change the revision.
	Cloned bool
	// VolumeReused is true if an earlier workspace left the volume. It does not change the revision.
	VolumeReused bool
}

// BuildPod returns the workspace's pod, annotated with its revisions.
func (w *Workspace) BuildPod(input PodInput) (*corev1.Pod, error) {
	templates := w.listPodTemplates()
	base := buildBasePod(w)
	pod, err := applyTemplates(base, templates)
	if err != nil {
		return nil, err
	}
	// If a template sets the agent's user ID, make it the default of the other containers, which create the
	// agent's files, and of fsGroup, since the kubelet grants access to existing files only when that changes.
	if userID := getAgentUserID(pod); userID != nil && *userID != defaultUserID && base.Spec.SecurityContext.FSGroup != nil {
		base.Spec.SecurityContext.RunAsUser, base.Spec.SecurityContext.FSGroup = userID, userID
		if pod, err = applyTemplates(base, templates); err != nil {
			return nil, err
		}
	}
	agent := &pod.Spec.Containers[0]
	agent.Args = slices.Insert(agent.Args, 0, buildDrainFlag(dereference(pod.Spec.TerminationGracePeriodSeconds)))

	meta := buildChildMeta(w, w.Name)
	meta.Labels = mergeMaps(pod.Labels, meta.Labels, map[string]string{v1alpha1.LabelServing: "true"})
	meta.Annotations = mergeMaps(pod.Annotations, map[string]string{
		v1alpha1.AnnotationRevision:     computeRevision(w, input, pod),
		v1alpha1.AnnotationSpecRevision: computeSpecRevision(w, input),
		v1alpha1.AnnotationTokenHash:    input.TokenHash,
		v1alpha1.AnnotationGrants:       input.Grants,
	})
	delete(meta.Annotations, v1alpha1.AnnotationStopRequest)
	w.SetBudgetAnnotation(meta.Annotations)
	pod.ObjectMeta = meta
	if input.Cloned {
		removeCloneContainer(&pod.Spec)
	}
	if index := slices.IndexFunc(pod.Spec.InitContainers, matchContainerName(InstallContainer)); input.VolumeReused && index >= 0 {
		pod.Spec.InitContainers[index].Args = append(pod.Spec.InitContainers[index].Args, "--volume-reused")
	}
	return pod, nil
}

// buildBasePod returns the pod before any template is applied.
func buildBasePod(w *Workspace) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(terminationGraceSeconds)),
		SecurityContext:               buildPodSecurityContext(w.config),
		InitContainers:                []corev1.Container{buildInstallContainer(w)},
		Containers:                    []corev1.Container{buildWorkspaceContainer(w)},
		Volumes:                       buildVolumes(w),
	}}
	if w.Spec.Git.URL != "" {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, buildCloneContainer(w))
	}
	if needsCredentialProxy(&w.Spec) {
		pod.Spec.Containers = append(pod.Spec.Containers, buildCredentialProxyContainer(w))
	}
	applyNetworkSettings(w, &pod.Spec)
	return pod
}

func buildPodSecurityContext(config *Config) *corev1.PodSecurityContext {
	security := &corev1.PodSecurityContext{
		RunAsNonRoot:        new(true),
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if !config.OpenShift { // OpenShift assigns IDs from the namespace's range, and rejects others.
		id := new(int64(defaultUserID))
		security.RunAsUser, security.RunAsGroup, security.FSGroup = id, id, id
	}
	return security
}

// getAgentUserID returns the user ID of the workspace container, or nil if pod does not set one.
func getAgentUserID(pod *corev1.Pod) *int64 {
	return cmp.Or(dereference(pod.Spec.Containers[0].SecurityContext).RunAsUser, dereference(pod.Spec.SecurityContext).RunAsUser)
}

// removeCloneContainer saves a container start on every wake.
func removeCloneContainer(spec *corev1.PodSpec) {
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, matchContainerName(CloneContainer))
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Name == cloneHomeVolume || volume.Name == getCABundleVolumeName(CloneContainer)
	})
}

func matchContainerName(name string) func(corev1.Container) bool {
	return func(container corev1.Container) bool { return container.Name == name }
}
