package plugin

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

// connectFlags are the flags of connect other than those of its target.
type connectFlags struct{ localFiles, sync bool }

// addConnectFlags adds the flags of connect, which the editor command also accepts.
func addConnectFlags(cmd *cobra.Command, env *cli.Env) (*target.Target, *connectFlags) {
	flags := new(connectFlags)
	cmd.Flags().BoolVar(&flags.localFiles, "local-files", false,
		"Let the agent read and write files and open terminals in the editor's working directory, on this machine")
	cmd.Flags().BoolVar(&flags.sync, "sync", false,
		"Merge your checkout's saved edits into the workspace before each prompt, and the agent's changes into your checkout after each turn")
	cmd.MarkFlagsMutuallyExclusive("local-files", "sync")
	return target.AddFlags(cmd, env), flags
}

func newConnectCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "connect (NAME | --url URL)",
		Short: "Run as an editor's ACP agent, on standard input and output",
		Long: `Relay the Agent Client Protocol between standard input and output and a workspace.
Editors run this command; "kubectl qwen editor" prints their settings.

A turn continues through a disconnect, a system suspend and a token rotation. An
idle editor lets the workspace sleep, and its next prompt wakes the workspace.`,
		Example: `  acpx --agent "kubectl qwen connect shop" exec "Explain the cart"

  # Keep the editor's checkout and the workspace's files the same
  kubectl qwen connect shop --sync

  # Without access to the cluster
  kubectl qwen connect --url https://shop.example.com --token-file ~/.config/shop.token`,
	}
	remote, flags := addConnectFlags(cmd, env)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		locate, err := remote.NewLocator()
		resolver := locate.ResolveEndpoint
		if err != nil {
			// Report err as the response to initialize, because editors hide standard error.
			resolver = func(context.Context, bool) (client.Endpoint, error) { return client.Endpoint{}, client.Permanent(err) }
		}
		if cli.IsTerminal(env.In) {
			env.Logf("Waiting for ACP messages. To send a prompt from a terminal, use `%s`.", remote.FormatCommand("prompt"))
		}
		return connector.Run(cmd.Context(), env.In, env.Out, connector.Options{
			Resolver:    resolver,
			LocalFiles:  flags.localFiles,
			Sync:        flags.sync,
			OutageLimit: remote.OutageLimit,
			Logger:      slog.New(slog.NewTextHandler(env.ErrOut, nil)),
			Explain:     remote.ExplainError,
		})
	}
	return cmd
}
