//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

var _ = Describe("A turn's changes", func() {
	It("are reviewed and undone in a later pod", func() {
		w := startWorkspace(withRealAgent, func(spec *v1alpha1.QwenWorkspaceSpec) {
			spec.Setup.OnCreate = "git init -q; for i in $(seq 200); do echo $i >file$i; done; git add ."
		})
		pod := w.getLivePodUID()
		editor := w.openEditor("ws")
		editor.startTurn("@shell rm file7")
		editor.waitForMessage("permission")
		editor.allowRequest()
		Expect(editor.waitForAnswer()).To(HavePrefix("tool said:"))
		Expect(runKubectl("qwen", "diff", w.Name, "-n", w.Namespace, "--turn", "1")).To(And(ContainSubstring("a/file7"), HaveSuffix("\n-7")))

		w.patchSpec(withVariable("second"))
		w.waitForNewPod(pod)
		Expect(runKubectl("qwen", "undo", w.Name, "-n", w.Namespace)).To(MatchRegexp(`added +file7`))
		Expect(w.runShell("cat file7")).To(Equal("7"))
	})
})
