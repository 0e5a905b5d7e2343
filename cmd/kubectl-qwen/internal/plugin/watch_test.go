package plugin_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// The first callback of a wait runs between its read and its watch.
var _ = Describe("a deletion before the start of a watch", func() {
	var c *cluster.Client
	BeforeEach(func() { c = testutil.Must(cluster.NewClient(environment.Config, namespace)) })

	It("ends the wait for a task", func(ctx context.Context) {
		runSuccessfully("run", "--template=shop", "--detach", "Fix it")
		_, err := c.WaitUntilTaskFinished(ctx, getOnlyTask(), time.Minute, func(task *v1alpha1.QwenTask) {
			Expect(api.Delete(ctx, task)).To(Succeed())
		})
		Expect(err).To(MatchError(ContainSubstring("was deleted")))
	}, SpecTimeout(time.Minute))

	It("ends the wait for a workspace", func(ctx context.Context) {
		createRunningWorkspace("http://127.0.0.1:1")
		_, err := c.WaitUntilSuspended(ctx, "shop", cluster.WaitOptions{
			Timeout: time.Minute, OnProgress: func(string) {},
			OnUpdate: func(workspace *v1alpha1.QwenWorkspace) { Expect(api.Delete(ctx, workspace)).To(Succeed()) },
		})
		Expect(err).To(MatchError(ContainSubstring("there is no workspace")))
	})
})
