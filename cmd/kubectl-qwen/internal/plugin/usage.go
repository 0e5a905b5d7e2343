package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

func newUsageCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage [NAME | --url URL]",
		Short: "Show the tokens that workspaces have used",
		Long: `Show a workspace's tokens by day and by user, and today's against its budget.
Without a name, show the totals of every workspace, which wakes none of them.`,
		Example: `  kubectl qwen usage --all-namespaces
  kubectl qwen usage shop --days 7`,
	}
	remote, format := target.AddFlags(cmd, env), output.AddFormatFlag(cmd)
	dayCount := cmd.Flags().Int("days", wire.DefaultUsageDays, "Number of UTC days to show for one workspace")
	allNamespaces := cmd.Flags().BoolP("all-namespaces", "A", false, "Show the workspaces of every namespace")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch isList := len(args) == 0 && remote.URL == ""; {
		case isList && cmd.Flags().Changed("days"):
			return cli.NewUsageError(cmd, errors.New("--days requires a workspace name or --url"))
		case isList:
			return printUsageTotals(cmd, env, format, *allNamespaces)
		case *allNamespaces:
			return cli.NewUsageError(cmd, errors.New("--all-namespaces excludes a workspace name and --url"))
		case *dayCount < 1 || *dayCount > wire.MaxUsageDays:
			return cli.NewUsageError(cmd, fmt.Errorf("--days must be from 1 to %d", wire.MaxUsageDays))
		}
		if _, err := remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		return remote.RunWithClient(cmd.Context(), func(daemon *client.Client) error {
			report, err := daemon.GetUsage(cmd.Context(), wire.UsageParams{Days: *dayCount})
			switch {
			case err != nil:
				return err
			case format.IsStructured():
				return format.WritePayload(env.Out, report)
			}
			return printUsageReport(env, report)
		})
	}
	return cmd
}

func printUsageReport(env *cli.Env, report wire.UsageReport) error {
	if today, budget := report.Today.Sum(), report.BudgetTokensPerDay; budget > 0 {
		fmt.Fprintf(env.Out, "Today: %d of %d tokens (%d%%), until %s\n", today, budget, 100*today/budget, report.ResetsAt.UTC().Format(time.RFC3339))
	} else {
		fmt.Fprintf(env.Out, "Today: %d tokens, with no budget\n", today)
	}
	fmt.Fprintf(env.Out, "Total: %d tokens\n", report.Total.Sum())
	days, users := [][]string{{"DATE", "INPUT", "CACHED", "OUTPUT"}}, [][]string{{"USER", "TURNS", "INPUT", "CACHED", "OUTPUT"}}
	for _, day := range report.Days {
		days = append(days, appendCounts([]string{day.Date}, day.InputTokens, day.CachedTokens, day.OutputTokens))
	}
	for _, user := range report.Users {
		users = append(users, appendCounts([]string{cmp.Or(user.User, "<agent>")}, user.Turns, user.InputTokens, user.CachedTokens, user.OutputTokens))
	}
	for _, rows := range [][][]string{days, users} {
		if len(rows) > 1 {
			fmt.Fprintln(env.Out)
			if err := output.WriteTable(env.Out, rows); err != nil {
				return err
			}
		}
	}
	return nil
}

// workspaceUsage is an item in the structured output of printUsageTotals.
type workspaceUsage struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Today     int64  `json:"today"`
	wire.TokenUsage
}

func printUsageTotals(cmd *cobra.Command, env *cli.Env, format output.Format, allNamespaces bool) error {
	clusterClient, err := newListingClient(env, allNamespaces)
	if err != nil {
		return err
	}
	list, err := clusterClient.ListWorkspaces(cmd.Context(), "")
	if err != nil {
		return err
	}
	var items []workspaceUsage
	rows := [][]string{{"NAMESPACE", "NAME", "TODAY", "INPUT", "CACHED", "OUTPUT"}}
	for _, ws := range list.Items {
		usage := cmp.Or(ws.Status.Usage, new(v1alpha1.Usage))
		item := workspaceUsage{
			Namespace: ws.Namespace, Name: ws.Name, Today: usage.GetTokensToday(time.Now()),
			TokenUsage: wire.TokenUsage{InputTokens: usage.InputTokens, OutputTokens: usage.OutputTokens, CachedTokens: usage.CachedTokens},
		}
		items = append(items, item)
		rows = append(rows, appendCounts([]string{ws.Namespace, ws.Name}, item.Today, item.InputTokens, item.CachedTokens, item.OutputTokens))
	}
	switch {
	case format.IsStructured():
		return format.WritePayload(env.Out, map[string]any{"items": items})
	case len(items) == 0:
		logNoWorkspaces(env, clusterClient)
		return nil
	}
	return writeNamespacedTable(env, rows, allNamespaces)
}

func appendCounts(row []string, counts ...int64) []string {
	for _, count := range counts {
		row = append(row, strconv.FormatInt(count, 10))
	}
	return row
}
