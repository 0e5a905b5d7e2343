package blackbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func (d *fixture) getIdentity() (identity wire.Identity, err error) {
	err = d.Call(http.MethodGet, wire.GetIdentity.Path(), nil, &identity)
	return identity, err
}

func TestRevocationClosesOnlyThatGrantsStreamsAndTheTurnContinues(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemonWithUsers(t)
		alice, bob := d.addUser("alice", wire.RoleDeveloper), d.addUser("bob", wire.RoleViewer)
		session, author := alice.joinNewSession(transport)
		watcher := bob.joinSession(rest, session, joinOptions{})
		wait, openGate := d.NewGate()
		author.sendPrompt("", wait+"@say done")
		watcher.waitForEvent(wire.EventTurnStarted)

		d.grants.Revoke(alice.Target.Token)
		_, _ = author.readUntilClosed()
		testutil.RequireNoError(t, d.Ctx.Err())
		expectRejection(t, testutil.GetError(alice.getIdentity()), http.StatusUnauthorized, wire.CodeUnauthorized)
		openGate()
		testutil.ExpectEqual(t, "stop reason", watcher.waitForEvent(wire.EventTurnComplete).ResultCode, wire.StopEndTurn)
	})
}

func TestDrainingDaemonRevokesTheCredentialsThatAreNotRetained(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t)
	alice, bob := d.addUser("alice", wire.RoleDeveloper), d.addUser("bob", wire.RoleViewer)
	session, author := alice.joinNewSession(webSocket)
	watcher := bob.joinSession(rest, session, joinOptions{})
	wait, openGate := d.NewGate()
	author.sendPrompt("", wait+"@say done")
	watcher.waitForEvent(wire.EventTurnStarted)
	retainedID, _, _ := access.ParseToken(bob.Target.Token)
	postRetained := func() error {
		retained := wire.RetainedCredentials{GrantIDs: []string{retainedID}}
		return testutil.GetError(rawclient.Target{URL: d.AdminURL}.Call(d.Ctx, http.MethodPost, wire.PathRetainedCredentials, retained, nil))
	}
	expectRejection(t, postRetained(), http.StatusConflict, wire.CodeInvalidRequest)
	testutil.Must(alice.getIdentity())

	d.startDrain()
	testutil.RequireNoError(t, postRetained())
	_, _ = author.readUntilClosed()
	for _, revoked := range []*fixture{alice, d.fixture} {
		expectRejection(t, testutil.GetError(revoked.getIdentity()), http.StatusUnauthorized, wire.CodeUnauthorized)
	}
	openGate()
	testutil.ExpectEqual(t, "stop reason", watcher.waitForEvent(wire.EventTurnComplete).ResultCode, wire.StopEndTurn)
}

func TestRequestWhoseBodyArrivesAfterTheRevocationIsRejected(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t)
	alice := d.addUser("alice", wire.RoleDeveloper)
	_, stream := alice.joinNewSession(rest)
	conn := testutil.Must(new(net.Dialer).DialContext(d.Ctx, "tcp", strings.TrimPrefix(d.URL, "http://")))
	defer conn.Close()
	const body = `{"path":"late","content":"","mode":"create"}`
	fmt.Fprintf(conn, "POST /file/write HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", alice.Target.Token, len(body))
	responses := bufio.NewReader(conn)
	readStatus := func() int {
		response := testutil.Must(http.ReadResponse(responses, nil))
		defer response.Body.Close()
		return response.StatusCode
	}
	testutil.ExpectEqual(t, "status before the body", readStatus(), http.StatusContinue)
	d.grants.Revoke(alice.Target.Token)
	_, _ = stream.readUntilClosed()
	testutil.Must(io.WriteString(conn, body))
	testutil.ExpectEqual(t, "status", readStatus(), http.StatusUnauthorized)
}

func TestInvalidOrMissingGrantsFileInvalidatesEveryGrantUntilItIsFixed(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t)
	expected := wire.Identity{User: "alice", SharedWith: "bob", Role: wire.RoleViewer, ExpiresAt: time.Now().Add(time.Hour).UTC()}
	guest := d.addGrant(expected)
	for _, damage := range []func(){
		func() {
			testutil.WriteFile(t, d.grants.Path, strings.Replace(d.grants.Content(), "viewer", "admin", 1))
		},
		func() { testutil.RequireNoError(t, os.Remove(d.grants.Path)) },
		func() {
			testutil.RequireNoError(t, os.Remove(d.grants.Path))
			testutil.RequireNoError(t, os.Mkdir(d.grants.Path, 0o700))
		},
	} {
		damage()
		testutil.WaitUntil(t, "the grant is rejected", func() bool { return wire.HasCode(testutil.GetError(guest.getIdentity()), wire.CodeUnauthorized) })
		testutil.ExpectEqual(t, "the workspace token's identity", testutil.Must(d.getIdentity()), wire.Identity{User: "token", Role: wire.RoleDeveloper})
		testutil.RequireNoError(t, os.RemoveAll(d.grants.Path))
		testutil.WriteFile(t, d.grants.Path, "\ufeff"+d.grants.Content()+"\r\n")
		d.waitForGrantsDigest(access.ComputeDigest(d.grants.Content()))
		testutil.ExpectEqual(t, "identity", testutil.Must(guest.getIdentity()), expected)
	}
	testutil.ExpectEqual(t, "the log names the cause", strings.Contains(d.Output(), "no grant is valid: the grant at index 0: role must be"), true)
}

func TestUnusableGrantsFileIsRejectedAtTheStart(t *testing.T) {
	t.Parallel()
	workspace, other := t.TempDir(), t.TempDir()
	testutil.WriteFile(t, filepath.Join(workspace, "grants"), "[]")
	testutil.WriteFile(t, filepath.Join(other, "object"), "{}")
	for path, expected := range map[string]string{workspace + "/grants": "outside --workspace", other + "/object": "JSON array", other + "/missing": "no such file"} {
		output, err := exec.CommandContext(testutil.NewContext(t, testutil.Timeout), testdaemon.BuildDaemon(t),
			"serve", "--port", "0", "--workspace", workspace, "--state-dir", t.TempDir(), "--grants-file", path, "--", "true").CombinedOutput()
		if err == nil || !strings.Contains(string(output), "--grants-file") || !strings.Contains(string(output), expected) {
			t.Errorf("with %s: error = %v and output = %s, expected %q", path, err, output, expected)
		}
	}
}

func TestConnectionAndClientIDsBelongToTheirUserAndRole(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t)
	alice := d.addUser("alice", wire.RoleDeveloper)
	others := map[string]*fixture{
		"another user": d.addUser("bob", wire.RoleDeveloper), "the same user as a viewer": d.addUser("alice", wire.RoleViewer), "the workspace token": d.fixture,
		"the user's guest": d.addGrant(wire.Identity{User: "alice", SharedWith: "carol", Role: wire.RoleDeveloper}),
	}
	session, original := alice.joinNewSession(acpHTTP)
	expectIDsAreRejected := func() {
		for name, other := range others {
			t.Log(name)
			for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
				err := other.Call(method, wire.PathACP, rawclient.EncodeRequest("1", wire.GetIdentity.Method, nil), nil, wire.HeaderConnectionID, original.ConnectionID, "Accept", "text/event-stream")
				expectRejection(t, err, http.StatusNotFound, wire.CodeConnectionNotFound)
			}
			for _, transport := range rawclient.Transports {
				_, err := other.tryJoinSession(transport, session, joinOptions{ClientID: session.ClientID})
				expectRejection(t, err, http.StatusBadRequest, wire.CodeInvalidClientID)
			}
			socket := other.joinSession(webSocket, session, joinOptions{})
			testutil.RequireNoError(t, socket.Send(rawclient.EncodeRequest("1", wire.DetachSession.Method, object{"sessionId": session.SessionID, "_meta": object{"clientId": session.ClientID}})))
			expectRejection(t, socket.waitForEvent(rawclient.Response).Err, http.StatusBadRequest, wire.CodeInvalidClientID)
		}
	}
	expectIDsAreRejected()
	original.expectTurn("a", "echo: a")
	original.Close()
	d.Stop()
	d.Start()
	expectIDsAreRejected()

	d.grants.Revoke(alice.Target.Token)
	renewed := d.addUser("alice", wire.RoleDeveloper)
	renewed.joinSession(acpHTTP, session, joinOptions{ConnectionID: original.ConnectionID}).expectTurn("b", "echo: b")
	renewed.Post("/session/"+session.SessionID+"/heartbeat", nil, nil, wire.HeaderClientID, session.ClientID)
	d.expectAuditLines(6, object{"user": "bob", "action": "useConnection", "outcome": "denied"})
}

func TestUsersWhoChooseTheSameClientIDAreDifferentClients(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t)
	session, options := d.CreateSession(), joinOptions{ClientID: strings.Repeat("a", 128)}
	alice := d.addUser("alice", wire.RoleDeveloper).joinSession(acpHTTP, session, options)
	d.addUser("bob", wire.RoleDeveloper).joinSession(webSocket, session, options).expectTurn("a", "echo: a")
	frames, _ := alice.readUntil(isTurnEnd)
	testutil.ExpectEqual(t, "echoes of the other's prompt", len(filterFrames(frames, func(f frame) bool { return f.Update == wire.UpdateUserChunk })), 1)
}

func TestConsensusCountsUsers(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemonWithUsers(t, "--permission-policy", "consensus")
		alice, bob := d.addUser("alice", wire.RoleDeveloper), d.addUser("bob", wire.RoleDeveloper)
		session, firstTab := alice.joinNewSession(transport)
		secondTab, colleague := alice.joinSession(transport, session, joinOptions{}), bob.joinSession(rest, session, joinOptions{})
		firstTab.sendPrompt("", "@ask")
		requestID := colleague.waitForEvent(wire.EventPermissionRequest).RequestID
		testutil.RequireNoError(t, errors.Join(firstTab.Vote(requestID, "allow"), secondTab.Vote(requestID, "allow"), secondTab.Vote(requestID, "reject")))
		d.expectAuditLines(3, object{"user": "alice", "requestId": requestID, "decision": "allow_once", "resolved": false})
		testutil.RequireNoError(t, colleague.Vote(requestID, "allow"))
		testutil.ExpectEqual(t, "partial votes", d.listUsers(session.SessionID, wire.EventPermissionPartialVote), "alice")
		testutil.ExpectEqual(t, "deciding vote", d.listUsers(session.SessionID, wire.EventPermissionResolved), "bob")
	})
}

func TestDesignatedUserStaysTheOnlyVoterWhileDisconnected(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUsers(t, "--permission-policy", "designated")
	alice, bob := d.addUser("alice", wire.RoleDeveloper), d.addUser("bob", wire.RoleDeveloper)
	session, author := alice.joinNewSession(webSocket)
	colleague := bob.joinSession(rest, session, joinOptions{})
	author.sendPrompt("", "@ask")
	requestID := colleague.waitForEvent(wire.EventPermissionRequest).RequestID
	author.Close()
	d.WaitForMetric("acp_connections", 0)
	expectRejection(t, colleague.Vote(requestID, "allow"), http.StatusForbidden, wire.CodePermissionForbidden)
	d.expectAuditLines(1, object{"user": "bob", "outcome": "denied", "code": wire.CodePermissionForbidden, "command": "Run the script"})
	testutil.RequireNoError(t, alice.joinSession(rest, session, joinOptions{}).Vote(requestID, "reject"))
	testutil.ExpectEqual(t, "outcome", colleague.waitForEvent(wire.EventPermissionResolved).Outcome, "reject")
}
