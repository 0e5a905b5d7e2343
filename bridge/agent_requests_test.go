package bridge

import (
	"encoding/json/jsontext"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/terminal"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestTerminalForASessionThatTheAgentDoesNotHoldIsRejected(t *testing.T) {
	terminals := terminal.New(t.TempDir(), nil, func() {})
	defer terminals.Close()
	server := agentRequestServer{router: agent.NewRouter(agent.RouterOptions{OnOrphan: terminals.ReleaseSession}), terminals: terminals}
	request := &jsonrpc.Frame{Method: "terminal/create", SessionID: "unbound", Params: jsontext.Value(`{"command":"exec /bin/sleep 600"}`)}

	_, err := server.handleRequest(t.Context(), request)
	testutil.ExpectEqual(t, "error code for a closed session", wire.AsError(err).Code, wire.CodeSessionNotFound)

	endStart := server.router.BeginStart("")
	testutil.Must(server.handleRequest(t.Context(), request))
	testutil.ExpectEqual(t, "terminals during session/new", terminals.CountRunning(), 1)
	endStart()
	testutil.ExpectEqual(t, "terminals after session/new has timed out", terminals.CountRunning(), 0)
}
