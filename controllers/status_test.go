package controllers_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

func newWaitingStatus(reason, message string) corev1.PodStatus {
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "workspace", Image: "typo:1",
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}}}
}

func newCrashLoopStatuses(name, reason, output string) []corev1.ContainerStatus {
	return []corev1.ContainerStatus{{
		Name:                 name,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: reason, Message: output}},
	}}
}

var _ = Describe("The status", func() {
	DescribeTable("and an Event name the cause", func(reason string, pod corev1.PodStatus, expectedMessage string) {
		createWorkspace("shop", `git: {url: "https://git.example.com/r.git"}`)
		setPodStatus("shop", pod)
		pollStatus("shop").Should(haveCondition("Ready", "False", reason, expectedMessage))
		waitForWarning(reason)
	},
		func(reason string, _ corev1.PodStatus, _ string) string { return reason },
		Entry(nil, "ImagePullFailed", newWaitingStatus("ErrImagePull", "manifest unknown"), `"typo:1" cannot be pulled: manifest unknown`),
		Entry(nil, "ContainerFailed", newWaitingStatus("CreateContainerConfigError", `configmap "c" not found`), `configmap "c"`),
		Entry(nil, "OutOfMemory", corev1.PodStatus{ContainerStatuses: newCrashLoopStatuses("workspace", "OOMKilled", "")}, "limits.memory"),
		Entry(nil, "OutOfMemory", corev1.PodStatus{ContainerStatuses: newCrashLoopStatuses("credential-proxy", "OOMKilled", "")},
			`resources.limits.memory of container "credential-proxy" in podTemplate.spec`),
		Entry(nil, "CredentialProxyFailed", corev1.PodStatus{ContainerStatuses: newCrashLoopStatuses("credential-proxy", "Error", "invalid key\n")},
			"cannot reach the model or the git server: invalid key"),
		Entry(nil, "CloneFailed", corev1.PodStatus{
			InitContainerStatuses: newCrashLoopStatuses("clone", "Error", strings.Repeat("é", 1500)+"\nfatal: Remote branch 100%d not found\n"),
		}, "fatal: Remote branch 100%d not found"),
		Entry(nil, "Unschedulable", corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "0/3 nodes: Insufficient memory"},
		}}, "Insufficient memory"),
	)

	It("adds no advice to the error of a clone", func() {
		createWorkspace("shop", `git: {url: "https://git.example.com/r.git"}`)
		setPodStatus("shop", corev1.PodStatus{InitContainerStatuses: newCrashLoopStatuses("clone", "Error", "Set network.caBundleRef.\n")})
		Expect(waitForWarning("CloneFailed")).To(Equal("The clone failed: Set network.caBundleRef."))
	})

	It("names a missing Secret, then its missing or empty key, and recovers", func() {
		createWorkspace("shop", `model: {name: m, baseURL: "https://api.example.com/v1", apiKeySecretRef: {name: model}}`)
		pollStatus("shop").Should(And(beStalled("SecretMissing", `"model"`, "model.apiKeySecretRef"), havePhase(v1alpha1.PhaseFailed)))
		waitForWarning("SecretMissing")
		expectNoMoreWrites()
		setSecret("model", "api-key", "k")
		pollStatus("shop").Should(beStalled("SecretKeyMissing", `"apiKey"`, `["api-key"]`))
		setSecret("model", "apiKey", "\n")
		pollStatus("shop").Should(beStalled("SecretKeyMissing", "is empty"))
		setSecret("model", "apiKey", "k")
		runPod("shop")
	})

	It("reports the daemon's error for an agent that cannot start", func() {
		createWorkspace("shop", "")
		d := startDaemon("shop")
		d.withLock(func() { d.activity.AgentError = "exit status 127: qwen: not found" })
		d.reportReadiness(corev1.ConditionFalse)
		pollStatus("shop").Should(beStalled("AgentFailed", "qwen: not found"))
	})

	It("redacts the Secrets that a failing pod prints, as do Events and the log", func() {
		for _, name := range []string{"model", "git", "env", "whole"} {
			setSecret(name, "key", name+"-s3cr3t\n")
		}
		createWorkspace("shop", `model: {name: m, baseURL: "https://api.example.com/v1", apiKeySecretRef: {name: model, key: key}},
			git: {url: "https://git.example.com/r.git", secretRef: {name: git}},
			agent: {env: [{name: KEY, valueFrom: {secretKeyRef: {name: env, key: key}}}], envFrom: [{secretRef: {name: whole}}]}`)
		output, redacted := "rejected: model-s3cr3t git-s3cr3t env-s3cr3t whole-s3cr3t "+readToken("shop"), "rejected: *** *** *** *** ***"

		setPodStatus("shop", corev1.PodStatus{InitContainerStatuses: newCrashLoopStatuses("clone", "Error", output)})
		pollStatus("shop").Should(beStalled("CloneFailed", redacted))
		Expect(waitForWarning("CloneFailed")).To(ContainSubstring(redacted))

		d := startDaemon("shop")
		d.withLock(func() { d.activity.AgentError = output })
		d.reportReadiness(corev1.ConditionFalse)
		pollStatus("shop").Should(beStalled("AgentFailed", redacted))
		Expect(waitForWarning("AgentFailed")).To(Equal(redacted))
		Expect(string(currentOperator.log.Contents())).To(And(ContainSubstring(redacted), Not(ContainSubstring("s3cr3t"))))
	})

	It("reports an exceeded quota, and retries with backoff until the quota allows the pod", func() {
		none := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}
		quota := &corev1.ResourceQuota{ObjectMeta: newObjectMeta("team"), Spec: corev1.ResourceQuotaSpec{Hard: none}}
		Expect(admin.Create(ctx, quota)).To(Succeed())
		quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
		Expect(admin.Status().Update(ctx, quota)).To(Succeed())
		config := resources.Config{DaemonImage: "operator:1"}
		probe, err := config.Resolve(&v1alpha1.QwenWorkspace{ObjectMeta: newObjectMeta("probe")}).BuildPod(resources.PodInput{})
		Expect(err).NotTo(HaveOccurred())
		probe.OwnerReferences = nil
		Eventually(func() error { // The admission plugin has a cache of its own.
			return admin.Create(ctx, probe.DeepCopy(), client.DryRunAll)
		}).Should(MatchError(ContainSubstring("exceeded quota")))

		start := time.Now()
		createWorkspace("shop", "")
		pollStatus("shop").Should(beStalled("QuotaExceeded", "exceeded quota: team"))
		Consistently(func() float64 { return float64(len(listWrites())) - time.Since(start).Seconds() }).Should(BeNumerically("<", 15))
		Expect(admin.Delete(ctx, quota)).To(Succeed())
		runPod("shop")
	})

	It("reports an unbound volume after the bind timeout, and replaces a pod that has failed", func() {
		restartOperator(func(o *workspace.Options) { o.VolumeBindTimeout = time.Second })
		createWorkspace("unbound", "storage: {storageClassName: slow}")
		createWorkspace("failed", "")
		failed := waitForObject[corev1.Pod]("failed")
		setPodStatus("failed", corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "The node was low on disk."})
		pollObject[corev1.Pod]("failed").Should(beReplacementOf(failed))
		pollStatus("unbound").Should(haveCondition("Reconciling", "True", "VolumeUnbound", `"slow"`))
		Expect(time.Since(failed.CreationTimestamp.Time)).To(BeNumerically(">=", 5*time.Second), "without backoff, a node that rejects the pod would cause a hot loop")
	})
})
