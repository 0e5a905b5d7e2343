package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
)

func newTasksCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tasks",
		Short: "List tasks, oldest first",
		Example: `  kubectl qwen tasks
  kubectl qwen tasks -l job=nightly -o wide`,
		Args:              func(cmd *cobra.Command, args []string) error { return cli.CheckArgCount(cmd, args, 0) },
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	allNamespaces := cmd.Flags().BoolP("all-namespaces", "A", false, "List the tasks of every namespace")
	selector := cmd.Flags().StringP("selector", "l", "", "Label selector, such as job=nightly")
	format := output.AddFormatFlag(cmd, "wide", "name")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		clusterClient, err := newListingClient(env, *allNamespaces)
		if err != nil {
			return err
		}
		list, err := clusterClient.ListTasks(cmd.Context(), *selector)
		if err != nil {
			return err
		}
		tasks := make([]*v1alpha1.QwenTask, len(list.Items))
		for index := range list.Items {
			tasks[index] = prepareTaskForOutput(&list.Items[index])
		}
		slices.SortStableFunc(tasks, func(a, b *v1alpha1.QwenTask) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		switch {
		case format.IsStructured():
			return format.WriteObject(env.Out, map[string]any{"apiVersion": "v1", "kind": "List", "items": tasks})
		case format.Value == "name":
			for _, task := range tasks {
				fmt.Fprintln(env.Out, formatTaskName(task))
			}
			return nil
		case len(tasks) == 0:
			env.Logf("No tasks in %s. Create one with `kubectl qwen run`.", cmp.Or(clusterClient.Namespace(), "any namespace"))
			return nil
		}
		return output.WriteTable(env.Out, buildTaskRows(tasks, *allNamespaces, format.Value == "wide"))
	}
	return cmd
}

func buildTaskRows(tasks []*v1alpha1.QwenTask, withNamespace, wide bool) (rows [][]string) {
	const none = "<none>"
	addRow := func(namespace string, cells, wideCells []string) {
		if withNamespace {
			cells = slices.Insert(cells, 0, namespace)
		}
		if wide {
			cells = append(cells, wideCells...)
		}
		rows = append(rows, cells)
	}
	addRow("NAMESPACE", []string{"NAME", "STATUS", "ATTEMPT", "BRANCH", "AGE", "PULL REQUEST"}, []string{"WORKSPACE", "COMMIT", "MESSAGE"})
	for _, task := range tasks {
		status, ready := &task.Status, getReadyCondition(task)
		state := string(cmp.Or(status.Phase, v1alpha1.TaskPending))
		if ready.Reason != "" && ready.Reason != state {
			state += ":" + ready.Reason
		}
		addRow(task.Namespace, []string{
			task.Name, state, fmt.Sprintf("%d/%d", status.Attempt, task.Spec.MaxAttempts), task.GetBranch(),
			output.FormatAge(task.CreationTimestamp.Time), cmp.Or(status.PullRequestURL, none),
		}, []string{cmp.Or(status.WorkspaceName, none), fmt.Sprintf("%.12s", cmp.Or(status.Commit, none)), ready.Message})
	}
	return rows
}

// getReadyCondition returns an empty condition if the operator has not seen task.
func getReadyCondition(task *v1alpha1.QwenTask) *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(task.Status.Conditions, v1alpha1.ConditionReady), new(metav1.Condition))
}

// formatTaskName returns the name in the form of `kubectl get -o name`.
func formatTaskName(task *v1alpha1.QwenTask) string {
	return strings.ToLower(v1alpha1.TaskKind) + "." + v1alpha1.GroupVersion.Group + "/" + cmp.Or(task.Name, task.GenerateName)
}

// prepareTaskForOutput sets the kind of task and removes its managed fields, as kubectl does.
func prepareTaskForOutput(task *v1alpha1.QwenTask) *v1alpha1.QwenTask {
	task.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.TaskKind))
	task.ManagedFields = nil
	return task
}
