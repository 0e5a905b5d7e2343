package controllers_test

import (
	"crypto/sha256"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

// firstReleaseGit is the spec.git of the workspaces that convertToFirstRelease handles, as that release encoded it.
const firstReleaseGit = `{"url":"https://git.test/shop.git","secretRef":{"name":"git"}}`

// convertToFirstRelease gives a workspace's pod the annotations that the first release set.
func convertToFirstRelease(name string) {
	GinkgoHelper()
	uid := getObject[v1alpha1.QwenWorkspace](name).UID
	digest := sha256.Sum256(fmt.Appendf(nil, "[%q,null,null,%s,{},{},null,\"\",null]\n", uid, firstReleaseGit))
	Expect(applyMergePatch(getObject[corev1.Pod](name), fmt.Sprintf(`metadata: {annotations: {
		qwenworkspace.dev/revision: first-release, qwenworkspace.dev/spec-revision: "%x", qwenworkspace.dev/git-url: null,
		cluster-autoscaler.kubernetes.io/safe-to-evict: "true", karpenter.sh/do-not-disrupt: null}}`, digest[:10]))).To(Succeed())
}

var _ = Describe("An operator upgrade", func() {
	It("replaces the first release's pods one at a time and never during a turn, and protects them meanwhile", func() {
		setSecret("git", "token", "t")
		daemons := map[string]*fakeDaemon{}
		for _, name := range []string{"a", "b", "busy"} {
			daemons[name] = startWorkspace(name, "git: "+firstReleaseGit)
		}
		daemons["busy"].setTurns(1)
		currentOperator.stop()
		for name := range daemons {
			convertToFirstRelease(name)
		}
		restartOperator(func(*workspace.Options) {})

		var first, second string
		Eventually(func() string {
			for name, other := range map[string]string{"a": "b", "b": "a"} {
				if pod := getObject[corev1.Pod](name); pod != nil && pod.UID != daemons[name].pod.UID {
					first, second = name, other
				}
			}
			return first
		}).ShouldNot(BeEmpty())
		pollStatus(second).Should(haveCondition("UpToDate", "False", "UpgradeQueued"))
		expectPodKept(daemons[second].pod)

		daemons[first].runReplacementPod()
		daemons[second].runReplacementPod()
		pollStatus("busy").Should(haveCondition("UpToDate", "False", "WaitingForTurn"))
		Expect(getObject[corev1.Pod]("busy")).To(And(HaveField("UID", daemons["busy"].pod.UID), beServing("true"),
			haveAnnotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")))
		daemons["busy"].setTurns(0)
		daemons["busy"].runReplacementPod()
	})

	It("waits for background commands without holding a slot, and proceeds when they exit", func() {
		server, idle := startWorkspace("server", ""), startWorkspace("idle", "")
		server.setBackgroundCommands(1)
		restartOperator(func(o *workspace.Options) {
			monitorFrequently(o)
			o.Config.DaemonImage = "operator:2"
		})
		pollStatus("server").Should(And(haveCondition("UpToDate", "False", "WaitingForBackgroundCommands"), haveCondition("Ready", "True", "Running")))
		waitForEvent("Normal", "WaitingForBackgroundCommands", "still running after")
		Expect(idle.runReplacementPod().pod.Spec.InitContainers[0].Image).To(Equal("operator:2"))
		expectPodKept(server.pod)

		server.setBackgroundCommands(0)
		server.runReplacementPod()
	})

	It("terminates background commands after the timeout, with a warning", func() {
		d := startWorkspace("server", "")
		d.setBackgroundCommands(2)
		restartOperator(func(o *workspace.Options) {
			o.Config.DaemonImage, o.BackgroundCommandTimeout = "operator:2", 500*time.Millisecond
		})
		d.runReplacementPod()
		waitForEvent("Normal", "WaitingForBackgroundCommands", "")
		Expect(waitForWarning("BackgroundCommandsEnded")).To(ContainSubstring("2 running"))
	})
})
