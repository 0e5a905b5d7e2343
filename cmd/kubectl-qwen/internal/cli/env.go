// Package cli holds what the plugin's commands share: the standard streams, the
// kubeconfig flags, argument validation, completion and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/login"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

// DefaultWaitTimeout is how long a command waits for a workspace to start or wake.
const DefaultWaitTimeout = 2 * time.Minute

// Env is the environment of a command.
type Env struct {
	genericiooptions.IOStreams
	KubeFlags *genericclioptions.ConfigFlags
}

// Logf writes one line to standard error, with control characters escaped.
func (e *Env) Logf(format string, args ...any) {
	fmt.Fprintln(e.ErrOut, termescape.EscapeLine(fmt.Sprintf(format, args...)))
}

// GetNamespace returns the namespace that the flags and the kubeconfig select.
func (e *Env) GetNamespace() (string, error) {
	namespace, _, err := e.KubeFlags.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// NewCluster returns a client for the namespace of GetNamespace.
func (e *Env) NewCluster() (*cluster.Client, error) {
	namespace, err := e.GetNamespace()
	if err != nil {
		return nil, err
	}
	return e.NewClusterInNamespace(namespace)
}

// NewClusterInNamespace returns a client for namespace.
func (e *Env) NewClusterInNamespace(namespace string) (*cluster.Client, error) {
	config, err := e.KubeFlags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// Without a kubeconfig, client-go defaults to an address on localhost.
	if config.Host == clientcmd.ClusterDefaults.Server && *e.KubeFlags.APIServer == "" {
		return nil, errors.New("no cluster is configured: set KUBECONFIG or --context, or use --url if the command supports it")
	}
	config.UserAgent = "kubectl-qwen/" + version.Version
	config.WarningHandler = rest.NewWarningWriter(e.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	return cluster.NewClient(config, namespace)
}

// NewAuthenticator returns an Authenticator that stores tokens under --cache-dir, and renews them until ctx ends.
func (e *Env) NewAuthenticator(ctx context.Context, clusterClient *cluster.Client) *login.Authenticator {
	return login.NewAuthenticator(ctx, clusterClient, filepath.Join(*e.KubeFlags.CacheDir, "qwen"),
		func(format string, args ...any) { e.Logf("warning: "+format, args...) })
}

// NewWaitOptions returns options that log the progress of the workspace name.
func (e *Env) NewWaitOptions(name string, timeout time.Duration) cluster.WaitOptions {
	return cluster.WaitOptions{Timeout: timeout, OnProgress: func(state string) { e.Logf("%s: %s", name, state) }}
}
