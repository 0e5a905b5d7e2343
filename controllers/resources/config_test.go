package resources_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestInvalidConfigIsRejectedWithTheFieldName(t *testing.T) {
	for config, expected := range map[string]string{
		"workspaceDefaults: {expose: {idleTimeout: 0}}":                                    "at least 3s",
		"workspaceDefaults: {storage: {whenDeleted: retain}}":                              "Retain or Delete",
		"workspaceDefaults: {expose: {tls: external}}":                                     "External or None",
		"workspaceDefaults: {expose: {tls: None, tlsSecretName: a}}":                       "not both",
		"workspaceDefaults: {expose: {host: a}}":                                           "expose.host",
		"workspaceDefaults: {git: {allowPush: true}}":                                      "git.allowPush",
		"workspaceDefaults: {model: {name: a}}":                                            "baseURL",
		`workspaceDefaults: {model: {name: a, baseURL: "https://a.test", protocol: gRPC}}`: "model.protocol",
		`workspaceDefaults: {network: {proxy: {url: "proxy.test:3128"}}}`:                  "proxy.url",
		`workspaceDefaults: {network: {proxy: {url: "http://me:secret@proxy.test"}}}`:      "no credentials",
		"workspaceDefaults: {network: {caBundleRef: {key: a}}}":                            "caBundleRef needs name",
		"workspaceDefaults: {podTemplate: {spec: {unknown: 1}}}":                           `unknown field "unknown"`,
		"networkPolicy: {podCIDRs: [10.0.0.0]}":                                            "10.0.0.0",
		"domian: a":                                                                        "domian",
		"domain: A_b":                                                                      "domain",
	} {
		if err := new(resources.Config).Parse([]byte(config)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Parse(%q) = %v, expected an error with %q", config, err, expected)
		}
	}
}

func TestDefaultModelIsInheritedOnlyAsAWhole(t *testing.T) {
	const config = `workspaceDefaults: {model: {name: shared, baseURL: "https://shared.test", apiKeySecretRef: {name: shared}}}`
	if secrets := resolveWorkspace(t, config, "").ListPodSecrets(); len(secrets) != 1 || secrets[0].Name != "shared" || secrets[0].Key != "apiKey" {
		t.Errorf("a workspace without a model reads %v, expected the default key", secrets)
	}
	for _, spec := range []string{`model: {name: own, baseURL: "https://own.test"}`, "model: {}"} {
		if pod := formatYAML(buildPod(t, config, spec)); strings.Contains(pod, ": shared") || strings.Contains(pod, "=shared") || strings.Contains(pod, "shared.test") {
			t.Errorf("%s: the pod references the default model:\n%s", spec, pod)
		}
	}
	if pod := formatYAML(buildPod(t, config, "model: {}")); strings.Contains(pod, "--model") {
		t.Errorf("a workspace that declines the default model has model flags:\n%s", pod)
	}
}

func TestWorkspaceCanDisableADefault(t *testing.T) {
	const config = `workspaceDefaults: {agent: {trustRepository: true}, expose: {tls: None},
		git: {pushBranches: ["qwen/*"], lfs: false}, network: {proxy: {url: "http://proxy.test:3128"}}}`
	const repository = `url: "https://git.test/r", secretRef: {name: git}`

	inherited := resolveWorkspace(t, config, "git: {"+repository+"}").Spec
	if !slices.Equal(inherited.Git.PushBranches, []string{"qwen/*"}) || *inherited.Git.LFS || inherited.Network.Proxy == nil || inherited.Expose != nil {
		t.Errorf("inherited spec:\n%s", formatYAML(inherited))
	}
	disabled := resolveWorkspace(t, config, "agent: {trustRepository: false}, network: {proxy: {}}, git: {pushBranches: [], lfs: true, "+repository+"}").Spec
	if *disabled.Agent.TrustRepository || len(disabled.Git.PushBranches) != 0 || !*disabled.Git.LFS || disabled.Network.Proxy != nil {
		t.Errorf("spec with disabled defaults:\n%s", formatYAML(disabled))
	}
}

func TestLongNamesGetValidAndDistinctHosts(t *testing.T) {
	config, seenLabels := resources.Config{Domain: "ws.test"}, map[string]bool{}
	for _, namespace := range []string{"team-one-of-many", "team-two-of-many"} {
		workspace := &v1alpha1.QwenWorkspace{Spec: v1alpha1.QwenWorkspaceSpec{Expose: &v1alpha1.Expose{}}}
		workspace.Name, workspace.Namespace = strings.Repeat("n", 53), namespace
		label, _, _ := strings.Cut(config.ResolveHost(workspace), ".")
		testutil.ExpectEqual(t, "validation errors of "+label, strings.Join(validation.IsDNS1123Label(label), "; "), "")
		seenLabels[label] = true
	}
	testutil.ExpectEqual(t, "distinct labels", len(seenLabels), 2)
}
