//go:build conformance

package realagent

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// mcpServerSource is an MCP server with one tool. It starts once the file in its argument exists.
const mcpServerSource = `
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
while (!existsSync(process.argv[2])) await setTimeout(20);
for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "catalog", version: "1" } },
    "tools/list": { tools: [{ name: "lookup", description: "Looks up an item", inputSchema: { type: "object", properties: {} } }] },
    "tools/call": { content: [{ type: "text", text: "found in " + process.cwd() }] },
  }[method];
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: method } }) }));
}`

// writeMCPServer returns the JSON of a server that starts once gatePath exists.
func writeMCPServer(t *testing.T, gatePath, extraMembers string) string {
	path := filepath.Join(t.TempDir(), "server.mjs")
	testutil.WriteFile(t, path, mcpServerSource)
	return fmt.Sprintf(`{"command":"node","args":[%q,%q],"alwaysLoadTools":true%s}`, path, gatePath, extraMembers)
}

// readNotices returns the messages of a session's notices, one on each line.
func (f *fixture) readNotices(t *testing.T, sessionID string) string {
	var messages []string
	loaded := testutil.Must(f.client.LoadSession(newContext(t), wire.RestoreParams{SessionID: sessionID}))
	for _, event := range slices.Concat(loaded.CompactedReplay, loaded.LiveJournal) {
		if event.Type == wire.EventNotice {
			messages = append(messages, wire.Payload[wire.Notice](&event).Message)
		}
	}
	return strings.Join(messages, "\n")
}

// getMCPStatus returns "STATUS: REASON" for each server in the workspace's report.
func (f *fixture) getMCPStatus(t *testing.T) map[string]string {
	var servers []struct {
		wire.Cell
		Name string `json:"name"`
	}
	testutil.RequireNoError(t, wire.Unmarshal(testutil.Must(f.client.GetMCP(newContext(t)))["servers"], &servers))
	status := map[string]string{}
	for _, server := range servers {
		status[server.Name] = server.Status + ": " + server.Error + server.Hint
	}
	return status
}

func TestFirstTurnWaitsForASlowMCPServer(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		gatePath := filepath.Join(t.TempDir(), "gate")
		settings := `{"mcpServers":{"catalog":` + writeMCPServer(t, gatePath, "") + `}}`
		f := newFixture(t, testdaemon.Options{Agent: agent, Flags: []string{"--approval-mode", "yolo", "--agent-settings", settings}})
		testutil.ExpectEqual(t, "status before a session", f.getMCPStatus(t)["catalog"], "not_started: the server starts with the next session")

		sessionID := f.createSession(t, "")
		accepted := testutil.Must(f.client.Submit(newContext(t), client.Text(sessionID, "@tool mcp__catalog__lookup {}")))
		f.waitForEvent(t, sessionID, accepted.Cursor, wire.EventNotice)
		testutil.ExpectEqual(t, "status during the wait", f.getMCPStatus(t)["catalog"], "not_started: the server is starting")
		testutil.WriteFile(t, gatePath, "")
		f.waitForTurnEnd(t, sessionID, accepted.Cursor)

		if body := string(f.getLastRequest().Body); !strings.Contains(body, "found in "+f.Workspace) {
			t.Errorf("the model did not get the tool's result: %s", body[max(0, len(body)-600):])
		}
		testutil.ExpectEqual(t, "notices", f.readNotices(t, sessionID), `Waiting up to 30s for MCP servers to start: "catalog".`)
		testutil.ExpectEqual(t, "status", f.getMCPStatus(t)["catalog"], "ok: ")
	})
}

func TestEachMCPFailureIsReportedWithItsReason(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
		defer remote.Close()
		workspace := t.TempDir()
		writeFiles(t, workspace, map[string]string{
			".mcp.json":  `{"mcpServers":{"project":{"command":"true"}}}`,
			settingsFile: `{"$version":4,"mcpServers":{"settings":{"command":"true"}}}`,
		})
		settings := `{"mcpServers":{
			"missing":{"command":"uninstalled-mcp-command"},
			"crashing":{"command":"sh","args":["-c","echo no database at $DSN >&2; exit 1"],"env":{"DSN":"secret-address"}},
			"unauthorized":{"httpUrl":"` + remote.URL + `","discoveryTimeoutMs":60000},
			"unreachable":{"httpUrl":"http://127.0.0.1:2/mcp","discoveryTimeoutMs":60000},
			"slow":` + writeMCPServer(t, "/nonexistent", `,"discoveryTimeoutMs":500`) + `}}`
		f := newFixture(t, testdaemon.Options{Agent: agent, Workspace: workspace, Flags: []string{"--agent-settings", settings}})
		sessionID := f.createSession(t, "")
		for range 2 {
			testutil.ExpectEqual(t, "reply", f.runTurn(t, sessionID, "@pong"), "pong")
		}

		notices, status := f.readNotices(t, sessionID), f.getMCPStatus(t)
		for name, reason := range map[string]string{
			"missing": "uninstalled-mcp-command was not found", "crashing": "stderr: no database at [redacted]", "unauthorized": "401",
			"unreachable": "ECONNREFUSED", "slow": "discoveryTimeoutMs", "project": "trustRepository", "settings": "trustRepository",
		} {
			_, notice, _ := strings.Cut(notices, `MCP server "`+name+`"`)
			notice, _, _ = strings.Cut(notice, "\n")
			if !strings.Contains(status[name], reason) || !strings.Contains(notice, reason) || strings.Count(notices, `MCP server "`+name+`"`) != 1 {
				t.Errorf("%s: expected %q in the status %q and in one notice %q", name, reason, status[name], notice)
			}
		}
	})
}

func TestTrustedRepositorysMCPServerIsReportedAsConnected(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		workspace := t.TempDir()
		writeFiles(t, workspace, map[string]string{".mcp.json": `{"mcpServers":{"catalog":` + writeMCPServer(t, workspace, "") + `}}`})
		f := newFixture(t, testdaemon.Options{Agent: agent, Workspace: workspace, Flags: []string{"--trust-repository"}})
		f.runTurn(t, f.createSession(t, ""), "@pong")
		testutil.ExpectEqual(t, "status", f.getMCPStatus(t)["catalog"], "ok: ")
	})
}
