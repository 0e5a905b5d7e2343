//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

var _ = Describe("A clone from a git server in the cluster", Ordered, ContinueOnFailure, func() {
	var namespace string

	BeforeAll(func() {
		namespace = createNamespace()
		company.createSecrets(namespace)
	})

	It("checks out a branch over HTTPS, stores no credential, and is not repeated", func() {
		w := createWorkspace(namespace, "https", withoutHost, withRepository(v1alpha1.Git{URL: httpsBaseURL + "/shop.git"}, "https")).waitUntilReady()
		Expect(w.runShell("cat README.md; git status --short --branch")).To(Equal("second\n## main...origin/main"))
		Expect(w.runShell("grep -rl " + company.Password + " /workspace /home/agent /var/lib/qwend /var/run/ /proc/self/environ; true")).To(BeEmpty())

		w.runShell("echo edited >README.md")
		pod := w.getPod()
		Expect(kube.Delete(ctx, pod)).To(Succeed())
		w.waitForNewPod(pod.UID)
		Expect(w.runShell("cat README.md")).To(Equal("edited"))
	})

	It("checks out a tag over SSH", func() {
		w := createWorkspace(namespace, "ssh", withoutHost, withRepository(v1alpha1.Git{URL: sshBaseURL + "/shop.git", Ref: "v1"}, "ssh")).waitUntilReady()
		Expect(w.runShell("cat README.md")).To(Equal("first"))
	})

	It("shows the server's status and names the Secret when the password is wrong", func() {
		createSecret(namespace, "wrong", map[string]string{"username": gitUser, "password": "wrong", "ca.crt": company.CACertificate})
		w := createWorkspace(namespace, "wrong", withoutHost, withRepository(v1alpha1.Git{URL: httpsBaseURL + "/shop.git"}, "wrong"))
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionReady).Should(And(
			HaveField("Reason", v1alpha1.ReasonCloneFailed),
			HaveField("Message", And(ContainSubstring("401"), ContainSubstring("git.secretRef"))),
		))
	})
})
