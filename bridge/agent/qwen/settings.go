package qwen

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

const (
	// SystemSettingsFile is the default file name of the system settings.
	SystemSettingsFile = "system-settings.json"

	// settingsVersion is the value of "$version"; Qwen Code rewrites a file that has none.
	settingsVersion = 4
)

type object = map[string]any

// Settings are the owner's choices. They become Qwen Code's system settings,
// which override the user's and the repository's.
type Settings struct {
	Model string
	// Protocol is OpenAI, Anthropic or Gemini, in any case. Empty means OpenAI.
	Protocol string
	// ContextWindow is the size of the model's context window in tokens; 0 lets the agent derive it from Model.
	ContextWindow   uint
	ApprovalMode    string
	TrustRepository bool
	// Extra is a JSON object of further settings. The other fields override it.
	Extra string
	// GuardCommand is a shell command that runs GuardToolCall.
	GuardCommand string
	// IsInContainer is true if the agent cannot keep its machine from sleeping.
	IsInContainer bool
}

// Validate returns the error with which WriteSystemSettings would reject the settings.
func (s Settings) Validate() error {
	_, err := s.buildSystemSettings()
	return err
}

// WriteSystemSettings validates the settings and writes them to path.
func (s Settings) WriteSystemSettings(path string) error {
	all, err := s.buildSystemSettings()
	if err != nil {
		return err
	}
	return writeJSON(path, all)
}

func (s Settings) buildSystemSettings() (object, error) {
	if modes := wire.ApprovalModes(); !slices.Contains(modes, s.ApprovalMode) {
		return nil, fmt.Errorf("approval mode %q is not one of %s", s.ApprovalMode, strings.Join(modes, ", "))
	}
	var extra object
	if strings.TrimSpace(s.Extra) != "" {
		if err := parseSettings([]byte(s.Extra), &extra); err != nil {
			return nil, fmt.Errorf("the agent settings are not a JSON object: %w", err)
		}
	}
	if extra["disableAllHooks"] == true && !s.TrustRepository {
		return nil, errors.New("the agent setting disableAllHooks would disable the check of the repository's subagents and skills: remove it, or trust the repository")
	}

	all := buildBaseSettings()
	// On a pseudo-terminal, a short command often gets SIGHUP as it exits, and is reported as failed.
	tools := object{"shell": object{"enableInteractiveShell": false}}
	if !s.TrustRepository {
		tools["approvalMode"] = wire.ModeDefault
	}
	all["tools"] = tools
	if s.IsInContainer { // Qwen Code would fork for systemd-inhibit before each model request and tool call.
		mergeSettings(all, object{"general": object{"preventSystemSleep": false}})
	}
	mergeSettings(all, extra)
	mergeSettings(all, s.buildPinnedSettings())
	return all, nil
}

// buildBaseSettings disables telemetry, self-update, and the features that
// call the model or open sockets without a prompt. A background subagent is
// one: it outlives its turn, cannot request permission, and reports no usage.
func buildBaseSettings() object {
	return object{
		"general":      object{"enableAutoUpdate": false},
		"privacy":      object{"usageStatisticsEnabled": false},
		"telemetry":    object{"enabled": false},
		"memory":       object{"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false},
		"ui":           object{"enableFollowupSuggestions": false},
		"agents":       object{"crossSessionMessaging": false, "defaultBackground": false},
		"experimental": object{"cron": false},
	}
}

// buildPinnedSettings returns the settings that Extra cannot override.
func (s Settings) buildPinnedSettings() object {
	// With folder trust disabled, Qwen Code would withhold even a trusted repository's hooks and tool grants.
	security := object{"folderTrust": object{"enabled": true}}
	pins := object{"$version": settingsVersion, "security": security}
	if s.ApprovalMode != wire.ModeDefault {
		pins["tools"] = object{"approvalMode": s.ApprovalMode}
	}
	if s.Model != "" {
		// This also overrides the default that a session's model switch saves.
		pins["model"] = object{"name": s.Model}
		security["auth"] = object{"selectedType": s.getProtocol().authType}
	}
	if s.ContextWindow > 0 {
		mergeSettings(pins, object{"model": object{"generationConfig": object{"contextWindowSize": s.ContextWindow}}})
	}
	if !s.TrustRepository {
		// Qwen Code runs the tool if a hook exits with any status other than 2.
		guard := object{"type": "command", "command": s.GuardCommand + " || exit 2"}
		pins["disableAllHooks"] = false
		pins["hooks"] = object{"PreToolUse": []any{object{"matcher": guardedTools, "hooks": []any{guard}}}}
	}
	return pins
}

// readApprovalMode returns tools.approvalMode of the settings file at path, or "" if it is not set.
func readApprovalMode(path string) (string, error) {
	var settings struct {
		Tools struct {
			ApprovalMode string `json:"approvalMode"`
		} `json:"tools"`
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = wire.Unmarshal(text, &settings)
	}
	if err != nil {
		return "", fmt.Errorf("reading the agent's system settings: %w", err)
	}
	// Qwen Code also accepts auto_edit and upper case.
	return strings.ReplaceAll(strings.ToLower(settings.Tools.ApprovalMode), "_", "-"), nil
}

// mergeSettings merges overrides into base: objects are merged, lists are
// concatenated, and other values are replaced.
func mergeSettings(base, overrides object) {
	for name, value := range overrides {
		switch value := value.(type) {
		case object:
			if inner, ok := base[name].(object); ok {
				mergeSettings(inner, value)
				continue
			}
		case []any:
			if list, ok := base[name].([]any); ok {
				base[name] = append(list, value...)
				continue
			}
		}
		base[name] = value
	}
}

// parseSettings reads JSON as Qwen Code does: a BOM and comments are allowed.
func parseSettings(text []byte, into any) error {
	// The appended newline terminates a comment on the last line.
	plain, err := hujson.Standardize(slices.Concat(textdecode.Decode(text), []byte("\n")))
	if err != nil {
		return err
	}
	return wire.Unmarshal(plain, into)
}

// writeJSON replaces the file at path atomically. An identical file is not
// rewritten, since Qwen Code reloads settings whose modification time changes.
func writeJSON(path string, value object) error {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if old, err := readSmallFile(path); err == nil && bytes.Equal(old, text) {
		return nil
	}
	// The file is regenerated at each start, so it needs no fsync.
	if err := os.WriteFile(path+".new", text, 0o640); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
