package resources

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// applyTemplates returns a copy of base with templates merged in, in order.
// The first container of the result is the workspace container.
func applyTemplates(base *corev1.Pod, templates []*v1alpha1.PodTemplate) (*corev1.Pod, error) {
	pod := base.DeepCopy()
	for _, template := range templates {
		var err error
		if pod, err = mergeTemplate(pod, template); err != nil {
			return nil, err
		}
	}
	spec := &pod.Spec
	spec.InitContainers = removeUnusedPatch(spec.InitContainers, CloneContainer)
	spec.Containers = removeUnusedPatch(spec.Containers, CredentialProxyContainer)
	// A patch puts its own containers first. Restore the order, since the kubelet
	// starts containers in sequence and `kubectl exec` defaults to the first.
	spec.InitContainers = moveToFront(spec.InitContainers, InstallContainer)
	spec.Containers = moveToFront(moveToFront(spec.Containers, CredentialProxyContainer), v1alpha1.ContainerName)
	if len(spec.Containers) == 0 || spec.Containers[0].Name != v1alpha1.ContainerName {
		return nil, errors.New("podTemplate.spec removes the container " + v1alpha1.ContainerName)
	}
	return pod, nil
}

func mergeTemplate(pod *corev1.Pod, template *v1alpha1.PodTemplate) (*corev1.Pod, error) {
	if template == nil {
		return pod, nil
	}
	merged := &corev1.Pod{Spec: pod.Spec}
	merged.Labels = mergeMaps(pod.Labels, template.Metadata.Labels)
	merged.Annotations = mergeMaps(pod.Annotations, template.Metadata.Annotations)
	if template.Spec == nil {
		return merged, nil
	}
	original, err := json.Marshal(pod.Spec)
	if err != nil {
		return nil, err
	}
	patched, err := strategicpatch.StrategicMergePatch(original, template.Spec.Raw, corev1.PodSpec{})
	if err != nil {
		return nil, fmt.Errorf("podTemplate.spec: %w", err)
	}
	// Reject unknown fields: a misspelled runtimeClassName must not start an unsandboxed pod.
	merged.Spec = corev1.PodSpec{}
	fieldErrors, err := strictjson.UnmarshalStrict(patched, &merged.Spec)
	if err := errors.Join(append(fieldErrors, err)...); err != nil {
		return nil, fmt.Errorf("podTemplate.spec: %w", err)
	}
	return merged, nil
}

// removeUnusedPatch removes the container name if it has no image, which means that
// a template patches an optional container that this workspace does not have.
func removeUnusedPatch(containers []corev1.Container, name string) []corev1.Container {
	return slices.DeleteFunc(containers, func(container corev1.Container) bool { return container.Name == name && container.Image == "" })
}

func moveToFront(containers []corev1.Container, name string) []corev1.Container {
	index := slices.IndexFunc(containers, matchContainerName(name))
	if index <= 0 {
		return containers
	}
	return slices.Concat(containers[index:index+1], containers[:index], containers[index+1:])
}
