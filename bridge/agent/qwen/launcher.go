// Package qwen holds everything that is specific to Qwen Code: its entry point,
// environment, settings, files and protocol extensions, and the trust model
// that keeps a cloned repository from configuring it.
//
// Launcher starts any other agent unchanged. That agent gets the same
// environment, so that a Qwen Code behind an unknown wrapper finds the
// workspace untrusted.
package qwen

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/stdio"
	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// Config describes how to run the agent.
type Config struct {
	Command   []string // Empty means `qwen --acp`.
	Workspace string   // An absolute path.
	StateDir  string   // An absolute path; the launcher writes its files into a subdirectory.
	Env       []string
	Settings  Settings
	Model     *ModelEndpoint // Nil if the daemon holds no model key.
	MCPBudget MCPBudget
	// SystemSettings is the path of a read-only file that WriteSystemSettings
	// wrote from the same Settings. If it is empty, New writes the file.
	SystemSettings string
	Log            *slog.Logger
}

// Launcher starts the agent.
type Launcher struct {
	command      []string
	env          []string
	preload      preloadOptions
	restrictions *restrictionWriter // Nil if the repository is trusted.
	log          *slog.Logger
	retryConfig  *Config // Set while the agent's files are unwritten because the volume is full.
}

// New writes the files that the agent reads. A missing agent and a full volume
// are reported by Start instead, so that the daemon keeps running and can report
// them to clients.
func New(config Config) (*Launcher, error) {
	l, err := prepareLauncher(config)
	_, isPathError := errors.AsType[*fs.PathError](err)
	_, isLinkError := errors.AsType[*os.LinkError](err)
	if isPathError || isLinkError {
		config.Log.Error("Cannot write the agent's files; each start of the agent retries", "error", err)
		l.retryConfig, err = &config, nil
	}
	return l, err
}

// prepareLauncher returns the first error of writing the files. Even then, the launcher's Env is complete.
func prepareLauncher(config Config) (*Launcher, error) {
	budgetEnv, err := config.MCPBudget.buildEnv()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(config.StateDir, "agent")
	err = os.MkdirAll(dir, 0o700)
	if config.SystemSettings == "" {
		config.SystemSettings = filepath.Join(dir, SystemSettingsFile)
		err = cmp.Or(err, config.Settings.WriteSystemSettings(config.SystemSettings))
	}
	// Without this file Qwen Code would trust the repository, so a read error is fatal.
	mode, modeErr := readApprovalMode(config.SystemSettings)
	isTrusted := config.Settings.TrustRepository
	trustVariable, trustErr := writeTrustFile(dir, config.Workspace, isTrusted)
	err = cmp.Or(err, modeErr, trustErr)

	l := &Launcher{
		command: config.Command,
		preload: preloadOptions{Workspace: config.Workspace, StateDir: dir, TrustRepository: isTrusted, ApprovalMode: mode},
		log:     config.Log,
	}
	if len(l.command) == 0 {
		l.command = []string{"qwen", "--acp"}
	}
	if model := config.Model; model != nil && config.Settings.getProtocol().authType != "gemini" {
		// Qwen Code has no host-specific behaviour for Gemini, whose SDK model.mjs does not redirect.
		l.preload.Model = new(preloadEndpoint(*model))
	}
	defaultsPath := filepath.Join(dir, "system-defaults.json")
	cacheDir, _ := os.UserCacheDir() // In the home directory, and so on the volume.
	// os/exec passes on the last value of a repeated variable.
	l.env = slices.Concat([]string{
		"NODE_COMPILE_CACHE=" + filepath.Join(cmp.Or(cacheDir, dir), "qwend", "node"),
		// The daemon rejects fs/read_text_file outside the workspace.
		"QWEN_ACP_LOCAL_READ_ROOTS=/",
	}, commandenv.Build(config.Env), buildModelEnv(config.Settings, config.Model, config.Env), budgetEnv, []string{
		workspaceVariable + "=" + config.Workspace,
		"QWEN_CODE_SYSTEM_SETTINGS_PATH=" + config.SystemSettings,
		"QWEN_CODE_SYSTEM_DEFAULTS_PATH=" + defaultsPath,
		trustVariable,
	})
	if isTrusted {
		return l, cmp.Or(err, writeTrustedDefaults(defaultsPath))
	}

	logIgnoredFiles(config.Workspace, config.Log)
	l.restrictions = &restrictionWriter{workspace: config.Workspace, defaultsPath: defaultsPath, log: config.Log}
	markerVariable, markerErr := resetAutoEditMarkers(dir)
	l.env = append(l.env, markerVariable)
	return l, cmp.Or(err, markerErr, l.restrictions.writeRestrictions())
}

// Env returns the agent's environment.
func (l *Launcher) Env() []string { return slices.Clone(l.env) }

// IsQwenCode reports whether Start runs Qwen Code with the preload modules.
func (l *Launcher) IsQwenCode() bool { return isQwenCommand(l.command) }

// BuildWorkspaceAdapter returns the adapter for the agent that Start runs.
func (l *Launcher) BuildWorkspaceAdapter() WorkspaceAdapter {
	adapter := WorkspaceAdapter{secrets: redact.InEnv(l.env)}
	if l.restrictions != nil && l.IsQwenCode() {
		adapter.untrustedSettingsPath = filepath.Join(l.preload.Workspace, projectSettingsFile)
	}
	return adapter
}

// Start is an agent.Factory.
func (l *Launcher) Start() (agent.Channel, error) {
	if l.retryConfig != nil {
		prepared, err := prepareLauncher(*l.retryConfig)
		if err != nil {
			return nil, err
		}
		l.preload, l.retryConfig = prepared.preload, nil
	}
	command := stdio.Command{Args: l.command, Dir: l.preload.Workspace, Env: l.env, Log: l.log}
	if !l.IsQwenCode() {
		return command.Start()
	}
	args, extraEnv, err := resolveEntry(l.command, l.env, l.preload)
	if err != nil {
		return nil, err
	}
	command.Args, command.Env = args, slices.Concat(l.env, extraEnv)
	if l.restrictions == nil {
		return command.Start()
	}

	// npx and version managers choose a program by files in their working
	// directory, so the process enters the workspace only in preload/main.mjs.
	command.Dir = l.preload.StateDir
	// preload/trust.mjs reverts the override, so this warning would mislead in a crash report.
	command.IgnoredStderrPrefixes = []string{"Approval mode overridden"}
	l.restrictions.refreshRestrictions()
	channel, err := command.Start()
	if err != nil {
		return nil, err
	}
	return restrictedChannel{channel, l.restrictions}, nil
}
