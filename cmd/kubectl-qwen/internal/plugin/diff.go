package plugin

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

type diffCommand struct {
	source *changeSource
	turn   *turnFlags
}

func newDiffCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff (NAME | --url URL)",
		Short: "Show the changes in a workspace, or those of one turn",
		Long: `Show how a workspace's files differ from the branch that it was cloned from:
the agent's commits, its edits, and new files that git does not ignore, in
submodules too. Output to a file or a pipe is a patch for "git apply", with the
content of binary files and Git LFS files.`,
		Example: `  kubectl qwen diff shop --stat
  kubectl qwen diff shop > shop.patch

  # Only the uncommitted changes
  kubectl qwen diff shop --base HEAD

  # What the last turn changed, and what the third did
  kubectl qwen diff shop --turn last
  kubectl qwen diff shop --turn 3`,
	}
	c := &diffCommand{source: addSourceFlags(cmd, env), turn: addTurnFlags(cmd)}
	stat := cmd.Flags().Bool("stat", false, "List the changed files instead of their changes")
	cmd.MarkFlagsMutuallyExclusive("base", "turn")
	cmd.MarkFlagsMutuallyExclusive("base", "session")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := c.source.remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		format := snapshot.FormatPatch
		if *stat {
			format = snapshot.FormatStat
		} else if !cli.IsTerminal(env.Out) {
			return c.writeDiff(cmd.Context(), snapshot.FormatFullPatch, env.Out)
		}
		escapedOut := termescape.NewWriter(env.Out)
		return errors.Join(c.writeDiff(cmd.Context(), format, escapedOut), escapedOut.Close())
	}
	return cmd
}

func (c *diffCommand) writeDiff(ctx context.Context, format snapshot.Format, out io.Writer) error {
	params := wire.DiffParams{Format: wire.DiffFormat(format)}
	if c.turn.isSet() {
		return c.writeRecordedDiff(ctx, out, func(daemon *client.Client) (wire.Diff, error) {
			return daemon.GetTurnDiff(ctx, wire.TurnDiffParams{TurnSelector: c.turn.selector, DiffParams: params})
		})
	}
	c.source.hasViewerFallback = c.source.base == "" // A viewer may read the diff from the default base, but no export.
	checkout, err := c.source.openWorkspace(ctx)
	if err == nil {
		err = checkout.WriteDiff(ctx, format, out)
	}
	if wire.HasCode(err, wire.CodeForbiddenRole) && c.source.hasViewerFallback {
		return c.writeRecordedDiff(ctx, out, func(daemon *client.Client) (wire.Diff, error) { return daemon.GetWorkspaceDiff(ctx, params) })
	}
	return err
}

func (c *diffCommand) writeRecordedDiff(ctx context.Context, out io.Writer, getDiff func(*client.Client) (wire.Diff, error)) error {
	return c.source.remote.RunWithClient(ctx, func(daemon *client.Client) error {
		diff, err := getDiff(daemon)
		if err != nil {
			return err
		}
		if diff.Turn != nil {
			c.source.env.Logf("Turn %d of session %s", diff.Turn.Turn, diff.Turn.SessionID)
		}
		logWarnings(c.source.env, diff.Warnings...)
		_, err = out.Write(diff.Output)
		return err
	})
}

func logWarnings(env *cli.Env, warnings ...string) {
	for _, warning := range warnings {
		env.Logf("warning: %s", warning)
	}
}
