package main

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// newExecCommand is for kubectl exec, whose process gets every variable of the
// container, including a key in agent.env. With `env -u` the agent could read
// them briefly; the installed qwend is undumpable from its first instruction.
func newExecCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "exec COMMAND [ARG...]",
		Short:              "Run a command without the daemon's secrets in its environment",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := process.ScrubEnvironment(append(modelKeyVariables, tokenVariables...)...); err != nil {
				return err
			}
			program, err := exec.LookPath(args[0])
			if err != nil {
				return err
			}
			return syscall.Exec(program, args, commandenv.BuildForUser(os.Environ()))
		},
	}
}
