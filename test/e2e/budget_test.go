//go:build e2e

package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

func withBudget(tokensPerDay int64) option {
	return func(spec *v1alpha1.QwenWorkspaceSpec) { spec.Budget.TokensPerDay = &tokensPerDay }
}

var _ = Describe("A token budget", func() {
	It("stops a turn, survives sleep, and is raised on the same pod", func() {
		// The demo model reports 15 tokens for each request, so the turn's second request is over the budget.
		w := startWorkspace(withRealAgent, withBudget(15))
		expectBudgetError := func(prompt string) {
			GinkgoHelper()
			command := w.startPlugin("prompt", prompt)
			Eventually(command).Should(gexec.Exit())
			Expect(command.ExitCode()).NotTo(BeZero())
			Expect(string(command.Err.Contents())).To(ContainSubstring("budget of 15 tokens per day is exhausted (15 used), and resets at"))
		}
		expectBudgetError("@read /workspace/absent")
		Expect(w.runShell("find / -name usage.jsonl 2>/dev/null || true")).To(BeEmpty(), "the agent's container must not reach the counts")

		w.patchSpec(withSleepAfter(time.Second))
		w.waitUntilAsleep()
		Expect(w.getObject().Status.Usage).To(And(HaveField("InputTokens", BeEquivalentTo(10)), HaveField("Today", BeEquivalentTo(15))))
		w.patchSpec(withSleepAfter(time.Hour))
		expectBudgetError("@pong")

		pod := w.getLivePodUID()
		w.patchSpec(withBudget(1000))
		Eventually(w.runPlugin).WithArguments("usage").Should(And(HavePrefix("Today: 15 of 1000 tokens"), MatchRegexp(`\n\S+ +1 +10 +0 +5$`)))
		Expect(w.runTurn(w.createSession(), "@pong")).To(Equal("pong"))
		Expect(w.getLivePodUID()).To(Equal(pod))

		w.runPlugin("delete", "--volume")
		Expect(kube.Get(ctx, w.ObjectKey, new(corev1.PersistentVolumeClaim))).To(Satisfy(apierrors.IsNotFound))
	})
})
