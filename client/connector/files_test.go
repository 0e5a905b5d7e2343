package connector_test

import (
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func createFile(dir, name, content string) string {
	file := filepath.Join(dir, name)
	return testutil.Must(file, os.WriteFile(file, []byte(content), 0o600))
}

func (e *fakeEditor) runTurnWithLinks(uris ...string) jsontext.Value {
	blocks := []string{string(wire.TextBlock("@nop"))}
	for _, uri := range uris {
		blocks = append(blocks, fmt.Sprintf(`{"type":"resource_link","name":"n","uri":%q}`, uri))
	}
	return e.readResponse(e.sendRequest("session/prompt", `{"sessionId":%q,"prompt":[%s]}`, e.session, strings.Join(blocks, ",")))
}

// readSessionLog returns the payloads of the session's events, as the daemon stored them.
func (e *fakeEditor) readSessionLog() (log string) {
	for event, err := range e.newDirectClient().Events(e.Context(), e.session, client.SubscribeOptions{Cursor: &wire.Cursor{}}) {
		if log += string(testutil.Must(event, err).Data); event.Type == wire.EventReplayComplete {
			break
		}
	}
	return log
}

func TestPathsAreTranslatedForWindowsEditor(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e, remote := f.startConnector(connector.Options{}), f.daemon.Workspace
	e.workDir = `C:\Users\Ana\shop`
	e.callMethod(wire.MethodInitialize, initializeParams)
	e.createSession()
	e.runTurnWithLinks("file:///c%3A/Users/Ana/shop/src/a.go#L2")
	f.expectSubstrings(e.readSessionLog(), `"file://`+remote+`/src/a.go#L2"`)

	const update = `{"sessionUpdate":"tool_call","toolCallId":"t","title":"%s/a","n":12345678901234567890,"locations":[{"path":%q}]}`
	e.runTurn("@update " + fmt.Sprintf(update, remote, remote+"/src/a.go"))
	f.expectSubstrings(strings.Join(e.transcript, "\n"), fmt.Sprintf(update, remote, e.workDir+`\src\a.go`))
	f.expectSubstrings(string(e.callMethod("session/list", `{"cwd":%q}`, e.workDir)), fmt.Sprintf(`"cwd":%q`, e.workDir))
	e.callMethod("session/load", `{"sessionId":%q,"cwd":"D:\\shop","mcpServers":[]}`, e.session)
	f.expectSubstrings(strings.Join(e.transcript, "\n"), "file:///D:/shop/src/a.go#L2")
}

func TestAttachmentMissingFromWorkspaceIsEmbedded(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e, remote := f.startConnectorWithSession(connector.Options{}), f.daemon.Workspace
	createFile(remote, "shared.txt", "theirs")
	response := e.runTurnWithLinks(
		"file://"+createFile(e.workDir, "shared.txt", "local copy"),
		"file://"+createFile(e.workDir, "new.txt", "only here"),
		"file://"+createFile(t.TempDir(), "shot.png", "\x89PNG\x00"),
		"file://"+e.workDir,
	)
	history := e.readSessionLog()
	f.expectSubstrings(string(response)+history, "end_turn", `"uri":"file://`+remote+`/shared.txt"`, "only here", `"mimeType":"image/png","blob":"iVBORwA="`)
	if strings.Contains(history, "local copy") || strings.Contains(history, e.workDir) {
		t.Errorf("the workspace received %s", history)
	}

	huge := createFile(e.workDir, "huge.bin", "")
	testutil.Must(0, os.Truncate(huge, 1<<30))
	f.expectSubstrings(string(e.runTurnWithLinks("file://"+huge)), `"error"`, "huge.bin", "limit")
	f.expectSubstrings(e.runTurn("@status"), "turns=1")
}

func TestLocalFilesAreInaccessibleByDefault(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e := f.startConnectorWithSession(connector.Options{})
	f.expectSubstrings(e.runTurn(fmt.Sprintf(`@call fs/read_text_file {"path":%q}`, createFile(f.daemon.Workspace, "a.txt", "in the pod"))), "in the pod")
}

func TestLocalFileAccessIsConfinedToWorkingDirectory(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e, remote, outside := f.startConnectorWithSession(connector.Options{LocalFiles: true}), f.daemon.Workspace, f.TempDir()
		testutil.Must(0, os.Symlink(outside, filepath.Join(e.workDir, "link")))
		testutil.Must(0, os.Symlink(filepath.Join(outside, "absent"), filepath.Join(e.workDir, "dangling")))
		e.onMessage = func(message jsontext.Value) {
			if params := jsonedit.Get(message, "params"); params != nil && jsonedit.Get(message, "id") != nil {
				e.sendResult(message, fmt.Sprintf(`{"saw":%q}`, jsonedit.String(params, "path")+jsonedit.String(params, "cwd")))
			}
		}
		for call, expected := range map[string]string{
			`fs/read_text_file {"path":"ROOT/a.txt"}`:                   `"saw":"` + e.workDir + `/a.txt"`,
			`fs/write_text_file {"path":"ROOT/new/b.txt","content":""}`: `"saw":"` + e.workDir + `/new/b.txt"`,
			`terminal/create {"command":"ls"}`:                          `"saw":"` + e.workDir + `"`,
			`fs/read_text_file {"path":"` + outside + `/a.txt"}`:        wire.CodePathOutside,
			`fs/read_text_file {"path":"ROOT/../a.txt"}`:                wire.CodePathOutside,
			`fs/read_text_file {"path":"ROOT/link/a.txt"}`:              wire.CodePathOutside,
			`fs/write_text_file {"path":"ROOT/dangling","content":""}`:  wire.CodePathOutside,
			`terminal/create {"command":"ls","cwd":"` + outside + `"}`:  wire.CodePathOutside,
		} {
			f.expectSubstrings(call+e.runTurn("@call "+strings.ReplaceAll(call, "ROOT", remote)), expected)
		}
	})
}

func TestLocalFileRequestReachesEditorOnceAcrossDisconnects(t *testing.T) {
	runOnEachTransport(t, func(f *fixture) {
		e, gate := f.startConnectorWithSession(connector.Options{LocalFiles: true}), filepath.Join(f.TempDir(), "gate")
		read := fmt.Sprintf("@call fs/read_text_file {\"path\":%q}\n", f.daemon.Workspace+"/a.txt")
		id := e.sendPrompt(read + "@chunks 1 @wait " + gate + " " + read + read)

		request := e.readUntil("fs/read_text_file")
		f.proxy.BlackholeConnections() // The response is lost, and the daemon has not detected the half-open connection.
		e.sendResult(request, `{"content":"first"}`)
		e.readUntil("chunk 1")
		f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway)) // The agent sends its request while the editor is disconnected.
		createFile(filepath.Dir(gate), "gate", "")
		f.endOutage()
		e.sendResult(e.readUntil("fs/read_text_file"), `{"content":"second"}`)
		e.readUntil("fs/read_text_file")
		f.startOutage(faultproxy.RespondWithStatus(http.StatusBadGateway)) // A cancel does not wait for the editor to reconnect.
		testutil.Must(0, f.newDirectClient().Cancel(f.Context(), wire.CancelParams{SessionID: e.session}))
		f.waitForStatus(e.session, "the turn ends", isIdle)
		f.endOutage()
		e.readResponse(id)
		e.readUntil(wire.MethodCancelRequest)
		f.expectSubstrings(e.getAgentTextSince(0), `result: {"content":"first"}`, `result: {"content":"second"}`)
		if requestCount := strings.Count(strings.Join(e.transcript, ""), `"method":"fs/read_text_file"`); requestCount != 3 {
			f.Errorf("3 requests reached the editor %d times", requestCount)
		}
	}, "--heartbeat", "200ms")
}
