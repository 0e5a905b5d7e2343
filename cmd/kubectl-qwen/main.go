// Command kubectl-qwen is the kubectl plugin for Qwen Workspaces.
package main

import (
	"context"
	"os"
	"os/signal"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Supports the same kubeconfigs as kubectl.

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/plugin"
)

func main() {
	// Only SIGINT cancels a turn; SIGHUP does not. A second SIGINT terminates the program.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop)
	os.Exit(plugin.Run(ctx, os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
