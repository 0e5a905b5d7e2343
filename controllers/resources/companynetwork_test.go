package resources_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const companyDefaults = `workspaceDefaults: {network: {
	proxy: {url: "http://proxy.corp.example:3128", noProxy: [.corp.example]}, caBundleRef: {name: corporate-ca, key: root.pem}}}`

func TestProxyAndCABundleReachEachContainerThatOpensConnections(t *testing.T) {
	pod := buildPod(t, companyDefaults, modelWithKey+`, git: {url: "https://git.test/r"}, agent: {command: [agent, --acp]}`)
	bundleVolumes := map[string]bool{}
	for _, name := range []string{"clone", "workspace", "credential-proxy"} {
		container := getContainer(t, pod, name)
		for variable, expected := range map[string]string{
			"HTTPS_PROXY":         "http://proxy.corp.example:3128",
			"http_proxy":          "http://proxy.corp.example:3128",
			"NO_PROXY":            "localhost,127.0.0.1,::1,.svc,.cluster.local,.corp.example",
			"NODE_USE_ENV_PROXY":  "1",
			"NODE_NO_WARNINGS":    "1",
			"SSL_CERT_FILE":       "/var/run/qwen/ca-bundle/ca-certificates.crt",
			"GIT_SSL_CAINFO":      "/var/run/qwen/ca-bundle/ca-certificates.crt",
			"NODE_EXTRA_CA_CERTS": "/var/run/qwen/ca/ca.crt",
		} {
			testutil.ExpectEqual(t, variable+" of "+name, getVariable(container, variable), expected)
		}
		expectArgs(t, container, "--ca-bundle=/var/run/qwen/ca/ca.crt", "--ca-bundle-output=/var/run/qwen/ca-bundle/ca-certificates.crt")
		for _, mount := range container.VolumeMounts {
			if mount.MountPath == "/var/run/qwen/ca-bundle" {
				bundleVolumes[mount.Name] = true
			}
		}
	}
	testutil.ExpectEqual(t, "separate volumes for the merged bundle", len(bundleVolumes), 3)
	if args := pod.Spec.Containers[0].Args; !slices.Equal(args[len(args)-3:], []string{"--", "agent", "--acp"}) {
		t.Errorf("args = %q, expected to end with the agent's command", args)
	}
	source := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.ConfigMap != nil })]
	testutil.ExpectEqual(t, "ConfigMap volume", formatYAML(source.ConfigMap), "items:\n- key: root.pem\n  path: ca.crt\nname: corporate-ca\n")
}

func TestAgentEnvOverridesTheProxyOnlyForTheAgent(t *testing.T) {
	pod := buildPod(t, companyDefaults, modelWithKey+`, agent: {env: [{name: HTTPS_PROXY, value: "http://other.test"}]}`)
	testutil.ExpectEqual(t, "agent", getVariable(getContainer(t, pod, "workspace"), "HTTPS_PROXY"), "http://other.test")
	testutil.ExpectEqual(t, "credential proxy", getVariable(getContainer(t, pod, "credential-proxy"), "HTTPS_PROXY"), "http://proxy.corp.example:3128")
}

func TestPodTemplateGivesTheProxyPasswordOnlyToTheCloneAndTheCredentialProxy(t *testing.T) {
	const env = `env: [{name: HTTPS_PROXY, value: "", valueFrom: {secretKeyRef: {name: proxy-url, key: url}}}]` // As in docs/network.md.
	pod := buildPod(t, companyDefaults, modelWithKey+`, git: {url: "https://git.test/r"},
		podTemplate: {spec: {initContainers: [{name: clone, `+env+`}], containers: [{name: credential-proxy, `+env+`}]}}`)
	const fromSecret = "name: HTTPS_PROXY\nvalueFrom:\n  secretKeyRef:\n    key: url\n    name: proxy-url\n"
	for name, expected := range map[string]string{
		"clone": fromSecret, "credential-proxy": fromSecret, "workspace": "name: HTTPS_PROXY\nvalue: http://proxy.corp.example:3128\n",
	} {
		variables := slices.DeleteFunc(getContainer(t, pod, name).Env, func(variable corev1.EnvVar) bool { return variable.Name != "HTTPS_PROXY" })
		testutil.ExpectEqual(t, "variable count of "+name, len(variables), 1)
		testutil.ExpectEqual(t, "HTTPS_PROXY of "+name, formatYAML(variables[0]), expected)
	}
}
