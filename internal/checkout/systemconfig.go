package checkout

import (
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitconfig"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// Files in the directory that the containers of a pod share.
const (
	// SystemConfigFile is the GIT_CONFIG_SYSTEM of the agent's container.
	SystemConfigFile = "gitconfig"
	// ProxyConfigFile sends the admitted URLs to the credential proxy, which writes it.
	ProxyConfigFile = "gitconfig-proxy"
)

// WriteSystemConfig writes SystemConfigFile to sharedDir. It has git's lowest
// precedence, so the image's and the user's own settings override it.
// lfsFilterCommand must pass its further arguments to RunLFSFilter.
func WriteSystemConfig(sharedDir string, lfsFilterCommand []string) error {
	var config gitconfig.Config
	config.Add("user.name", "Qwen Workspace")
	config.Add("user.email", "qwen-workspace@localhost.invalid")
	// The pod's uid may differ from the uid that wrote the volume.
	config.Add("safe.directory", "*")
	// Git expands % in a filter, and %f to the quoted path.
	lfsFilter := strings.ReplaceAll(process.ShellQuote(lfsFilterCommand...), "%", "%%")
	config.Add("filter.lfs.clean", lfsFilter+" clean %f")
	config.Add("filter.lfs.smudge", lfsFilter+" smudge %f")
	config.Add("filter.lfs.required", "true")
	// GIT_CONFIG_SYSTEM hides the image's own file. Git ignores an included file that does not exist.
	config.Add("include.path", "/etc/gitconfig")
	config.Add("include.path", "/usr/local/etc/gitconfig")
	config.Add("include.path", filepath.Join(sharedDir, ProxyConfigFile))
	return config.WriteFile(filepath.Join(sharedDir, SystemConfigFile))
}
