package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/internal/checkout"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/gitproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// proxyGCPercent lowers the heap size at which collection starts from 4 MiB to
// 1 MiB. The proxy streams, so its live heap is small and a collection is cheap.
const proxyGCPercent = 25

// proxyFlags is the command line of qwend proxy.
type proxyFlags struct {
	config    credentialproxy.Config
	budget    budgetFlags
	git       gitFlags
	sharedDir string
	stateDir  string
	logFormat string
}

func newProxyCommand() *cobra.Command {
	var f proxyFlags
	command := &cobra.Command{
		Use:   "proxy --shared-dir DIR",
		Short: "Hold the model key and the git credentials, and serve the agent on loopback",
		Long: `Hold the model key and the git credentials, and serve the agent on loopback.

This is the credential-proxy container of a workspace's pod. On SIGTERM it
serves until the daemon has exited; a second signal stops it at once.`,
		Example: `  qwend install /opt/qwend
  QWEND_MODEL_API_KEY=... qwend proxy --shared-dir /opt/qwend --model-base-url https://models.example.com/v1`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return runProxy(&f) },
	}
	flags := command.Flags()
	flags.IntVar(&f.config.Endpoint.Port, "port", 4172, "loopback port to listen on")
	flags.StringVar(&f.sharedDir, "shared-dir", "", "directory that qwend install wrote, which the agent's container mounts read-only")
	flags.StringVar(&f.stateDir, "state-dir", "", "directory that the agent cannot write, for the token counts; see also qwend clone --proxy-state-dir")
	flags.StringVar(&f.logFormat, "log-format", "text", "text or json")
	bindModelFlags(flags, &f.config.Model)
	f.budget.bindFlags(flags)
	f.git.bindFlags(flags)
	_ = command.MarkFlagRequired("shared-dir")
	return command
}

func runProxy(f *proxyFlags) (err error) {
	ctx, firstSignal, release := watchSignals()
	defer release()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(proxyGCPercent)
	}
	f.config.Log = newLogger(f.logFormat)
	f.config.Model.Key = os.Getenv(modelKeyVariable)
	// With shareProcessNamespace the agent sees this process, which has the same uid.
	if err := process.ScrubEnvironment(modelKeyVariable); err != nil {
		return err
	}
	if f.config.Endpoint.Placeholder, err = credentialproxy.EnsurePlaceholder(f.sharedDir); err != nil {
		return err
	}
	if f.config.Git, err = f.git.newHandler(f.config.Log); err != nil {
		return err
	}
	f.admitSubmodules()
	if f.config.Model.BaseURL != "" {
		if f.config.Model.Counter, err = f.budget.openCounter(ctx, f.stateDir, f.config.Log); err != nil {
			return err
		}
	}
	f.config.GitConfigPath = filepath.Join(f.sharedDir, checkout.ProxyConfigFile)
	server, err := credentialproxy.Start(ctx, f.config)
	if err != nil {
		return err
	}
	f.config.Log.Info("The credential proxy is listening", "address", server.Endpoint().Address())
	<-firstSignal
	server.WaitForDaemonExit(ctx)
	f.budget.flushCounter(ctx)
	return nil
}

// admitSubmodules admits the submodules that the clone recorded. A damaged
// list is only logged, so that the model and the repository stay reachable.
func (f *proxyFlags) admitSubmodules() {
	if f.config.Git == nil || f.stateDir == "" {
		return
	}
	urls, err := gitproxy.ReadSubmoduleList(f.stateDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.config.Log.Error("No submodule is admitted", "error", err)
	}
	for _, url := range urls {
		f.config.Git.AdmitSubmodule(url)
	}
}
