//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// withArbitraryUser runs the pod as OpenShift does, and with a read-only root filesystem.
func withArbitraryUser(spec *v1alpha1.QwenWorkspaceSpec) {
	spec.PodTemplate = &v1alpha1.PodTemplate{Spec: &runtime.RawExtension{Raw: []byte(`{
		"securityContext": {"runAsUser": 1000680000, "runAsGroup": 0, "fsGroup": 1000680000},
		"containers": [{"name": "workspace", "securityContext": {"readOnlyRootFilesystem": true}}]}`)}}
}

var _ = Describe("An existing volume", func() {
	It("is never Ready under another repository's URL, and follows another URL of its own", func() {
		namespace := createNamespace()
		company.createSecrets(namespace)
		shop, other := httpsBaseURL+"/shop.git", httpsBaseURL+"/other.git"
		w := createWorkspace(namespace, "app", withoutHost, withRepository(v1alpha1.Git{URL: shop}, "https")).waitUntilReady()
		w.runShell("echo kept >notes.txt")
		runKubectl("-n", namespace, "delete", "qws", w.Name, "--timeout", waitTimeout.String())
		Eventually(w.getPod).Should(HaveField("UID", BeEmpty()))

		w = createWorkspace(namespace, "app", withoutHost, withRepository(v1alpha1.Git{URL: other}, "https"))
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionStalled).Should(And(
			HaveField("Reason", v1alpha1.ReasonRepositoryMismatch),
			HaveField("Message", And(ContainSubstring(shop), ContainSubstring(other), ContainSubstring("storage.existingClaim"))),
		))
		Expect(w.getCondition(v1alpha1.ConditionReady).Status).To(Equal(metav1.ConditionFalse))

		w.patchSpec(withRepository(v1alpha1.Git{URL: sshBaseURL + "/shop.git"}, "ssh"))
		w.waitUntilReady()
		Expect(w.runShell("git fetch -q && cat notes.txt && git config remote.origin.url")).To(Equal("kept\n" + sshBaseURL + "/shop.git"))
		Expect(w.getCondition(v1alpha1.ConditionVolumeReused).Status).To(Equal(metav1.ConditionTrue))
	})

	It("works under an arbitrary uid with a read-only root filesystem, and without git-lfs", SpecPriority(1), func() {
		namespace := createNamespace()
		company.createSecrets(namespace)
		w := createWorkspace(namespace, "app", withRealAgent, withRepository(v1alpha1.Git{URL: httpsBaseURL + "/app.git"}, "https")).waitUntilReady()
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionGitLFSMissing).Should(HaveField("Status", metav1.ConditionTrue))
		session, pod := w.createSession(), w.getLivePodUID()
		w.postJSON("/session/"+session+"/approval-mode", object{"mode": "yolo"}, new(object))
		Expect(w.runTurn(session, "@pong")).To(Equal("pong"))

		w.patchSpec(withArbitraryUser)
		w.waitForNewPod(pod)
		Expect(w.runTurn(session, "@history")).To(Equal("earlier prompts:\n@pong"))
		Expect(w.runTurn(session, "@shell git checkout -b work && id -u >>README.md && git add -A && git commit -m Edit && git fetch && mktemp && echo done-$?")).To(ContainSubstring("done-0"))
		Expect(w.runShell("git show --format= --name-only; tail -n 1 README.md; sha256sum -c model.sha256")).To(Equal("README.md\n1000680000\nmodel.bin: OK"))
	})

	It("stays open to shell, diff and pull while the agent cannot start", func() {
		namespace := createNamespace()
		company.createSecrets(namespace)
		w := createWorkspace(namespace, "app", withoutHost, withRepository(v1alpha1.Git{URL: httpsBaseURL + "/shop.git"}, "https"), func(spec *v1alpha1.QwenWorkspaceSpec) {
			spec.Agent.Command = []string{"false"}
		})
		Eventually(w.getPod).Should(HaveField("Status.Phase", BeEquivalentTo("Running")))
		w.runPlugin("shell", "--", "sh", "-c", "echo rescued >README.md")
		Expect(w.runPlugin("diff")).To(ContainSubstring("+rescued"))
		Expect(w.runPlugin("pull", "--dir", company.cloneRepository("shop"))).To(ContainSubstring("1 file changed"))
	})
})
