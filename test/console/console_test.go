//go:build conformance

package console

import (
	"fmt"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestModulesWithoutABrowser(t *testing.T) { runNode(t, "model.mjs") }

// startRealAgent starts a daemon with Qwen Code and the demo model.
func startRealAgent(t *testing.T, workspace string, flags ...string) *testdaemon.Daemon {
	t.Helper()
	model := httptest.NewServer(&demomodel.Model{DiscardRequests: true})
	t.Cleanup(model.Close)
	return testdaemon.Start(t, testdaemon.Options{
		Workspace: workspace,
		Agent:     []string{},
		Flags:     append(flags, "--model", "demo", "--model-base-url", model.URL+"/v1"),
		Env:       []string{"QWEND_MODEL_API_KEY=demo-key"},
	})
}

func TestWithTheRealAgent(t *testing.T) {
	t.Parallel()
	runScript(t, "agent.mjs", startRealAgent(t, ""))
}

func TestStatus(t *testing.T) {
	t.Parallel()
	settings := fmt.Sprintf(`{
		"mcpServers": {"healthy": {"command": "node", "args": [%q]}, "broken": {"command": "/nonexistent"}},
		"modelProviders": {"openai": [
			{"id": "demo", "baseUrl": "$OPENAI_BASE_URL", "envKey": "OPENAI_API_KEY"},
			{"id": "second", "baseUrl": "$OPENAI_BASE_URL", "envKey": "OPENAI_API_KEY"}]}}`,
		testutil.Must(filepath.Abs("../conformance/clients/mcp-server.mjs")))
	runScript(t, "status.mjs", startRealAgent(t, "", "--agent-settings", settings, "--permission-timeout", "200ms"))
}

// cloneScript creates origin.git, which prints a link as GitHub does, and its clone "shop".
const cloneScript = `git init -q -b main seed; printf 'apple 1\npear 2\n' >seed/prices.txt
git -C seed add -A; git -C seed -c user.name=Seed -c user.email=seed@example.com commit -qm 'List the prices'
git clone -q --bare seed origin.git; git clone -q -c user.name=Workspace -c user.email=shop@example.com origin.git shop
printf '%s\n' '#!/bin/sh' 'read old new ref' 'echo "Create a pull request: https://git.example.com/shop/pull/new/${ref#refs/heads/}"' >origin.git/hooks/post-receive
chmod +x origin.git/hooks/post-receive`

func TestChangesPeopleAndCost(t *testing.T) {
	t.Parallel()
	clone := exec.CommandContext(t.Context(), "sh", "-ec", cloneScript)
	clone.Dir, clone.Stderr = t.TempDir(), t.Output()
	testutil.RequireNoError(t, clone.Run())
	grants := testdaemon.NewGrantsFile(t)
	env := []string{
		"ORIGIN=" + filepath.Join(clone.Dir, "origin.git"),
		"DEVELOPER_TOKEN=" + grants.Add(wire.Identity{User: "alice", Role: wire.RoleDeveloper}),
		"VIEWER_TOKEN=" + grants.Add(wire.Identity{User: "alice", SharedWith: "vera", Role: wire.RoleViewer}),
	}
	daemon := startRealAgent(t, filepath.Join(clone.Dir, "shop"), "--grants-file", grants.Path, "--budget-tokens-per-day", "240")
	runScript(t, "team.mjs", daemon, env...)
}

func TestWithTheFakeAgent(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"actions", "composer", "files", "sessions", "transcript"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runScript(t, name+".mjs", testdaemon.Start(t, testdaemon.Options{}))
		})
	}
}

func TestOutages(t *testing.T) {
	t.Parallel()
	runScript(t, "outages.mjs", testdaemon.Start(t, testdaemon.Options{Flags: []string{"--heartbeat", "1s"}}))
}

func TestEveryViewIsAccessibleAtBothSizesInBothThemes(t *testing.T) {
	t.Parallel()
	workspace := filepath.Join(t.TempDir(), "shop")
	testutil.RequireNoError(t, exec.CommandContext(t.Context(), "git", "init", "-q", workspace).Run())
	runScript(t, "accessibility.mjs", testdaemon.Start(t, testdaemon.Options{Workspace: workspace}))
}
