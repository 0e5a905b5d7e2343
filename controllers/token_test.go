package controllers_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

func expectTokenHash(name, hash string) {
	GinkgoHelper()
	pollObject[corev1.Pod](name).Should(haveAnnotation(v1alpha1.AnnotationTokenHash, hash))
	pollObject[corev1.Service](name).Should(haveAnnotation(v1alpha1.AnnotationTokenHash, hash))
}

var _ = Describe("The token", func() {
	own := strings.Repeat("a", 32)

	It("has 256 bits, and is regenerated when its Secret is deleted, on the same pod", func() {
		d := startWorkspace("shop", "")
		first := waitForObject[corev1.Secret]("shop-token")
		Expect(readToken("shop")).To(MatchRegexp("^[0-9a-f]{64}$"))
		expectTokenHash("shop", bearer.HashToken(readToken("shop")))

		deleteObject[corev1.Secret]("shop-token")
		pollObject[corev1.Secret]("shop-token").Should(beReplacementOf(first))
		Expect(readToken("shop")).NotTo(BeEquivalentTo(first.Data["token"]))
		expectTokenHash("shop", bearer.HashToken(readToken("shop")))

		setSecret("shop-token", "token", own)
		expectTokenHash("shop", bearer.HashToken(own))
		By("patching the pod again, in case the kubelet missed the change")
		pollObject[corev1.Pod]("shop").Should(haveAnnotation(v1alpha1.AnnotationResync, Not(BeEmpty())))
		expectPodKept(d.pod)
	})

	It("follows the user's Secret, and is revoked with it", func() {
		d := startWorkspace("shop", "")
		setSecret("mine", "key", own)
		patchSpec("shop", "auth: {tokenSecretRef: {name: mine, key: key}}")
		expectTokenHash("shop", bearer.HashToken(own))
		pollObject[corev1.Secret]("shop-token").Should(BeNil())
		pollStatus("shop").Should(And(HaveField("TokenSecretName", "mine"), HaveField("TokenSecretKey", "key")))

		deleteObject[corev1.Secret]("mine")
		expectTokenHash("shop", "")
		pollStatus("shop").Should(beStalled("SecretMissing", `"mine"`))
		expectPodKept(d.pod)
	})

	DescribeTable("is the same however it was saved", func(saved string) {
		setSecret("mine", "token", saved)
		createWorkspace("shop", "auth: {tokenSecretRef: {name: mine}}")
		expectTokenHash("shop", bearer.HashToken(own))
	},
		Entry("by echo", own+"\n"),
		Entry("by Notepad", "\uFEFF"+own+"\r\n"),
		Entry("by Windows PowerShell", "\xff\xfe"+strings.Repeat("a\x00", 32)),
	)

	DescribeTable("is rejected, without being quoted, if it is", func(saved, expectedMessage string) {
		setSecret("mine", "token", saved)
		createWorkspace("shop", "auth: {tokenSecretRef: {name: mine}}")
		pollStatus("shop").Should(And(beStalled("TokenInvalid", expectedMessage), Not(beStalled("TokenInvalid", "aaa"))))
		Expect(getObject[corev1.Pod]("shop")).To(BeNil())
	},
		Entry("short", own[1:]+"\n", "32 characters"),
		Entry("two lines", own+"\n"+own, "one line"),
		Entry("UTF-16 without a byte order mark", strings.Repeat("a\x00", 32), "UTF-8"),
	)
})
