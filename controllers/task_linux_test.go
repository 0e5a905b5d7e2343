package controllers_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	qwenclient "qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

var _ = Describe("A task", func() {
	var f *taskFixture
	// gatedCheck logs each run, and passes once the gate is open.
	var gatedCheck string
	BeforeEach(func() {
		f = newTaskFixture()
		gatedCheck = "check: 'echo run >>../check-runs; until test -e ../gate; do sleep 0.05; done'"
	})
	countCheckRuns := func() int { return strings.Count(f.runScript("touch check-runs; cat check-runs"), "run") }

	It("gives a failed check's output to the agent, and pushes once the check passes", func() {
		const prompt, branch = "Fix `cart` $(touch injected); --amend\r\n@say Done.", "qwen/$(id)';"
		f.startTask(prompt, fmt.Sprintf(`branch: %q, check: "grep -q fixed cart || {\r\n echo \"@wait %s @say Repaired.\"; exit 7; }\r\n"`, branch, f.getGatePath()))
		pollTask().Should(And(beInProgress("Running", "TurnRunning", "attempt 2 of 3", "the check failed"), haveAttempt(2)))
		Expect(f.listBranches()).To(Equal("main"))

		f.runScript("echo fixed >checkout/cart")
		f.openGate()
		pollTask().Should(And(haveSucceeded("Pushed"), haveAttempt(2), HaveField("Summary", ContainSubstring("Repaired.")), HaveField("Branch", branch)))
		Expect(f.listPrompts()).To(HaveExactElements(HaveSuffix("@say Done."), ContainSubstring("status 7")))
		commit := getTask().Status.Commit
		Expect(f.runScript("git -C origin.git for-each-ref --format='%(refname:short)' --points-at " + commit)).To(Equal(branch))
		Expect(f.runScript("git -C origin.git show --format=%s%n%\\(trailers\\) --name-only " + commit)).
			To(MatchRegexp(`^\Q` + "Fix `cart` $(touch injected); --amend\nQwen-Task: " + namespace + `/fix\E\s+cart$`))
		waitForEvent(corev1.EventTypeNormal, "AttemptStarted", "the check failed")
		waitForEvent(corev1.EventTypeNormal, "Pushed", commit)
		expectNoMoreWrites()
	})

	It("pushes nothing if the check never passes, and bounds and redacts its status", func() {
		setSecret("registry", "token", "registry-secret-value")
		f.runScript("echo changed >checkout/cart")
		f.startTask("@size 6000000", `maxAttempts: 2, check: "yes é | head -n 100000; printf '\\033[2J\\0\\377 registry-''secret-value last line'; exit 1",
			workspace: {`+taskRepository+`, agent: {envFrom: [{secretRef: {name: registry}}]}}`)
		pollTask().Should(And(haveFailed("CheckFailed", "attempt 2 of 2"), haveAttempt(2)))
		status := getTask().Status
		Expect(status.CheckOutput).To(And(HaveSuffix("last line"), Not(ContainSubstring("secret-value")), Not(ContainSubstring("\x1b"))))
		Expect([]int{len(status.CheckOutput), len(status.Summary)}).To(HaveEach(BeNumerically("~", 2000, 48)))
		Expect(f.listBranches()).To(Equal("main"))
		waitForWarning("CheckFailed")
		Expect(getObject[v1alpha1.QwenWorkspace]("fix").Spec.Suspended).To(BeFalse())
	})

	It("says that it changed nothing", func() {
		f.startTask("@say All is well.", "")
		pollTask().Should(And(haveSucceeded("NoChanges"), HaveField("Commit", ""), HaveField("Summary", "All is well.")))
		Expect(f.listBranches()).To(Equal("main"))
	})

	DescribeTable("does not say that it changed nothing if its work is elsewhere", func(script string) {
		f.runScript("cd checkout; " + script)
		f.startTask("@nop", "")
		pollTask().Should(haveFailed("PushFailed", "Some changes remain in the workspace"))
	},
		Entry("on another branch", "git switch -qc fix; echo fixed >cart; git commit -qam fix; git switch -q main"),
		Entry("in a stash", "echo fixed >cart; git stash -q"),
		Entry("in a linked worktree", "git worktree add -q ../fix; echo fixed >../fix/cart"),
	)

	It("waits for an approval, which any developer can give", func() {
		f.startTask("@ask", "")
		pollTask().Should(beInProgress("WaitingForApproval", "WaitingForApproval", "kubectl qwen attach"))
		session, err := f.getSession()
		Expect(err).NotTo(HaveOccurred())
		Expect(f.developer.Vote(ctx, wire.VoteParams{
			RequestID: session.PendingInteractions[0].RequestID, Ballot: wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: "allow"}},
		})).To(Succeed())
		pollTask().Should(And(haveSucceeded("NoChanges"), HaveField("Summary", "permission: allow")))
	})

	It("fails if an approval expires", func() {
		f.startTask("@ask", "", "--permission-timeout=100ms")
		pollTask().Should(haveFailed("TimedOut", "permissionTimeout"))
	})

	It("runs its prompt and its check once across operator restarts", func() {
		turnGate := f.getGatePath() + "-turn"
		f.startTask("@wait "+turnGate, gatedCheck)
		Eventually(f.listPrompts).Should(HaveLen(1))
		restartOperator(func(*workspace.Options) {})
		f.runScript("echo fixed >checkout/cart; touch " + turnGate)
		pollTask().Should(beInProgress("Running", "CheckRunning"))
		restartOperator(func(*workspace.Options) {})
		f.openGate()
		pollTask().Should(And(haveSucceeded("Pushed"), haveAttempt(1)))
		Expect(f.listPrompts()).To(HaveLen(1))
		Expect(countCheckRuns()).To(Equal(1))
	})

	It("continues a turn, and repeats a check, that the pod's death interrupted", func() {
		f.startTask("@ask", gatedCheck)
		pollTask().Should(HaveField("Phase", v1alpha1.TaskWaitingForApproval))
		f.daemon.Kill()
		pollTask().Should(beInProgress("Running", "WaitingForWorkspace"))
		f.daemon.Start()
		pollTask().Should(And(beInProgress("Running", "CheckRunning"), haveAttempt(2)))
		Expect(f.listPrompts()).To(HaveExactElements("@ask", ContainSubstring("was interrupted")))

		Eventually(countCheckRuns).Should(Equal(1))
		f.daemon.Kill()
		f.openGate()
		f.daemon.Start()
		pollTask().Should(And(haveSucceeded("NoChanges"), haveAttempt(2)))
		Expect(countCheckRuns()).To(Equal(2))
	})

	It("repeats its check if a file changes during it", func() {
		f.startTask("@nop", gatedCheck)
		Eventually(countCheckRuns).Should(Equal(1))
		f.runScript("echo edited >checkout/cart")
		f.openGate()
		pollTask().Should(And(haveSucceeded("Pushed"), haveAttempt(1)))
		Expect(countCheckRuns()).To(Equal(2))
	})

	It("waits for a developer's turn, and does not push a change that came after its check", func() {
		f.runScript("echo fixed >checkout/cart")
		f.startTask("@nop", "maxAttempts: 1, check: 'grep fixed cart && echo run >>../check-runs && until test -e ../gate; do sleep 0.05; done'")
		Eventually(countCheckRuns).Should(Equal(1))
		turnGate := f.getGatePath() + "-turn"
		_, err := qwenclient.Call(ctx, f.developer, wire.Prompt, qwenclient.Text(getTask().Status.SessionID, "@wait "+turnGate))
		Expect(err).NotTo(HaveOccurred())
		f.openGate()
		pollTask().Should(beInProgress("Running", "TurnRunning"))

		currentOperator.stop()
		f.runScript("echo broken again >checkout/cart; touch " + turnGate)
		restoreOperator()
		pollTask().Should(haveFailed("CheckFailed"))
		Expect(f.listBranches()).To(Equal("main"))
	})

	It("joins a repair turn that another release has worded differently", func() {
		f.startTask("@nop", "maxAttempts: 2, check: 'until test -e ../gate; do sleep 0.05; done; exit 1'")
		pollTask().Should(beInProgress("Running", "CheckRunning"))
		repair := qwenclient.Text(getTask().Status.SessionID, "@say Repaired.")
		repair.Meta.Qwen.PromptID = "task-attempt-2"
		_, err := f.developer.Prompt(ctx, repair)
		Expect(err).NotTo(HaveOccurred())
		f.openGate()
		pollTask().Should(And(haveFailed("CheckFailed", "attempt 2 of 2"), HaveField("Summary", "Repaired.")))
		Expect(f.listPrompts()).To(HaveLen(2))
	})

	It("fails if its check changes a file in every run", func() {
		f.startTask("@nop", "maxAttempts: 1, check: 'echo run >>report'")
		pollTask().Should(haveFailed("CheckFailed", ".gitignore"))
		Expect(f.runScript("wc -l <checkout/report")).To(Equal("3"))
		Expect(f.listBranches()).To(Equal("main"))
	})

	It("leaves the workspace to a developer who cancels its turn", func() {
		f.runScript("echo half >checkout/cart")
		f.startTask("@wait", "")
		Eventually(f.listPrompts).Should(HaveLen(1))
		Expect(f.developer.Cancel(ctx, wire.CancelParams{SessionID: getTask().Status.SessionID})).To(Succeed())
		pollTask().Should(haveFailed("Cancelled"))
		Expect(f.listBranches()).To(Equal("main"))
	})

	Context("whose agent starts another turn by itself", func() {
		BeforeEach(func() {
			f.runScript("echo half >checkout/cart")
			f.startTask("@wait "+f.getGatePath()+"\n@later\n@wait", "")
			Eventually(f.listPrompts).Should(HaveLen(1))
			currentOperator.stop()
			f.openGate()
			Eventually(f.getSession).Should(HaveField("ActivePromptIDs", ConsistOf(Not(HavePrefix("task-")))))
			restoreOperator()
		})

		It("pushes nothing if a developer cancels that turn", func() {
			Expect(f.developer.Cancel(ctx, wire.CancelParams{SessionID: getTask().Status.SessionID})).To(Succeed())
			pollTask().Should(haveFailed("Cancelled"))
			Expect(f.listBranches()).To(Equal("main"))
		})

		It("cancels that turn at the timeout", func() {
			patchTask("timeout: 1ms")
			pollTask().Should(haveFailed("TimedOut"))
			Eventually(f.getSession).Should(HaveField("HasActivePrompt", false))
		})
	})

	It("does not repeat its prompt after its session was deleted", func() {
		f.startTask("@wait", "")
		Eventually(f.listPrompts).Should(HaveLen(1))
		currentOperator.stop()
		Expect(f.developer.DeleteSession(ctx, getTask().Status.SessionID)).To(Succeed())
		restartOperator(func(*workspace.Options) {})
		pollTask().Should(haveFailed("Cancelled", "deleted"))
	})

	It("cancels its turn at the timeout", func() {
		f.startTask("@wait", "")
		Eventually(f.listPrompts).Should(HaveLen(1))
		patchTask("timeout: 1ms")
		pollTask().Should(haveFailed("TimedOut", "attempt 1 of 3"))
		Eventually(f.getSession).Should(HaveField("HasActivePrompt", false))
	})

	It("cancels its check at the timeout", func() {
		f.startTask("@nop", "check: 'echo $$ >../check-pid; exec sleep 600'")
		pollTask().Should(beInProgress("Running", "CheckRunning"))
		Eventually(f.runScript).WithArguments("cat check-pid || true").Should(MatchRegexp(`^\d+$`))
		patchTask("timeout: 1ms")
		pollTask().Should(haveFailed("TimedOut"))
		f.runScript("! kill -0 $(cat check-pid)")
	})

	It("fails with the agent's error", func() {
		f.startTask("@fail the model rejected the key", "")
		pollTask().Should(And(haveFailed("TurnFailed", "the model rejected the key"), haveAttempt(1)))
	})

	It("overwrites no branch, and outlives its TTL until its work is pushed", func() {
		otherCommit := f.runScript("cd seed; git commit -qm other --allow-empty; git push -q ../origin.git HEAD:refs/heads/qwen/fix; git rev-parse HEAD")
		f.runScript("echo fixed >checkout/cart")
		f.startTask("@nop", "ttlAfterFinished: 0")
		pollTask().Should(And(haveFailed("BranchConflict", "qwen/fix"), haveCondition("Retained", "True", "UnpushedWork")))
		Expect(f.runScript("git -C origin.git rev-parse qwen/fix")).To(Equal(otherCommit))
		waitForWarning("Retained")
		expectNoMoreWrites()

		task := getTask()
		Expect(f.developer.Push(ctx, wire.PushParams{Branch: "rescue"})).To(HaveField("Outcome", wire.PushUpdated))
		pollObject[v1alpha1.QwenTask]("fix").Should(BeNil())
		Expect(getObject[corev1.PersistentVolumeClaim]("fix").OwnerReferences).To(ConsistOf(HaveField("UID", task.UID)))
	})

	It("sends no prompt if its branch already has other commits", func() {
		f.runScript(`cd seed; git commit -qm other --allow-empty; git push -q ../origin.git "HEAD:refs/heads/it's"; git -C ../checkout fetch -q`)
		f.startTask("@nop", `branch: "it's"`)
		pollTask().Should(haveFailed("BranchConflict", "it's"))
		Expect(f.listPrompts()).To(BeEmpty())
	})

	It("continues a branch that its checkout contains", func() {
		f.runScript("git -C checkout push -q origin HEAD:refs/heads/qwen/fix; echo fixed >checkout/cart")
		f.startTask("@nop", "")
		pollTask().Should(haveSucceeded("Pushed"))
	})

	It("keeps a volume with whenDeleted: Retain at its TTL", func() {
		f.startTask("@nop", "ttlAfterFinished: 0, workspace: {"+taskRepository+", storage: {whenDeleted: Retain}}")
		pollObject[v1alpha1.QwenTask]("fix").Should(BeNil())
		Expect(getObject[corev1.PersistentVolumeClaim]("fix").OwnerReferences).To(BeEmpty())
	})

	It("fails without a prompt if a setup command fails", func() {
		f.startTask("@nop", "workspace: {"+taskRepository+", setup: {onCreate: 'exit 3'}}", "--setup-on-create=exit 3")
		pollTask().Should(haveFailed("SetupFailed", "status 3"))
		Expect(f.listPrompts()).To(BeEmpty())
	})

	It("may push only its branch, whatever its template allows", func() {
		setSecret("git", "token", "secret")
		createTemplate(`git: {url: "https://git.test/shop", secretRef: {name: git}, allowPush: true}, sessions: {permissionPolicy: designated}`)
		createTask("prompt: p, workspace: {" + usesTemplate + ", git: {pushBranches: [main]}}")
		var args []string
		for _, container := range waitForObject[corev1.Pod]("fix").Spec.Containers {
			args = append(args, container.Args...)
		}
		Expect(args).To(ContainElements("--git-push-branch=qwen/fix", "--permission-policy=first-responder", "--approval-mode=auto-edit"))
		Expect(args).NotTo(ContainElement(BeElementOf("--git-allow-push", "--git-push-branch=main")))
	})

	It("does not use the workspace of another owner, and fails if its own is deleted", func() {
		createWorkspace("fix", "")
		waitForObject[corev1.Pod]("fix")
		createTask("prompt: p, workspace: {" + taskRepository + "}")
		pollTask().Should(And(beInProgress("Pending", "WaitingForWorkspace"), HaveField("WorkspaceName", HavePrefix("fix-"))))
		deleteObject[v1alpha1.QwenWorkspace](getTask().Status.WorkspaceName)
		pollTask().Should(haveFailed("WorkspaceDeleted"))
	})

	It("waits while a quota rejects its pod", func() {
		quota := &corev1.ResourceQuota{ObjectMeta: newObjectMeta("quota"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("0")}}}
		Expect(admin.Create(ctx, quota)).To(Succeed())
		quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard}
		Expect(admin.Status().Update(ctx, quota)).To(Succeed())
		createTask("prompt: p, workspace: {" + taskRepository + "}")
		pollTask().Should(beInProgress("Pending", "QuotaExceeded"))
		patchTask("timeout: 1ms")
		pollTask().Should(haveFailed("TimedOut", "quota"))
		pollObject[v1alpha1.QwenWorkspace]("fix").Should(HaveField("Spec.Suspended", true))
	})

	DescribeTable("fails with the cause", func(workspaceSpec, reason string) {
		createTemplate("")
		createTask("prompt: p, workspace: {" + workspaceSpec + "}")
		pollTask().Should(haveFailed(reason))
	},
		func(_, reason string) string { return reason },
		Entry(nil, usesTemplate, "RepositoryMissing"),
		Entry(nil, "templateRef: {name: absent}", "TemplateMissing"),
		Entry(nil, `git: {url: "https://git.test/shop", secretRef: {name: absent}}`, "SecretMissing"),
	)
})
