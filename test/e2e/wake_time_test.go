//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gmeasure"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const benchmarkRounds = 7

// These specs only report times. Run them with `make bench-wake`, on an idle machine.
var _ = Describe("The wait for the first chunk", Label("benchmark"), Serial, func() {
	It("after a sleep", func() {
		times := newStageTimes("wake")
		w := startWorkspace(withRealAgent, withSleepAfter(idleTimeout))
		session := w.createSession()
		w.runTurn(session, "@pong")
		template := w.getPod()
		agentPod := buildBarePod(template, "bare-agent")
		Expect(kube.Create(ctx, agentPod)).To(Succeed())
		runKubectl("-n", w.Namespace, "wait", "--for=condition=Ready", "pod/"+agentPod.Name)
		timeBareAgent(agentPod) // Fills its compile cache, as the workspace's first start did.

		for round := range benchmarkRounds {
			w.waitUntilAsleep()
			Consistently(w.isAsleep, ingressSyncDelay).Should(BeTrue())
			mark := times.startTimer("workspace")
			stop := watchPod(w.ObjectKey, mark)
			w.markFirstChunk(session, mark)
			stop()

			w.waitUntilAsleep()
			times.RecordDuration("bare agent: first chunk", timeBareAgent(agentPod))
			pod := buildBarePod(template, fmt.Sprint("bare-", round))
			times.startBarePod(pod)
			Expect(kube.Delete(ctx, pod, client.GracePeriodSeconds(1))).To(Succeed())
		}
		times.printReport()
	})

	It("after an apply", func() {
		times := newStageTimes("first start")
		namespace, git := createNamespace(), v1alpha1.Git{URL: httpsBaseURL + "/shop.git"}
		company.createSecrets(namespace)
		for round := range benchmarkRounds {
			name := fmt.Sprint("shop-", round)
			mark := times.startTimer("workspace")
			stop := watchPod(client.ObjectKey{Namespace: namespace, Name: name}, mark)
			w := createWorkspace(namespace, name, withRealAgent, withRepository(git, "https"), withoutHost)
			// Like the bare agent, the daemon is reached directly, as soon as it listens.
			Eventually(w.getPod).WithPolling(localPollInterval).Should(HaveField("Status.PodIP", Not(BeEmpty())))
			template := w.getPod()
			w.api = api{url: fmt.Sprintf("http://%s:%d", template.Status.PodIP, v1alpha1.APIPort), token: w.getToken()}
			Eventually(w.getStatusCode).WithArguments("/health").WithPolling(localPollInterval).Should(Equal(http.StatusOK))
			w.markFirstChunk(w.createSession(), mark)
			stop()
			Expect(kube.Delete(ctx, w.getObject())).To(Succeed())
			Eventually(w.getPod).Should(HaveField("UID", BeEmpty()))

			pod := buildBarePod(template, fmt.Sprint("bare-", round))
			times.startBarePod(pod, addBareClone(pod, template, git.URL))
			times.RecordDuration("bare agent: first chunk", timeBareAgent(pod))
			Expect(kube.Delete(ctx, pod, client.GracePeriodSeconds(1))).To(Succeed())
			Eventually(kube.Get).WithArguments(ctx, client.ObjectKeyFromObject(pod), pod).ShouldNot(Succeed())
		}
		times.printReport()
	})
})

// stageTimes records how long a workspace, a bare pod and a bare agent take to reach each stage.
type stageTimes struct{ *gmeasure.Experiment }

func newStageTimes(name string) stageTimes { return stageTimes{gmeasure.NewExperiment(name)} }

// startTimer returns a function that records the time from now until a stage of subject. The kubelet
// polls its containers once a second, so the rounds begin at evenly spaced offsets in that period.
func (t stageTimes) startTimer(subject string) (mark func(stage string)) {
	round := len(t.Get(subject + ": created").Durations)
	time.Sleep(time.Duration(round) * time.Second / benchmarkRounds)
	startTime := time.Now()
	return func(stage string) { t.RecordDuration(subject+": "+stage, time.Since(startTime)) }
}

// startBarePod creates dependencies and pod, and waits until pod is ready.
func (t stageTimes) startBarePod(pod *corev1.Pod, dependencies ...client.Object) {
	GinkgoHelper()
	countReady := func() int { return len(t.Get("bare pod: ready").Durations) }
	previousCount := countReady()
	defer watchPod(client.ObjectKeyFromObject(pod), t.startTimer("bare pod"))()
	for _, object := range append(dependencies, pod) {
		Expect(kube.Create(ctx, object)).To(Succeed())
	}
	Eventually(countReady).Should(Equal(previousCount + 1))
}

func (t stageTimes) printReport() {
	getMedian := func(stage string) float64 { return t.GetStats(stage).DurationFor(gmeasure.StatMedian).Seconds() }
	AddReportEntry(t.Name, t.Experiment)
	AddReportEntry(t.Name+" ÷ (bare pod + bare agent)",
		fmt.Sprintf("%.2f", getMedian("workspace: first chunk")/(getMedian("bare pod: ready")+getMedian("bare agent: first chunk"))))
}

func (w *workspace) markFirstChunk(session string, mark func(stage string)) {
	GinkgoHelper()
	turn := w.startTurn(session, "@pong")
	mark("prompt accepted")
	// Qwen Code sends an empty chunk before it calls the model.
	turn.events.waitForValue(func(e event) bool { return e.getAgentText() != "" })
	mark("first chunk")
	Expect(turn.waitForAnswer()).To(Equal("pong"))
}

// watchPod marks each stage of a pod's start when it is first seen.
func watchPod(key client.ObjectKey, mark func(stage string)) (stop func()) {
	watcher := must(kube.Watch(ctx, &corev1.PodList{}, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}))
	seen := map[string]bool{}
	reached := func(stage string) {
		if !seen[stage] {
			seen[stage] = true
			mark(stage)
		}
	}
	go func() {
		for change := range watcher.ResultChan() {
			pod, ok := change.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			reached("created")
			if pod.Status.PodIP != "" {
				reached("has an address")
			}
			if pod.Status.Phase == corev1.PodRunning {
				reached("running")
			}
			for _, condition := range pod.Status.Conditions {
				if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
					reached("ready")
				}
			}
		}
	}()
	return watcher.Stop
}
