package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/browser"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/login"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

const (
	defaultShareTTL = 8 * time.Hour
	// maxLabelLength is the schema's limit on spec.sharedWith.
	maxLabelLength = 64
)

// shareCommand holds the state of one run of share.
type shareCommand struct {
	env       *cli.Env
	cluster   *cluster.Client
	workspace *v1alpha1.QwenWorkspace
}

func newShareCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "share NAME (--with LABEL | --list | --revoke LABEL)",
		Short: "Print a console link for someone with no cluster access",
		Long: `Print a link to a workspace's console for someone with no cluster access. The link
acts under your name and LABEL, with at most your role, and only while you have that role.`,
		Example: `  kubectl qwen share shop --with dana
  kubectl qwen share shop --list
  kubectl qwen share shop --revoke dana`,
		Args:              cli.RequireWorkspaceName(0),
		ValidArgsFunction: cli.NewWorkspaceCompletion(env),
	}
	remote, flags := target.AddRouteFlags(cmd, env), addGrantFlags(cmd, "Role of the link, by default viewer", defaultShareTTL)
	label := cmd.Flags().String("with", "", "Label of the person who gets the link, shown in events and audit lines")
	list := cmd.Flags().Bool("list", false, "List the workspace's links")
	revoked := cmd.Flags().String("revoke", "", "Revoke your links with this label, or the link with this grant name")
	format := output.AddFormatFlag(cmd)
	cmd.MarkFlagsOneRequired("with", "list", "revoke")
	for _, name := range []string{"with", "role", "ttl"} {
		cmd.MarkFlagsMutuallyExclusive(name, "list", "revoke")
	}
	cmd.MarkFlagsMutuallyExclusive("output", "with", "revoke")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		remote.Name = args[0]
		request, err := flags.buildRequest(cmd)
		if err != nil {
			return err
		}
		request.Role, request.SharedWith = cmp.Or(request.Role, v1alpha1.GrantRoleViewer), *label
		isCreation := cmd.Flags().Changed("with")
		if isCreation && !isValidLabel(*label) {
			return cli.NewUsageError(cmd, fmt.Errorf("--with must be 1 to %d printable characters", maxLabelLength))
		}
		s := &shareCommand{env: env}
		if s.cluster, s.workspace, err = getWorkspace(ctx, env, remote.Name); err != nil {
			return err
		}
		switch {
		case isCreation:
			return s.createShare(ctx, remote, request)
		case *list || !cmd.Flags().Changed("revoke"):
			return s.printShares(ctx, format)
		}
		return s.revokeShares(ctx, *revoked)
	}
	return cmd
}

func isValidLabel(label string) bool {
	return strings.TrimSpace(label) != "" && utf8.ValidString(label) && utf8.RuneCountInString(label) <= maxLabelLength &&
		!strings.ContainsFunc(label, func(r rune) bool { return !unicode.IsGraphic(r) })
}

func (s *shareCommand) createShare(ctx context.Context, remote *target.Target, request login.Request) error {
	ws := s.workspace
	if ws.Status.Host == "" {
		return fmt.Errorf("workspace %q has no external URL for a link: set its spec.expose", ws.Name)
	}
	credential, err := s.env.NewAuthenticator(ctx, s.cluster).IssueCredential(ctx, ws, request)
	if err != nil {
		return err
	}
	verifyCredential(ctx, s.env, remote, ws, credential)
	s.env.Logf("Whoever has this link is a %s in %s until %s:", credential.Role, ws.Name, formatExpiry(credential))
	_, err = fmt.Fprintln(s.env.Out, termescape.EscapeLine(browser.BuildSignInURL(ws.Status.URL, credential.Token)))
	return err
}

// listShares returns the active grants of all users that have a label.
func (s *shareCommand) listShares(ctx context.Context) ([]v1alpha1.QwenAccessGrant, error) {
	grants, err := s.cluster.ListGrants(ctx, s.workspace, "")
	return slices.DeleteFunc(grants, func(grant v1alpha1.QwenAccessGrant) bool { return grant.Spec.SharedWith == "" || !grant.IsActive() }), err
}

func (s *shareCommand) printShares(ctx context.Context, format output.Format) error {
	shares, err := s.listShares(ctx)
	if err != nil {
		return err
	}
	list := &v1alpha1.QwenAccessGrantList{Items: []v1alpha1.QwenAccessGrant{}}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.GrantKind + "List"))
	rows := [][]string{{"GRANT", "SHARED-WITH", "USER", "ROLE", "EXPIRES-IN"}}
	for _, share := range shares {
		share.ManagedFields = nil
		list.Items = append(list.Items, share)
		remaining := duration.HumanDuration(max(0, time.Until(share.Status.ExpiresAt.Time)))
		rows = append(rows, []string{share.Name, share.Spec.SharedWith, share.Spec.User, string(share.Spec.Role), remaining})
	}
	switch {
	case format.IsStructured():
		return format.WriteObject(s.env.Out, list)
	case len(shares) == 0:
		s.env.Logf("Workspace %q has no links.", s.workspace.Name)
		return nil
	}
	return output.WriteTable(s.env.Out, rows)
}

// revokeShares matches a label only among the user's own links, because another user may use it for someone else.
func (s *shareCommand) revokeShares(ctx context.Context, labelOrName string) error {
	user, userErr := s.cluster.GetUser(ctx)
	shares, listErr := s.listShares(ctx)
	if err := cmp.Or(userErr, listErr); err != nil {
		return err
	}
	shares = slices.DeleteFunc(shares, func(share v1alpha1.QwenAccessGrant) bool {
		return share.Name != labelOrName && (share.Spec.SharedWith != labelOrName || share.Spec.User != user.Username)
	})
	if len(shares) == 0 {
		return fmt.Errorf("you have no link with the label %q, and no link has that grant name: see `kubectl qwen share %s -n %s --list`",
			labelOrName, s.workspace.Name, s.workspace.Namespace)
	}
	var errs []error
	for _, share := range shares {
		if err := s.cluster.DeleteGrant(ctx, &share); err != nil {
			errs = append(errs, err)
			continue
		}
		s.env.Logf("Revoked %s, the link for %s.", share.Name, share.Spec.SharedWith)
	}
	return errors.Join(errs...)
}
