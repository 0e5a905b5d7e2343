package plugin_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

const taskSamplesDir = "../../../../config/samples/tasks/"

// getOnlyTask waits until the namespace has a task.
func getOnlyTask() *v1alpha1.QwenTask {
	GinkgoHelper()
	var list v1alpha1.QwenTaskList
	Eventually(func() ([]v1alpha1.QwenTask, error) {
		err := api.List(context.Background(), &list, kube.InNamespace(namespace))
		return list.Items, err
	}).Should(HaveLen(1))
	return &list.Items[0]
}

// setTaskStatus writes status, with the reason and the message of its condition Ready.
func setTaskStatus(status v1alpha1.QwenTaskStatus, reason, message string) {
	GinkgoHelper()
	task := getOnlyTask()
	task.Status = status
	task.Status.Conditions = []metav1.Condition{{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.Now(),
	}}
	Expect(api.Status().Update(context.Background(), task)).To(Succeed())
}

var _ = Describe("run", func() {
	It("shows the task's progress and session, and prints its result", func(ctx context.Context) {
		daemon := testdaemon.Start(GinkgoTB(), testdaemon.Options{})
		createRunningWorkspace(daemon.URL)
		operator := client.New(client.NewREST(client.Config{Resolver: client.Static(daemon.URL, testdaemon.Token)}))
		DeferCleanup(operator.Close)
		session := testutil.Must(operator.CreateSession(ctx, wire.CreateSessionParams{}))
		runSuccessfully("prompt", "shop", "--session", session.SessionID, "@say fixed")

		run := startCommand("run", "fix", "--git=https://git.example/shop.git", "--check=npm test", "--ttl=1h", "Fix $(it)")
		Expect(getOnlyTask().Spec).To(And(HaveField("Prompt", "Fix $(it)"), HaveField("Check", "npm test"), HaveField("TTLAfterFinished.Hours()", 1.0)))
		status := v1alpha1.QwenTaskStatus{Phase: v1alpha1.TaskRunning, WorkspaceName: "shop", SessionID: session.SessionID, Attempt: 1}
		setTaskStatus(status, v1alpha1.ReasonCheckRunning, "attempt 1")
		Eventually(run.getStderr).Should(And(ContainSubstring("CheckRunning: attempt 1"), ContainSubstring("fixed\n")))

		status.Phase, status.PullRequestURL = v1alpha1.TaskSucceeded, "https://git.example/new"
		setTaskStatus(status, v1alpha1.ReasonPushed, "pushed \x1b[2J")
		Expect(run.expectExit(0)).To(Equal("qwentask.qwenworkspace.dev/fix succeeded: pushed \\u001b[2J\nhttps://git.example/new\n"))
		Expect(runSuccessfully("tasks")).To(MatchRegexp(`\nfix +Succeeded:Pushed +1/3 +qwen/fix +\w+ +https://git.example/new\n`))
		startCommand("run", "fix", "--template=shop", "again").expectError(`task "fix" already exists`)
	})

	DescribeTable("tells the outcome by its exit status, although the workspace is unreachable", func(reason string, expected int) {
		run := startCommand("run", "--template=shop", "-ojson", "Fix it")
		status := v1alpha1.QwenTaskStatus{Phase: v1alpha1.TaskRunning, WorkspaceName: "missing", SessionID: "a"}
		setTaskStatus(status, v1alpha1.ReasonTurnRunning, "")
		Eventually(run.err).Should(gbytes.Say("output cannot be shown"))
		status.Phase, status.CheckOutput = v1alpha1.TaskFailed, "1 test failed"
		setTaskStatus(status, reason, "the cause")
		var printed v1alpha1.QwenTask
		Expect(json.Unmarshal([]byte(run.expectExit(expected)), &printed)).To(Succeed())
		Expect(printed).To(And(HaveField("Kind", v1alpha1.TaskKind), HaveField("Status.Phase", v1alpha1.TaskFailed)))
		Expect(run.getStderr()).To(HaveSuffix("1 test failed\nerror: " + reason + ": the cause\n"))
	},
		Entry(nil, v1alpha1.ReasonTurnFailed, 2),
		Entry(nil, v1alpha1.ReasonCheckFailed, 3),
		Entry(nil, v1alpha1.ReasonBranchConflict, 4),
		Entry(nil, v1alpha1.ReasonTimedOut, 5),
	)

	It("leaves the task after Ctrl-C or with --detach, and fails if it is deleted", func(ctx context.Context) {
		run := startCommand("run", "--template=shop", "Fix it")
		Eventually(run.err).Should(gbytes.Say("Waiting for the operator"))
		run.interrupt()
		run.expectExit(130)
		Expect(api.Delete(ctx, getOnlyTask())).To(Succeed())

		run = startCommand("run", "--template=shop", "Fix it")
		Expect(api.Delete(ctx, getOnlyTask())).To(Succeed())
		run.expectExit(1)
		Expect(run.getStderr()).To(ContainSubstring("was deleted"))
		Expect(runSuccessfully("run", "--template=shop", "--detach", "-oname", "Fix it")).To(Equal(runSuccessfully("tasks", "-oname")))
	})

	It("names the cause of bad input", func() {
		startCommand("run", "Fix it").expectError("needs a repository")
		startCommand("run", "--template=shop", " ").expectError("the prompt is empty")
		startCommand("run", "--template=shop", "--branch=a..b", "Fix it").expectError("valid git branch name")
		startCommand("run", "--template=shop", "--allow-push", "Fix it").expectError("only its own branch")
		startCommand("run", "--template=shop", "Fix", "the", "test").expectError(`unexpected argument "test"`)
	})
})

var _ = Describe("the samples of tasks", func() {
	var kubeconfig string
	// expectSuccess completes the task of a command that has only the rights of the samples' Role.
	expectSuccess := func(input string, args []string) *v1alpha1.QwenTask {
		GinkgoHelper()
		run := startWithStreams(newInputStreams(input), append(args, "--kubeconfig", kubeconfig)...)
		Eventually(run.err).Should(gbytes.Say("Waiting for the operator"))
		setTaskStatus(v1alpha1.QwenTaskStatus{Phase: v1alpha1.TaskSucceeded}, v1alpha1.ReasonNoChanges, "")
		run.expectExit(0)
		task := getOnlyTask()
		Expect(api.Get(context.Background(), kube.ObjectKey{Namespace: namespace, Name: task.Spec.Workspace.TemplateRef.Name}, new(v1alpha1.QwenWorkspaceTemplate))).To(Succeed())
		return task
	}

	BeforeEach(func(ctx context.Context) {
		for _, name := range []string{"templates.yaml", "nightly.yaml"} {
			for document := range strings.SplitSeq(string(testutil.Must(os.ReadFile(taskSamplesDir+name))), "\n---\n") {
				var object unstructured.Unstructured
				if Expect(yaml.Unmarshal([]byte(document), &object.Object)).To(Succeed()); object.Object != nil {
					object.SetNamespace(namespace)
					Expect(api.Create(ctx, &object, kube.FieldValidation(metav1.FieldValidationStrict))).To(Succeed())
				}
			}
		}
		kubeconfig = createKubeconfig("system:serviceaccount:" + namespace + ":qwen-tasks")
		Eventually(func() int {
			return <-startCommand("run", "--template=shop", "--dry-run=server", "--kubeconfig", kubeconfig, "a").status
		}).Should(BeZero())
	})

	It("have a CronJob whose command works with its Role", func(ctx context.Context) {
		var job batchv1.CronJob
		Expect(api.Get(ctx, kube.ObjectKey{Namespace: namespace, Name: "nightly-update"}, &job)).To(Succeed())
		Expect(expectSuccess("", job.Spec.JobTemplate.Spec.Template.Spec.Containers[0].Args).Labels).To(HaveKeyWithValue("job", job.Name))
	})

	It("have a CI step that passes the end of the build's log", func(ctx context.Context) {
		// This kubectl prints its input and the plugin's arguments.
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "kubectl"), []byte("#!/bin/sh\ncat; shift; printf '\\0%s' \"$@\""), 0o700)).To(Succeed())
		log := createTempFile(strings.Repeat("é", 100000) + "\x00FAIL cart")
		step := exec.CommandContext(ctx, testutil.Must(filepath.Abs(taskSamplesDir+"ci-step.sh")), "https://git.corp.example/team/shop.git", "main", log)
		step.Dir, step.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
		Expect(step.CombinedOutput()).To(BeEmpty())
		fields := strings.Split(string(testutil.Must(os.ReadFile(filepath.Join(dir, "task.json")))), "\x00")
		Expect(expectSuccess(fields[0], fields[1:]).Spec.Prompt).To(And(HavePrefix("The tests fail"), HaveSuffix("éFAIL cart")))
	})
})
