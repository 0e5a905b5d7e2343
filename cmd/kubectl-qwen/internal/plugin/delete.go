package plugin

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
)

func newDeleteCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a workspace, and optionally its volume",
		Long: `Delete a workspace. Its volume, with the files and sessions, is retained unless
the workspace has storage.whenDeleted: Delete, or --volume is given.`,
		Example: `  kubectl qwen delete shop
  kubectl qwen delete shop --volume`,
		Args:              cli.RequireWorkspaceName(0),
		ValidArgsFunction: cli.NewWorkspaceCompletion(env),
	}
	withVolume := cmd.Flags().Bool("volume", false, "Also delete the volume, or the volume that an earlier workspace of this name has left")
	wait := addWaitFlags(cmd, "the volume is gone, with --volume")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		clusterClient, err := env.NewCluster()
		if err != nil {
			return err
		}
		if *withVolume {
			return deleteWithVolume(cmd.Context(), env, clusterClient, args[0], wait)
		}
		return deleteWorkspace(cmd.Context(), env, clusterClient, args[0])
	}
	return cmd
}

func deleteWorkspace(ctx context.Context, env *cli.Env, clusterClient *cluster.Client, name string) error {
	ws, err := clusterClient.GetWorkspace(ctx, name)
	if err != nil {
		return err
	}
	claim, _ := clusterClient.GetManagedClaim(ctx, name) // Only the hint needs this permission.
	if err := clusterClient.DeleteWorkspace(ctx, ws); err != nil {
		return err
	}
	fmt.Fprintln(env.Out, formatQualifiedName(name), "deleted")
	switch {
	case claim == nil:
	case metav1.IsControlledBy(claim, ws):
		env.Logf("Its volume is deleted too, because storage.whenDeleted is Delete.")
	default:
		env.Logf("Its volume is retained. Delete that with `kubectl qwen delete %s -n %s --volume`.", name, ws.Namespace)
	}
	return nil
}

// deleteWithVolume deletes nothing unless the volume can be deleted.
func deleteWithVolume(ctx context.Context, env *cli.Env, clusterClient *cluster.Client, name string, wait *waitFlags) error {
	ws, claim, err := findWorkspaceAndClaim(ctx, clusterClient, name)
	if err == nil && claim != nil {
		err = clusterClient.DeleteClaim(ctx, claim, true)
	}
	if err != nil {
		return err
	}
	if ws != nil { // First, since the operator would replace the claim of an existing workspace.
		if err := clusterClient.DeleteWorkspace(ctx, ws); err != nil {
			return err
		}
		fmt.Fprintln(env.Out, formatQualifiedName(name), "deleted")
	}
	if claim == nil {
		return nil
	}
	if err = clusterClient.DeleteClaim(ctx, claim, false); err == nil && wait.enabled {
		err = clusterClient.WaitUntilClaimIsGone(ctx, claim, wait.timeout)
	}
	if err == nil {
		_, err = fmt.Fprintf(env.Out, "persistentvolumeclaim/%s deleted\n", name)
	}
	return err
}

// findWorkspaceAndClaim returns the workspace name and its own claim, of which one may be nil.
func findWorkspaceAndClaim(ctx context.Context, clusterClient *cluster.Client, name string) (ws *v1alpha1.QwenWorkspace, _ *corev1.PersistentVolumeClaim, _ error) {
	list, err := clusterClient.ListWorkspaces(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	for i := range list.Items {
		switch other := &list.Items[i]; {
		case other.Name == name && other.Spec.Storage.ExistingClaim != "":
			return nil, nil, fmt.Errorf("workspace %q uses your own claim %q: omit --volume, and delete the claim with kubectl", name, other.Spec.Storage.ExistingClaim)
		case other.Name == name:
			ws = other
		case slices.Contains(cluster.ListClaimNames(other), name):
			return nil, nil, fmt.Errorf("volume %q is used by workspace %q: omit --volume", name, other.Name)
		}
	}
	claim, err := clusterClient.GetManagedClaim(ctx, name)
	if err == nil && ws == nil && claim == nil {
		err = fmt.Errorf("there is no workspace or retained volume %q in namespace %q: list them with `kubectl qwen list -A`", name, clusterClient.Namespace())
	}
	return ws, claim, err
}
