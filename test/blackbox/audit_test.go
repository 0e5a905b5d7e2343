package blackbox

import (
	"bufio"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestEachActionNamesItsUserInTheLogAndInAnAuditLine(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemonWithUsers(t)
		alice, bob := d.addUser("alice", wire.RoleDeveloper), d.addGrant(wire.Identity{User: "alice", SharedWith: "bob", Role: wire.RoleDeveloper})
		session, author := alice.joinNewSession(transport)
		approver := bob.joinSession(transport, session, joinOptions{})
		const options = `"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]`
		author.sendPrompt("first", "confidential\n"+
			`@call session/request_permission {"toolCall":{"kind":"execute","rawInput":{"command":"API_KEY=sesame-0123 make"}},`+options+"}\n"+
			`@call session/request_permission {"toolCall":{"kind":"edit","content":[{"type":"diff","path":"/a","newText":"confidential"}]},`+options+"}\n@wait")
		for range 2 {
			testutil.RequireNoError(t, approver.Vote(approver.waitForEvent(wire.EventPermissionRequest).RequestID, "yes"))
		}
		testutil.RequireNoError(t, approver.Cancel())
		author.readUntil(isTurnEnd)
		alice.Post("/session/"+session.SessionID+"/resume", object{"approvalMode": "yolo"}, nil)
		d.Post("/session/"+session.SessionID+"/approval-mode", object{"mode": "default"}, nil)

		const guest = "alice (shared with bob)"
		for eventType, expected := range map[wire.EventType]string{
			wire.EventTurnStarted: "alice", wire.EventTurnComplete: "alice", wire.EventPermissionResolved: guest + " " + guest,
			wire.EventPromptCancelled: guest, wire.EventApprovalModeChanged: "alice token",
		} {
			testutil.ExpectEqual(t, "users of "+string(eventType), d.listUsers(session.SessionID, eventType), expected)
		}
		for _, expected := range []object{
			{"user": "alice", "action": "createSession"},
			{"user": "alice", "action": "prompt", "promptId": "first"},
			{"user": "alice", "sharedWith": "bob", "decision": "allow_once", "resolved": true, "command": "API_KEY=*** make"},
			{"user": "alice", "sharedWith": "bob", "decision": "allow_once", "tool": "edit", "path": "/a"},
			{"user": "alice", "sharedWith": "bob", "action": "cancel"},
			{"user": "alice", "action": "resumeSession", "mode": "yolo"},
			{"user": "token", "action": "setApprovalMode", "mode": "default"},
		} {
			expected["workspace"], expected["session"], expected["role"], expected["outcome"] = "team/shop", session.SessionID, "developer", "succeeded"
			d.expectAuditLines(1, expected)
		}
		d.expectAuditLines(7, nil)
		for _, secret := range []string{"confidential", "sesame", alice.Target.Token} {
			testutil.ExpectEqual(t, "the output has "+secret, strings.Contains(d.Output(), secret), false)
		}
	})
}

func TestVoteOnARequestWithOnlyAToolCallIDIsAuditedWithTheCommand(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	c.sendPrompt("", `@update {"sessionUpdate":"tool_call","toolCallId":"a","kind":"execute","title":"bash","rawInput":{}}
		@update {"sessionUpdate":"tool_call_update","toolCallId":"a","kind":null,"rawInput":{"command":"make"}}
		@update {"sessionUpdate":"tool_call","toolCallId":"b","rawInput":{"command":"other"}}
		@call session/request_permission {"toolCall":{"toolCallId":"a"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}`)
	testutil.RequireNoError(t, c.Vote(c.waitForEvent(wire.EventPermissionRequest).RequestID, "yes"))
	d.expectAuditLines(1, object{"decision": "allow_once", "tool": "execute", "command": "make"})
}

func TestModeChangeByTheAgentIsAuditedWithTheSenderOfTheSlashCommand(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t)
	session, alice := d.addUser("alice", wire.RoleDeveloper).joinNewSession(rest)
	for _, prompt := range []string{
		`/approval-mode @update {"sessionUpdate":"current_mode_update","currentModeId":"yolo"}`,
		`@update {"sessionUpdate":"current_mode_update","currentModeId":"plan"}`,
	} {
		alice.sendPrompt("", prompt)
		alice.readUntil(isTurnEnd)
	}
	testutil.ExpectEqual(t, "users", d.listUsers(session.SessionID, wire.EventApprovalModeChanged), "alice ")
	d.expectAuditLines(1, object{"action": "agentModeChange", "mode": "yolo", "user": "alice", "role": "developer", "session": session.SessionID})
	d.expectAuditLines(1, object{"action": "agentModeChange", "mode": "plan", "user": nil})
}

func TestUndoCommandIsAuditedAsAnUndo(t *testing.T) {
	f := newCheckoutFixture(t, "")
	f.runTurn("echo 1 > first")
	testutil.Must(f.sendPrompt("/undo"))
	(&fixture{f.Fixture}).expectAuditLines(1, object{
		"action": "undo", "outcome": "succeeded", "user": "token", "role": "developer", "session": f.sessionID, "undoes": 1.0, "fileCount": 1.0,
	})
}

func TestFloodOfUnauthenticatedRequestsHasBoundedAuditLines(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	expectRejection(t, d.Call(http.MethodGet, "/capabilities", nil, nil, "Origin", "https://other.test"), http.StatusForbidden, wire.CodeForbiddenOrigin)
	for range 99 {
		expectRejection(t, testutil.GetError(d.withToken("grant.sesame").getIdentity()), http.StatusUnauthorized, wire.CodeUnauthorized)
	}
	d.Stop()
	d.expectAuditLines(1, object{"code": wire.CodeForbiddenOrigin})
	d.expectAuditLines(59, object{"outcome": "denied", "code": wire.CodeUnauthorized, "route": "GET /identity"})
	d.expectAuditLines(1, object{"action": "omittedDenials", "count": 40.0})
	testutil.ExpectEqual(t, "the output has the token", strings.Contains(d.Output(), "sesame"), false)
}

func TestDaemonServesAfterItsParentHasClosedStandardOutput(t *testing.T) {
	t.Parallel()
	ctx := testutil.NewContext(t, 3*testutil.Timeout)
	daemon := exec.CommandContext(ctx, testdaemon.BuildDaemon(t), "serve", "--port", "0", "--token", testdaemon.Token,
		"--workspace", t.TempDir(), "--state-dir", t.TempDir(), "--", testdaemon.BuildFakeAgent(t))
	daemon.Env = append(daemon.Environ(), "HOME="+t.TempDir())
	stdout := testutil.Must(daemon.StdoutPipe())
	testutil.RequireNoError(t, daemon.Start())
	address := strings.TrimPrefix(strings.TrimSpace(testutil.Must(bufio.NewReader(stdout).ReadString('\n'))), "qwend listening on ")
	testutil.RequireNoError(t, stdout.Close())
	testutil.RequireNoError(t, testutil.GetError(rawclient.Target{URL: address, Token: testdaemon.Token}.CreateSession(ctx)))
	testutil.RequireNoError(t, daemon.Process.Signal(syscall.SIGTERM))
	testutil.RequireNoError(t, daemon.Wait())
}
