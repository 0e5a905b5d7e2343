package plugin

import (
	"fmt"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/changes"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

func newPullCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull (NAME | --url URL)",
		Short: "Merge a workspace's changes into the local checkout",
		Long: `Merge what "kubectl qwen diff" shows into the files of the local checkout and its
submodules, as uncommitted changes. Local edits are kept: if one conflicts, no file
is changed. A later pull merges what has changed since the previous pull.`,
		Example: `  kubectl qwen pull shop
  kubectl qwen pull shop --dir ~/src/shop --dry-run`,
	}
	source := addSourceFlags(cmd, env)
	dir := cmd.Flags().StringP("dir", "C", ".", "Directory of the local checkout")
	dryRun := cmd.Flags().Bool("dry-run", false, "Check and list the changes without changing any file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if _, err := source.remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		local, err := changes.OpenCheckout(ctx, *dir)
		if err != nil {
			return err
		}
		remote, sourceID, err := source.openWithID(ctx)
		if err != nil {
			return err
		}
		hasWarnings, logWarning := false, remote.OnWarning
		remote.OnWarning = func(message string) { hasWarnings = true; logWarning(message) }
		options := changes.PullOptions{Source: remote, SourceID: sourceID, DryRun: *dryRun}
		diffstat, err := local.PullChanges(ctx, options)
		if err != nil {
			return err
		}
		fmt.Fprint(env.Out, termescape.EscapeText(diffstat))
		switch {
		case diffstat == "" && hasWarnings:
			env.Logf("No file was changed.")
		case diffstat == "":
			env.Logf("Already up to date.")
		case *dryRun:
			env.Logf("Dry run: no file was changed.")
		default:
			env.Logf("The changes are not committed. The agent's commits are in `git log %s`.", options.WorkRef())
		}
		return nil
	}
	return cmd
}
