package controllers_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

type httpResult struct {
	Status int
	Body   string
}

// sendRequest posts to the activator in the background. headers alternates names and values.
func sendRequest(token, path string, headers ...string) <-chan httpResult {
	request, err := http.NewRequest(http.MethodPost, currentOperator.activatorURL+path, strings.NewReader("hello"))
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	results := make(chan httpResult, 1)
	go func() {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			results <- httpResult{Body: err.Error()}
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		results <- httpResult{response.StatusCode, string(body)}
	}()
	return results
}

func beRejection(status int, expectedMessage string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Body", ContainSubstring(expectedMessage)))
}

func receiveResponseFrom(d *fakeDaemon) OmegaMatcher {
	return Receive(Equal(httpResult{http.StatusOK, string(d.pod.UID)}))
}

// startSleepingWorkspace returns once the pod is deleted. After the next wake, sleepAfter is 1h.
func startSleepingWorkspace(name string) {
	GinkgoHelper()
	d := startWorkspace(name, "sleepAfter: 100ms")
	pollStatus(name).Should(haveCondition("Ready", "True", "Sleeping"))
	pollObject[corev1.Pod](name).Should(BeNil())
	d.exitProcess()
	patchSpec(name, "sleepAfter: 1h")
	pollStatus(name).Should(havePhase(v1alpha1.PhaseSleeping))
}

// readMetric returns a counter's or a gauge's value, or a histogram's count.
func readMetric(registry prometheus.Gatherer, name string, label ...string) float64 {
	GinkgoHelper()
	families, err := registry.Gather()
	Expect(err).NotTo(HaveOccurred())
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (len(label) == 0 || m.GetLabel()[0].GetValue() == label[0]) {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return 0
}

var _ = Describe("Sleep", func() {
	It("waits for a turn, without further writes, and is a healthy state", func() {
		d := startWorkspace("shop", "")
		d.setTurns(1)
		patchSpec("shop", "sleepAfter: 100ms")
		pollStatus("shop").Should(And(beReconciled(), haveCondition("KeptAwake", "True", "TurnRunning")))
		pollObject[discoveryv1.EndpointSlice]("shop.activator").Should(BeNil())
		before := listWrites()
		Eventually(d.getPollCount).Should(BeNumerically(">=", d.getPollCount()+3))
		Expect(listWrites()).To(Equal(before))

		d.setTurns(0)
		pollObject[corev1.Pod]("shop").Should(BeNil())
		pollStatus("shop").Should(And(
			haveCondition("Ready", "True", "Sleeping"), HaveField("Conditions", HaveLen(2)), HaveField("LastActiveTime", Not(BeNil()))))
		Expect(getObject[v1alpha1.QwenWorkspace]("shop").Generation).To(BeEquivalentTo(2), "the operator wrote the spec")
	})

	It("is canceled by a prompt that races with it", func() {
		d := startWorkspace("shop", "")
		d.withLock(func() { d.lastActive, d.racingTurns = d.lastActive.AddDate(0, 0, -1), 1 })
		patchSpec("shop", "sleepAfter: 100ms")
		Eventually(listWrites).Should(ContainElement("DELETE endpointslices/shop.activator"))
		Expect(getObject[corev1.Pod]("shop")).To(And(HaveField("UID", d.pod.UID), beServing("true")))
		Expect(d.readStopRequest()).To(BeEmpty())
	})

	It("is counted in the metrics", func() {
		registry := prometheus.NewRegistry()
		registry.MustRegister(workspace.NewPhaseCollector(currentOperator.cache))
		readTotals := func() []float64 {
			return []float64{
				readMetric(metrics.Registry, "qwen_operator_pod_stops_total", "sleep"),
				readMetric(metrics.Registry, "qwen_operator_wakes_total"),
				readMetric(metrics.Registry, "qwen_operator_wake_duration_seconds"),
			}
		}
		before := readTotals()
		startSleepingWorkspace("shop")
		Expect(readMetric(registry, "qwen_operator_workspaces", "Sleeping")).To(Equal(1.0))
		annotateWorkspace("shop", v1alpha1.AnnotationWake, "1")
		runPod("shop")
		Eventually(readTotals).Should(Equal([]float64{before[0] + 1, before[1] + 1, before[2] + 1}))
	})

	It("does not start if the daemon is unreachable, sleepAfter is 0 or no activator is ready", func() {
		unreachable := startWorkspace("unreachable", "")
		unreachable.exitProcess()
		patchSpec("unreachable", "sleepAfter: 100ms")
		never := startWorkspace("never", "sleepAfter: 0")
		startSleepingWorkspace("control")
		expectPodKept(unreachable.pod)
		pollStatus("unreachable").Should(haveCondition("KeptAwake", "True", "DaemonUnreachable"))
		pollStatus("never").Should(lackCondition("KeptAwake"))

		setActivatorReplicas()
		DeferCleanup(setActivatorReplicas, "192.0.2.1")
		pollObject[discoveryv1.EndpointSlice]("control.activator").Should(BeNil())
		patchSpec("never", "sleepAfter: 100ms")
		expectPodKept(never.pod)
		pollStatus("never").Should(haveCondition("KeptAwake", "True", "ActivatorUnavailable"))
	})

	It("is disabled behind a load balancer that bypasses the activator, unless sleepAfter is set", func() {
		d := startWorkspace("shop", "expose: {tls: External, ingressClassName: alb}")
		pollStatus("shop").Should(haveCondition("KeptAwake", "True", "ActivatorUnreachable", "sleepAfter"))
		patchSpec("shop", `agent: {image: "agent:2"}`)
		d.runReplacementPod()
		Expect(listWrites()).To(ContainElements("PATCH pods/shop", "DELETE pods/shop"))
		Expect(strings.Count(strings.Join(listWrites(), " "), "PATCH pods/shop")).To(Equal(1), "the pod left the Service")
		patchSpec("shop", "sleepAfter: 100ms")
		pollStatus("shop").Should(havePhase(v1alpha1.PhaseSleeping))
	})

	It("persists across an operator restart, tracks its replicas, and ends by annotation with pending updates applied", func() {
		startSleepingWorkspace("shop")
		patchSpec("shop", `agent: {image: "agent:2"}`)
		restartOperator(func(*workspace.Options) {})
		setActivatorReplicas("192.0.2.3", "192.0.2.2")
		DeferCleanup(setActivatorReplicas, "192.0.2.1")
		pollObject[discoveryv1.EndpointSlice]("shop.activator").Should(HaveField("Endpoints", HaveLen(2)))
		slice := getObject[discoveryv1.EndpointSlice]("shop.activator")
		Expect(slice.Ports).To(ConsistOf(And(HaveField("Name", HaveValue(Equal("http"))), HaveField("Port", HaveValue(BeEquivalentTo(8082))))))
		Expect(slice.Endpoints[0]).To(And(HaveField("TargetRef.Name", "operator-192.0.2.2"), HaveField("Conditions.Serving", HaveValue(BeTrue()))))
		Expect(getObject[corev1.Pod]("shop")).To(BeNil())

		annotateWorkspace("shop", v1alpha1.AnnotationWake, "1")
		pollStatus("shop").Should(haveCondition("Ready", "True", "Waking"))
		Expect(runPod("shop").pod.Spec.Containers[0].Image).To(Equal("agent:2"))
		pollObject[discoveryv1.EndpointSlice]("shop.activator").Should(BeNil())
	})

	It("stops being Ready when a wake times out, also after an operator restart, until the pod is ready", func() {
		startSleepingWorkspace("shop")
		restartOperator(func(o *workspace.Options) { o.WakeTimeout = 200 * time.Millisecond })
		annotateWorkspace("shop", v1alpha1.AnnotationWake, "1")
		timedOut := And(havePhase(v1alpha1.PhaseWaking), haveCondition("Ready", "False", "WakeTimedOut"), haveCondition("Reconciling", "True", "WakeTimedOut"))
		pollStatus("shop").Should(timedOut)
		Expect(waitForWarning("WakeTimedOut")).To(ContainSubstring("more than 200ms, and its pod is not ready"))

		restoreOperator()
		patchSpec("shop", "sleepAfter: 2h")
		pollStatus("shop").Should(timedOut)
		held := sendRequest(readToken("shop"), "/prompt")
		d := runPod("shop")
		Eventually(held).Should(receiveResponseFrom(d))
		pollStatus("shop").Should(beReconciled())
	})
})

var _ = Describe("The activator", func() {
	It("wakes a workspace once for many requests, and delivers each before the pod is ready", func() {
		startSleepingWorkspace("shop")
		Expect(<-sendRequest(strings.Repeat("x", 64), "/prompt")).To(beRejection(401, "unauthorized"))
		Eventually(func() httpResult {
			return <-sendRequest(readToken("shop"), "/prompt", wire.HeaderPresence, wire.PresencePassive)
		}).
			Should(beRejection(503, "workspace_asleep"))
		Expect(listWrites()).NotTo(ContainElement("PATCH qwenworkspaces/shop"))

		var results []<-chan httpResult
		for range 20 {
			results = append(results, sendRequest(readToken("shop"), "/prompt"))
		}
		d := startDaemon("shop")
		d.reportReadiness(corev1.ConditionFalse)
		for _, a := range results {
			Eventually(a).Should(receiveResponseFrom(d))
		}
		Expect(d.listPrompts()).To(And(HaveLen(20), HaveEach("hello")))
		Expect(strings.Count(fmt.Sprintln(listWrites()), "PATCH qwenworkspaces/shop ")).To(Equal(1))
	})

	It("applies a token rotation during sleep, and reports why a workspace cannot start", func() {
		startSleepingWorkspace("shop")
		old, rotated := readToken("shop"), strings.Repeat("b", 32)
		setSecret("shop-token", "token", rotated)
		Eventually(func() httpResult { return <-sendRequest(old, "/", wire.HeaderPresence, wire.PresencePassive) }).Should(beRejection(401, "unauthorized"))

		held := sendRequest(rotated, "/prompt")
		setPodStatus("shop", newWaitingStatus("ImagePullBackOff", "manifest unknown"))
		Eventually(held).Should(Receive(beRejection(503, "manifest unknown")))
	})

	It("forwards a vote to an evicted pod, and holds a prompt for its replacement", func() {
		old := startWorkspace("shop", "")
		old.evictPod()
		prompt := sendRequest(readToken("shop"), "/prompt")
		Eventually(sendRequest(readToken("shop"), "/vote")).Should(receiveResponseFrom(old))
		Consistently(prompt).ShouldNot(Receive())

		old.finishTerminating()
		next := old.runReplacementPod()
		Eventually(prompt).Should(receiveResponseFrom(next))
		Expect(old.listPrompts()).To(BeEmpty())
		Expect(next.listPrompts()).To(HaveLen(1))
	})
})
