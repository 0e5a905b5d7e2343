// Command qwend is the daemon of a workspace: it runs a coding agent, and
// serves its sessions over REST and the Agent Client Protocol.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

func main() {
	root := &cobra.Command{
		Use:   "qwend",
		Short: "Serve a coding agent over HTTP, so that a turn survives the disconnection of its client",
		Example: `  # Serve Qwen Code in the current directory
  qwend serve`,
		Version:           version.Version,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.AddCommand(newServeCommand(), addCABundleFlags(newProxyCommand()), addCABundleFlags(newCloneCommand()))
	root.AddCommand(newInstallCommand(), newExecCommand(), newSnapshotCommand(), newHookCommand())
	if root.Execute() != nil {
		os.Exit(1)
	}
}
