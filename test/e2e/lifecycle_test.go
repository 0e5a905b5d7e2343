//go:build e2e

package e2e

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// A turn of the fake agent that stops halfway until it is allowed to continue.
const (
	pausedTurn   = "@say before,\n@ask\n@say ,after"
	pausedAnswer = `^before,permission: allow\s*,after$`
)

var _ = Describe("A turn", func() {
	It("survives an edit of the spec, and its session continues in the new pod", func() {
		w := startWorkspace(withRealAgent)
		pod := w.getLivePodUID()
		editor := w.openEditor("ws")
		editor.startTurn("@shell echo first-pod | tee note.txt")
		editor.waitForMessage("permission")

		w.patchSpec(withVariable("second"))
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionUpToDate).Should(HaveField("Reason", v1alpha1.ReasonWaitingForTurn))
		Consistently(w.getLivePodUID, 2*ingressSyncDelay).Should(Equal(pod))
		editor.allowRequest()
		Expect(editor.waitForAnswer()).To(HavePrefix("tool said:"))

		w.waitForNewPod(pod)
		pod = w.getLivePodUID()
		Expect(w.runTurn(editor.session, "@history")).To(ContainSubstring("@shell echo first"))
		Expect(w.runShell("cat note.txt; echo $REVISION")).To(Equal("first-pod\nsecond"))
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionUpToDate).Should(HaveField("Reason", v1alpha1.ReasonUpToDate))
		Expect(w.getLivePodUID()).To(Equal(pod), "the pod should be replaced once")
	})

	DescribeTable("survives an eviction, and a vote canConnect the terminating pod", func(route option) {
		w := startWorkspace(route)
		pod, session := w.getPod(), w.createSession()
		turn := w.startTurn(session, pausedTurn)
		request := turn.waitForPermission()

		Expect(kube.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{})).To(Succeed())
		Expect(w.getLivePodUID()).To(BeEmpty())
		Consistently(w.getPod, 2*ingressSyncDelay).Should(HaveField("UID", pod.UID))
		w.allowRequest(session, request)
		Expect(turn.waitForAnswer()).To(MatchRegexp(pausedAnswer))

		Expect(w.runTurn(session, "@status")).To(ContainSubstring("turns=1"))
		Expect(w.getLivePodUID()).NotTo(BeElementOf(pod.UID, ""))
	},
		Entry("through an Ingress", withIngress),
		Entry("through a Gateway", withGateway),
	)

	It("survives a rotation of the token, which closes the old token's streams", func() {
		w := startWorkspace()
		pod, session := w.getLivePodUID(), w.createSession()
		cursor := w.submitPrompt(session, pausedTurn)
		old, oldTurn := w.api, w.subscribeToEvents(session, cursor)
		request := oldTurn.waitForPermission()

		runKubectl("-n", w.Namespace, "delete", "secret", w.getObject().Status.TokenSecretName)
		// Well under the minute that a mounted Secret would take.
		Eventually(old.getStatusCode).WithArguments("/capabilities").Within(45 * time.Second).Should(Equal(http.StatusUnauthorized))
		Eventually(oldTurn.events.ended.Load).Should(BeTrue())

		w.token = w.getToken()
		Eventually(w.getStatusCode).WithArguments("/capabilities").Should(Equal(http.StatusOK))
		w.allowRequest(session, request)
		Expect(w.subscribeToEvents(session, cursor).waitForAnswer()).To(MatchRegexp(pausedAnswer))
		Expect(w.getPod()).To(And(HaveField("UID", pod), HaveField("Status.ContainerStatuses", HaveEach(HaveField("RestartCount", BeZero())))))
	})

	It("keeps a quiet stream open through an Ingress and a Gateway", SpecPriority(1), func() {
		const quiet = 65 * time.Second // Traefik's longest timer is 60 s.
		namespace := createNamespace()
		var turns []*stream
		for _, w := range []*workspace{createWorkspace(namespace, "ingress"), createWorkspace(namespace, "gateway", withGateway)} {
			turns = append(turns, w.waitUntilReady().startTurn(w.createSession(), "@sleep "+quiet.String()+"\n@say awake"))
		}
		for _, turn := range turns {
			Expect(turn.waitForAnswer()).To(Equal("awake"))
			Expect(turn.comments.Load()).To(BeNumerically(">=", 5), "heartbeats")
		}
	})
})

var _ = Describe("A deleted workspace", func() {
	It("leaves its files and sessions to the next one of its name", func() {
		w := startWorkspace(withoutHost)
		w.runShell("echo kept >notes.txt")
		editor := w.connectEditor()
		Expect(editor.runTurn("hello")).To(Equal("echo: hello"))
		editor.close()

		runKubectl("-n", w.Namespace, "delete", "qws", w.Name, "--timeout", waitTimeout.String())
		Eventually(w.getPod).Should(HaveField("UID", BeEmpty()))

		w = createWorkspace(w.Namespace, w.Name).waitUntilReady()
		Expect(w.runShell("cat notes.txt")).To(Equal("kept"))
		Expect(w.runTurn(editor.session, "@status")).To(ContainSubstring("turns=1"))
	})
})
