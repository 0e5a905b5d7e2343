package controllers_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

var _ = Describe("Usage", func() {
	It("passes a budget and its changes to the running pod", func() {
		d := startWorkspace("shop", `model: {name: coder, baseURL: "http://model.test"}, budget: {tokensPerDay: 5000000}`)
		Expect(d.pod).To(haveAnnotation(v1alpha1.AnnotationBudget, "5000000"))
		patchSpec("shop", "budget: {tokensPerDay: 7}")
		pollObject[corev1.Pod]("shop").Should(haveAnnotation(v1alpha1.AnnotationBudget, "7"))

		patchSpec("shop", "budget: null, templateRef: {name: absent}")
		pollStatus("shop").Should(haveCondition("Stalled", "True", "TemplateMissing"))
		Expect(getObject[corev1.Pod]("shop")).To(haveAnnotation(v1alpha1.AnnotationBudget, "7"))
		patchSpec("shop", "templateRef: null")
		pollObject[corev1.Pod]("shop").ShouldNot(haveAnnotation(v1alpha1.AnnotationBudget, "7"))
		pollStatus("shop").Should(beReconciled())
		expectPodKept(d.pod)
	})

	It("reports the tokens, and writes nothing at rest or at midnight", func() {
		restartOperator(monitorFrequently)
		d := startWorkspace("shop", "")
		midnight := time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
		total := wire.TokenUsage{InputTokens: 100, OutputTokens: 20, CachedTokens: 60}
		d.withLock(func() {
			d.activity.Usage = &wire.UsageSummary{Total: total, Today: wire.TokenUsage{InputTokens: 9}, ResetsAt: midnight}
		})
		pollStatus("shop").Should(HaveField("Usage", Equal(&v1alpha1.Usage{InputTokens: 100, OutputTokens: 20, CachedTokens: 60, Today: 9, Date: "2030-01-01"})))

		writes := listWrites()
		d.withLock(func() { d.activity.Usage = &wire.UsageSummary{Total: total, ResetsAt: midnight.AddDate(0, 0, 1)} })
		Eventually(d.getPollCount).Should(BeNumerically(">", d.getPollCount()+2))
		annotateWorkspace("shop", "reconcile", "again")
		Consistently(listWrites).Should(Equal(writes))
	})
})

func patchStatus(name string, change func(*v1alpha1.QwenWorkspaceStatus)) {
	GinkgoHelper()
	workspace := getObject[v1alpha1.QwenWorkspace](name)
	patch := client.MergeFrom(workspace.DeepCopy())
	change(&workspace.Status)
	Expect(admin.Status().Patch(ctx, workspace, patch)).To(Succeed())
}

var _ = Describe("deleteAfter", func() {
	It("announces the deletion of a sleeping workspace, and follows storage.whenDeleted", func() {
		startWorkspace("retained", "sleepAfter: 100ms")
		startWorkspace("deleted", "sleepAfter: 100ms, storage: {whenDeleted: Delete}")
		for _, name := range []string{"retained", "deleted"} {
			patchSpec(name, "deleteAfter: 2s")
		}
		for name, ownerCount := range map[string]int{"retained": 0, "deleted": 1} {
			pollObject[v1alpha1.QwenWorkspace](name).Should(BeNil())
			waitForEvent("Warning", "Inactive", "Its volume is "+name)
			Expect(getObject[corev1.PersistentVolumeClaim](name).OwnerReferences).To(HaveLen(ownerCount))
		}
	})

	It("keeps a workspace whose turn starts at the last moment, until it is inactive again", func() {
		restartOperator(monitorFrequently)
		d := startWorkspace("shop", "sleepAfter: 0")
		d.withLock(func() { d.racingTurns = 1 })
		patchSpec("shop", "deleteAfter: 2s")
		Eventually(func() (turns int) { d.withLock(func() { turns = d.activity.Turns }); return turns }).Should(Equal(1))
		pollStatus("shop").Should(And(lackCondition("DeletionScheduled"), beReconciled()))
		expectPodKept(d.pod)

		d.setTurns(0)
		pollObject[v1alpha1.QwenWorkspace]("shop").Should(BeNil())
		waitForEvent("Normal", "Expired", "deleteAfter")
	})

	It("gives a resumed workspace a full notice period in which to start", func() {
		createWorkspace("shop", "suspended: true, deleteAfter: 8s")
		pollStatus("shop").Should(haveCondition("DeletionScheduled", "True", "Inactive"))
		patchStatus("shop", func(status *v1alpha1.QwenWorkspaceStatus) {
			status.DeletionTime = new(metav1.NewTime(time.Now().AddDate(1, 0, 0)))
		})
		resumeTime := time.Now()
		patchSpec("shop", "suspended: false")
		pollStatus("shop").Should(HaveField("DeletionTime.Time", BeTemporally("~", resumeTime.Add(time.Minute), 56*time.Second)))
	})

	It("announces a deletion again if an outage has delayed it", func() {
		startWorkspace("shop", "sleepAfter: 100ms")
		pollObject[corev1.Pod]("shop").Should(BeNil())
		currentOperator.stop()
		patchSpec("shop", "deleteAfter: 2s, sleepAfter: 1h")
		Eventually(func() time.Duration {
			return time.Since(getObject[v1alpha1.QwenWorkspace]("shop").Status.LastActiveTime.Time)
		}).Should(BeNumerically(">", 2*time.Second))
		missedTime := metav1.NewTime(time.Now().Add(-time.Hour))
		patchStatus("shop", func(status *v1alpha1.QwenWorkspaceStatus) {
			status.DeletionTime, status.ObservedGeneration = &missedTime, 2
		})
		restoreOperator()
		Expect(waitForWarning("Inactive")).NotTo(ContainSubstring(missedTime.UTC().Format(time.RFC3339)))
	})
})
