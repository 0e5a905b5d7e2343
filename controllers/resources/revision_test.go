package resources_test

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// A pod whose spec revision differs from its workspace's counts as edited by
// the user, and is replaced without regard to maxConcurrentUpgrades. The
// expected values are those of the first release, and must never change.
func TestSpecRevisionIsStableAcrossReleases(t *testing.T) {
	for name, test := range map[string]struct{ spec, expected string }{
		"empty": {"", "62dccc3efd5a368448fa"},
		"every field": {`
			model: {name: coder, baseURL: "https://model.test/v1?a=1&b=<2>", apiKeySecretRef: {name: model, key: key}},
			git: {url: "git@git.test:team/shop.git", ref: main, secretRef: {name: git}, allowPush: true,
				author: {name: "Zo\u00eb \u2028", email: agent@git.test}},
			agent: {image: "agent:1", command: [qwen, --acp], approvalMode: auto-edit, trustRepository: true,
				env: [{name: A, value: "1"}, {name: B, valueFrom: {secretKeyRef: {name: b, key: b}}}],
				resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 8Gi}}},
			sessions: {max: 4, permissionPolicy: consensus},
			storage: {existingClaim: data},
			expose: {host: shop.test, idleTimeout: 90s},
			podTemplate: {metadata: {labels: {z: "1", a: "<2>"}}, spec: {nodeSelector: {pool: agents}, priority: 1000000}}`,
			"6a6797d0b06d69051517"},
		"repository only": {`git: {url: "https://git.test/team/shop.git"}`, "4699de20ecea9e43012a"},
		"empty sections":  {"git: {}, agent: {resources: {}}, sessions: {}, expose: {}, podTemplate: {}", "7ec625a0009580018e4c"},
	} {
		t.Run(name, func(t *testing.T) {
			workspace := resolveWorkspace(t, "", test.spec)
			workspace.UID = "0b0c6a52-6f0e-4d0a-9d55-3d1c1f6f7a10"
			var input resources.PodInput
			for _, secret := range workspace.ListPodSecrets() {
				input.SecretChecksums = append(input.SecretChecksums, "sum of "+secret.Name)
			}
			pod, err := workspace.BuildPod(input)
			if err != nil {
				t.Fatal(err)
			}
			if actual := pod.Annotations[v1alpha1.AnnotationSpecRevision]; actual != test.expected {
				t.Errorf("spec revision = %s, expected %s", actual, test.expected)
			}
		})
	}
}

func TestOnlyDeclaredFieldsChangeTheSpecRevision(t *testing.T) {
	original := buildPod(t, "", "").Annotations
	for _, field := range []string{
		`agent: {image: "agent:2"}`,
		`setup: {onCreate: npm ci}`,
		`network: {proxy: {url: "http://proxy.test:3128"}}`,
		`network: {caBundleRef: {name: corporate-ca}}`,
	} {
		inherited, declared := buildPod(t, "workspaceDefaults: {"+field+"}", "").Annotations, buildPod(t, "", field).Annotations
		if inherited[v1alpha1.AnnotationRevision] == original[v1alpha1.AnnotationRevision] {
			t.Errorf("the default %s does not change the revision", field)
		}
		if inherited[v1alpha1.AnnotationSpecRevision] != original[v1alpha1.AnnotationSpecRevision] {
			t.Errorf("the default %s changes the spec revision", field)
		}
		if declared[v1alpha1.AnnotationSpecRevision] == original[v1alpha1.AnnotationSpecRevision] {
			t.Errorf("the workspace's own %s does not change the spec revision", field)
		}
	}
}

func TestOnlyDeclaredSecretsChangeTheSpecRevision(t *testing.T) {
	computeSpecRevision := func(config string, checksums ...string) string {
		workspace := resolveWorkspace(t, config, "agent: {envFrom: [{secretRef: {name: own}}]}")
		return testutil.Must(workspace.BuildPod(resources.PodInput{SecretChecksums: checksums})).Annotations[v1alpha1.AnnotationSpecRevision]
	}
	const config = `workspaceDefaults: {model: {name: m, baseURL: "https://m.test", apiKeySecretRef: {name: shared}}}`
	if computeSpecRevision("", "own-1") != computeSpecRevision(config, "shared-1", "own-1") {
		t.Error("a new default Secret would replace every workspace's pod at once")
	}
	if computeSpecRevision(config, "shared-1", "own-1") == computeSpecRevision(config, "shared-1", "own-2") {
		t.Error("a change of the workspace's own Secret would queue behind upgrades")
	}
}
