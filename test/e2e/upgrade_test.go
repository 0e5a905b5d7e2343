//go:build e2e

package e2e

import (
	"os"
	"os/exec"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// oldestAgentImage has the version of Qwen Code that the first release ran.
const oldestAgentImage = "localhost/qwen-code:oldest"

// installReleasedChart replaces the suite's installation, CRDs included, with the release that hack/e2e.sh built.
func installReleasedChart() {
	GinkgoHelper()
	runKubectl("delete", "-k", repositoryRoot+"/config/crd")
	runCommand(exec.Command("helm", "uninstall", releaseName, "-n", operatorNamespace, "--wait"))
	Eventually(listOperatorPods).Should(BeEmpty()) // A terminating replica still reconciles.
	installChart(os.Getenv("RELEASED_SOURCE"), "--set", "image.tag=released,workspaceDefaults.agent.image="+oldestAgentImage)
}

var _ = It("An installation of the released version upgrades with nothing lost and no turn interrupted", Serial, func() {
	installReleasedChart()
	namespace := createNamespace()
	company.createSecrets(namespace)
	createSecret(namespace, "model", map[string]string{"apiKey": "the-model-key"})
	withAgent := func(image string) option {
		return func(spec *v1alpha1.QwenWorkspaceSpec) {
			spec.Agent = v1alpha1.Agent{Image: image}
			spec.Model = &v1alpha1.Model{Name: "demo", BaseURL: modelURL, APIKeySecretRef: &v1alpha1.SecretKeyRef{Name: "model"}}
		}
	}
	repository := withRepository(v1alpha1.Git{URL: httpsBaseURL + "/shop.git"}, "https")
	busy := createWorkspace(namespace, "busy", withAgent(""), repository)
	pinned := createWorkspace(namespace, "pinned", withAgent(oldestAgentImage), repository)

	By("running a turn in auto-edit in each workspace")
	const firstPrompt, secondPrompt = "@write /workspace/before.txt first", "@write /workspace/after.txt second"
	workspaces, editors := []*workspace{busy, pinned}, map[*workspace]*editor{}
	for _, w := range workspaces {
		editors[w] = w.waitUntilReady().openEditor("ws")
		w.postJSON("/session/"+editors[w].session+"/approval-mode", object{"mode": "auto-edit"}, new(object))
		Expect(editors[w].runTurn(firstPrompt)).To(HavePrefix("tool said:"))
	}
	busyPod, pinnedPod := busy.getLivePodUID(), pinned.getLivePodUID()

	By("upgrading the chart and the agent while a turn waits for permission")
	editors[busy].startTurn("@shell echo survived | tee turn.txt")
	editors[busy].waitForMessage("permission")
	installChart(repositoryRoot)
	Eventually(busy.getCondition).WithArguments(v1alpha1.ConditionUpToDate).Should(HaveField("Reason", v1alpha1.ReasonWaitingForTurn))
	pinned.waitForNewPod(pinnedPod)
	Expect(busy.getLivePodUID()).To(Equal(busyPod))
	Expect(busy.getObject().Status.GrantsSupported).To(BeFalse())
	Expect(busy.runPlugin("sessions")).To(ContainSubstring(editors[busy].session), "with the workspace token")
	Expect(pinned.waitUntilReady().runPlugin("login", "--print")).To(ContainSubstring("."))
	editors[busy].allowRequest()
	Expect(editors[busy].waitForAnswer()).To(ContainSubstring("survived"))
	busy.waitForNewPod(busyPod)
	Expect(busy.getPod().Spec.Containers[0].Image).To(Equal("localhost/qwen-code:dev"))
	Expect(pinned.getPod().Spec.Containers[0].Image).To(Equal(oldestAgentImage))
	Expect(busy.runShell("cat turn.txt")).To(Equal("survived"))

	for _, w := range workspaces {
		By("checking the history, the model's context, the mode and the files of " + w.Name)
		editor := w.waitUntilReady().openEditor("ws", editors[w].session)
		Expect(editor.messages.getValues()).To(ContainElement(editorMessage{Kind: "user_message_chunk", Text: firstPrompt}))
		Expect(editor.runTurn("@history")).To(HavePrefix("earlier prompts:\n" + firstPrompt))
		// In any mode but auto-edit, the write would wait for permission.
		Expect(editor.runTurn(secondPrompt)).To(HavePrefix("tool said:"))
		Expect(w.runShell("cat README.md before.txt after.txt")).To(Equal("second\nfirstsecond"))
	}
})
