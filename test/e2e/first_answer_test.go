//go:build e2e

package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
)

var _ = Describe("A workspace from kubectl apply", Ordered, ContinueOnFailure, func() {
	var w *workspace

	BeforeAll(func() {
		w = &workspace{ObjectKey: client.ObjectKey{Namespace: createNamespace(), Name: "demo"}}
		runKubectl("-n", w.Namespace, "apply", "-f", repositoryRoot+"/hack/demo/workspace.yaml")
		runKubectl("-n", w.Namespace, "wait", "--for=condition=Ready", "qws/demo", "--timeout", waitTimeout.String())
		w.waitUntilReady()
	})

	DescribeTable("gives the official client the real agent's answer, and writes a file once allowed", func(transport string) {
		editor := w.openEditor(transport)
		Expect(editor.runTurn("Hello")).To(Equal(demomodel.Greeting))

		editor.startTurn("@write /workspace/" + transport + ".txt from the editor")
		editor.waitForMessage("permission")
		Expect(w.runShell("ls")).NotTo(ContainSubstring(transport + ".txt"))
		editor.allowRequest()
		Expect(editor.waitForAnswer()).To(HavePrefix("tool said:"))
		Expect(w.runShell("cat " + transport + ".txt")).To(Equal("from the editor"))
	},
		Entry("over HTTP", "http"),
		Entry("over WebSocket", "ws"),
	)

	It("rejects a wrong token", func() {
		Expect(api{w.url, "wrong"}.getStatusCode("/capabilities")).To(Equal(http.StatusUnauthorized))
	})

	It("has no service account token", func() {
		Expect(w.runShell("test -e /var/run/secrets/kubernetes.io || echo absent")).To(Equal("absent"))
	})
})
