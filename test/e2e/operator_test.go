//go:build e2e

package e2e

import (
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

func listOperatorPods() string {
	return runKubectl("-n", operatorNamespace, "get", "pods", "-o", "name")
}

func scaleOperator(replicas string) {
	GinkgoHelper()
	runKubectl("-n", operatorNamespace, "scale", "deployment", releaseName, "--replicas", replicas)
	runKubectl("-n", operatorNamespace, "rollout", "status", "deployment", releaseName, "--timeout", waitTimeout.String())
}

// listActivatorSlices lists the EndpointSlices that send a namespace's clients to the operator's pods.
func listActivatorSlices(namespace string) string {
	return runKubectl("-n", namespace, "get", "endpointslices", "-l", v1alpha1.LabelActivator, "-o", "name")
}

// These specs run after all others, because the last leaves no operator.
var _ = Describe("The operator", Serial, Ordered, SpecPriority(-1), func() {
	var w, sleeper *workspace
	BeforeAll(func() {
		sleeper = createWorkspace(createNamespace(), "sleeper", withSleepAfter(idleTimeout))
		w = startWorkspace()
		sleeper.waitUntilReady().waitUntilAsleep()
	})

	It("can be scaled to zero while a workspace serves, leaves no address behind, and replaces nothing when it is back", func() {
		pod, session := w.getLivePodUID(), w.createSession()
		turn := w.startTurn(session, pausedTurn)
		request := turn.waitForPermission()

		replicas := runKubectl("-n", operatorNamespace, "get", "deployment", releaseName, "-o", "jsonpath={.spec.replicas}")
		DeferCleanup(scaleOperator, replicas)
		scaleOperator("0")
		Eventually(listOperatorPods).Should(BeEmpty())
		Expect(listActivatorSlices(sleeper.Namespace)).To(BeEmpty())
		w.allowRequest(session, request)
		Expect(turn.waitForAnswer()).To(MatchRegexp(pausedAnswer))
		Expect(w.openEditor("http").runTurn("still there?")).To(Equal("echo: still there?"))

		scaleOperator(replicas)
		Eventually(listActivatorSlices).WithArguments(sleeper.Namespace).ShouldNot(BeEmpty())
		Expect(w.getCondition(v1alpha1.ConditionUpToDate)).To(HaveField("Reason", v1alpha1.ReasonUpToDate))
		Expect(w.getLivePodUID()).To(Equal(pod))
	})

	It("interrupts no turn when Helm upgrades it, and then moves the workspace to the new daemon", func() {
		pod, session := w.getLivePodUID(), w.createSession()
		turn := w.startTurn(session, pausedTurn)
		request := turn.waitForPermission()

		installChart(repositoryRoot, "--set", "image.tag=next")
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionUpToDate).Should(HaveField("Reason", v1alpha1.ReasonWaitingForTurn))
		Consistently(w.getLivePodUID, ingressSyncDelay).Should(Equal(pod))
		w.allowRequest(session, request)
		Expect(turn.waitForAnswer()).To(MatchRegexp(pausedAnswer))

		w.waitForNewPod(pod)
		Expect(w.getPod().Spec.InitContainers).To(ContainElement(HaveField("Image", HaveSuffix(":next"))))
		Expect(w.runTurn(session, "@status")).To(ContainSubstring("turns=1"))

		Eventually(func(g Gomega) {
			routed := runKubectl("-n", sleeper.Namespace, "get", "endpointslices", "-l", v1alpha1.LabelActivator, "-o", "jsonpath={..addresses[*]}")
			replicas := runKubectl("-n", operatorNamespace, "get", "pods", "-o", `jsonpath={.items[?(@.spec.containers[0].image=="localhost/qwen-workspaces:next")].status.podIP}`)
			g.Expect(strings.Fields(routed)).To(And(Not(BeEmpty()), ConsistOf(strings.Fields(replicas))))
		}).Should(Succeed())
	})

	It("leaves workspaces and volumes, and no address of its own, when Helm uninstalls it", func() {
		pod := w.getLivePodUID()
		Eventually(listActivatorSlices).WithArguments(w.Namespace).Should(BeEmpty())
		Expect(listActivatorSlices(sleeper.Namespace)).NotTo(BeEmpty())

		runCommand(exec.Command("helm", "uninstall", releaseName, "-n", operatorNamespace))
		Eventually(listActivatorSlices).WithArguments(sleeper.Namespace).Should(BeEmpty())
		for _, kept := range []*workspace{w, sleeper} {
			Expect(kept.getObject().DeletionTimestamp).To(BeNil())
			var claim corev1.PersistentVolumeClaim
			Expect(kube.Get(ctx, kept.ObjectKey, &claim)).To(Succeed())
			Expect(claim).To(And(HaveField("DeletionTimestamp", BeNil()), HaveField("Status.Phase", corev1.ClaimBound)))
		}
		Expect(w.getLivePodUID()).To(Equal(pod))
		Expect(w.runTurn(w.createSession(), "still there?")).To(Equal("echo: still there?"))
	})
})
