// Package argocd_test runs the health checks for Argo CD in gopher-lua, the interpreter that Argo CD uses.
package argocd_test

import (
	"os"
	"path/filepath"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// evaluateHealth returns "STATUS: MESSAGE" for an object of kind and of generation 2. status is a Lua expression.
func evaluateHealth(t *testing.T, kind, status string) string {
	t.Helper()
	var configMap corev1.ConfigMap
	testutil.RequireNoError(t, yaml.UnmarshalStrict(testutil.Must(os.ReadFile("../../config/argocd/health.yaml")), &configMap))
	script := configMap.Data["resource.customizations.health."+v1alpha1.GroupVersion.Group+"_"+kind]
	if script == "" {
		t.Fatalf("%s has no health check", kind)
	}

	state := lua.NewState(lua.Options{SkipOpenLibs: true}) // Argo CD does not load the string library by default.
	defer state.Close()
	lua.OpenBase(state)
	testutil.RequireNoError(t, state.DoString("obj = {metadata = {generation = 2}, status = "+status+"}\n"+script))
	result := state.Get(-1)
	return state.GetField(result, "status").String() + ": " + state.GetField(result, "message").String()
}

func TestHealthFollowsTheWorkspaceStatus(t *testing.T) {
	const (
		ready        = `{type = "Ready", status = "True", message = "ready"},`
		notReady     = `{type = "Ready", status = "False", message = "not ready"},`
		stalled      = `{type = "Stalled", status = "True", message = "stalled"},`
		setupRunning = `{type = "SetupComplete", status = "False", reason = "SetupRunning", message = "running"},`
		setupFailed  = `{type = "SetupComplete", status = "False", reason = "SetupFailed", message = "failed"},`
	)
	formatStatus := func(phase v1alpha1.Phase, conditions string) string {
		return `{observedGeneration = 2, phase = "` + string(phase) + `", conditions = {` + conditions + `}}`
	}
	for _, test := range []struct{ status, expected string }{
		{"nil", "Progressing: Waiting for the operator."},
		{`{observedGeneration = 1, phase = "Failed"}`, "Progressing: Waiting for the operator."},
		{formatStatus(v1alpha1.PhaseStarting, notReady), "Progressing: not ready"},
		{formatStatus(v1alpha1.PhaseRunning, ready), "Healthy: ready"},
		{formatStatus(v1alpha1.PhaseSleeping, ready+setupRunning), "Healthy: ready"},
		{formatStatus(v1alpha1.PhaseRunning, ready+setupRunning), "Progressing: running"},
		{formatStatus(v1alpha1.PhaseRunning, ready+setupFailed), "Degraded: failed"},
		{formatStatus(v1alpha1.PhaseRunning, ready+stalled), "Degraded: stalled"},
		{formatStatus(v1alpha1.PhaseFailed, notReady), "Degraded: not ready"},
		{formatStatus(v1alpha1.PhaseSuspended, notReady), "Suspended: not ready"},
	} {
		testutil.ExpectEqual(t, test.status, evaluateHealth(t, v1alpha1.Kind, test.status), test.expected)
	}
}

func TestHealthFollowsTheStatusOfTasksAndGrants(t *testing.T) {
	formatStatus := func(phase, conditionType, state string) string {
		return `{observedGeneration = 2, phase = "` + phase + `", conditions = {{type = "` + conditionType + `", status = "` + state + `", message = "why"}}}`
	}
	for _, test := range []struct{ kind, status, expected string }{
		{"QwenTask", "{observedGeneration = -1}", "Progressing: Waiting for the operator."},
		{"QwenTask", formatStatus("Running", "Ready", "False"), "Progressing: why"},
		{"QwenTask", formatStatus("WaitingForApproval", "Ready", "False"), "Suspended: why"},
		{"QwenTask", formatStatus("Succeeded", "Ready", "True"), "Healthy: why"},
		{"QwenTask", formatStatus("Failed", "Stalled", "True"), "Degraded: why"},
		{v1alpha1.GrantKind, "nil", "Progressing: Waiting for the operator."},
		{v1alpha1.GrantKind, formatStatus("", v1alpha1.ConditionAccepted, "True"), "Healthy: why"},
		{v1alpha1.GrantKind, formatStatus("", v1alpha1.ConditionAccepted, "False"), "Degraded: why"},
	} {
		testutil.ExpectEqual(t, test.kind+" "+test.status, evaluateHealth(t, test.kind, test.status), test.expected)
	}
}

func TestEveryKindHasAHealthCheck(t *testing.T) {
	paths := testutil.Must(filepath.Glob("../../config/crd/bases/*.yaml"))
	testutil.ExpectEqual(t, "has CRDs", len(paths) > 0, true)
	for _, path := range paths {
		var crd struct {
			Spec struct{ Names struct{ Kind string } }
		}
		testutil.RequireNoError(t, yaml.Unmarshal(testutil.Must(os.ReadFile(path)), &crd))
		evaluateHealth(t, crd.Spec.Names.Kind, "nil")
	}
}
