package plugin

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
)

var defaultShellCommand = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}

func newShellCommand(env *cli.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "shell NAME [-- COMMAND...]",
		Short: "Open a shell or run a command in a workspace",
		Long: `Open a shell or run a command in the workspace's checkout. The workspace wakes, and
stays awake until the command exits. It does not have to be Ready.`,
		Example: `  kubectl qwen shell shop
  kubectl qwen shell shop -- git log --oneline`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dashIndex := cmd.ArgsLenAtDash(); dashIndex >= 0 {
				args = args[:dashIndex]
			}
			return cli.RequireWorkspaceName(0)(cmd, args)
		},
		ValidArgsFunction: cli.NewWorkspaceCompletion(env),
		RunE: func(cmd *cobra.Command, args []string) error {
			command := args[1:]
			if len(command) == 0 {
				command = defaultShellCommand
			}
			err := runShellCommand(cmd.Context(), env, args[0], command)
			if exitErr, ok := errors.AsType[exec.ExitError](err); ok {
				return &cli.ExitError{Code: exitErr.ExitStatus()}
			}
			return err
		},
	}
}

func runShellCommand(ctx context.Context, env *cli.Env, name string, command []string) error {
	clusterClient, ws, err := waitForContainer(ctx, env, name)
	if err != nil {
		return err
	}
	streams := remotecommand.StreamOptions{Stdin: env.In, Stdout: env.Out, Stderr: env.ErrOut}
	inputFD, isInputTerminal := cli.GetTerminalFD(env.In)
	if outputFD, isOutputTerminal := cli.GetTerminalFD(env.Out); isInputTerminal && isOutputTerminal {
		previousState, err := term.MakeRaw(inputFD)
		if err != nil {
			return err
		}
		defer term.Restore(inputFD, previousState) //nolint:errcheck // There is no recovery from this error.
		done := make(chan struct{})
		defer close(done)
		streams.Tty, streams.Stderr, streams.TerminalSizeQueue = true, nil, &terminalSizePoller{fd: outputFD, done: done}
	}
	return clusterClient.ExecCommand(ctx, ws, command, streams)
}

// terminalSizePoller reports each new size of a terminal. It polls, because Windows has no SIGWINCH.
type terminalSizePoller struct {
	fd       int
	done     <-chan struct{}
	lastSize remotecommand.TerminalSize
}

func (p *terminalSizePoller) Next() *remotecommand.TerminalSize {
	for {
		width, height, err := term.GetSize(p.fd)
		if size := (remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}); err == nil && size != p.lastSize {
			p.lastSize = size
			return &size
		}
		select {
		case <-p.done:
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}
