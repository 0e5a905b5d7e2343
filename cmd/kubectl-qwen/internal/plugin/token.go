package plugin

import (
	"fmt"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

func newTokenCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Print or rotate a workspace's token",
		Long: `Print a workspace's token. Anyone who has the token can run commands in the workspace,
as the user "token". "kubectl qwen login --print" prints a token in your own name.`,
		Example: `  export QWEN_SERVER_TOKEN=$(kubectl qwen token shop)

  # Replace a leaked token. Nothing restarts, and connected editors switch to the new token.
  kubectl qwen token shop --rotate`,
		Args:              cli.RequireWorkspaceName(0),
		ValidArgsFunction: cli.NewWorkspaceCompletion(env),
	}
	rotate := cmd.Flags().Bool("rotate", false, "Replace the token, and wait until the workspace accepts the new token")
	remote, format := target.AddRouteFlags(cmd, env), output.AddFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		remote.Name = args[0]
		clusterClient, ws, err := getWorkspace(ctx, env, remote.Name)
		if err != nil {
			return err
		}
		getToken := clusterClient.GetToken
		if *rotate {
			getToken = clusterClient.RotateToken
		}
		token, err := getToken(ctx, ws)
		if err != nil {
			return err
		}
		if *rotate && ws.Status.Phase.IsAvailable() {
			if err := remote.WaitUntilTokenAccepted(ctx, token); err != nil {
				return fmt.Errorf("the token was replaced, but the previous token may still be valid: %w", err)
			}
		}
		if format.IsStructured() {
			return format.WriteObject(env.Out, map[string]string{"url": ws.Status.URL, "token": token})
		}
		_, err = fmt.Fprintln(env.Out, termescape.EscapeText(token))
		return err
	}
	return cmd
}
