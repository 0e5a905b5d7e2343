package main

import (
	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
)

const hookCommand = "hook"

// newHookCommand groups the commands through which Qwen Code and git call qwend.
func newHookCommand() *cobra.Command {
	hook := &cobra.Command{Use: hookCommand, Short: "Commands that the agent and git run", Hidden: true}
	hook.AddCommand(&cobra.Command{
		Use:   "guard",
		Short: "Check a tool call of the agent in an untrusted repository",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return qwen.GuardToolCall(cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}, newLFSHookCommand())
	return hook
}
