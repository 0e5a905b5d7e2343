package blackbox

import (
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// viewerOperationsWithBody are the only operations whose route is not a GET that a viewer may call.
var viewerOperationsWithBody = []*wire.Operation{
	wire.RenderMarkdown.Operation, wire.LoadSession.Operation, wire.ResumeSession.Operation, wire.Heartbeat.Operation, wire.DetachSession.Operation,
}

func TestEveryOperationDeclaresARoleAndValidAuditMembers(t *testing.T) {
	t.Parallel()
	reservedMembers := []string{"type", "time", "workspace", "user", "sharedWith", "role", "session", "action", "outcome", "code"}
	for _, op := range wire.Operations() {
		isRead := op.Verb() == http.MethodGet || slices.Contains(viewerOperationsWithBody, op)
		readsFileOrAgent := op.QwenOnly || strings.HasPrefix(op.Method, "_qwen/file/")
		if op.Role != wire.RoleDeveloper && (op.Role != wire.RoleViewer || !isRead || readsFileOrAgent) {
			t.Errorf("%s has the role %q, expected %q", op.Name, op.Role, wire.RoleDeveloper)
		}
		for _, name := range op.Audit {
			if slices.Contains(reservedMembers, name) || !hasJSONMember(op.Params, name) && !hasJSONMember(op.Result, name) {
				t.Errorf("%s audits %q, which is reserved or is no member of its params or result", op.Name, name)
			}
		}
	}
}

func hasJSONMember(payload reflect.Type, name string) bool {
	return payload.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(payload), func(field reflect.StructField) bool {
		return strings.HasPrefix(field.Tag.Get("json")+",", name+",")
	})
}

// roleCase is one call, with the least role that may make it.
type roleCase struct {
	*wire.Operation
	params object
}

// listRoleCases returns a case for each row of the operation table, and for each other way to reach the daemon or the agent.
func listRoleCases(sessionID string) (cases []roleCase) {
	for _, op := range wire.Operations() {
		params := object{}
		for _, field := range op.Fields() {
			if field.Name == "sessionId" && op != wire.CreateSession.Operation {
				params[field.Name] = sessionID
			} else if field.Required || field.In == wire.InPath {
				params[field.Name] = buildSampleValue(field.Type)
			}
		}
		cases = append(cases, roleCase{op, params})
	}
	addCase := func(method, route string, role wire.Role, params object) {
		params["sessionId"] = sessionID
		cases = append(cases, roleCase{&wire.Operation{Name: method + route, Method: method, Route: route, Role: role}, params})
	}
	addCase(wire.MethodSetMode, "", wire.RoleDeveloper, object{"modeId": "yolo"})
	addCase(wire.MethodSetTitle, "", wire.RoleDeveloper, object{"title": "a"})
	addCase("_qwen/workspace", "", wire.RoleDeveloper, object{"path": "env"})
	addCase("_vendor/passthrough", "", wire.RoleDeveloper, object{})
	addCase("fs/read_text_file", "", wire.RoleDeveloper, object{"path": "/etc/hostname"})
	addCase("terminal/create", "", wire.RoleDeveloper, object{"command": "true"})
	addCase(wire.ResumeSession.Method, wire.ResumeSession.Route, wire.RoleDeveloper, object{"approvalMode": "yolo"})
	addCase(wire.LoadSession.Method, wire.LoadSession.Route, wire.RoleDeveloper, object{"approvalMode": "yolo"})
	addCase("", "GET "+wire.PathOpenAPI, wire.RoleViewer, object{})
	addCase("", "GET "+wire.PathEvents, wire.RoleViewer, object{})
	return cases
}

// buildSampleValue returns a value that is decoded as a non-zero valueType.
func buildSampleValue(valueType reflect.Type) any {
	switch valueType.Kind() {
	case reflect.Pointer:
		return buildSampleValue(valueType.Elem())
	case reflect.String:
		return "true" // Harmless as a command, a path and a name.
	case reflect.Bool:
		return true
	case reflect.Slice:
		return []any{}
	case reflect.Struct, reflect.Map:
		return object{"outcome": wire.OutcomeCancelled}
	}
	return 1
}

// roleCaller makes a call, and returns the code of its error or "". It reports false if its transport has no such call.
type roleCaller func(c roleCase) (code string, isSupported bool)

func getErrorCode(err error) string {
	if err == nil {
		return ""
	}
	return wire.AsError(err).Code
}

func newRESTRoleCaller(d *fixture) roleCaller {
	return func(c roleCase) (string, bool) {
		path, query := c.Path(), url.Values{"deep": {"true"}} // The plain health check needs no token.
		for name, value := range c.params {
			path = strings.Replace(path, "{"+name+"}", fmt.Sprint(value), 1)
			query.Set(name, fmt.Sprint(value))
		}
		if c.Route == "" {
			return "", false
		}
		return getErrorCode(d.Call(c.Verb(), path+"?"+query.Encode(), c.params, nil)), true
	}
}

// newACPRoleCaller calls on /acp with the token of d. Over HTTP, it uses a connection that owner has made.
func newACPRoleCaller(d, owner *fixture, isSocket bool, initializeParams string) roleCaller {
	initialize := fmt.Sprintf(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":%s}`, initializeParams)
	// send returns an inline response, if there is one.
	var send func(request string) (jsontext.Value, error)
	var receive func() []byte
	if isSocket {
		socket, response, dialErr := websocket.Dial(d.Ctx, d.URL+wire.PathACP, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + d.Target.Token}}})
		if dialErr != nil && response != nil && response.StatusCode == http.StatusUnauthorized {
			return func(c roleCase) (string, bool) { return wire.CodeUnauthorized, c.Method != "" }
		}
		testutil.RequireNoError(d.T, dialErr)
		d.T.Cleanup(func() { _ = socket.CloseNow() })
		socket.SetReadLimit(-1)
		send = func(request string) (jsontext.Value, error) {
			return nil, socket.Write(d.Ctx, websocket.MessageText, []byte(request))
		}
		receive = func() []byte {
			_, data, err := socket.Read(d.Ctx)
			testutil.RequireNoError(d.T, err)
			return data
		}
		testutil.Must(send(initialize))
	} else {
		id := testutil.Must(owner.Target.Call(d.Ctx, http.MethodPost, wire.PathACP, initialize, nil)).Get(wire.HeaderConnectionID)
		stream := testutil.Must(owner.Target.OpenStream(d.Ctx, wire.PathACP, wire.HeaderConnectionID, id))
		send = func(request string) (response jsontext.Value, err error) {
			err = d.Call(http.MethodPost, wire.PathACP, request, &response, wire.HeaderConnectionID, id)
			if _, isRejection := err.(*wire.Error); !isRejection { //nolint:errorlint // Call does not wrap a rejection.
				err = nil // Status 202 has no body to decode.
			}
			return response, err
		}
		receive = func() []byte {
			_, data, err := stream.Next()
			testutil.RequireNoError(d.T, err)
			return data
		}
	}
	callCount := 0
	return func(c roleCase) (string, bool) {
		if callCount++; c.Method == "" {
			return "", false
		}
		response, err := send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, callCount, c.Method, wire.MustMarshal(c.params)))
		if err != nil {
			return getErrorCode(err), true
		}
		for string(jsonedit.Get(response, "id")) != fmt.Sprint(callCount) {
			response = receive()
		}
		return jsonedit.String(response, "error", "data", "code"), true
	}
}

func TestEveryOperationOnEveryTransportChecksTheGrantAndItsRole(t *testing.T) {
	t.Parallel()
	// The session does not exist, so that each permitted call is answered immediately, and not on a session's stream.
	cases := listRoleCases("0b0e7a52-6f0e-4d53-9d0c-5a7c3c1f2e11")
	d, otherWorkspace := startDaemonWithUsers(t), startDaemonWithUsers(t)
	viewer, developer := d.addUser("vera", wire.RoleViewer), d.addUser("dave", wire.RoleDeveloper)
	expired := d.addGrant(wire.Identity{User: "dave", Role: wire.RoleDeveloper, ExpiresAt: time.Now().Add(-time.Second)})
	foreign := d.withToken(otherWorkspace.addUser("dave", wire.RoleDeveloper).Target.Token)

	forbiddenCount := 0
	for _, user := range []struct {
		name          string
		caller, owner *fixture
		// role is empty for a grant that is not valid.
		role wire.Role
	}{
		{"a viewer", viewer, viewer, wire.RoleViewer},
		{"a developer", developer, developer, wire.RoleDeveloper},
		{"an expired grant", expired, developer, ""},
		{"another workspace's grant", foreign, developer, ""},
	} {
		callers := map[string]roleCaller{"REST": newRESTRoleCaller(user.caller)}
		for dialect, params := range map[string]string{"standard": `{}`, "Qwen SDK": `{"clientInfo":{"name":"qwen-code-sdk"}}`, "envelopes": `{"_meta":{"qwen":{"envelopes":true}}}`} {
			callers[dialect+" over HTTP"] = newACPRoleCaller(user.caller, user.owner, false, params)
			callers[dialect+" over WebSocket"] = newACPRoleCaller(user.caller, user.owner, true, params)
		}
		for transport, call := range callers {
			for _, c := range cases {
				actual, isSupported := call(c)
				if !isSupported {
					continue
				}
				var expected string
				if user.role == "" {
					expected = wire.CodeUnauthorized
				} else if user.role == wire.RoleViewer && c.Role != wire.RoleViewer {
					expected = wire.CodeForbiddenRole
					forbiddenCount++
				}
				if isDenied := actual == wire.CodeUnauthorized || actual == wire.CodeForbiddenRole; actual != expected && (isDenied || expected != "") {
					t.Errorf("%s by %s on %s: code = %q, expected %q", c.Name, user.name, transport, actual, expected)
				}
			}
		}
	}
	d.expectAuditLines(forbiddenCount, object{"user": "vera"})
	d.expectAuditLines(forbiddenCount, object{"user": "vera", "role": "viewer", "outcome": "denied", "code": wire.CodeForbiddenRole})
}

func TestViewerChangesNeitherASessionNorTheAgent(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t, "--allow-client-mcp")
	viewer := d.addUser("vera", wire.RoleViewer)
	open, first := d.joinNewSession(rest)
	first.expectTurn("one", "echo: one")
	closed, second := d.joinNewSession(rest)
	second.expectTurn("two", "echo: two")
	testutil.RequireNoError(t, d.Call(http.MethodDelete, "/session/"+closed.SessionID, nil, nil))
	d.Stop()
	// This agent records its input, and so each session that the daemon restores.
	inputPath := t.TempDir() + "/input"
	d.Agent = append([]string{"sh", "-c", `tee "$0" | "$@"`, inputPath}, d.Agent...)
	d.Start()

	for _, session := range []wire.Session{open, closed} {
		recordPath := d.StateDir + "/sessions/" + session.SessionID + "/session.json"
		expectedRecord, expectedEventCount := readText(t, recordPath), len(viewer.ReadHistory(session.SessionID))
		call := newRESTRoleCaller(viewer)
		for _, c := range listRoleCases(session.SessionID) {
			if c.Path() != wire.PathEvents {
				c.params["mcpServers"] = []object{{"name": "a", "command": "true"}}
				call(c)
			}
		}
		var loaded wire.LoadedSession
		viewer.Post("/session/"+session.SessionID+"/load", nil, &loaded)
		testutil.ExpectEqual(t, "the load has the history", strings.Contains(string(wire.MustMarshal(loaded)), "echo: "), true)
		for _, transport := range []rawclient.Transport{acpHTTP, webSocket} {
			frames, response := viewer.joinSession(transport, session, joinOptions{Load: true}).readUntil(func(f frame) bool { return f.ResponseID == "join" })
			if response.Err != nil || !strings.HasPrefix(joinAgentText(frames), "echo: ") {
				t.Errorf("a load over %s has the frames %v, expected the history", transport, frames)
			}
		}
		testutil.ExpectEqual(t, "events", len(viewer.ReadHistory(session.SessionID)), expectedEventCount)
		testutil.ExpectEqual(t, "record", readText(t, recordPath), expectedRecord)
	}
	testutil.ExpectEqual(t, "the agent received a session", strings.Contains(readText(t, inputPath), "sessionId"), false)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testutil.RequireNoError(t, err)
	return string(data)
}

func TestViewerWatchesATurnAndIsNeverAVoter(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemonWithUsers(t, "--permission-policy", "consensus")
		developer, viewer := d.addUser("dave", wire.RoleDeveloper), d.addUser("vera", wire.RoleViewer)
		session, author := developer.joinNewSession(webSocket)
		watcher := viewer.joinSession(transport, session, joinOptions{})
		author.sendPrompt("", "@ask")
		request := watcher.waitForEvent(wire.EventPermissionRequest)
		testutil.ExpectEqual(t, "the viewer gets a JSON-RPC request", strings.Contains(string(request.Raw), wire.MethodRequestPermission), false)

		_, _ = watcher.Vote(request.RequestID, "allow"), watcher.Cancel() // On /acp, a response and a notification get no error.
		d.expectAuditLines(2, object{"user": "vera", "outcome": "denied"})
		testutil.RequireNoError(t, author.Vote(request.RequestID, "reject"))
		frames, _ := watcher.readUntil(isTurnEnd)
		testutil.ExpectEqual(t, "the agent's text", strings.TrimSpace(joinAgentText(frames)), "permission: reject")
	})
}

func TestViewerDoesNotKeepAnAbandonedTurnRunning(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t, "--session-grace", "100ms")
	viewer := d.addUser("vera", wire.RoleViewer)
	session, author := d.joinNewSession(webSocket)
	watcher := viewer.joinSession(rest, session, joinOptions{})
	author.sendPrompt("", "@wait")
	watcher.waitForEvent(wire.EventTurnStarted)
	author.Close()
	testutil.ExpectEqual(t, "reason", watcher.waitForEvent(wire.EventPromptCancelled).Reason, "grace_expired")
}

func TestViewersCannotExhaustTheLimitsOfDevelopers(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t, "--max-connections", "1")
	viewer, session := d.addUser("vera", wire.RoleViewer), d.CreateSession()
	viewer.joinSession(webSocket, session, joinOptions{})
	_, err := viewer.tryJoinSession(webSocket, session, joinOptions{})
	expectRejection(t, err, http.StatusServiceUnavailable, wire.CodeConnectionLimit)
	for err = nil; err == nil; {
		_, err = viewer.tryJoinSession(rest, session, joinOptions{})
	}
	expectRejection(t, err, http.StatusTooManyRequests, wire.CodeSubscriberLimit)
	largeBody := `{"texts":[]}` + strings.Repeat(" ", 17<<20)
	expectRejection(t, viewer.Call(http.MethodPost, wire.RenderMarkdown.Path(), largeBody, nil), http.StatusServiceUnavailable, wire.CodeMemoryLimit)
	d.Post(wire.RenderMarkdown.Path(), largeBody, nil)
	d.joinSession(webSocket, session, joinOptions{}).expectTurn("a", "echo: a")
}

func TestViewerReceivesNeitherTheAgentsRequestsNorItsBroadcasts(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t)
	viewer := d.addUser("vera", wire.RoleViewer)
	testutil.WriteFile(t, d.Workspace+"/a", "from the workspace")
	session, author := d.joinNewSession(webSocket)
	initialize := rawclient.EncodeRequest("0", wire.MethodInitialize,
		jsontext.Value(`{"clientCapabilities":{"terminal":true,"fs":{"readTextFile":true}},"_meta":{"qwen":{"forward":true,"cursors":true}}}`))
	connectionID := testutil.Must(viewer.Target.Call(d.Ctx, http.MethodPost, wire.PathACP, initialize, nil)).Get(wire.HeaderConnectionID)
	watchers := []*client{viewer.joinSession(acpHTTP, session, joinOptions{ConnectionID: connectionID}), viewer.joinSession(webSocket, session, joinOptions{})}

	author.sendPrompt("", `@raw {"jsonrpc":"2.0","method":"_vendor/login","params":{"code":"1"}}`+"\n"+`@call fs/read_text_file {"path":"`+d.Workspace+`/a"}`)
	author.waitForEvent(wire.EventAgentNotification)
	for _, watcher := range watchers {
		frames, _ := watcher.readUntil(isTurnEnd)
		testutil.ExpectEqual(t, "the workspace served the file", strings.Contains(joinAgentText(frames), "from the workspace"), true)
		testutil.ExpectEqual(t, "requests and broadcasts", len(filterFrames(frames, matchType(wire.EventAgentNotification))), 0)
	}
}
