package blackbox

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// expectAgentError checks that the daemon runs, and reports an error of the agent that contains cause.
func (d *fixture) expectAgentError(cause string) {
	testutil.WaitUntil(d.T, "an agent error in /activity", func() bool { return d.readSetupActivity().AgentError != "" })
	if message := d.readSetupActivity().AgentError; !strings.Contains(message, cause) {
		d.T.Errorf("agent error = %q, expected to contain %q", message, cause)
	}
}

func TestInvalidAgentSettingsStopOnlyTheAgent(t *testing.T) {
	t.Parallel()
	const settingsFlag = `--agent-settings={"disableAllHooks":true}`
	installDir := t.TempDir()
	testutil.RequireNoError(t, exec.CommandContext(t.Context(), testdaemon.BuildDaemon(t), "install", installDir, settingsFlag).Run())
	startDaemon(t, settingsFlag, "--system-settings="+filepath.Join(installDir, "system-settings.json")).expectAgentError("disableAllHooks")
}

func TestCABundleWithoutACertificateStopsOnlyTheAgent(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ca.crt")
	testutil.WriteFile(t, path, "not a certificate")
	startDaemon(t, "--ca-bundle="+path, "--ca-bundle-output="+path+".merged").expectAgentError("spec.network.caBundleRef")
}
