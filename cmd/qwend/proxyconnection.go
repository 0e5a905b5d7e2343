package main

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/bridge/modelstatus"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/bridge/usage"
	"qwenworkspace.dev/qwen-workspaces/internal/checkout"
	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/gitconfig"
)

// proxyConnection is the daemon's side of the credential proxy.
type proxyConnection struct {
	// Model is nil if there is no model.
	Model *qwen.ModelEndpoint
	// Env configures git for the agent and its commands.
	Env []string

	// ports are those of the proxies.
	ports    []int
	observer proxyObserver
	// separateProxy is nil unless the proxy is a separate process.
	separateProxy *credentialproxy.Client
	// modelProxy is the proxy that serves Model.
	modelProxy *credentialproxy.Client
}

// proxyObserver implements credentialproxy.Observer.
type proxyObserver struct {
	*modelstatus.Monitor
	*usage.BudgetMonitor
}

// connectProxy connects to the separate proxy, if there is one, and starts a
// proxy in this process for the credentials that this process holds. Both end with ctx.
func (f *credentialFlags) connectProxy(ctx context.Context, settings qwen.Settings, stateDir string, log *slog.Logger) (c proxyConnection, err error) {
	baseURL := new(url.URL)
	if f.model.BaseURL != "" {
		if baseURL, err = modelproxy.ParseBaseURL(f.model.BaseURL); err != nil {
			return c, err
		}
	}
	c.observer = proxyObserver{modelstatus.NewMonitor(settings.Model, baseURL.Host), new(usage.BudgetMonitor)}
	local := credentialproxy.Config{Endpoint: credentialproxy.Endpoint{Port: f.port, Placeholder: credentialproxy.NewPlaceholder()}, Log: log}
	if !f.git.allowPush.Changed && len(f.git.config.Push.Branches) == 0 {
		f.git.config.Push.AllowAll = true
	}
	f.git.config.IsUserKnown = true // Only in a pod does qwend install remove the user from origin.
	if local.Git, err = f.git.newHandler(log); err != nil {
		return c, err
	}
	if f.sharedDir == "" || f.isModelFromEnv {
		local.Model = f.model
	}
	if local.Model.BaseURL != "" {
		if local.Model.Counter, err = f.budget.openCounter(ctx, filepath.Join(stateDir, "proxy"), log); err != nil {
			return c, err
		}
	} else if f.budget.tokensPerDay > 0 {
		return c, errors.New("--budget-tokens-per-day needs --model-base-url, and with --credential-proxy-dir it is a flag of qwend proxy")
	}

	var modelEndpoint credentialproxy.Endpoint
	if f.sharedDir != "" {
		if modelEndpoint, err = f.readSeparateEndpoint(); err != nil {
			return c, err
		}
		c.separateProxy, local.Endpoint.Port = credentialproxy.Connect(ctx, modelEndpoint, c.observer), 0
		c.modelProxy, c.ports = c.separateProxy, append(c.ports, modelEndpoint.Port)
	}
	var gitConfig gitconfig.Config
	if local.Model.BaseURL != "" || local.Git != nil {
		server, err := credentialproxy.Start(ctx, local)
		if err != nil {
			return c, err
		}
		gitConfig, c.ports = server.BuildGitConfig(), append(c.ports, server.Endpoint().Port)
		if local.Model.BaseURL != "" {
			modelEndpoint = server.Endpoint()
			c.modelProxy = credentialproxy.Connect(ctx, modelEndpoint, c.observer)
		}
	}
	if f.model.BaseURL != "" {
		c.Model = &qwen.ModelEndpoint{UpstreamURL: f.model.BaseURL, ProxyURL: "http://" + modelEndpoint.Address() + baseURL.EscapedPath(), Key: modelEndpoint.Placeholder}
	}
	if !settings.TrustRepository {
		// A repository can contain a bare repository, whose configuration would
		// make even a `git log` that needs no approval run a command.
		gitConfig.Add("safe.bareRepository", "explicit")
	}
	c.Env = append(gitConfig.BuildEnv(), credentialproxy.BuildNoProxyEnv()...)
	return c, nil
}

func (f *credentialFlags) readSeparateEndpoint() (credentialproxy.Endpoint, error) {
	if f.port == 0 {
		return credentialproxy.Endpoint{}, errors.New("--credential-proxy-dir needs --model-port")
	}
	placeholder, err := credentialproxy.ReadPlaceholder(f.sharedDir)
	return credentialproxy.Endpoint{Port: f.port, Placeholder: placeholder}, err
}

// configureBridge adds what the bridge reports about the model and git to options, whose Workspace must be complete.
func (c proxyConnection) configureBridge(options *bridge.Options) {
	options.ReservedPorts = c.ports
	options.BudgetMonitor = c.observer.BudgetMonitor
	if c.Model != nil {
		hooks := c.observer.Monitor.BuildHooks()
		hooks.BeforeFailure.Run = func(ctx context.Context, _ turn.Info) error { return c.modelProxy.WaitForReports(ctx) }
		// First, so that the other hooks see the provider's message in the error of a turn.
		options.Hooks = slices.Insert(options.Hooks, 0, hooks)
	}
	if c.separateProxy != nil {
		options.Setup.WaitForNetwork = c.separateProxy.WaitReady
	}
	if checkout.UsesLFS(options.Workspace.Dir) {
		// PATH is searched each time, because a setup command or the agent may install git-lfs.
		pathList := commandenv.Get(options.Workspace.Env, "PATH")
		options.IsGitLFSMissing = func() bool { return !checkout.IsLFSInstalled(pathList) }
		// A volume may have been cloned or used with git-lfs. Outside a pod the hooks belong to the user.
		if c.separateProxy != nil && options.IsGitLFSMissing() {
			if err := checkout.RemoveLFSHooks(options.Workspace.Dir); err != nil {
				options.Logger.Warn("Cannot remove the hooks of git-lfs", "error", err)
			}
		}
	}
}
