//go:build conformance

package realagent

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/task/workflow"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// gatedSubagentScript changes the checkout once the file ../gate exists.
const gatedSubagentScript = `echo $$ >../pid; until test -e ../gate; do sleep 0.1; done; echo fixed >cart`

// taskFixture runs a task's workflow. Its default prompt starts a background subagent.
type taskFixture struct {
	*fixture
	dir  string
	spec *workflow.Spec
}

func newTaskFixture(t *testing.T, agent []string, daemonFlags ...string) *taskFixture {
	dir := t.TempDir()
	testgit.RunScript(t, dir, `git init -qb main seed; cd seed; echo broken >cart; git add .; git commit -qm first; cd ..
		git clone -q --bare seed origin.git; git clone -q -c user.name=agent -c user.email=agent@example.com origin.git checkout`)
	writeFiles(t, dir, map[string]string{"fix.sh": gatedSubagentScript})
	options := testdaemon.Options{Agent: agent, Workspace: filepath.Join(dir, "checkout"), Flags: append([]string{"--approval-mode", "yolo"}, daemonFlags...)}
	f := &taskFixture{dir: dir, fixture: newFixture(t, options)}
	f.spec = &workflow.Spec{
		TaskName: "team/fix", SessionID: uuid.New().String(), Branch: "qwen/fix", MaxAttempts: 3,
		Prompt: `@tool agent {"subagent_type":"general-purpose","description":"Fix","run_in_background":true,"prompt":"\u0040shell sh ../fix.sh"}`,
	}
	if failure := workflow.Prepare(newContext(t), f.spec, f.locateDaemon); failure != nil {
		t.Fatal(failure.Message)
	}
	return f
}

func (f *taskFixture) locateDaemon(context.Context) (url, token string, err error) {
	return f.URL, testdaemon.Token, nil
}

func (f *taskFixture) runWorkflow(ctx context.Context) *workflow.Result {
	return workflow.Run(ctx, f.spec, f.locateDaemon, func(workflow.Progress) {})
}

// startWorkflow returns once the first turn has ended and its subagent is waiting for the gate.
func (f *taskFixture) startWorkflow(ctx context.Context, t *testing.T) <-chan *workflow.Result {
	results := make(chan *workflow.Result, 1)
	go func() { results <- f.runWorkflow(ctx) }()
	f.waitForTurnEnd(t, f.spec.SessionID, wire.Cursor{})
	testutil.WaitUntilWithin(t, stepTimeout, "the subagent runs its command", func() bool { return f.readSubagentPID() != 0 })
	return results
}

// readSubagentPID returns 0 until the subagent's command has started.
func (f *taskFixture) readSubagentPID() int {
	content, _ := os.ReadFile(filepath.Join(f.dir, "pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(content)))
	return pid
}

func TestTaskWaitsForABackgroundSubagent(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newTaskFixture(t, agent)
		results := f.startWorkflow(newContext(t), t)
		writeFiles(t, f.dir, map[string]string{"gate": ""})
		result := <-results
		testutil.ExpectEqual(t, "reason", result.Reason, v1alpha1.ReasonPushed)
		testutil.ExpectEqual(t, "the summary is that of the agent's last turn", strings.HasSuffix(result.Summary, demomodel.Greeting), true)
		testutil.ExpectEqual(t, "pushed file", strings.TrimSpace(testgit.RunScript(t, f.dir, "git -C origin.git show qwen/fix:cart")), "fixed")
	})
}

func TestTaskFailsIfTheBudgetEndsItsBackgroundSubagent(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		// The model reports 15 tokens for each request, and the first turn and its subagent send three.
		f := newTaskFixture(t, agent, "--budget-tokens-per-day", "40")
		results := f.startWorkflow(newContext(t), t)
		writeFiles(t, f.dir, map[string]string{"gate": ""})
		if result := <-results; result.Succeeded || !strings.Contains(result.Message, "budget of 40 tokens") {
			t.Errorf("result = %+v, expected a failure that names the budget", result)
		}
	})
}

func TestTaskContinuesAfterItsBackgroundSubagentIsKilled(t *testing.T) {
	t.Parallel()
	f := newTaskFixture(t, nil)
	results := f.startWorkflow(newContext(t), t)
	f.Kill()
	f.Start()
	testutil.ExpectEqual(t, "attempt", (<-results).Attempt, 2)
	testutil.ExpectEqual(t, "attempt after an operator restart", f.runWorkflow(newContext(t)).Attempt, 2)
}

func TestTaskTimeoutStopsABackgroundSubagent(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newTaskFixture(t, agent)
		ctx, cancel := context.WithCancel(newContext(t))
		results := f.startWorkflow(ctx, t)
		cancel()
		<-results
		workflow.Cancel(newContext(t), f.spec, f.locateDaemon, 1)
		testutil.WaitUntilWithin(t, stepTimeout, "the subagent's command has exited", func() bool { return !isRunning(f.readSubagentPID()) })
	})
}

func TestTaskPushesNothingAfterARejectionHasEndedItsTurn(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newTaskFixture(t, agent, "--approval-mode", "auto-edit")
		writeFiles(t, f.Workspace, map[string]string{"cart": "half"})
		f.spec.Prompt = "@shell touch marker"
		results := make(chan *workflow.Result, 1)
		go func() { results <- f.runWorkflow(newContext(t)) }()
		f.answerPermissionRequest(t, f.spec.SessionID, f.waitForEvent(t, f.spec.SessionID, wire.Cursor{}, wire.EventPermissionRequest))
		testutil.ExpectEqual(t, "reason", (<-results).Reason, v1alpha1.ReasonCancelled)
	})
}

func TestSubagentRunsWithinItsTurnByDefault(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testdaemon.Options{})
	f.approvedTools = []string{anyTool}
	f.runTurn(t, f.createSession(t, ""), `@tool agent {"subagent_type":"general-purpose","description":"Help","prompt":"\u0040shell touch marker"}`)
	testutil.ExpectEqual(t, "the approved command has run", isExisting(filepath.Join(f.Workspace, "marker")), true)
	testutil.WaitUntil(t, "the user has every token that the proxy has counted", func() bool {
		report := testutil.Must(f.client.GetUsage(newContext(t), wire.UsageParams{}))
		return len(report.Users) == 1 && report.Users[0].TokenUsage == report.Total
	})
}
