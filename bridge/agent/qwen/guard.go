package qwen

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Variables of the agent's environment that GuardToolCall reads.
const (
	workspaceVariable = "QWEND_WORKSPACE"
	// autoEditVariable names a directory with a marker file for each session that was in
	// auto-edit mode when it last started a subagent.
	autoEditVariable = "QWEND_AUTO_EDIT_SESSIONS"
)

// guardedTools matches the tools that use a definition, and the tools that auto-edit mode approves.
const guardedTools = "^(agent|skill|edit|write_file|notebook_edit|web_fetch)$"

// toolCall is the input of a PreToolUse hook.
type toolCall struct {
	Session  string `json:"session_id"`
	Subagent string `json:"agent_id"` // Empty if the session itself makes the call.
	Mode     string `json:"permission_mode"`
	Cwd      string `json:"cwd"`
	Tool     string `json:"tool_name"`
	Input    struct {
		Subagent string `json:"subagent_type"`
		Skill    string `json:"skill"`
	} `json:"tool_input"`
}

// GuardToolCall is Qwen Code's PreToolUse hook for a repository that is not trusted.
// An error rejects the tool call.
//
// GuardToolCall rejects a subagent or skill whose file, read at the time of the call,
// requests privileges. It also makes a subagent request permission for an edit,
// in case Qwen Code promotes the subagent of a default-mode session to auto-edit
// on a path that preload/trust.mjs does not intercept.
func GuardToolCall(input io.Reader, output io.Writer) error {
	var call toolCall
	text, err := io.ReadAll(input)
	if err == nil {
		err = wire.Unmarshal(text, &call)
	}
	if err != nil {
		return fmt.Errorf("reading the tool call: %w", err)
	}
	switch call.Tool {
	case "skill":
		return call.rejectIfPrivileged(findPrivilegedSkills, call.Input.Skill)
	case "agent":
		return cmp.Or(call.rejectIfPrivileged(findPrivilegedSubagents, cmp.Or(call.Input.Subagent, "general-purpose")), call.recordSessionMode())
	}
	if call.isPromoted() {
		_, err = io.WriteString(output, `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"ask",`+
			`"permissionDecisionReason":"In the default mode, a subagent needs approval for this too."}}`)
	}
	return err
}

func (c toolCall) rejectIfPrivileged(findPrivileged func(root string) []definition, name string) error {
	for _, root := range slices.Compact([]string{cmp.Or(os.Getenv(workspaceVariable), c.Cwd), c.Cwd}) {
		for _, found := range findPrivileged(root) {
			if found.name == "" || strings.EqualFold(found.name, strings.TrimSpace(name)) {
				return fmt.Errorf("%s %s, which requires a trusted repository (--trust-repository, or spec.agent.trustRepository)", found.path, found.reason)
			}
		}
	}
	return nil
}

// isInAutoEdit accepts both of Qwen Code's spellings of the mode.
func (c toolCall) isInAutoEdit() bool { return c.Mode == wire.ModeAutoEdit || c.Mode == "auto_edit" }

func (c toolCall) getMarkerPath() string {
	return filepath.Join(os.Getenv(autoEditVariable), "session-"+url.PathEscape(c.Session))
}

// recordSessionMode stores the session's mode, because a subagent's calls carry only the subagent's mode.
func (c toolCall) recordSessionMode() error {
	if c.Subagent != "" {
		return nil
	}
	if c.isInAutoEdit() {
		return os.WriteFile(c.getMarkerPath(), nil, 0o600)
	}
	if err := os.Remove(c.getMarkerPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (c toolCall) isPromoted() bool {
	_, err := os.Stat(c.getMarkerPath())
	return c.Subagent != "" && c.isInAutoEdit() && err != nil
}
