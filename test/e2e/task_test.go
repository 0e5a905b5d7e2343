//go:build e2e

package e2e

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// task is a QwenTask under test. Its workspace has the same name.
type task struct{ *workspace }

// createTask creates a task for the repository shop in a new namespace, whose template has
// the real agent, the git credential and the options. The task's branch is the namespace's name.
func createTask(spec v1alpha1.QwenTaskSpec, templateOptions ...option) task {
	GinkgoHelper()
	objectMeta := metav1.ObjectMeta{Namespace: createNamespace(), Name: "fix"}
	company.createSecrets(objectMeta.Namespace)
	template := &v1alpha1.QwenWorkspaceTemplate{ObjectMeta: objectMeta}
	for _, apply := range append(templateOptions, withRepository(v1alpha1.Git{AllowedURLPrefixes: []string{httpsBaseURL + "/"}}, "https")) {
		apply(&template.Spec)
	}
	Expect(kube.Create(ctx, template)).To(Succeed())

	spec.Branch = objectMeta.Namespace
	spec.Workspace.TemplateRef, spec.Workspace.Git = &v1alpha1.TemplateRef{Name: template.Name}, &v1alpha1.Git{URL: httpsBaseURL + "/shop.git"}
	Expect(kube.Create(ctx, &v1alpha1.QwenTask{ObjectMeta: objectMeta, Spec: spec})).To(Succeed())
	return task{&workspace{ObjectKey: client.ObjectKeyFromObject(template)}}
}

// waitForPhase stops early if the task finishes in another phase.
func (t task) waitForPhase(phase v1alpha1.TaskPhase) v1alpha1.QwenTaskStatus {
	GinkgoHelper()
	var object v1alpha1.QwenTask
	Eventually(func() v1alpha1.QwenTaskStatus {
		Expect(kube.Get(ctx, t.ObjectKey, &object)).To(Succeed())
		return object.Status
	}).Should(HaveField("Phase", BeElementOf(phase, v1alpha1.TaskSucceeded, v1alpha1.TaskFailed)))
	Expect(object.Status.Phase).To(Equal(phase), "%+v", object.Status)
	return object.Status
}

// readPushedFile waits for the task's success, and returns a file of the commit on its branch.
func (t task) readPushedFile(path string) string {
	GinkgoHelper()
	status, local := t.waitForPhase(v1alpha1.TaskSucceeded), company.cloneRepository("shop")
	Expect(company.runClient(local, "git", "rev-parse", "origin/"+status.Branch)).To(Equal(status.Commit))
	return company.runClient(local, "git", "show", status.Commit+":"+path)
}

var _ = Describe("A task", SpecPriority(2), func() {
	It("fails its check once, repairs it and pushes; then it sleeps, and its TTL deletes it", func() {
		t := createTask(v1alpha1.QwenTaskSpec{
			Prompt: "Fix the cart.\n@write /workspace/cart.txt broken",
			Check:  "test -e repair.txt || { echo @write /workspace/repair.txt repaired; exit 1; }",
		}, withRealAgent, withSleepAfter(idleTimeout))
		Expect(t.readPushedFile("repair.txt")).To(Equal("repaired"))
		Expect(t.waitForPhase(v1alpha1.TaskSucceeded)).To(And(
			HaveField("Attempt", int32(2)), HaveField("Summary", ContainSubstring("repair.txt")),
			HaveField("Usage.InputTokens", BeNumerically(">", 0)), HaveField("PullRequestURL", ContainSubstring(t.Namespace))))

		t.waitUntilAsleep()
		runKubectl("-n", t.Namespace, "patch", "qwentask", t.Name, "--type=merge", "-p", `{"spec": {"ttlAfterFinished": "1s"}}`)
		Eventually(runKubectl).WithArguments("-n", t.Namespace, "get", "qwentasks,qwenworkspaces,pvc", "-o", "name").Should(BeEmpty())
	})

	It("waits for an approval that a person gives, and can push no other branch", func() {
		t := createTask(v1alpha1.QwenTaskSpec{Prompt: "@shell git push origin HEAD:refs/heads/another 2>rejection.txt; true"},
			withRealAgent, func(spec *v1alpha1.QwenWorkspaceSpec) {
				spec.Sessions.PermissionPolicy = string(wire.PolicyDesignated)
			})
		session := t.waitForPhase(v1alpha1.TaskWaitingForApproval).SessionID
		t.waitUntilReady()
		request := t.subscribeToEvents(session, wire.Cursor{}).waitForPermission()
		t.postJSON("/session/"+session+"/permission/"+request, object{"outcome": object{"outcome": "selected", "optionId": "proceed_once"}}, new(object))
		Expect(t.readPushedFile("rejection.txt")).To(ContainSubstring("remote rejected"))
	})

	It("continues a turn after its pod has died", func() {
		t := createTask(v1alpha1.QwenTaskSpec{Prompt: "@shell touch never-approved"}, withRealAgent)
		t.waitForPhase(v1alpha1.TaskWaitingForApproval)
		runKubectl("-n", t.Namespace, "delete", "pod", t.Name, "--grace-period=1")
		Expect(t.waitForPhase(v1alpha1.TaskSucceeded)).To(And(HaveField("Attempt", int32(2)), HaveField("Commit", "")))
	})

	It("runs its prompt once although the operator is killed during the turn", Serial, func() {
		t := createTask(v1alpha1.QwenTaskSpec{
			Prompt:    "@shell echo run >>runs.txt; until test -e /tmp/gate; do sleep 0.2; done",
			Workspace: v1alpha1.QwenWorkspaceSpec{Agent: v1alpha1.Agent{ApprovalMode: "yolo"}},
		}, withRealAgent)
		t.waitForPhase(v1alpha1.TaskRunning)
		Eventually(t.runShell).WithArguments("cat runs.txt || true").Should(Equal("run"))

		runKubectl("-n", operatorNamespace, "delete", "pods", "--all", "--force", "--grace-period=0")
		// The daemon's audit log shows the next leader's retry of the prompt.
		countLogLines := func(marker string) int {
			return strings.Count(runKubectl("-n", t.Namespace, "logs", t.Name, "-c", v1alpha1.ContainerName), marker)
		}
		Eventually(countLogLines).WithArguments(`"joined":true`).ShouldNot(BeZero())
		t.runShell("touch /tmp/gate")
		Expect(t.readPushedFile("runs.txt")).To(Equal("run"))
		Expect(t.waitForPhase(v1alpha1.TaskSucceeded).Attempt).To(BeEquivalentTo(1))
		runKubectl("-n", operatorNamespace, "rollout", "status", "deployment", releaseName, "--timeout", waitTimeout.String())
	})
})
