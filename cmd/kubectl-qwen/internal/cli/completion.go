package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionTimeout keeps an unreachable cluster from blocking the shell.
const completionTimeout = 3 * time.Second

// RegisterFlagCompletion sets the completion of the flag name, and panics if cmd has no such flag.
func RegisterFlagCompletion(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err)
	}
}

// NewCompletion suggests the results of listCandidates that match the typed prefix. It ignores errors.
func NewCompletion(listCandidates func(ctx context.Context, args []string) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		candidates, _ := listCandidates(ctx, args)
		return slices.DeleteFunc(candidates, func(candidate string) bool { return !strings.HasPrefix(candidate, prefix) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// NewWorkspaceCompletion completes a workspace name as the first argument.
func NewWorkspaceCompletion(env *Env) cobra.CompletionFunc {
	return NewCompletion(func(ctx context.Context, args []string) ([]string, error) {
		return ListWorkspaceCandidates(ctx, env, args)
	})
}

// ListWorkspaceCandidates returns the workspace names, or none if args already has an element.
func ListWorkspaceCandidates(ctx context.Context, env *Env, args []string) ([]string, error) {
	if len(args) > 0 {
		return nil, nil
	}
	cluster, err := env.NewCluster()
	if err != nil {
		return nil, err
	}
	list, err := cluster.ListWorkspaces(ctx, "")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, ws := range list.Items {
		names = append(names, ws.Name)
	}
	return names, nil
}

// RegisterKubeFlagCompletions adds completion to --context and --namespace.
func RegisterKubeFlagCompletions(root *cobra.Command, env *Env) {
	RegisterFlagCompletion(root, "context", NewCompletion(func(context.Context, []string) ([]string, error) {
		config, err := env.KubeFlags.ToRawKubeConfigLoader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), err
	}))
	RegisterFlagCompletion(root, "namespace", NewCompletion(func(ctx context.Context, _ []string) ([]string, error) {
		cluster, err := env.NewCluster()
		if err != nil {
			return nil, err
		}
		return cluster.ListNamespaces(ctx)
	}))
}
