package resources_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func buildPodOnPreparedVolume(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	pod := buildPod(t, "", spec)
	resolveWorkspace(t, "", spec).RemoveInstallContainer(pod)
	return pod
}

func TestInstallContainerIsRemovedOnlyIfTheProxyCanReplaceIt(t *testing.T) {
	for spec, expected := range map[string]string{
		"":           "install workspace",
		modelWithKey: "credential-proxy workspace",
		modelWithKey + `, git: {url: "https://git.test/r"}`:                               "install clone workspace credential-proxy",
		modelWithKey + `, storage: {existingClaim: data}`:                                 "install workspace credential-proxy",
		modelWithKey + `, podTemplate: {spec: {shareProcessNamespace: true}}`:             "install workspace credential-proxy",
		modelWithKey + `, podTemplate: {spec: {containers: [{name: db, image: db}]}}`:     "credential-proxy workspace db",
		modelWithKey + `, podTemplate: {spec: {initContainers: [{name: db, image: db}]}}`: "db credential-proxy workspace",
	} {
		testutil.ExpectEqual(t, "containers with "+spec, strings.Join(listContainerNames(buildPodOnPreparedVolume(t, spec)), " "), expected)
	}
}

func TestInstallHookGetsLiteralSettingsAndNoVolume(t *testing.T) {
	pod := buildPodOnPreparedVolume(t, modelWithKey+`, agent: {settings: {note: "$$ $(HOME)"}}`)
	command := getContainer(t, pod, "credential-proxy").Lifecycle.PostStart.Exec.Command
	if !slices.Contains(command, `--agent-settings={"note":"$$ $(HOME)"}`) || strings.Contains(strings.Join(command, " "), "/volume") {
		t.Errorf("command = %q", command)
	}
	testutil.ExpectEqual(t, "default container", pod.Annotations["kubectl.kubernetes.io/default-container"], "workspace")
}

func TestVolumeRevisionChangesWithTheClaimAndThePod(t *testing.T) {
	pod, otherUser := buildPod(t, "", modelWithKey), buildPod(t, "", modelWithKey+`, podTemplate: {spec: {securityContext: {runAsUser: 7}}}`)
	revision := resources.ComputeVolumeRevision("claim", pod)
	testutil.ExpectEqual(t, "without the install container", resources.ComputeVolumeRevision("claim", buildPodOnPreparedVolume(t, modelWithKey)), revision)
	if slices.Contains([]string{resources.ComputeVolumeRevision("other", pod), resources.ComputeVolumeRevision("claim", otherUser)}, revision) {
		t.Errorf("revision %s also identifies another claim or user ID", revision)
	}
}
