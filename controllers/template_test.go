package controllers_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

const usesTemplate = "templateRef: {name: standard}"

func createTemplate(spec string) {
	GinkgoHelper()
	Expect(submitObject(v1alpha1.TemplateKind, "standard", spec)).To(Succeed())
}

var _ = Describe("A template", func() {
	It("rolls out to one workspace at a time, and never during a turn", func() {
		createTemplate("agent: {image: agent:1}")
		busy, first, second := startWorkspace("busy", usesTemplate), startWorkspace("first", usesTemplate), startWorkspace("second", usesTemplate)
		busy.setTurns(1)
		second.setTurns(1)
		Expect(applyMergePatch(getObject[v1alpha1.QwenWorkspaceTemplate]("standard"), "spec: {agent: {image: agent:2}}")).To(Succeed())

		pollObject[corev1.Pod]("first").Should(beReplacementOf(first.pod))
		second.setTurns(0)
		pollStatus("second").Should(haveCondition("UpToDate", "False", "UpgradeQueued"))
		expectPodKept(second.pod)

		Expect(first.runReplacementPod().pod.Spec.Containers[0].Image).To(Equal("agent:2"))
		second.runReplacementPod()
		pollStatus("busy").Should(haveCondition("UpToDate", "False", "WaitingForTurn"))
		expectPodKept(busy.pod)
	})

	It("changes nothing but the token while it is missing", func() {
		const spec = `agent: {image: agent:1}, expose: {tls: None}, storage: {whenDeleted: Delete},
			network: {egress: [{to: [{ipBlock: {cidr: 10.1.0.0/16}}]}]}`
		createWorkspace("shop", usesTemplate+", expose: {}")
		pollStatus("shop").Should(beStalled("TemplateMissing", `"standard"`))
		Expect(getObject[corev1.PersistentVolumeClaim]("shop")).To(BeNil())
		createTemplate(spec)
		d := runPod("shop")

		writeCount := len(listWrites())
		deleteObject[v1alpha1.QwenWorkspaceTemplate]("standard")
		pollStatus("shop").Should(And(havePhase(v1alpha1.PhaseRunning), beStalled("TemplateMissing")))
		expectPodKept(d.pod)
		Expect(listWrites()[writeCount:]).To(HaveEach(Or(Equal("PATCH qwenworkspaces/shop/status"), HavePrefix("POST events"))))
		Expect(getObject[networkingv1.Ingress]("shop")).NotTo(BeNil())

		const token = "a-rotated-token-of-at-least-32-characters"
		setSecret("shop-token", "token", token)
		pollObject[corev1.Service]("shop").Should(haveAnnotation(v1alpha1.AnnotationTokenHash, bearer.HashToken(token)))
		pollObject[corev1.Pod]("shop").Should(haveAnnotation(v1alpha1.AnnotationTokenHash, bearer.HashToken(token)))

		createTemplate(spec)
		pollStatus("shop").Should(beReconciled())
		expectPodKept(d.pod)
	})

	It("lets a workspace retain its volume while it is missing", func() {
		createTemplate("storage: {whenDeleted: Delete}")
		startWorkspace("shop", usesTemplate)
		deleteObject[v1alpha1.QwenWorkspaceTemplate]("standard")
		pollStatus("shop").Should(beStalled("TemplateMissing"))
		Expect(getObject[corev1.PersistentVolumeClaim]("shop").OwnerReferences).To(HaveLen(1))
		patchSpec("shop", "storage: {whenDeleted: Retain}")
		pollObject[corev1.PersistentVolumeClaim]("shop").Should(HaveField("OwnerReferences", BeEmpty()))
	})

	It("restarts the notice period of a deletion that its edit extends to the volume", func() {
		createTemplate("deleteAfter: 1h")
		createWorkspace("shop", usesTemplate+", suspended: true")
		pollStatus("shop").Should(havePhase(v1alpha1.PhaseSuspended))
		editTemplate := func(spec string) {
			Expect(applyMergePatch(getObject[v1alpha1.QwenWorkspaceTemplate]("standard"), "spec: {"+spec+"}")).To(Succeed())
		}
		// The announced time is one that no new notice period yields.
		currentOperator.stop()
		announcedTime := metav1.NewTime(time.Now().AddDate(1, 0, 0).Truncate(time.Second))
		patchStatus("shop", func(status *v1alpha1.QwenWorkspaceStatus) { status.DeletionTime = &announcedTime })
		editTemplate("deleteAfter: 1ms")
		restoreOperator()
		pollStatus("shop").Should(haveCondition("DeletionScheduled", "True", "Inactive", announcedTime.UTC().Format(time.RFC3339), "retained"))

		editTemplate("storage: {whenDeleted: Delete}")
		Expect(waitForEvent("Warning", "Inactive", "Its volume is deleted")).NotTo(ContainSubstring(announcedTime.UTC().Format(time.RFC3339)))
	})

	It("has the values that clients need in the workspace's status", func() {
		createTemplate(`git: {url: "https://git.test/shop", ref: develop}, sleepAfter: 2h`)
		createWorkspace("shop", usesTemplate)
		pollStatus("shop").Should(HaveField("Template", v1alpha1.TemplateValues{GitRef: "develop", SleepAfter: &v1alpha1.Duration{Duration: 2 * time.Hour}}))
	})

	It("has its Secrets watched", func() {
		createTemplate(`model: {name: m, baseURL: "https://model.test", apiKeySecretRef: {name: model}}`)
		createWorkspace("shop", usesTemplate)
		pollStatus("shop").Should(beStalled("SecretMissing", `"model"`))
		setSecret("model", "apiKey", "first")
		d := runPod("shop")
		setSecret("model", "apiKey", "second")
		d.runReplacementPod()
	})

	It("gives its git credential only to the URLs that it allows", func() {
		setSecret("git", "token", "secret")
		createTemplate(`git: {secretRef: {name: git}, allowedURLPrefixes: ["https://git.test/team/"]}`)
		mountCredential := ContainElement(HaveField("VolumeSource.Secret", And(Not(BeNil()), HaveField("SecretName", "git"))))
		createWorkspace("inside", usesTemplate+`, git: {url: "https://git.test/team/shop"}`)
		createWorkspace("outside", usesTemplate+`, git: {url: "https://git.test/team/../other/shop"}`)
		createWorkspace("proxied", usesTemplate+`, git: {url: "https://git.test/team/shop"}, network: {proxy: {url: "http://192.0.2.9:3128"}}`)

		Expect(waitForObject[corev1.Pod]("inside").Spec.Volumes).To(mountCredential)
		Expect(waitForObject[corev1.Pod]("outside").Spec.Volumes).NotTo(mountCredential)
		pollStatus("outside").Should(haveCondition("GitCredentialWithheld", "True", "URLNotAllowed"))
		pollStatus("proxied").Should(And(havePhase(v1alpha1.PhaseFailed), beStalled("InvalidSpec", "network.proxy")))
	})
})
