package controllers_test

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

func beServing(value string) OmegaMatcher {
	return HaveField("Labels", HaveKeyWithValue(v1alpha1.LabelServing, value))
}

var _ = Describe("A rollout", func() {
	It("waits for the turn, diverts traffic, requests the stop, and replaces the pod once", func() {
		d := startWorkspace("shop", "")
		d.setTurns(1)
		patchSpec("shop", `agent: {image: "agent:2"}`)
		patchSpec("shop", `agent: {image: "agent:3"}`)
		pollStatus("shop").Should(And(haveCondition("UpToDate", "False", "WaitingForTurn"), haveCondition("Ready", "True", "Running")))
		Eventually(d.getPollCount).Should(BeNumerically(">", 0))
		expectPodKept(d.pod)
		Expect(getObject[corev1.Pod]("shop")).To(beServing("true"), "a long turn does not depend on the operator")

		before := len(listWrites())
		d.setTurns(0)
		Expect(d.runReplacementPod().pod.Spec.Containers[0].Image).To(Equal("agent:3"))
		pollStatus("shop").Should(beReconciled())
		pollObject[discoveryv1.EndpointSlice]("shop.activator").Should(BeNil())
		steps := slices.DeleteFunc(listWrites()[before:], func(w string) bool { return w == "POST events" || w == "PATCH qwenworkspaces/shop/status" })
		Expect(steps).To(Equal([]string{
			"POST endpointslices", "PATCH pods/shop", "PATCH pods/shop", "DELETE pods/shop", "POST pods", "DELETE endpointslices/shop.activator",
		}))
	})

	It("waits for a turn that began after the workspace was observed idle, and can be canceled", func() {
		d := startWorkspace("shop", `agent: {image: "agent:1"}`)
		d.withLock(func() { d.racingTurns = 1 })
		patchSpec("shop", `agent: {image: "agent:2"}`)
		Eventually(d.readStopRequest).Should(HavePrefix("update "))
		expectPodKept(d.pod)

		patchSpec("shop", `agent: {image: "agent:1"}`)
		Eventually(d.readStopRequest).Should(BeEmpty())
		pollObject[corev1.Pod]("shop").Should(beServing("true"))
		pollStatus("shop").Should(beReconciled())
		Expect(getObject[corev1.Pod]("shop").UID).To(Equal(d.pod.UID))
	})

	It("is triggered by a change of the referenced Secret key, and by no other key", func() {
		setSecret("model", "apiKey", "one")
		d := startWorkspace("shop", `model: {name: m, baseURL: "https://api.example.com/v1", apiKeySecretRef: {name: model}}`)
		Expect(applyMergePatch(waitForObject[corev1.Secret]("model"), "stringData: {other: x}")).To(Succeed())
		patchSpec("shop", "expose: {tls: None}, sleepAfter: 2h, network: {isolation: None}")
		pollStatus("shop").Should(beReconciled())
		expectPodKept(d.pod)

		setSecret("model", "apiKey", "two")
		d.runReplacementPod()
	})

	It("keeps a working pod if its replacement is invalid", func() {
		d := startWorkspace("shop", "")
		patchSpec("shop", "agent: {envFrom: [{secretRef: {name: absent}}]}")
		pollStatus("shop").Should(beStalled("SecretMissing", "agent.envFrom"))
		patchSpec("shop", "agent: null, podTemplate: {spec: {runtimeClass: gvisor}}")
		pollStatus("shop").Should(beStalled("InvalidSpec", `unknown field "runtimeClass"`))
		patchSpec("shop", "podTemplate: {spec: {runtimeClass: null, dnsPolicy: Sometimes}}")
		pollStatus("shop").Should(beStalled("InvalidSpec", "dnsPolicy"))
		patchSpec("shop", "podTemplate: {spec: {dnsPolicy: null, hostPID: true}}")
		pollStatus("shop").Should(And(beStalled("Forbidden", "PodSecurity"), havePhase(v1alpha1.PhaseRunning)))
		expectPodKept(d.pod)
	})

	It("keeps a ready pod whose daemon is unreachable", func() {
		d := startWorkspace("shop", "")
		d.exitProcess()
		patchSpec("shop", `agent: {image: "agent:2"}`)
		pollStatus("shop").Should(haveCondition("UpToDate", "False", "DaemonUnreachable"))
		expectPodKept(d.pod)
	})

	It("patches the pod again if the kubelet misses the stop request", func() {
		d := startWorkspace("shop", "")
		d.withLock(func() { d.needsResync = true })
		patchSpec("shop", `agent: {image: "agent:2"}`)
		d.runReplacementPod()
	})

	It("replaces a pod with an invalid image immediately", func() {
		createWorkspace("shop", `agent: {image: "typo:1"}`)
		broken := waitForObject[corev1.Pod]("shop")
		setPodStatus("shop", newWaitingStatus("ImagePullBackOff", "not found"))
		pollStatus("shop").Should(havePhase(v1alpha1.PhaseFailed))
		patchSpec("shop", `agent: {image: "agent:1"}`)
		pollObject[corev1.Pod]("shop").Should(beReplacementOf(broken))
	})

	It("starts no second pod while an evicted pod finishes its turn", func() {
		d := startWorkspace("shop", "")
		Expect(d.pod.Spec.TerminationGracePeriodSeconds).To(HaveValue(BeEquivalentTo(600)))
		d.evictPod()
		pollStatus("shop").Should(haveCondition("Ready", "False", "PodTerminating"))
		waitForObject[discoveryv1.EndpointSlice]("shop.activator")
		Expect(getObject[corev1.Pod]("shop")).To(beServing("false"))
		expectNoMoreWrites()
		d.finishTerminating()
		d.runReplacementPod()
	})

	It("suspends after the turn, and resumes only by a change of the spec", func() {
		d := startWorkspace("shop", "")
		d.setTurns(1)
		patchSpec("shop", "suspended: true")
		pollStatus("shop").Should(haveCondition("Reconciling", "True", "WaitingForTurn"))
		d.setTurns(0)
		pollStatus("shop").Should(havePhase(v1alpha1.PhaseSuspended))

		annotateWorkspace("shop", v1alpha1.AnnotationWake, "now")
		pollStatus("shop").Should(And(HaveField("ObservedWake", "now"), havePhase(v1alpha1.PhaseSuspended)))
		Expect(<-sendRequest(readToken("shop"), "/prompt")).To(beRejection(503, "workspace_suspended"))
		Expect(getObject[corev1.Pod]("shop")).To(BeNil())
		patchSpec("shop", "suspended: false")
		d.runReplacementPod()
	})
})
