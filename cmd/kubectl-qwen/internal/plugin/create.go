package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

type createCommand struct {
	env    *cli.Env
	remote *target.Target
	wait   *waitFlags
	dryRun *cli.EnumFlag
	format output.Format
	// isTimeoutSet is true if the user passed --timeout.
	isTimeoutSet bool
}

func newCreateCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME [GIT-URL]",
		Short: "Create a workspace from a git repository",
		Long: `Create a workspace, and show its progress and the output of its setup commands until
it is ready. Fields that no flag sets use --template, then the cluster's defaults.

The default --timeout does not apply to the setup commands, which have their own.`,
		Example: `  kubectl qwen create shop https://github.com/example/shop.git

  # A private repository with a build step, where the agent may push its own branches
  kubectl qwen create shop git@github.com:example/shop.git --git-secret deploy-key \
    --push-branch 'qwen/*' --setup-on-create 'npm ci'

  # The model, image and git credential of a template
  kubectl qwen create shop https://github.com/example/shop.git --template standard

  # A custom model
  kubectl qwen create shop https://github.com/example/shop.git \
    --model qwen3-coder-plus --model-url https://models.example.com/v1 --model-secret model

  # A manifest to edit and commit
  kubectl qwen create shop https://github.com/example/shop.git --dry-run -o yaml`,
		Args:              cli.RequireWorkspaceName(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addSpecFlags(cmd)
	c := &createCommand{
		env: env, remote: target.AddRouteFlags(cmd, env),
		wait: addWaitFlags(cmd, "the workspace is ready and its setup commands have ended"), format: output.AddFormatFlag(cmd, "name"),
	}
	c.dryRun = addDryRunFlag(cmd, "workspace")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var gitURL string
		if len(args) > 1 {
			gitURL = args[1]
		}
		spec, err := flags.buildSpec(gitURL)
		if err != nil {
			return err
		}
		c.isTimeoutSet = cmd.Flags().Changed("timeout")
		objectMeta := metav1.ObjectMeta{Name: args[0], Namespace: *env.KubeFlags.Namespace}
		return c.createWorkspace(cmd.Context(), &v1alpha1.QwenWorkspace{ObjectMeta: objectMeta, Spec: spec})
	}
	return cmd
}

func (c *createCommand) createWorkspace(ctx context.Context, ws *v1alpha1.QwenWorkspace) error {
	if c.dryRun.Value == "client" {
		return c.printResult(ws, "created (dry run)")
	}
	clusterClient, err := c.env.NewCluster()
	if err != nil {
		return err
	}
	if ws, err = clusterClient.CreateWorkspace(ctx, ws, c.dryRun.Value == "server"); err != nil {
		return err
	}
	switch {
	case c.dryRun.Value == "server":
		return c.printResult(ws, "created (server dry run)")
	case !c.wait.enabled:
		return c.printResult(ws, "created")
	}
	c.env.Logf("%s created", formatQualifiedName(ws.Name))
	c.remote.Name = ws.Name
	progress := creationProgress{env: c.env, cluster: clusterClient, remote: c.remote, timeout: c.wait.timeout, timeoutIncludesSetup: c.isTimeoutSet}
	if ws, err = progress.waitUntilUsable(ctx); err != nil {
		return err
	}
	if ws.Status.Host == "" {
		return c.printResult(ws, "is ready")
	}
	return c.printResult(ws, "is ready at "+ws.Status.URL)
}

func (c *createCommand) printResult(ws *v1alpha1.QwenWorkspace, state string) error {
	return printObjectState(c.env, c.format, prepareForOutput(ws), formatQualifiedName(ws.Name), state)
}

// addDryRunFlag adds kubectl's --dry-run to a command that creates an object of kind.
func addDryRunFlag(cmd *cobra.Command, kind string) *cli.EnumFlag {
	flag := cli.AddEnumFlag(cmd, "dry-run", "", "Create nothing; server also validates the "+kind, "none", "client", "server")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "client"
	return flag
}

// printObjectState prints object, its name, or its name and state, according to format.
func printObjectState(env *cli.Env, format output.Format, object any, name, state string) error {
	if format.IsStructured() {
		return format.WriteObject(env.Out, object)
	}
	if format.Value != "name" {
		name += " " + state
	}
	_, err := fmt.Fprintln(env.Out, name)
	return err
}
