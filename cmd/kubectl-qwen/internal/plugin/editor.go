package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/editors"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

func newEditorCommand(env *cli.Env) *cobra.Command {
	var editorNames []string
	for _, editor := range editors.All {
		editorNames = append(editorNames, editor.Name)
	}
	cmd := &cobra.Command{
		Use:   "editor " + strings.Join(editorNames, "|") + " (NAME | --url URL)",
		Short: "Print the settings that connect an editor",
		Long: `Print the settings that make an editor use a workspace as its agent. They include
the context and the namespace, so they keep working when you switch either.`,
		Example: `  kubectl qwen editor zed shop --sync
  kubectl qwen editor jetbrains --url https://shop.example.com --token-file ~/.config/shop.token`,
	}
	remote, flags := addConnectFlags(cmd, env)
	cmd.ValidArgsFunction = cli.NewCompletion(func(ctx context.Context, args []string) ([]string, error) {
		if len(args) == 0 {
			return slices.Clone(editorNames), nil
		}
		return cli.ListWorkspaceCandidates(ctx, env, args[1:])
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || !slices.Contains(editorNames, args[0]) {
			return cli.NewUsageError(cmd, fmt.Errorf("the first argument must be an editor (%s)", strings.Join(editorNames, ", ")))
		}
		if _, err := remote.ParseArgs(cmd, args[1:], 0); err != nil {
			return err
		}
		agent, err := buildEditorAgent(cmd, env, remote)
		if err != nil {
			return err
		}
		editor := editors.All[slices.Index(editorNames, args[0])]
		if !flags.sync && !flags.localFiles {
			env.Logf("The agent edits the workspace's files, not yours. To keep your checkout in sync with them, add --sync.")
		}
		env.Logf("Merge this into %s:", editor.SettingsLocation)
		return editor.WriteSettings(env.Out, agent)
	}
	return cmd
}

// pathFlags are made absolute, because an editor starts the connector in another directory.
var pathFlags = []string{"kubeconfig", "token-file", "ca-file", "certificate-authority", "client-certificate", "client-key", "cache-dir"}

// buildEditorAgent returns a connect command for remote that depends on neither the working directory nor the environment.
func buildEditorAgent(cmd *cobra.Command, env *cli.Env, remote *target.Target) (editors.Agent, error) {
	agent := editors.Agent{Name: "qwen-" + remote.Name, Args: []string{"connect"}, Env: map[string]string{}}
	var err error
	if agent.Command, err = findExecutablePath(); err != nil {
		return agent, err
	}
	if remote.URL == "" {
		err = addClusterArgs(cmd, env, remote.Name, &agent)
	} else if parsedURL, _ := url.Parse(remote.URL); remote.TokenFile != "" {
		agent.Name += parsedURL.Hostname()
		_, err = remote.ReadToken()
	} else {
		err = errors.New("an editor does not inherit your shell's " + target.TokenVariable + ": save the token in a file, and pass --token-file")
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if slices.Contains(pathFlags, flag.Name) {
				var absErr error
				value, absErr = filepath.Abs(value)
				err = cmp.Or(err, absErr)
			}
			agent.Args = append(agent.Args, "--"+flag.Name+"="+value)
		}
	})
	return agent, err
}

// addClusterArgs checks that the workspace name exists, and adds it to agent with the current namespace, context and kubeconfig.
func addClusterArgs(cmd *cobra.Command, env *cli.Env, name string, agent *editors.Agent) error {
	if *env.KubeFlags.BearerToken != "" {
		return errors.New("--token would be written to the editor's settings: store it in a kubeconfig")
	}
	clusterClient, err := env.NewCluster()
	if err != nil {
		return err
	}
	if _, err := clusterClient.GetWorkspace(cmd.Context(), name); err != nil {
		return err
	}
	config, err := env.KubeFlags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return err
	}
	agent.Args = append(agent.Args, name)
	if !cmd.Flags().Changed("namespace") {
		agent.Args = append(agent.Args, "--namespace="+clusterClient.Namespace())
	}
	if !cmd.Flags().Changed("context") && config.CurrentContext != "" {
		agent.Args = append(agent.Args, "--context="+config.CurrentContext)
	}
	if paths := filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)); len(paths) > 0 && *env.KubeFlags.KubeConfig == "" {
		paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
		for i := range paths {
			if paths[i], err = filepath.Abs(paths[i]); err != nil {
				return err
			}
		}
		agent.Env[clientcmd.RecommendedConfigPathEnvVar] = strings.Join(paths, string(filepath.ListSeparator))
	}
	return nil
}

// findExecutablePath returns the absolute path of this program, because an editor may
// lack the shell's PATH. It prefers a symbolic link on PATH, which survives an upgrade.
func findExecutablePath() (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	if link, err := exec.LookPath("kubectl-qwen"); err == nil && isSameFile(link, executable) {
		return filepath.Abs(link)
	}
	return executable, nil
}

func isSameFile(pathA, pathB string) bool {
	infoA, errA := os.Stat(pathA)
	infoB, errB := os.Stat(pathB)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
