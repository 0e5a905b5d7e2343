package plugin

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
)

// waitFlags are --wait and --timeout.
type waitFlags struct {
	enabled bool
	timeout time.Duration
}

// addWaitFlags takes the condition that completes "Wait until" in the help.
func addWaitFlags(cmd *cobra.Command, condition string) *waitFlags {
	w := new(waitFlags)
	cmd.Flags().BoolVar(&w.enabled, "wait", true, "Wait until "+condition)
	cmd.Flags().DurationVar(&w.timeout, "timeout", 10*time.Minute, "How long to wait")
	return w
}

// getWorkspace reads the workspace name in the namespace of env.
func getWorkspace(ctx context.Context, env *cli.Env, name string) (*cluster.Client, *v1alpha1.QwenWorkspace, error) {
	clusterClient, err := env.NewCluster()
	if err != nil {
		return nil, nil, err
	}
	ws, err := clusterClient.GetWorkspace(ctx, name)
	return clusterClient, ws, err
}

// waitForContainer returns the workspace name once a command can run in it.
func waitForContainer(ctx context.Context, env *cli.Env, name string) (*cluster.Client, *v1alpha1.QwenWorkspace, error) {
	clusterClient, err := env.NewCluster()
	if err != nil {
		return nil, nil, err
	}
	ws, err := clusterClient.WaitUntilExecutable(ctx, name, env.NewWaitOptions(name, cli.DefaultWaitTimeout))
	return clusterClient, ws, err
}

// formatQualifiedName returns name in the form of `kubectl get -o name`.
func formatQualifiedName(name string) string {
	return strings.ToLower(v1alpha1.Kind) + "." + v1alpha1.GroupVersion.Group + "/" + name
}

// prepareForOutput sets the kind of ws and removes its managed fields, as kubectl does.
func prepareForOutput(ws *v1alpha1.QwenWorkspace) *v1alpha1.QwenWorkspace {
	ws.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.Kind))
	ws.ManagedFields = nil
	return ws
}
