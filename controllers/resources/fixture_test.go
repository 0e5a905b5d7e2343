package resources_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// parseConfig parses the members of a YAML flow mapping.
func parseConfig(t *testing.T, config string) *resources.Config {
	t.Helper()
	parsed := &resources.Config{DaemonImage: "operator:1", GitImage: "git:1"}
	testutil.RequireNoError(t, parsed.Parse([]byte("{"+config+"}")))
	return parsed
}

// parseWorkspace returns the workspace team/shop. spec holds the members of a YAML flow mapping.
func parseWorkspace(t *testing.T, spec string) *v1alpha1.QwenWorkspace {
	t.Helper()
	workspace := &v1alpha1.QwenWorkspace{}
	testutil.RequireNoError(t, yaml.UnmarshalStrict([]byte("{metadata: {name: shop, namespace: team}, spec: {"+spec+"}}"), workspace))
	return workspace
}

func resolveWorkspace(t *testing.T, config, spec string) *resources.Workspace {
	t.Helper()
	return parseConfig(t, config).Resolve(parseWorkspace(t, spec))
}

func buildPod(t *testing.T, config, spec string) *corev1.Pod {
	t.Helper()
	pod, err := resolveWorkspace(t, config, spec).BuildPod(resources.PodInput{})
	testutil.RequireNoError(t, err)
	return pod
}

func getContainer(t *testing.T, pod *corev1.Pod, name string) corev1.Container {
	t.Helper()
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == name {
			return container
		}
	}
	t.Fatalf("the pod has no container %q", name)
	return corev1.Container{}
}

func listContainerNames(pod *corev1.Pod) []string {
	var names []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, container.Name)
	}
	return names
}

func hasMount(container corev1.Container, path string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == path })
}

func getVariable(container corev1.Container, name string) string {
	for _, variable := range slices.Backward(container.Env) {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

func expectArgs(t *testing.T, container corev1.Container, expected ...string) {
	t.Helper()
	for _, argument := range expected {
		if !slices.Contains(container.Args, argument) {
			t.Errorf("args of %s = %q, expected to contain %q", container.Name, container.Args, argument)
		}
	}
}

func formatYAML(object any) string { return string(testutil.Must(yaml.Marshal(object))) }
