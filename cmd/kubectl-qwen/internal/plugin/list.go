package plugin

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
)

func newListCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List workspaces, and the volumes retained from deleted ones",
		Example: `  kubectl qwen list
  kubectl qwen list --all-namespaces -o wide`,
		Args:              func(cmd *cobra.Command, args []string) error { return cli.CheckArgCount(cmd, args, 0) },
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	allNamespaces := cmd.Flags().BoolP("all-namespaces", "A", false, "List the workspaces of every namespace")
	selector := cmd.Flags().StringP("selector", "l", "", "Label selector, such as team=shop")
	format := output.AddFormatFlag(cmd, "wide", "name")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		clusterClient, err := newListingClient(env, *allNamespaces)
		if err != nil {
			return err
		}
		list, err := clusterClient.ListWorkspaces(cmd.Context(), *selector)
		switch {
		case err != nil:
			return err
		case format.IsStructured():
			items := []*v1alpha1.QwenWorkspace{}
			for i := range list.Items {
				items = append(items, prepareForOutput(&list.Items[i]))
			}
			return format.WriteObject(env.Out, map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
		case format.Value == "name":
			for _, ws := range list.Items {
				fmt.Fprintln(env.Out, formatQualifiedName(ws.Name))
			}
			return nil
		case len(list.Items) == 0:
			logNoWorkspaces(env, clusterClient)
		default:
			err = writeNamespacedTable(env, buildWorkspaceRows(list.Items, format.Value == "wide"), *allNamespaces)
		}
		if err != nil || *selector != "" {
			return err
		}
		claims, err := clusterClient.ListRetainedClaims(cmd.Context(), list.Items)
		switch {
		case apierrors.IsForbidden(err): // The workspace roles do not include claims.
			return nil
		case len(claims) == 0:
			return err
		case len(list.Items) > 0:
			fmt.Fprintln(env.Out)
		}
		return writeNamespacedTable(env, buildClaimRows(claims), *allNamespaces)
	}
	return cmd
}

func newListingClient(env *cli.Env, allNamespaces bool) (*cluster.Client, error) {
	if allNamespaces {
		return env.NewClusterInNamespace(metav1.NamespaceAll)
	}
	return env.NewCluster()
}

func logNoWorkspaces(env *cli.Env, clusterClient *cluster.Client) {
	env.Logf("No workspaces in %s. Create one with `kubectl qwen create`.", cmp.Or(clusterClient.Namespace(), "any namespace"))
}

// writeNamespacedTable writes rows, whose first column is the namespace.
func writeNamespacedTable(env *cli.Env, rows [][]string, withNamespace bool) error {
	for i := range rows {
		if !withNamespace {
			rows[i] = rows[i][1:]
		}
	}
	return output.WriteTable(env.Out, rows)
}

func buildWorkspaceRows(workspaces []v1alpha1.QwenWorkspace, wide bool) [][]string {
	const none, wideColumnCount = "<none>", 2
	rows := [][]string{{"NAMESPACE", "NAME", "STATUS", "URL", "AGE", "LAST-USED", "TOKENS", "REPOSITORY", "MESSAGE"}}
	for _, ws := range workspaces {
		ready := cmp.Or(meta.FindStatusCondition(ws.Status.Conditions, v1alpha1.ConditionReady), new(metav1.Condition))
		status, url, lastUsed := cmp.Or(string(ws.Status.Phase), "Pending"), none, none
		if ready.Reason != "" && ready.Reason != status {
			status += ":" + ready.Reason
		}
		if scheduled := meta.FindStatusCondition(ws.Status.Conditions, v1alpha1.ConditionDeletionScheduled); scheduled != nil {
			status += "," + scheduled.Type
			ready = scheduled
		}
		if ws.Status.Host != "" {
			url = ws.Status.URL
		}
		if ws.Status.LastActiveTime != nil {
			lastUsed = output.FormatAge(ws.Status.LastActiveTime.Time)
		}
		usage := cmp.Or(ws.Status.Usage, new(v1alpha1.Usage))
		repository := cmp.Or(cmp.Or(ws.Spec.Git, new(v1alpha1.Git)).URL, ws.Status.CheckoutURL, none)
		rows = append(rows, []string{
			ws.Namespace, ws.Name, status, url, output.FormatAge(ws.CreationTimestamp.Time), lastUsed,
			formatTokenCount(usage.InputTokens + usage.OutputTokens), repository, ready.Message,
		})
	}
	for i, row := range rows {
		if !wide {
			rows[i] = row[:len(row)-wideColumnCount]
		}
	}
	return rows
}

// formatTokenCount rounds count to three digits, as in 1.23M.
func formatTokenCount(count int64) string {
	value, suffixes := float64(count), []string{"", "k", "M", "G", "T", "P", "E"}
	for value >= 999.5 {
		value, suffixes = value/1000, suffixes[1:]
	}
	return fmt.Sprintf("%.3g%s", value, suffixes[0])
}

func buildClaimRows(claims []corev1.PersistentVolumeClaim) [][]string {
	rows := [][]string{{"NAMESPACE", "RETAINED-VOLUME", "SIZE", "AGE"}}
	for _, claim := range claims {
		rows = append(rows, []string{claim.Namespace, claim.Name, claim.Spec.Resources.Requests.Storage().String(), output.FormatAge(claim.CreationTimestamp.Time)})
	}
	return rows
}
