package task

import (
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/task/workflow"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// parseObject parses the members of a YAML flow mapping. $START is the time at which each test's task was created.
func parseObject[T any](t *testing.T, members string) *T {
	t.Helper()
	object := new(T)
	testutil.RequireNoError(t, yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(members, "$START", `"2027-01-01T00:00:00Z"`)+"}"), object))
	return object
}

func TestDecide(t *testing.T) {
	const (
		running  = "phase: Running, sessionID: s"
		finished = "phase: Succeeded, completionTime: $START"
		retained = finished + ", conditions: [{type: Retained, reason: UnpushedWork}]"
		asleep   = "phase: Sleeping, lastActiveTime: $START"
	)
	formatStalled := func(reason string) string {
		return "phase: Failed, conditions: [{type: Stalled, lastTransitionTime: $START, reason: " + reason + "}]"
	}
	pushing := jobState{kind: jobRun, progress: workflow.Progress{Reason: v1alpha1.ReasonPushing}}
	type summary struct {
		action       action
		job          jobKind
		requeueAfter time.Duration
		// reason is that of the result or of the retention.
		reason string
	}
	for name, test := range map[string]struct {
		age                     time.Duration
		status, workspaceStatus string
		job                     jobState
		expected                summary
	}{
		"a failed clone may recover":        {time.Second, "", formatStalled("CloneFailed"), jobState{}, summary{requeueAfter: 59 * time.Second}},
		"a clone that keeps failing":        {time.Minute, "", formatStalled("CloneFailed"), jobState{}, summary{reason: "CloneFailed"}},
		"a quota is a queue":                {59 * time.Minute, "", formatStalled("QuotaExceeded"), jobState{}, summary{requeueAfter: time.Minute}},
		"setup precedes the session":        {0, "", "phase: Running, conditions: [{type: SetupComplete, status: 'False'}]", jobState{}, summary{requeueAfter: time.Hour}},
		"the status precedes the prompt":    {0, "", "phase: Running", jobState{kind: jobPrepare, isDone: true}, summary{requeueAfter: time.Hour}},
		"an unfinished task stays awake":    {0, running, asleep, jobState{}, summary{actionWakeWorkspace, jobRun, time.Hour, ""}},
		"a push outlasts the timeout":       {time.Hour, running, "phase: Running", pushing, summary{job: jobRun, requeueAfter: pushGracePeriod}},
		"a push has a limit":                {time.Hour + pushGracePeriod, running, "phase: Running", pushing, summary{job: jobCancel}},
		"the TTL is pending":                {time.Hour, finished, asleep, jobState{}, summary{requeueAfter: 23 * time.Hour}},
		"the TTL wakes for an inspection":   {24 * time.Hour, finished, asleep, jobState{}, summary{action: actionWakeWorkspace}},
		"unpushed work is not woken again":  {24 * time.Hour, retained, asleep, jobState{}, summary{reason: "UnpushedWork"}},
		"a suspended workspace is retained": {24 * time.Hour, finished, "phase: Suspended, lastActiveTime: $START", jobState{}, summary{reason: "WaitingForWorkspace"}},
		"a workspace that never ran":        {24 * time.Hour, finished, formatStalled("CloneFailed"), jobState{}, summary{action: actionDeleteTask}},
	} {
		task := parseObject[v1alpha1.QwenTask](t, "metadata: {creationTimestamp: $START}, spec: {timeout: 1h, ttlAfterFinished: 24h}, status: {"+test.status+"}")
		d := decideNextStep(observation{
			now: task.CreationTimestamp.Add(test.age), task: task, job: test.job, stallTimeout: time.Minute,
			workspace: parseObject[v1alpha1.QwenWorkspace](t, "status: {"+test.workspaceStatus+"}"),
		})
		actual := summary{action: d.action, job: d.job, requeueAfter: d.requeueAfter}
		if d.result != nil {
			actual.reason = d.result.Reason
		} else if d.retention != nil {
			actual.reason = d.retention.Reason
		}
		testutil.ExpectEqual(t, name, actual, test.expected)
	}
}

func TestApprovalModeDefaultsToAutoEditUnlessWorkspaceOrTemplateSetsOne(t *testing.T) {
	defaults := parseObject[v1alpha1.QwenWorkspaceSpec](t, "agent: {approvalMode: yolo}")
	for _, test := range []struct{ workspace, template, expected string }{{"", "", "auto-edit"}, {"plan", "", "plan"}, {"", "default", ""}} {
		task, template := &v1alpha1.QwenTask{}, &v1alpha1.QwenWorkspaceTemplate{}
		task.Spec.Workspace.Agent.ApprovalMode, template.Spec.Agent.ApprovalMode = test.workspace, test.template
		testutil.ExpectEqual(t, "declared approval mode", buildWorkspace("fix", task, template, defaults).Spec.Agent.ApprovalMode, test.expected)
	}
}
