package controllers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	gomegatypes "github.com/onsi/gomega/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	qwenclient "qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

const taskRepository = `git: {url: "https://git.test/shop"}`

// taskFixture runs the task "fix" on the real daemon, with the fake agent and a local git remote.
type taskFixture struct {
	// dir has the remote origin.git, the checkout, and the files that open gates.
	dir    string
	daemon *testdaemon.Daemon
	// developer is a client other than the operator.
	developer *qwenclient.Client
}

func newTaskFixture() *taskFixture {
	f := &taskFixture{dir: GinkgoT().TempDir()}
	f.runScript(`git init -qb main seed; cd seed; echo broken >cart; git add .; git commit -qm first; cd ..
		git clone -q --bare seed origin.git; git clone -q -c user.name=agent -c user.email=agent@example.com origin.git checkout`)
	return f
}

func (f *taskFixture) runScript(script string) string {
	GinkgoHelper()
	return strings.TrimSpace(testgit.RunScript(GinkgoTB(), f.dir, script))
}

// getGatePath returns a file for `@wait`, or for a check to wait for.
func (f *taskFixture) getGatePath() string { return filepath.Join(f.dir, "gate") }

func (f *taskFixture) openGate() { Expect(os.WriteFile(f.getGatePath(), nil, 0o600)).To(Succeed()) }

// startTask creates the task with prompt and the further members of spec, and runs its pod.
func (f *taskFixture) startTask(prompt, spec string, daemonFlags ...string) {
	GinkgoHelper()
	if !strings.Contains(spec, "workspace:") {
		spec = "workspace: {" + taskRepository + "}, " + spec
	}
	createTask(fmt.Sprintf("prompt: %q, %s", prompt, spec))
	token := readToken("fix")
	f.daemon = runRealDaemon("fix", testdaemon.Options{
		Workspace: filepath.Join(f.dir, "checkout"), Flags: daemonFlags, Env: []string{"QWEN_SERVER_TOKEN=" + token},
	})
	f.developer = qwenclient.New(qwenclient.NewREST(qwenclient.Config{Resolver: qwenclient.Static(f.daemon.URL, token)}))
	DeferCleanup(f.developer.Close)
}

func (f *taskFixture) listPrompts() []string { return fakeagent.ReadStoredPrompts(f.daemon.AgentDir) }

func (f *taskFixture) listBranches() string {
	return f.runScript("git -C origin.git for-each-ref --format='%(refname:short)'")
}

func (f *taskFixture) getSession() (wire.SessionSummary, error) {
	return f.developer.GetSessionStatus(ctx, getTask().Status.SessionID)
}

func createTask(spec string) {
	GinkgoHelper()
	Expect(submitObject(v1alpha1.TaskKind, "fix", spec)).To(Succeed())
	inNamespace := client.InNamespace(namespace)
	DeferCleanup(func() { // No garbage collector runs.
		Expect(admin.DeleteAllOf(ctx, &v1alpha1.QwenTask{}, inNamespace)).To(Succeed())
		Expect(admin.DeleteAllOf(ctx, &v1alpha1.QwenWorkspace{}, inNamespace)).To(Succeed())
	})
}

func getTask() *v1alpha1.QwenTask { return getObject[v1alpha1.QwenTask]("fix") }

func patchTask(spec string) {
	GinkgoHelper()
	Expect(applyMergePatch(getTask(), "spec: {"+spec+"}")).To(Succeed())
}

func pollTask() AsyncAssertion {
	return Eventually(func() v1alpha1.QwenTaskStatus { return getTask().Status })
}

func beInProgress(phase v1alpha1.TaskPhase, reason string, expectedMessage ...string) gomegatypes.GomegaMatcher {
	return And(HaveField("Phase", phase), haveCondition("Ready", "False", reason, expectedMessage...), haveCondition("Reconciling", "True", reason), lackCondition("Stalled"))
}

func haveSucceeded(reason string) gomegatypes.GomegaMatcher {
	return And(HaveField("Phase", v1alpha1.TaskSucceeded), haveCondition("Ready", "True", reason), lackCondition("Reconciling"), lackCondition("Stalled"))
}

func haveFailed(reason string, expectedMessage ...string) gomegatypes.GomegaMatcher {
	return And(HaveField("Phase", v1alpha1.TaskFailed), beStalled(reason, expectedMessage...), lackCondition("Reconciling"))
}

func haveAttempt(attempt int32) gomegatypes.GomegaMatcher { return HaveField("Attempt", attempt) }
