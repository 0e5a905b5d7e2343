// Package target connects a command to a daemon: that of a workspace, which is
// looked up through the kubeconfig, or the daemon at a URL.
package target

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
)

// Target holds the flags and the argument that select a daemon.
type Target struct {
	// Either Name or URL is set.
	Name, URL   string
	TokenFile   string
	OutageLimit time.Duration

	env *cli.Env
	// command has the context that ends the renewal of grants.
	command *cobra.Command
	// login is set by NewLocator, unless the user has passed a token.
	login *loginLocator

	caFile      string
	portForward bool
}

// AddRouteFlags adds the flags that select the route to a workspace. The caller sets Name.
func AddRouteFlags(cmd *cobra.Command, env *cli.Env) *Target {
	t := &Target{env: env, command: cmd, OutageLimit: cli.DefaultWaitTimeout}
	cmd.Flags().StringVar(&t.caFile, "ca-file", "", "PEM file with an additional certificate authority for the workspace's host")
	cmd.Flags().BoolVar(&t.portForward, "port-forward", false, "Connect through the API server even if the workspace has a host")
	return t
}

// AddFlags adds the route flags, and --url as an alternative to the workspace name. The caller calls ParseArgs.
func AddFlags(cmd *cobra.Command, env *cli.Env) *Target {
	t := AddRouteFlags(cmd, env)
	cmd.Flags().StringVar(&t.URL, "url", "", "The workspace's URL, instead of NAME and a kubeconfig; the token comes from "+TokenVariable+" or --token-file")
	cmd.Flags().StringVar(&t.TokenFile, "token-file", "", "File with the workspace's token, read for each connection")
	cmd.Flags().DurationVar(&t.OutageLimit, "outage-limit", cli.DefaultWaitTimeout, "How long to wait for a workspace that is starting or unreachable")
	cmd.MarkFlagsMutuallyExclusive("url", "port-forward")
	cmd.ValidArgsFunction = cli.NewWorkspaceCompletion(env)
	return t
}

// ParseArgs takes Name from args unless URL is set. It returns the remaining arguments, at most maxExtraArgs.
func (t *Target) ParseArgs(cmd *cobra.Command, args []string, maxExtraArgs int) ([]string, error) {
	switch {
	case t.OutageLimit <= 0:
		return nil, cli.NewUsageError(cmd, errors.New("--outage-limit must be greater than 0"))
	case t.URL != "":
		if err := t.normalizeURL(); err != nil {
			return nil, err
		}
	case len(args) == 0 || args[0] == "":
		return nil, cli.NewUsageError(cmd, errors.New("a workspace name or --url is required"))
	default:
		t.Name, args = args[0], args[1:]
	}
	return args, cli.CheckArgCount(cmd, args, maxExtraArgs)
}

// normalizeURL omits the URL from its errors, because it may contain a token.
func (t *Target) normalizeURL() error {
	parsed, err := url.Parse(t.URL)
	switch {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return errors.New("--url must have the form https://shop.example.com")
	case parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "":
		return errors.New("--url must have no user, query or fragment: pass the token in " + TokenVariable + " or --token-file")
	case *t.env.KubeFlags.BearerToken != "":
		return errors.New("--token is kubectl's flag for the cluster: pass the workspace's token in " + TokenVariable + " or --token-file")
	}
	parsed.Path = strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), wire.PathACP)
	t.URL = parsed.String()
	return nil
}

// FormatCommand returns the command line that runs subcommand on the same target, for use in a hint.
func (t *Target) FormatCommand(subcommand string) string {
	switch namespace := *t.env.KubeFlags.Namespace; {
	case t.URL != "":
		return "kubectl qwen " + subcommand + " --url " + t.URL
	case namespace != "":
		return "kubectl qwen " + subcommand + " -n " + namespace + " " + t.Name
	}
	return "kubectl qwen " + subcommand + " " + t.Name
}
