package resources_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const modelWithKey = `model: {name: coder, baseURL: "https://model.test/v1", protocol: Anthropic, apiKeySecretRef: {name: model-key}}`

func TestCredentialProxyRunsOnlyWithAModelOrGitCredentials(t *testing.T) {
	for spec, expected := range map[string]bool{
		"":                                       false,
		`git: {url: "https://git.test/r"}`:       false,
		`git: {url: "https://token@git.test/r"}`: true,
		`git: {url: "git@git.test:r", secretRef: {name: git}}`:    true,
		`model: {name: coder, baseURL: "http://vllm.models.svc"}`: true,
	} {
		pod := buildPod(t, "", spec)
		testutil.ExpectEqual(t, "proxy with "+spec, slices.Contains(listContainerNames(pod), "credential-proxy"), expected)
		for _, flag := range []string{"--credential-proxy-dir=/opt/qwend", "--model-port=4172"} {
			testutil.ExpectEqual(t, flag+" with "+spec, slices.Contains(pod.Spec.Containers[0].Args, flag), expected)
		}
	}
}

func TestOnlyTheCredentialProxyReceivesTheModelKey(t *testing.T) {
	pod := buildPod(t, "", modelWithKey+`, git: {url: "https://git.test/r"}`)
	for _, name := range listContainerNames(pod) {
		testutil.ExpectEqual(t, name+" references the key", strings.Contains(formatYAML(getContainer(t, pod, name)), "model-key"), name == "credential-proxy")
	}
	for _, name := range []string{"install", "workspace", "credential-proxy"} {
		expectArgs(t, getContainer(t, pod, name), "--model-base-url=https://model.test/v1", "--model-protocol=Anthropic")
	}
}

func TestWorkspaceContainerNeverReceivesGitCredentials(t *testing.T) {
	for _, push := range []string{"allowPush: false", "allowPush: true", `pushBranches: ["qwen/*"]`} {
		pod := buildPod(t, "", `git: {url: "https://url-token@git.test/r", secretRef: {name: git}, `+push+"}")
		for _, name := range listContainerNames(pod) {
			container := getContainer(t, pod, name)
			testutil.ExpectEqual(t, name+" mounts the Secret with "+push, hasMount(container, "/var/run/qwen/git"), name == "clone" || name == "credential-proxy")
			testutil.ExpectEqual(t, name+" mounts the claim's root with "+push, hasMount(container, "/volume"), name != "workspace")
		}
		if container := formatYAML(getContainer(t, pod, "workspace")); strings.Contains(container, "url-token") {
			t.Errorf("with %s, the workspace container has the URL's token:\n%s", push, container)
		}
		testutil.ExpectEqual(t, "--git-allow-push with "+push, slices.Contains(getContainer(t, pod, "credential-proxy").Args, "--git-allow-push"), push == "allowPush: true")
	}
}

func TestPodNeedsNoNewDirectoryOnAFullVolume(t *testing.T) {
	pod := buildPod(t, "", `git: {url: "https://git.test/r", secretRef: {name: git}}`)
	for _, name := range listContainerNames(pod) {
		for _, mount := range getContainer(t, pod, name).VolumeMounts {
			if mount.Name == "data" && !slices.Contains([]string{"", "workspace", "home", "state"}, mount.SubPath) {
				t.Errorf("%s mounts the subPath %q, which an existing volume lacks", name, mount.SubPath)
			}
		}
	}
}

func TestCredentialProxyStartsAfterTheWorkspaceAndBeforeSidecars(t *testing.T) {
	pod := buildPod(t, "", modelWithKey+", podTemplate: {spec: {containers: [{name: db, image: postgres}]}}")
	testutil.ExpectEqual(t, "containers", strings.Join(listContainerNames(pod), " "), "install workspace credential-proxy db")
}

func TestCredentialProxyHasACPULimitOnlyIfTheAgentHasOne(t *testing.T) {
	for limits, expected := range map[string]bool{"{memory: 1Gi}": false, "{cpu: 2}": true} {
		proxy := getContainer(t, buildPod(t, "", modelWithKey+", agent: {resources: {limits: "+limits+"}}"), "credential-proxy")
		_, hasLimit := proxy.Resources.Limits[corev1.ResourceCPU]
		testutil.ExpectEqual(t, "CPU limit with "+limits, hasLimit, expected)
		testutil.ExpectEqual(t, "memory limit", proxy.Resources.Limits.Memory().String(), "64Mi")
	}
}

func TestGitSettingsReachTheCloneAndTheCredentialProxy(t *testing.T) {
	pod := buildPod(t, "", `git: {url: "https://git.test/r", secretRef: {name: git}, pushBranches: ["qwen/*", "$(HOME)"], lfs: false}`)
	expectArgs(t, getContainer(t, pod, "clone"), "--submodules=true", "--lfs=false", "--proxy-state-dir=/volume/proxy")
	proxy := getContainer(t, pod, "credential-proxy")
	expectArgs(t, proxy, "--git-url=https://git.test/r", "--git-credentials=/var/run/qwen/git", "--git-push-branch=qwen/*", "--git-push-branch=$$(HOME)")
}
