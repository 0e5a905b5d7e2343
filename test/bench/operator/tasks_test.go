//go:build bench

package operator

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

const (
	taskNamespace = "tasks"
	// daemonIP is the address of every pod, because one daemon serves all tasks.
	daemonIP   = "127.0.77.1"
	runningPod = `{"status":{"phase":"Running","podIP":"` + daemonIP + `","conditions":[{"type":"Ready","status":"True"}],
		"containerStatuses":[{"name":"workspace","state":{"running":{}}}]}}`
	// maxTaskWrites adds the workspace, five states of the task and two Events to the workspace's own writes.
	maxTaskWrites = maxWrites + 8
)

var tasks = flag.Int("tasks", 300, "how many tasks to run at once")

func TestRunTasks(t *testing.T) {
	count, idleDuration := *tasks, 10*time.Second
	if testing.Short() {
		count, idleDuration = 20, time.Second
	}
	c, dir := startCluster(t), t.TempDir()
	startSharedDaemon(t, dir, count)
	testutil.RequireNoError(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: taskNamespace}}))
	process := startOperator(t, c.environment, taskNamespace)
	empty := process.takeSample()

	// sampleAtRest waits until every task has phase, and returns samples from the start and the end of idleDuration.
	sampleAtRest := func(phase v1alpha1.TaskPhase) (start, end sample) {
		c.waitForTasks(count, phase)
		process.waitUntil(func(s sample) bool { return s.pending == 0 })
		start = process.takeSample()
		time.Sleep(idleDuration)
		return start, process.takeSample()
	}
	gate := filepath.Join(dir, "gate")
	for n := range count {
		testutil.RequireNoError(t, c.Create(t.Context(), &v1alpha1.QwenTask{
			ObjectMeta: metav1.ObjectMeta{Namespace: taskNamespace, Name: fmt.Sprint("t", n)},
			Spec: v1alpha1.QwenTaskSpec{
				Prompt: "@chunks 100 @wait " + gate, Check: "true",
				Workspace: v1alpha1.QwenWorkspaceSpec{Git: &v1alpha1.Git{URL: "https://git.test/shop"}, SleepAfter: &v1alpha1.Duration{}},
			},
		}))
	}
	c.startTaskPods(count)
	turnStart, turnEnd := sampleAtRest(v1alpha1.TaskRunning)
	testutil.WriteFile(t, gate, "")
	restStart, restEnd := sampleAtRest(v1alpha1.TaskSucceeded)

	each := float64(count)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Tasks\t%d\n", count)
	fmt.Fprintf(table, "API writes each\t%.2f\n", (restEnd.writes-empty.writes)/each)
	fmt.Fprintf(table, "API reads each\t%.2f\n", (restEnd.reads-empty.reads)/each)
	fmt.Fprintf(table, "Memory: empty, peak\t%.0f MiB, %.0f MiB\n", empty.peakMiB, restEnd.peakMiB)
	for _, period := range []struct {
		name       string
		start, end sample
	}{{"All in a turn", turnStart, turnEnd}, {"All finished", restStart, restEnd}} {
		writes := period.end.writes - period.start.writes
		fmt.Fprintf(table, "%s, for %s\t%.0f writes, %.0f ms of CPU\n", period.name, idleDuration, writes, (period.end.cpuSeconds-period.start.cpuSeconds)*1000)
		if writes > 0 {
			t.Errorf("%s: %.0f writes, expected none", period.name, writes)
		}
	}
	testutil.RequireNoError(t, table.Flush())
	if writes := restEnd.writes - empty.writes; writes > maxTaskWrites*each {
		t.Errorf("%.0f writes for %d tasks, expected at most %d each", writes, count, maxTaskWrites)
	}
}

// startSharedDaemon runs the real daemon on a changed checkout in dir, behind a proxy that accepts every workspace's token.
func startSharedDaemon(t *testing.T, dir string, sessionCount int) {
	testgit.RunScript(t, dir, `git init -qb main seed; git -C seed commit -qm first --allow-empty; git clone -q --bare seed origin.git
		git clone -q -c user.name=agent -c user.email=agent@example.com origin.git checkout; echo fixed >checkout/cart`)
	daemon := testdaemon.Start(t, testdaemon.Options{Workspace: filepath.Join(dir, "checkout"), Flags: []string{
		"--hostname=" + daemonIP, fmt.Sprint("--admin-port=", v1alpha1.AdminPort), fmt.Sprint("--max-sessions=", sessionCount), "--max-checkpoint-bytes=0",
	}})
	server := &http.Server{Handler: &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(testutil.Must(url.Parse(daemon.URL)))
		r.Out.Header.Set("Authorization", "Bearer "+testdaemon.Token)
	}}}
	listener := testutil.Must(net.Listen("tcp", fmt.Sprint(daemonIP, ":", v1alpha1.APIPort)))
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.
	t.Cleanup(func() { testutil.RequireNoError(t, server.Close()) })
}

// startTaskPods acts as the kubelet until count pods are running.
func (c *cluster) startTaskPods(count int) {
	for n := range count {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: taskNamespace, Name: fmt.Sprint("t", n)}}
		c.waitUntil(100*time.Millisecond, func(ctx context.Context) (bool, error) {
			err := c.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, []byte(runningPod)))
			return err == nil, client.IgnoreNotFound(err)
		})
	}
}

func (c *cluster) waitForTasks(count int, phase v1alpha1.TaskPhase) {
	c.waitUntil(time.Second, func(ctx context.Context) (bool, error) {
		var list v1alpha1.QwenTaskList
		err, matchCount := c.List(ctx, &list), 0
		for _, task := range list.Items {
			if task.Status.Phase == v1alpha1.TaskFailed {
				return false, fmt.Errorf("task %s failed: %v", task.Name, task.Status.Conditions)
			}
			if task.Status.Phase == phase {
				matchCount++
			}
		}
		return matchCount == count, err
	})
}

func (c *cluster) waitUntil(interval time.Duration, isReached wait.ConditionWithContextFunc) {
	testutil.RequireNoError(c.T, wait.PollUntilContextTimeout(c.Context(), interval, 10*time.Minute, true, isReached))
}
