package plugin

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

func newPushCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push (NAME | --url URL)",
		Short: "Commit a workspace's changes and push them to a branch",
		Long: `Commit a workspace's uncommitted changes on top of the agent's commits, push them to
a branch, and print the git server's link for a pull request. The workspace's
spec.git.pushBranches must admit the branch. A branch with other commits is never
overwritten.`,
		Example: `  kubectl qwen push shop -m "Round the cart's total"
  kubectl qwen push shop --branch qwen/cart -o json`,
	}
	remote, format := target.AddFlags(cmd, env), output.AddFormatFlag(cmd)
	var params wire.PushParams
	cmd.Flags().StringVarP(&params.Branch, "branch", "b", "", "Branch to create or advance (default qwen/NAME)")
	cmd.Flags().StringVarP(&params.Message, "message", "m", "", "Message of the commit")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		if !utf8.ValidString(params.Branch) || !utf8.ValidString(params.Message) {
			return errors.New("--branch and --message must be UTF-8 text")
		}
		return remote.RunWithClient(cmd.Context(), func(daemon *client.Client) error {
			result, err := daemon.Push(cmd.Context(), params)
			switch {
			case err != nil:
				return err
			case format.IsStructured():
				return format.WritePayload(env.Out, result)
			}
			logWarnings(env, result.Warnings...)
			_, err = fmt.Fprint(env.Out, termescape.EscapeText(describePush(result)))
			return err
		})
	}
	return cmd
}

func describePush(result wire.PushResult) string {
	text := fmt.Sprintf("Pushed commit %.12s to branch %s.\n", result.Commit, result.Branch)
	switch result.Outcome { //nolint:exhaustive // text describes PushUpdated.
	case wire.PushNoChanges:
		return "Nothing to push: the workspace has no changes.\n"
	case wire.PushUpToDate:
		text = fmt.Sprintf("Nothing to push: branch %s already has commit %.12s.\n", result.Branch, result.Commit)
	}
	if result.PullRequestURL != "" {
		text += result.PullRequestURL + "\n"
	}
	return text
}
