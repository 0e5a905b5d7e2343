package qwen

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// The trust model.
//
// Overriding a repository's settings key by key cannot be made safe: lists such
// as permissions.allow only merge, and dozens of keys name a command or a URL.
// The trust file therefore marks the workspace as untrusted, and Qwen Code
// ignores its settings and .env files entirely.
//
// In an untrusted directory Qwen Code also disables QWEN.md, MCP and every
// approval mode except default and plan, and no setting separates the two
// effects. preload/trust.mjs enables those features again. If it does not recognize
// a future version, the workspace stays fully untrusted. The features include
// the repository's subagents and skills, which GuardToolCall checks.

// projectSettingsFile is the path of a repository's settings, relative to the workspace.
const projectSettingsFile = ".qwen/settings.json"

// writeTrustFile writes Qwen Code's list of trusted directories into dir, and
// returns the variable that points to it.
func writeTrustFile(dir, workspace string, isTrusted bool) (variable string, err error) {
	level := "DO_NOT_TRUST"
	if isTrusted {
		level = "TRUST_FOLDER"
	}
	path := filepath.Join(dir, "trusted-folders.json")
	return "QWEN_CODE_TRUSTED_FOLDERS_PATH=" + path, writeJSON(path, object{workspace: level})
}

// writeTrustedDefaults replaces Qwen Code's own default mode, auto, at a
// precedence that a trusted repository's settings can override.
func writeTrustedDefaults(path string) error {
	return writeJSON(path, object{"$version": settingsVersion, "tools": object{"approvalMode": wire.ModeDefault}})
}

// logIgnoredFiles names the files of an untrusted workspace that have no
// effect, because Qwen Code ignores them without a message.
func logIgnoredFiles(workspace string, log *slog.Logger) {
	var ignored []string
	for _, name := range []string{projectSettingsFile, ".qwen/.env", ".env", ".qwen/extensions.json", ".lsp.json", ".mcp.json"} {
		if _, err := os.Stat(filepath.Join(workspace, name)); err == nil {
			ignored = append(ignored, filepath.Join(workspace, name))
		}
	}
	for _, found := range slices.Concat(findPrivilegedSubagents(workspace), findPrivilegedSkills(workspace)) {
		ignored = append(ignored, found.path)
	}
	if ignored != nil {
		log.Info("These files configure the agent only with --trust-repository", "files", ignored)
	}
}

// restrictionWriter copies the restrictions of an untrusted repository into
// the settings file with the lowest precedence.
type restrictionWriter struct {
	workspace    string
	defaultsPath string
	log          *slog.Logger
	mu           sync.Mutex // Serializes writes of defaultsPath.
}

// writeRestrictions copies tools.disabled, which can only restrict the agent, and disables
// the repository's privileged skills. GuardToolCall alone cannot stop those skills: a
// slash command applies a skill before any hook runs.
func (w *restrictionWriter) writeRestrictions() error {
	w.mu.Lock()
	defer w.mu.Unlock()

	var repository struct {
		Tools struct {
			Disabled []string `json:"disabled"`
		} `json:"tools"`
	}
	if text, err := readSmallFile(filepath.Join(w.workspace, projectSettingsFile)); err == nil {
		if err := parseSettings(text, &repository); err != nil {
			w.log.Warn("Cannot read tools.disabled from .qwen/settings.json", "error", err)
		}
	}
	var names, levels []string
	for _, skill := range findPrivilegedSkills(w.workspace) {
		if skill.name == "" {
			levels = []string{"project"}
		} else {
			names = append(names, skill.name)
		}
	}
	return writeJSON(w.defaultsPath, object{
		"$version": settingsVersion,
		"tools":    object{"disabled": repository.Tools.Disabled},
		"skills":   object{"disabled": names, "disabledLevels": levels},
	})
}

// refreshRestrictions calls write and only logs an error, so that a full disk does not stop sessions.
func (w *restrictionWriter) refreshRestrictions() {
	if err := w.writeRestrictions(); err != nil {
		w.log.Error("Cannot pass the repository's disabled tools and skills to the agent", "error", err)
	}
}

// resetAutoEditMarkers empties the directory of autoEditVariable, and returns that variable.
func resetAutoEditMarkers(dir string) (variable string, err error) {
	path := filepath.Join(dir, "auto-edit")
	return autoEditVariable + "=" + path, errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700))
}

// settingsMethodPrefixes match the methods for which the agent reads its settings.
var settingsMethodPrefixes = []string{`"session/new"`, `"session/load"`, `"session/resume"`, `"qwen/control/workspace/`, `"qwen/status/workspace/`}

// restrictedChannel refreshes the restrictions before each request that makes
// the agent read them. A file watcher could not guarantee that order.
type restrictedChannel struct {
	agent.Channel
	restrictions *restrictionWriter
}

func (c restrictedChannel) Write(frames []byte) (int, error) {
	if slices.ContainsFunc(settingsMethodPrefixes, func(prefix string) bool { return bytes.Contains(frames, []byte(prefix)) }) {
		c.restrictions.refreshRestrictions()
	}
	return c.Channel.Write(frames)
}
