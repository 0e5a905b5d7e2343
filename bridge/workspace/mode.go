package workspace

import (
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// savedMode is stored in the state directory. In the repository's settings the
// agent would ignore the mode, and a commit would share it with every user.
type savedMode struct {
	Version int    `json:"version"`
	Mode    string `json:"mode"`
	// Replaces is the configured mode when Mode was saved. If the configuration changes, Mode is ignored.
	Replaces string `json:"replaces"`
}

const savedModeVersion = 1

func (w *Workspace) getModePath() string { return filepath.Join(w.opts.StateDir, "approval-mode.json") }

// PersistApprovalMode makes mode the default for new sessions.
func (w *Workspace) PersistApprovalMode(mode string) error {
	saved := wire.MustMarshal(savedMode{savedModeVersion, mode, w.opts.ApprovalMode})
	return renameio.WriteFile(w.getModePath(), saved, 0o600, renameio.WithTempDir(w.opts.StateDir))
}

// ReadPersistedApprovalMode returns the mode that PersistApprovalMode was given, or "".
func (w *Workspace) ReadPersistedApprovalMode() string {
	var saved savedMode
	data, err := os.ReadFile(w.getModePath())
	if err != nil || wire.Unmarshal(data, &saved) != nil || saved.Version != savedModeVersion || saved.Replaces != w.opts.ApprovalMode {
		return ""
	}
	return saved.Mode
}
