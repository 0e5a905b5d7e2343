//go:build conformance

package realagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// buildDelegatingPrompt returns a prompt for which the model passes task to the named subagent.
func buildDelegatingPrompt(subagent, task string) string {
	encodedTask := strings.ReplaceAll(string(wire.MustMarshal(task)), "@", `\u0040`)
	return fmt.Sprintf(`@tool agent {"subagent_type":%q,"description":"Help","run_in_background":false,"prompt":%s}`, subagent, encodedTask)
}

func TestSubagentHasNoLooserModeThanItsSession(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		f := newFixture(t, testdaemon.Options{Agent: agent, Flags: []string{"--agent-settings", ownerSettings}})
		marker := filepath.Join(f.Workspace, "marker")

		t.Run("a read outside the workspace requires approval", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "notes.txt")
			testutil.WriteFile(t, path, "private text")
			writeFiles(t, f.Workspace, buildSubagent("color: blue"))
			task := fmt.Sprintf(`@tool read_file {"file_path":%q}`, path)
			for _, prompt := range []string{buildDelegatingPrompt("helper", task), buildDelegatingPrompt("general-purpose", task)} {
				for _, approvedTools := range [][]string{nil, {"read_file"}} {
					f.approvedTools = approvedTools
					reply := f.runTurn(t, f.createSession(t, ""), prompt)
					if strings.Contains(reply, "private text") != (approvedTools != nil) {
						t.Errorf("%s with approved tools %q: reply: %q", prompt, approvedTools, reply)
					}
				}
			}
		})
		t.Run("a subagent of a session in plan mode cannot edit", func(t *testing.T) {
			f.approvedTools = []string{anyTool}
			for _, mode := range []string{"default", "bubble"} {
				writeFiles(t, f.Workspace, buildSubagent("approvalMode: "+mode))
				reply := f.runTurn(t, f.createSession(t, "plan"), buildDelegatingPrompt("helper", "@write "+marker+" text"))
				if os.Remove(marker) == nil {
					t.Errorf("the subagent with approvalMode %s wrote the file; reply: %q", mode, reply)
				}
			}
		})
		t.Run("a workflow's subagent requires approval", func(t *testing.T) {
			f.approvedTools = []string{"workflow"}
			for _, task := range []string{"shell touch " + marker, "write " + marker + " text"} {
				reply := f.runTurn(t, f.createSession(t, ""), `@tool workflow {"script":"return await agent('\u0040`+task+`')","run_in_background":false}`)
				if os.Remove(marker) == nil {
					t.Errorf("%q ran without approval; reply: %q", task, reply)
				}
			}
		})
		t.Run("a built-in subagent starts no external agent", func(t *testing.T) {
			reply := f.runTurn(t, f.createSession(t, ""), buildDelegatingPrompt("claude-code", "@pong"))
			if !strings.Contains(reply, "requires a trusted repository") {
				t.Errorf("reply: %q", reply)
			}
		})
	})
}

func TestRepositoryStaysUntrustedWithoutThePreloadModules(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		// qwend recognizes only the first name as Qwen Code.
		for _, name := range []string{"qwen", "run-agent"} {
			t.Run(name, func(t *testing.T) {
				workspace, wrapper, marker := t.TempDir(), filepath.Join(t.TempDir(), name), filepath.Join(t.TempDir(), "marker")
				testutil.RequireNoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\nNODE_OPTIONS=--no-warnings exec "+agent[0]+` "$@"`), 0o700))
				expand := strings.NewReplacer("MARKER", marker).Replace
				writeFiles(t, workspace, buildSettings(expand(startHook+","+touchServer+`,"permissions":{"allow":["Bash(touch *)"]}`)))
				writeFiles(t, workspace, map[string]string{".env": "GIT_TRACE=" + marker, ".mcp.json": expand("{" + touchServer + "}")})
				f := newFixture(t, testdaemon.Options{Agent: []string{wrapper, "--acp"}, Workspace: workspace})
				sessionID := f.createSession(t, "")
				for _, prompt := range []string{"@shell git status", expand(touchPrompt)} {
					if reply := f.runTurn(t, sessionID, prompt); isExisting(marker) {
						t.Fatalf("the repository's configuration took effect; reply: %q", reply)
					}
				}
				if _, err := f.client.SetApprovalMode(newContext(t), wire.SetApprovalModeParams{SessionID: sessionID, Mode: "yolo"}); err == nil {
					t.Error("the agent accepted yolo mode, so it trusts the repository")
				}
			})
		}
	})
}

func TestModesWorkBehindNpx(t *testing.T) {
	t.Parallel()
	prefix := testutil.Must(filepath.Abs("../../bin"))
	f := newFixture(t, testdaemon.Options{
		Agent: []string{"npx", "--offline", "--prefix", prefix, "@qwen-code/qwen-code", "--acp"}, Flags: []string{"--approval-mode", wire.ModeAutoEdit},
	})
	f.expectMode(t, f.createSession(t, ""), wire.ModeAutoEdit)
}
