package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// tokenVariables are the variables that may hold the daemon's token.
var tokenVariables = []string{"QWEN_SERVER_TOKEN", "QWEN_DAEMON_TOKEN"}

// agentFlags configure the agent.
type agentFlags struct {
	settings       qwen.Settings
	credentials    credentialFlags
	caBundle       caBundleFlags
	systemSettings string
	oomKillFile    string
	mcpBudget      qwen.MCPBudget
}

// bindShared binds the flags that both serve and install accept.
func (f *agentFlags) bindShared(flags *pflag.FlagSet) {
	flags.StringVar(&f.settings.Model, "model", "", "name of the model (default $OPENAI_MODEL)")
	flags.UintVar(&f.settings.ContextWindow, "model-context-window", 0, "size of the model's context window in tokens; 0 lets the agent derive it from the model's name")
	f.credentials.bindShared(flags)
	flags.StringVar(&f.settings.ApprovalMode, "approval-mode", wire.ModeDefault, "mode of a new session: "+strings.Join(wire.ApprovalModes(), ", "))
	flags.BoolVar(&f.settings.TrustRepository, "trust-repository", false, "let the repository's settings, .env, subagents and skills take full effect")
	flags.StringVar(&f.settings.Extra, "agent-settings", "", "additional Qwen Code settings, as a JSON object")
}

func (f *agentFlags) bindFlags(flags *pflag.FlagSet) {
	f.bindShared(flags)
	flags.StringVar(&f.systemSettings, "system-settings", "", "read-only settings file that qwend install wrote from the same flags")
	flags.StringVar(&f.oomKillFile, "oom-kill-file", "", "file with the RFC 3339 time at which the container was last killed for lack of memory; read again when it changes")
	f.credentials.bindFlags(flags)
	f.caBundle.bindFlags(flags)
	flags.UintVar(&f.mcpBudget.MaxClients, "mcp-client-budget", 0, "maximum number of MCP servers that the agent connects to; 0 is no limit")
	flags.StringVar(&f.mcpBudget.Mode, "mcp-budget-mode", "", "action at the MCP budget: off, warn or enforce (default warn)")
}

// buildSettings returns the agent's settings for the qwend binary at executable.
func (f *agentFlags) buildSettings(executable string) qwen.Settings {
	settings := f.settings
	settings.Protocol = string(f.credentials.model.Protocol)
	settings.GuardCommand = process.ShellQuote(executable, hookCommand, "guard")
	return settings
}

// prepareAgent sets the fields of options that concern the agent, from its
// Workspace.Dir, StateDir and Logger. It removes the daemon's secrets from the
// environment, so the caller must have read the token. Its goroutines end with ctx.
func (f *agentFlags) prepareAgent(ctx context.Context, options *bridge.Options, command []string) (*qwen.Launcher, error) {
	workspace, log := options.Workspace.Dir, options.Logger
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	stateDir, err := filepath.Abs(options.StateDir)
	if err != nil {
		return nil, err
	}
	if err := f.credentials.readModelEnv(log); err != nil {
		return nil, err
	}
	if err := errors.Join(process.ScrubEnvironment(slices.Concat(modelKeyVariables, tokenVariables)...), process.BecomeSubreaper(ctx, stateDir)); err != nil {
		return nil, err
	}

	caBundleErr := f.caBundle.writeBundle()
	hasModel := f.credentials.model.BaseURL != ""
	if hasModel {
		f.settings.Model = cmp.Or(f.settings.Model, os.Getenv("OPENAI_MODEL"))
	}
	proxy, err := f.credentials.connectProxy(ctx, f.settings, stateDir, log)
	if err != nil {
		return nil, err
	}
	launcher, err := qwen.New(qwen.Config{
		Command:        command,
		Workspace:      workspace,
		StateDir:       stateDir,
		Env:            slices.Concat(os.Environ(), proxy.Env),
		Settings:       f.buildSettings(self),
		Model:          proxy.Model,
		MCPBudget:      f.mcpBudget,
		SystemSettings: f.systemSettings,
		Log:            log,
	})
	if err != nil {
		return nil, err
	}
	options.Agent, options.Adapter, options.ManagedModel = launcher.Start, qwen.Adapter{Workspace: workspace}, hasModel
	// The daemon keeps running with either error, because `shell`, `diff` and `pull` need its container.
	if err := errors.Join(caBundleErr, f.buildSettings(self).Validate()); err != nil {
		options.Agent = func() (agent.Channel, error) { return nil, err }
	}
	options.Workspace.Env, options.Workspace.Home = launcher.Env(), qwen.GetHomeDir()
	options.Workspace.Adapter, options.Workspace.ApprovalMode = launcher.BuildWorkspaceAdapter(), f.settings.ApprovalMode
	if tokenCount := int(f.settings.ContextWindow); tokenCount > 0 {
		options.MaxRebuildBytes = tokenCount * 3 / 2 // About half of the window, at three bytes for each token.
	}
	proxy.configureBridge(options)
	return launcher, nil
}
