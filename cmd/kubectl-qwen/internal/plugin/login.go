package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/login"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

// minGrantTTL leaves time to deliver a grant to the daemon.
const minGrantTTL = 5 * time.Second

// grantFlags are --role and --ttl.
type grantFlags struct {
	role *cli.EnumFlag
	ttl  time.Duration
}

func addGrantFlags(cmd *cobra.Command, roleUsage string, defaultTTL time.Duration) *grantFlags {
	flags := &grantFlags{role: cli.AddEnumFlag(cmd, "role", "", roleUsage, string(v1alpha1.GrantRoleViewer), string(v1alpha1.GrantRoleDeveloper))}
	cmd.Flags().DurationVar(&flags.ttl, "ttl", defaultTTL, "How long the grant lasts, at most 720h")
	return flags
}

func (f *grantFlags) buildRequest(cmd *cobra.Command) (login.Request, error) {
	if f.ttl < minGrantTTL || f.ttl > v1alpha1.MaxGrantLifetime {
		return login.Request{}, cli.NewUsageError(cmd, errors.New("--ttl must be between 5s and 720h (30 days)"))
	}
	request := login.Request{Role: v1alpha1.GrantRole(f.role.Value)}
	if f.ttl != v1alpha1.DefaultGrantLifetime { // The default does not depend on the local clock.
		request.TTL = f.ttl
	}
	return request, nil
}

func newLoginCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login NAME",
		Short: "Log in to a workspace as your Kubernetes user",
		Long: `Log in to a workspace as your Kubernetes user. Other commands log in by themselves,
with your highest role. After this command they use its --role and --ttl instead.`,
		Example: `  # Only watch, until the next login
  kubectl qwen login shop --role viewer

  # A token in your name, for another program
  export QWEN_SERVER_TOKEN=$(kubectl qwen login shop --print --ttl 24h)`,
		Args:              cli.RequireWorkspaceName(0),
		ValidArgsFunction: cli.NewWorkspaceCompletion(env),
	}
	remote, flags := target.AddRouteFlags(cmd, env), addGrantFlags(cmd, "Role, by default your highest", v1alpha1.DefaultGrantLifetime)
	printOnly := cmd.Flags().Bool("print", false, "Print a separate token, which is neither stored nor renewed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		remote.Name = args[0]
		request, err := flags.buildRequest(cmd)
		if err != nil {
			return err
		}
		clusterClient, ws, err := getWorkspace(ctx, env, remote.Name)
		if err != nil {
			return err
		}
		authenticator := env.NewAuthenticator(ctx, clusterClient)
		logIn := authenticator.LogIn
		if *printOnly {
			logIn = authenticator.IssueCredential
		}
		credential, err := logIn(ctx, ws, request)
		if err != nil {
			return err
		}
		verifyCredential(ctx, env, remote, ws, credential)
		env.Logf("Logged in to %s as %s (%s) until %s.", ws.Name, credential.User, credential.Role, formatExpiry(credential))
		if *printOnly {
			_, err = fmt.Fprintln(env.Out, credential.Token)
		}
		return err
	}
	return cmd
}

// verifyCredential waits until the daemon has loaded a new grant. A failure is
// only a warning, because the grant exists and may be for use on another machine.
func verifyCredential(ctx context.Context, env *cli.Env, remote *target.Target, ws *v1alpha1.QwenWorkspace, credential login.Credential) {
	if !ws.Status.Phase.IsAvailable() {
		return
	}
	if err := remote.WaitUntilTokenAccepted(ctx, credential.Token); err != nil && ctx.Err() == nil {
		env.Logf("warning: %v", err)
	}
}

func formatExpiry(credential login.Credential) string {
	return credential.ExpiresAt.Format("2006-01-02 15:04 MST")
}
