package controllers_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

func monitorFrequently(options *workspace.Options) { options.MonitorInterval = 50 * time.Millisecond }

var _ = Describe("Health", func() {
	It("reports a volume without space or inodes until it recovers, also across sleep, and polls without any write", func() {
		restartOperator(monitorFrequently)
		d := startWorkspace("shop", "")
		pollStatus("shop").Should(beReconciled())
		Eventually(d.getPollCount).Should(BeNumerically(">", 5))
		Expect(listWrites()).To(HaveLen(7))

		for _, test := range []struct {
			resource        wire.VolumeResource
			reason, message string
		}{{wire.VolumeBytes, "OutOfSpace", `"shop" has no free space`}, {wire.VolumeInodes, "OutOfInodes", `"shop" has no free inodes`}} {
			d.withLock(func() { d.activity.VolumeExhausted = test.resource })
			pollStatus("shop").Should(And(haveCondition("VolumeFull", "True", test.reason, test.message, "storage.size"), beReconciled()))
			Expect(waitForWarning(test.reason)).To(ContainSubstring(test.message))
		}

		patchSpec("shop", "sleepAfter: 100ms")
		pollObject[corev1.Pod]("shop").Should(BeNil())
		pollStatus("shop").Should(And(havePhase(v1alpha1.PhaseSleeping), haveCondition("VolumeFull", "True", "OutOfInodes")))
		patchSpec("shop", "sleepAfter: 0")
		runPod("shop")
		pollStatus("shop").Should(lackCondition("VolumeFull"))
	})

	It("reports each OOM kill of a process for an hour", func() {
		restartOperator(monitorFrequently)
		d := startWorkspace("shop", "")
		for _, age := range []time.Duration{time.Minute, 0} {
			killTime := time.Now().Add(-age).UTC()
			d.withLock(func() { d.activity.LastOOMKill = killTime })
			message := `a process in container "workspace" at ` + killTime.Format(time.RFC3339)
			pollStatus("shop").Should(And(haveCondition("OutOfMemory", "True", "OutOfMemory", message, "agent.resources.limits.memory"), beReconciled()))
			waitForEvent("Warning", "OutOfMemory", message)
		}
		d.withLock(func() { d.activity.LastOOMKill = time.Now().Add(time.Second - time.Hour) })
		pollStatus("shop").Should(lackCondition("OutOfMemory"))
	})

	It("reports an OOM kill of the container after it has restarted, and notifies the daemon", func() {
		d := startWorkspace("shop", "")
		killTime, status := time.Now().UTC(), getObject[corev1.Pod]("shop").Status
		status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: "OOMKilled", FinishedAt: metav1.NewTime(killTime),
		}
		setPodStatus("shop", status)
		pollStatus("shop").Should(And(haveCondition("OutOfMemory", "True", "OutOfMemory", `killed container "workspace"`), beReconciled()))
		Expect(waitForWarning("OutOfMemory")).To(ContainSubstring("Raise agent.resources.limits.memory"))
		pollObject[corev1.Pod]("shop").Should(haveAnnotation(v1alpha1.AnnotationOOMKilledAt, killTime.Format(time.RFC3339)))

		patchSpec("shop", "agent: {resources: {limits: {memory: 8Gi}}}")
		d.runReplacementPod()
		pollStatus("shop").Should(lackCondition("OutOfMemory"))
	})

	It("reports an image without git-lfs as soon as the pod is ready, and keeps that across an operator restart", func() {
		createWorkspace("shop", `git: {url: "https://git.test/shop.git"}, agent: {image: "agent:1"}`)
		d := startDaemon("shop")
		d.withLock(func() { d.activity.GitLFSMissing = true })
		d.reportReadiness(corev1.ConditionTrue)
		pollStatus("shop").Should(And(haveCondition("GitLFSMissing", "True", "GitLFSMissing", `"agent:1"`, "agent.image"), beReconciled()))
		waitForWarning("GitLFSMissing")

		pollCount := d.getPollCount()
		restartOperator(func(*workspace.Options) {})
		Eventually(d.getPollCount).Should(BeNumerically(">", pollCount))
		Consistently(listWrites).Should(BeEmpty())
	})

	It("tracks the setup commands, and quotes a failure without the workspace's Secrets", func() {
		setSecret("npm", "token", "npm-s3cr3t")
		createWorkspace("shop", `setup: {onCreate: "npm ci"}, agent: {envFrom: [{secretRef: {name: npm}}]}`)
		pollStatus("shop").Should(haveCondition("SetupComplete", "False", "SetupPending"))
		d := startDaemon("shop")
		d.setSetup(wire.SetupStatus{State: wire.SetupRunning, Step: "onCreate"})
		d.reportReadiness(corev1.ConditionTrue)
		pollStatus("shop").Should(And(haveCondition("SetupComplete", "False", "SetupRunning"), beReconciled()))

		d.setSetup(wire.SetupStatus{State: wire.SetupFailed, Error: "setup.onCreate exited with status 1", LastLines: "npm error 401 npm-s3cr3t\n"})
		const message = "setup.onCreate exited with status 1\nnpm error 401 ***"
		pollStatus("shop").Should(And(haveCondition("SetupComplete", "False", "SetupFailed", message), beReconciled()))
		Expect(waitForWarning("SetupFailed")).To(Equal(message))

		patchSpec("shop", `setup: {onCreate: "npm install"}`)
		pollStatus("shop").Should(haveCondition("SetupComplete", "False", "SetupPending"))
		pollObject[corev1.Pod]("shop").Should(beReplacementOf(d.pod))
		d = startDaemon("shop")
		d.setSetup(wire.SetupStatus{State: wire.SetupSucceeded})
		d.reportReadiness(corev1.ConditionTrue)
		pollStatus("shop").Should(haveCondition("SetupComplete", "True", "SetupSucceeded"))

		patchSpec("shop", "setup: null")
		pollStatus("shop").Should(lackCondition("SetupComplete"))
	})
})

var _ = Describe("An awake workspace", func() {
	const safeToEvict, doNotDisrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
	beProtected := And(haveAnnotation(safeToEvict, "false"), haveAnnotation(doNotDisrupt, "true"))
	beEvictable := And(haveAnnotation(safeToEvict, "true"), HaveField("Annotations", Not(HaveKey(doNotDisrupt))))

	It("is protected from node autoscalers only if it will sleep, without a new pod", func() {
		d := startWorkspace("shop", "")
		Expect(d.pod).To(beProtected)
		patchSpec("shop", "sleepAfter: 0")
		pollObject[corev1.Pod]("shop").Should(beEvictable)
		patchSpec("shop", "sleepAfter: 2h")
		pollObject[corev1.Pod]("shop").Should(beProtected)
		expectPodKept(d.pod)

		setPodStatus("shop", corev1.PodStatus{ContainerStatuses: newCrashLoopStatuses("workspace", "Error", "")})
		pollObject[corev1.Pod]("shop").Should(beEvictable)
	})

	It("keeps the eviction annotation of its podTemplate", func() {
		startWorkspace("shop", `podTemplate: {metadata: {annotations: {`+safeToEvict+`: "true"}}}`)
		Expect(getObject[corev1.Pod]("shop")).To(beEvictable)
	})

	It("reports what keeps it awake", func() {
		d := startWorkspace("shop", "")
		d.setBackgroundCommands(1)
		patchSpec("shop", "sleepAfter: 100ms")
		pollStatus("shop").Should(And(haveCondition("KeptAwake", "True", "BackgroundCommands"), beReconciled()))
		d.withLock(func() { d.activity.BackgroundCommands, d.activity.OpenRequests = 0, 1 })
		pollStatus("shop").Should(haveCondition("KeptAwake", "True", "OpenRequests"))
		patchSpec("shop", "agent: {envFrom: [{secretRef: {name: absent}}]}")
		d.withLock(func() { d.activity.OpenRequests, d.activity.Busy = 0, false })
		pollStatus("shop").Should(haveCondition("KeptAwake", "True", "ReplacementBlocked"))
		patchSpec("shop", "agent: null")
		pollStatus("shop").Should(And(havePhase(v1alpha1.PhaseSleeping), lackCondition("KeptAwake")))
	})
})
