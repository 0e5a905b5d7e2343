package controllers_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// Each file in testdata/stored is a workspace as the API server stored it under
// an earlier version. Every later version must load it without loss, so no file may be modified.
var _ = DescribeTable("A workspace that an earlier version stored loads without loss", func(file string) {
	data, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	stored := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal(data, stored)).To(Succeed())
	beUnchanged := WithTransform(extractSpecAndStatus, Equal(extractSpecAndStatus(stored.Object)))

	By("the Go types")
	var typed v1alpha1.QwenWorkspace
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(stored.Object, &typed, true)).To(Succeed())
	Expect(runtime.DefaultUnstructuredConverter.ToUnstructured(&typed)).To(beUnchanged)

	By("the schema")
	createStoredDependencies()
	ws := stored.DeepCopy()
	ws.SetNamespace(namespace)
	ws.SetResourceVersion("")
	createObjects([]*unstructured.Unstructured{ws})
	DeferCleanup(admin.Delete, ctx, ws)
	restore, err := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": stored.Object["status"]}})
	Expect(err).NotTo(HaveOccurred())
	// A dry run shows what would be kept, and leaves the status to the operator.
	Expect(admin.Status().Patch(ctx, ws, client.RawPatch(types.JSONPatchType, restore), client.DryRunAll)).To(Succeed())
	Expect(ws.Object).To(beUnchanged)

	By("the operator")
	pollStatus(ws.GetName()).Should(And(
		HaveField("ClaimName", typed.Status.ClaimName), HaveField("TokenSecretName", typed.Status.TokenSecretName)))
	if typed.Spec.Suspended {
		pollStatus(ws.GetName()).Should(havePhase(v1alpha1.PhaseSuspended))
	} else {
		runPod(ws.GetName())
		pollStatus(ws.GetName()).Should(And(beReconciled(), HaveField("Host", typed.Status.Host)))
	}
}, listStoredWorkspaces())

// extractSpecAndStatus treats an absent spec as an empty spec.
func extractSpecAndStatus(ws map[string]any) []any {
	spec, _ := ws["spec"].(map[string]any)
	return []any{maps.Collect(maps.All(spec)), ws["status"]}
}

func listStoredWorkspaces() (entries []TableEntry) {
	files, _ := filepath.Glob("testdata/stored/*/*.yaml")
	if len(files) == 0 {
		panic("testdata/stored has no workspaces")
	}
	for _, file := range files {
		entries = append(entries, Entry(file, file))
	}
	return entries
}

// createStoredDependencies creates the Secrets and the claim that the stored workspaces reference.
func createStoredDependencies() {
	GinkgoHelper()
	setSecret("shared", "key", "0123456789abcdef0123456789abcdef")
	setSecret("wildcard", "tls.crt", "certificate")
	Expect(admin.Create(ctx, newClaim("shared"))).To(Succeed())
}
