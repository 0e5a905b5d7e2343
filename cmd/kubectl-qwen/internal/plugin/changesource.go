package plugin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/changes"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// changeSource reads a workspace's changes through the daemon's API or, if that is not available, through pods/exec.
type changeSource struct {
	env    *cli.Env
	remote *target.Target
	base   string
	// workspace is nil with --url.
	workspace *v1alpha1.QwenWorkspace
	// hasViewerFallback is set by a command that uses another operation after wire.CodeForbiddenRole.
	hasViewerFallback bool
}

func addSourceFlags(cmd *cobra.Command, env *cli.Env) *changeSource {
	s := &changeSource{env: env, remote: target.AddFlags(cmd, env)}
	cmd.Flags().StringVar(&s.base, "base", "", "Revision in the workspace to compare with, instead of the fork point of the cloned branch")
	return s
}

func (s *changeSource) openWorkspace(ctx context.Context) (changes.Workspace, error) {
	checkout := changes.Workspace{Base: s.base, WriteSnapshot: s.copyFromDaemon, OnWarning: func(message string) { logWarnings(s.env, message) }}
	if s.remote.URL != "" {
		return checkout, nil
	}
	clusterClient, err := s.env.NewCluster()
	if err != nil {
		return checkout, err
	}
	if s.workspace, err = clusterClient.GetWorkspace(ctx, s.remote.Name); err != nil {
		return checkout, err
	}
	checkout.ClonedRef = cmp.Or(cmp.Or(s.workspace.Spec.Git, &v1alpha1.Git{}).Ref, s.workspace.Status.Template.GitRef)
	checkout.WriteSnapshot = s.copyFromWorkspace
	return checkout, nil
}

// openWithID also returns an id that distinguishes the workspace from an earlier one of the same name or URL.
func (s *changeSource) openWithID(ctx context.Context) (checkout changes.Workspace, id string, err error) {
	if checkout, err = s.openWorkspace(ctx); err != nil {
		return checkout, "", err
	}
	if s.workspace != nil {
		return checkout, fmt.Sprintf("%s-%.8s", s.workspace.Name, s.workspace.UID), nil
	}
	err = s.remote.RunWithClient(ctx, func(daemon *client.Client) error {
		source, err := daemon.GetExportSource(ctx)
		id = fmt.Sprintf("url-%.4x", sha256.Sum256([]byte(source.SourceID))) // The hash is a valid ref name, whatever the daemon sent.
		return err
	})
	return checkout, id, err
}

// copyFromDaemon retries until the daemon responds.
func (s *changeSource) copyFromDaemon(ctx context.Context, options snapshot.Options, out io.Writer) error {
	return s.remote.RunWithClient(ctx, func(daemon *client.Client) error {
		body, err := s.openExport(ctx, daemon, options)
		if err != nil {
			return err
		}
		return copyAndClose(out, body)
	})
}

// copyFromWorkspace uses whichever route works, so that it needs either a token and a ready daemon, or the right to exec.
func (s *changeSource) copyFromWorkspace(ctx context.Context, options snapshot.Options, out io.Writer) error {
	if !s.workspace.Status.Phase.IsAvailable() {
		if err := s.copyThroughExec(ctx, options, out); !apierrors.IsForbidden(err) {
			return err
		}
		return s.copyFromDaemon(ctx, options, out)
	}
	locate, err := s.remote.NewLocator()
	if err != nil {
		return err
	}
	daemon := client.New(client.NewREST(client.Config{Resolver: locate.ResolveEndpoint}))
	defer daemon.Close()
	body, apiErr := s.openExport(ctx, daemon, options)
	switch {
	case apiErr == nil:
		return copyAndClose(out, body)
	case wire.HasCode(apiErr, wire.CodeExportFailed):
		return s.newReadError(apiErr.Error())
	}
	if err := s.copyThroughExec(ctx, options, out); !apierrors.IsForbidden(err) {
		return err
	}
	return fmt.Errorf("%w; without the daemon's API, this command needs permission to get and create pods/exec", s.remote.ExplainError(apiErr))
}

// openExport requests the export. With hasViewerFallback it checks the caller's role
// first, so that a permitted command writes no denial to the audit log.
func (s *changeSource) openExport(ctx context.Context, daemon *client.Client, options snapshot.Options) (io.ReadCloser, error) {
	if s.hasViewerFallback {
		identity, err := daemon.GetIdentity(ctx)
		if err != nil {
			return nil, err
		}
		if identity.Role == wire.RoleViewer {
			return nil, wire.Errorf(wire.CodeForbiddenRole, "the role %q cannot export changes", identity.Role)
		}
	}
	return daemon.OpenChanges(ctx, wire.ExportParams{Format: string(options.Format), Base: options.Base})
}

func copyAndClose(out io.Writer, body io.ReadCloser) error {
	defer body.Close()
	_, err := io.Copy(out, body)
	return err
}

func (s *changeSource) copyThroughExec(ctx context.Context, options snapshot.Options, out io.Writer) error {
	clusterClient, ws, err := waitForContainer(ctx, s.env, s.remote.Name)
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	command := append([]string{cluster.DaemonPath}, changes.BuildSnapshotArgs(options)...)
	err = clusterClient.ExecCommand(ctx, ws, command, remotecommand.StreamOptions{Stdout: out, Stderr: &stderr})
	switch _, hasExited := errors.AsType[exec.ExitError](err); {
	case !hasExited || stderr.Len() == 0:
		return err
	case strings.Contains(stderr.String(), `unknown command "snapshot"`):
		return fmt.Errorf("the daemon of workspace %q is older than this plugin and cannot send its changes: upgrade the operator and wait until "+
			"the workspace is UpToDate (or restart it with `kubectl qwen suspend` and `resume`), or use the kubectl-qwen release that matches the operator", ws.Name)
	}
	return s.newReadError(strings.TrimPrefix(stderr.String(), "Error: "))
}

func (s *changeSource) newReadError(cause string) error {
	return fmt.Errorf("cannot read the changes of workspace %q: %s", s.remote.Name, cause)
}
