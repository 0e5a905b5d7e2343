package connector_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/faultproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestInvalidLinesAreRejectedWithoutEndingConnector(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e := f.startConnector(connector.Options{})
	f.expectSubstrings(string(e.readResponse(e.sendRequest("session/list", `{}`))), "must be initialize")
	// With a BOM and CRLF, as PowerShell writes, and without waiting for the response to initialize.
	e.writeLine("\uFEFF"+`{"jsonrpc":"2.0","id":"a","method":"initialize","params":%s}`+"\r\n\r", initializeParams)
	e.createSession()
	e.writeLine(`{"jsonrpc":`)
	f.expectSubstrings(string(e.readResponse("null")), "-32700")
	f.expectSubstrings(string(e.readResponse(e.sendRequest("no/such", `{}`))), "-32601")
	f.expectSubstrings(string(e.readResponse(e.sendRequest("session/load", `{"sessionId":"none","cwd":"/","mcpServers":[]}`))), "-32002")
	f.expectSubstrings(string(e.readResponse(e.sendRequest("session/list", `{%s}`, strings.Repeat(" ", wire.MaxBodyBytes)))), wire.CodeBodyTooLarge)
	f.expectSubstrings(string(e.readResponse(e.sendRequest("session/list", `{"a":%s}`, strings.Repeat("[", 600)+strings.Repeat("]", 600)))), wire.CodeNestingTooDeep)
	f.expectSubstrings(e.runTurn("hello"), "echo: hello")
}

func TestProxyBodyLimitFailsOnlyOversizedPrompt(t *testing.T) {
	f := newFixture(t, testdaemon.Options{}, faultproxy.RejectWebSocket, func(w http.ResponseWriter, request *http.Request, next http.Handler) bool {
		return request.ContentLength > 4096 && faultproxy.RespondWithStatus(http.StatusRequestEntityTooLarge)(w, request, next)
	})
	e := f.startConnectorWithSession(connector.Options{})
	f.expectSubstrings(string(e.readResponse(e.sendPrompt(strings.Repeat("x", 5000)))), "413", "raise its limit")
	f.expectSubstrings(e.runTurn("hello"), "echo: hello")
}

func TestWrongTokenFailsInitializeAndTheCommand(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e := f.startConnector(connector.Options{
		Resolver: client.Static(f.daemon.URL, "wrong"),
		Explain:  func(err error) error { return fmt.Errorf("ask for a new token: %w", err) },
	})
	f.expectSubstrings(string(e.readResponse(e.sendRequest(wire.MethodInitialize, initializeParams))), `"code":-32603`, "ask for a new token")
	if err := e.closeAndWait(); !wire.HasCode(err, wire.CodeUnauthorized) {
		t.Errorf("Run returned %v", err)
	}
}

func TestEndOfInputDeliversALastCancelAndLeavesOtherTurnsRunning(t *testing.T) {
	f := newFixture(t, testdaemon.Options{})
	e := f.startConnectorWithSession(connector.Options{})
	otherSessionID := e.session
	e.sendPrompt("@chunks 1 @wait")
	e.readUntil(wire.UpdateAgentChunk)
	e.createSession()
	e.sendPrompt("@chunks 1 @wait")
	e.readUntil(wire.UpdateAgentChunk)
	e.sendCancel()
	if err := e.closeAndWait(); err != nil {
		t.Fatal(err)
	}
	f.waitForStatus(e.session, "the turn is cancelled", isIdle)
	if isIdle(testutil.Must(f.newDirectClient().GetSessionStatus(t.Context(), otherSessionID))) {
		t.Error("the other turn ended with the editor")
	}
}
