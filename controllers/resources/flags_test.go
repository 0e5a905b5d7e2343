package resources_test

import (
	"os/exec"
	"slices"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestQwendAcceptsTheArgumentsOfEveryContainer(t *testing.T) {
	pod := buildPod(t, companyDefaults, `
		model: {name: coder, baseURL: "https://model.test", protocol: Gemini, contextWindow: 131072, apiKeySecretRef: {name: key}},
		git: {url: "https://git.test/r", ref: main, secretRef: {name: git}, pushBranches: ["qwen/*"], allowPush: true, lfs: false},
		setup: {onCreate: npm ci, onStart: "npm run dev &", timeout: 0},
		agent: {command: [agent, --acp], approvalMode: yolo, trustRepository: true, allowClientMCP: true, settings: {}},
		sessions: {max: 4, permissionPolicy: local-only, permissionTimeout: 1m, turnIdleTimeout: 0},
		storage: {existingClaim: data}`)
	qwend := testdaemon.BuildDaemon(t)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		// With --help, qwend parses all flags and then exits without running the command.
		args := slices.Concat(container.Command[1:], []string{"--help"}, container.Args)
		if output, err := exec.CommandContext(t.Context(), qwend, args...).CombinedOutput(); err != nil {
			t.Errorf("container %s: %v: %s", container.Name, err, output)
		}
	}
}
