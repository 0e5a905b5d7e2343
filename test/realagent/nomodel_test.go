//go:build conformance

package realagent

import (
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestAgentWithNoModelAndNoLoginNamesTheModelSetting(t *testing.T) {
	t.Parallel()
	daemon := testdaemon.Start(t, testdaemon.Options{
		Agent: []string{},
		Flags: []string{"--initialize-timeout-ms", "120000"},
		Env:   []string{"OPENAI_API_KEY=", "OPENAI_BASE_URL=", "OPENAI_MODEL="},
	})
	c := client.New(client.NewREST(client.Config{Resolver: client.Static(daemon.URL, testdaemon.Token)}))
	defer c.Close()
	_, err := c.CreateSession(newContext(t), wire.CreateSessionParams{})
	if err == nil || !strings.Contains(err.Error(), "spec.model") {
		t.Errorf("error = %v", err)
	}
	if capabilities := testutil.Must(c.GetCapabilities(newContext(t))); capabilities.QwenCodeVersion == "" || slices.Contains(capabilities.Features, "auth_device_flow") {
		t.Errorf("the capabilities are %+v", capabilities)
	}
}
