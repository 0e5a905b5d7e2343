// Package plugin defines the commands of kubectl qwen.
//
// Results go to standard output, and diagnostics to standard error. An error is
// one line with the cause and the remedy.
package plugin

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

// Run runs the command line args, whose first element is the program, and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	root := newRootCommand(&cli.Env{IOStreams: streams, KubeFlags: genericclioptions.NewConfigFlags(true)})
	// kubectl runs a program with this prefix to complete a plugin's arguments.
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	} else {
		root.SetArgs(args[1:])
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exitErr, ok := errors.AsType[*cli.ExitError](err)
	switch {
	case ok:
	case ctx.Err() != nil:
		return cli.ExitInterrupted
	default:
		exitErr = &cli.ExitError{Code: cli.ExitFailure, Message: err.Error()}
	}
	if exitErr.Message != "" {
		fmt.Fprintln(streams.ErrOut, "error:", termescape.EscapeLine(exitErr.Message))
	}
	return exitErr.Code
}

func newRootCommand(env *cli.Env) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-qwen",
		Short: "Work with coding agents that run in Kubernetes",
		Example: `  kubectl qwen create shop https://github.com/example/shop.git
  kubectl qwen prompt shop "Add a test for the cart"
  kubectl qwen pull shop`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl qwen"},
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.ErrOut)
	root.SetFlagErrorFunc(cli.NewUsageError)
	env.KubeFlags.AddFlags(root.PersistentFlags())
	var klogFlags flag.FlagSet
	klog.InitFlags(&klogFlags)
	root.PersistentFlags().AddGoFlag(klogFlags.Lookup("v"))
	// These flags work as in kubectl. They are hidden to keep each command's help short.
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) {
		f.Hidden = f.Name != "namespace" && f.Name != "context" && f.Name != "kubeconfig"
	})
	root.SetUsageTemplate(root.UsageTemplate() + "\nkubectl's other connection flags, such as --as and --server, are also supported.\n")
	cli.RegisterKubeFlagCompletions(root, env)

	addGroup := func(title string, constructors ...func(*cli.Env) *cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, newCommand := range constructors {
			command := newCommand(env)
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	addGroup("Workspaces", newCreateCommand, newListCommand, newSuspendCommand, newResumeCommand, newDeleteCommand, newUsageCommand, newTokenCommand)
	addGroup("Sessions", newPromptCommand, newSessionsCommand, newAttachCommand, newOpenCommand)
	addGroup("Access", newLoginCommand, newShareCommand)
	addGroup("Tasks", newRunCommand, newTasksCommand)
	addGroup("Editors", newEditorCommand, newConnectCommand)
	addGroup("Code", newDiffCommand, newUndoCommand, newPullCommand, newPushCommand, newShellCommand, newForwardCommand)
	return root
}
