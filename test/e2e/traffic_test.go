//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// traffic prompts one session over REST and another through `kubectl qwen
// connect`. The agent counts each session's turns, so its answers show a
// prompt that was lost or ran twice.
type traffic struct {
	workspace *workspace
	session   string
	editor    *editor
	turns     int
	random    *rand.Rand
}

func newTraffic(w *workspace) *traffic {
	GinkgoHelper()
	seed := rand.NewPCG(uint64(GinkgoRandomSeed()), uint64(CurrentSpecReport().LeafNodeLocation.LineNumber))
	t := &traffic{workspace: w, editor: w.connectEditor(), session: w.createSession(), random: rand.New(seed)}
	t.sendPrompts(0)
	return t
}

func (t *traffic) pickDelay(limit time.Duration) time.Duration {
	return time.Duration(t.random.Int64N(int64(limit) + 1))
}

// sendPrompts has both clients prompt at a random moment within the window, less than
// half a second apart, and waits for their answers.
func (t *traffic) sendPrompts(window time.Duration) {
	GinkgoHelper()
	baseDelay := t.pickDelay(window)
	By(fmt.Sprintf("prompt %d, in %s", t.turns, baseDelay))
	var clients sync.WaitGroup
	for _, runTurn := range []func(string) string{t.editor.runTurn, func(text string) string { return t.workspace.runTurn(t.session, text) }} {
		delay := baseDelay + t.pickDelay(500*time.Millisecond)
		clients.Go(func() {
			defer GinkgoRecover()
			time.Sleep(delay)
			Expect(runTurn("@status")).To(MatchRegexp(`^mode=\S+ model=\S+ turns=%d\s*$`, t.turns))
		})
	}
	clients.Wait()
	t.turns++
}

var _ = Describe("Prompts at random moments", SpecPriority(2), func() {
	// Four workspaces share the twenty cycles, to keep the suite short.
	DescribeTable("are neither lost nor run twice in five cycles of sleep and wake", func(route option) {
		w := startWorkspace(route, withSleepAfter(idleTimeout))
		clients := newTraffic(w)
		startTime := time.Now()
		w.waitUntilAsleep()
		timeToSleep := time.Since(startTime)
		clients.sendPrompts(0)

		for range 4 {
			pod := w.getLivePodUID()
			// This may come at any stage of falling asleep, and may cancel the sleep.
			clients.sendPrompts(timeToSleep)
			if w.getLivePodUID() == pod {
				Eventually(w.getLivePodUID).ShouldNot(Equal(pod))
				clients.sendPrompts(time.Second)
			}
			Expect(w.getPod().UID).NotTo(Equal(pod))
		}
	},
		Entry("through an Ingress", withIngress),
		Entry("through another Ingress", withIngress),
		Entry("through a Gateway", withGateway),
		Entry("through another Gateway", withGateway),
	)

	DescribeTable("are neither lost nor run twice in three rollouts", func(route option) {
		w := startWorkspace(route)
		clients := newTraffic(w)
		for revision := range 3 {
			pod, deadline := w.getLivePodUID(), time.Now().Add(waitTimeout)
			w.patchSpec(withVariable(fmt.Sprint(revision)))
			for now := pod; now == pod || now == ""; now = w.getLivePodUID() {
				Expect(time.Now()).To(BeTemporally("<", deadline), "the rollout should end")
				clients.sendPrompts(time.Second)
			}
			clients.sendPrompts(time.Second)
		}
	},
		Entry("through an Ingress", withIngress),
		Entry("through a Gateway", withGateway),
	)
})
