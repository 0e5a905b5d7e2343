package plugin

import (
	"fmt"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
)

func newSuspendCommand(env *cli.Env) *cobra.Command {
	return configureSuspendCommand(env, true, &cobra.Command{
		Use:     "suspend NAME",
		Short:   "Stop a workspace until it is resumed",
		Long:    "Stop a workspace's pod once its turns have ended. Its files and sessions are kept, and no request wakes it.",
		Example: "  kubectl qwen suspend shop",
	})
}

func newResumeCommand(env *cli.Env) *cobra.Command {
	return configureSuspendCommand(env, false, &cobra.Command{
		Use:     "resume NAME",
		Short:   "Start a suspended workspace",
		Example: "  kubectl qwen resume shop",
	})
}

// configureSuspendCommand makes cmd set spec.suspended to suspended.
func configureSuspendCommand(env *cli.Env, suspended bool, cmd *cobra.Command) *cobra.Command {
	result, condition, waitUntilDone := "resumed", "the workspace is ready", (*cluster.Client).WaitUntilReady
	if suspended {
		result, condition, waitUntilDone = "suspended", "the pod has stopped", (*cluster.Client).WaitUntilSuspended
	}
	cmd.Args, cmd.ValidArgsFunction = cli.RequireWorkspaceName(0), cli.NewWorkspaceCompletion(env)
	wait := addWaitFlags(cmd, condition)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, name := cmd.Context(), args[0]
		clusterClient, err := env.NewCluster()
		if err != nil {
			return err
		}
		if err := clusterClient.SetSuspended(ctx, name, suspended); err != nil {
			return err
		}
		if wait.enabled {
			if _, err := waitUntilDone(clusterClient, ctx, name, env.NewWaitOptions(name, wait.timeout)); err != nil {
				return err
			}
		}
		_, err = fmt.Fprintln(env.Out, formatQualifiedName(name), result)
		return err
	}
	return cmd
}
