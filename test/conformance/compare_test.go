//go:build conformance

package conformance

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// documentedDifferences lists the members of qwen serve's responses that qwend omits or changes.
// Each key matches a prefix of "step.path", and each value is a phrase in docs/api.md.
var documentedDifferences = map[string]string{
	`capabilities\.(features|limits|workspaces|supportedLanguages|sessionLiveState)`: "The rest of its routes",
	`.*\.(branchPoint|promptCancelled)\.`:                                            "`branchPoint` and `promptCancelled`",
	`.*\.(activeWorkState|hasRunningBackgroundTasks|isArchived)`:                     "`activeWorkState`, `hasRunningBackgroundTasks` and `isArchived`",
	`load\.promptTerminals`:                                                          "`promptTerminals`",
	`set mode\.planExecutionMode`:                                                    "`planExecutionMode`",
	`create chosen session twice\.(conflict|live)`:                                   "`conflict` and `liveWorkspaceCwd`",
	`(mcp|mcp tools|skills)\.(runtimeEpoch|source)`:                                  "`runtimeEpoch` and `source`",
	`list sessions\..*turnError\.message`:                                            "names the model and its endpoint",
	`replay\.types\.prompt_cancelled`:                                                "`prompt_cancelled` only for a real cancel",
	`set unknown model`:                                                              "400 `invalid_model`",
	`set option`:                                                                     "any of the agent's options",
	`set model\..*apiKey`:                                                            "the daemon's model endpoint and its placeholder key",
	`providers\.current\.modelId`:                                                    "`current.modelId` is the full id",
	`read next page\.(truncated|originalLineCount)`:                                  "The last page of a file",
	`mcp\.servers\.echo\.entrySummary\.0\.refs`:                                      "MCP servers start with the first session",
	`.*\.(artifacts\.|artifactCount|generatedUi\.|availableCommands\.generated-ui\.|availableSkills\.generated-ui)`: "no artifacts and no generated UI",
	`.*\.(lastUserPromptAt|recencyAt|pendingPromptCount)|(.*\.)?status\.eventEpoch`:                                 "`lastUserPromptAt`, `recencyAt`, `pendingPromptCount` and `eventEpoch`",
	`(allow|deny|answer)\.status\.displayName`:                                                                      "An unnamed session has a `preview` instead of a `displayName`",
	`(create.* session|join session|load|resume)\.(automaticMemory|displayName)`:                                    "`automaticMemory` and `displayName`",
	`capabilities\.(shell|sessionCloseRequireIdle)`:                                                                 "`shell` and `sessionCloseRequireIdle`",
	`skills\.snapshot\.|providers\..*\.(preferenceKey|registryRouteKey)`:                                            "`snapshot`, `preferenceKey` and `registryRouteKey`",
	`stats\.usageHistory\..*\.daemonPromptId`:                                                                       "`daemonPromptId`",
	`env\.`: "`/workspace/env` names the agent's variables",
	`preflight\.cells\.(cli_entry|node_version|git|npm)\.detail|preflight\.cells\.ripgrep`: "`/workspace/preflight` looks on the agent's `PATH`",
	`subagents\.agents\..*\.description`:                                                   "Built-in subagents have shorter descriptions",
}

// compareWithQwenServe fails on any undocumented difference. qwend may return additional members,
// because clients ignore them.
func compareWithQwenServe(t *testing.T, qwendSteps, qwenServeSteps []step) {
	apiDoc, err := os.ReadFile("../../docs/api.md")
	testutil.RequireNoError(t, err)
	outcomes := map[string]map[string]string{}
	for _, step := range qwendSteps {
		outcomes[step.Name] = step.Outcome
	}
	differing := map[string]string{}
	for _, step := range qwenServeSteps {
		if outcomes[step.Name] == nil {
			t.Errorf("qwen serve: %s: %s", step.Name, step.Failure)
		}
		for path, value := range step.Outcome {
			if own := outcomes[step.Name][path]; own != value {
				differing[step.Name+path] = "qwen serve has " + value + ", and qwend " + own
			}
		}
	}
	all := slices.Sorted(maps.Keys(differing))
	for pattern, phrase := range documentedDifferences {
		matches := regexp.MustCompile("^(" + pattern + ")").MatchString
		if !slices.ContainsFunc(all, matches) {
			t.Errorf("no difference is left that matches %s", pattern)
		}
		if !strings.Contains(strings.Join(strings.Fields(string(apiDoc)), " "), phrase) {
			t.Errorf("docs/api.md does not contain %q", phrase)
		}
		maps.DeleteFunc(differing, func(path, _ string) bool { return matches(path) })
	}
	for _, path := range slices.Sorted(maps.Keys(differing)) {
		t.Errorf("%s: %.200s", path, differing[path])
	}
}
