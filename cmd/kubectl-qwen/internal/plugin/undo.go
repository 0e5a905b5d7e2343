package plugin

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

// turnFlags are --session and --turn. The daemon resolves their defaults.
type turnFlags struct {
	selector  wire.TurnSelector
	isTurnSet bool
}

func addTurnFlags(cmd *cobra.Command) *turnFlags {
	f := new(turnFlags)
	cmd.Flags().StringVar(&f.selector.SessionID, "session", "", "Session of the turn (default: any for the last turn, otherwise the session that changed files last)")
	cmd.Flags().Func("turn", "The turn's `number` in its session, or \"last\"", func(value string) (err error) {
		if f.isTurnSet = true; value == "last" {
			return nil
		}
		if f.selector.Turn, err = strconv.Atoi(value); err != nil || f.selector.Turn < 1 {
			return errors.New(`must be a number from 1, or "last"`)
		}
		return nil
	})
	return f
}

func (f *turnFlags) isSet() bool { return f.isTurnSet || f.selector.SessionID != "" }

func newUndoCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo (NAME | --url URL)",
		Short: "Revert the changes of a turn",
		Long: `Revert what one turn changed in a workspace's files, by default the last turn that
is not undone. Earlier and later edits are kept: if one conflicts, no file is
changed. An undo has a number like a turn, and can be undone too.`,
		Example: `  kubectl qwen undo shop
  kubectl qwen undo shop --turn 3 --dry-run`,
	}
	remote, turn, format := target.AddFlags(cmd, env), addTurnFlags(cmd), output.AddFormatFlag(cmd)
	var params wire.UndoParams
	cmd.Flags().BoolVar(&params.DryRun, "dry-run", false, "Check and list the changes without changing any file")
	cmd.Flags().BoolVar(&params.Force, "force", false, "Also revert the files that changed while a turn of another session was running")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		params.TurnSelector = turn.selector
		return remote.RunWithClient(cmd.Context(), func(daemon *client.Client) error {
			result, err := daemon.Undo(cmd.Context(), params)
			switch {
			case err != nil:
				return err
			case format.IsStructured():
				return format.WritePayload(env.Out, result)
			}
			if err := output.WriteTable(env.Out, buildFileRows(result.ChangeSummary)); err != nil {
				return err
			}
			logWarnings(env, result.Warnings...)
			if params.DryRun {
				env.Logf("Dry run of the undo of turn %d of session %s: no file was changed.", result.Undoes, result.SessionID)
			} else {
				env.Logf("Undid turn %d. To restore it: %s --session %s --turn %d", result.Undoes, remote.FormatCommand("undo"), result.SessionID, result.Turn)
			}
			return nil
		})
	}
	return cmd
}

func buildFileRows(summary wire.ChangeSummary) (rows [][]string) {
	for _, file := range summary.Files {
		path := file.Path
		if file.OldPath != "" {
			path = file.OldPath + " => " + path
		}
		rows = append(rows, []string{string(file.Status), path})
	}
	if omittedCount := summary.FileCount - len(summary.Files); omittedCount > 0 {
		rows = append(rows, []string{"", fmt.Sprintf("and %d more files", omittedCount)})
	}
	return rows
}
