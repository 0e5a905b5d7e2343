package blackbox

import (
	"fmt"
	"net/http"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// startPermissionRequest starts a turn that requests a permission, and returns the request's ID.
func (c *client) startPermissionRequest() string {
	c.t.Helper()
	c.sendPrompt("", "@ask")
	return c.waitForEvent(wire.EventPermissionRequest).RequestID
}

// sendVote sends a vote. The test fails on any error except a rejection by the permission policy.
func (c *client) sendVote(requestID, option string) {
	c.t.Helper()
	if err := c.Vote(requestID, option); err != nil && !wire.HasCode(err, wire.CodePermissionForbidden) {
		c.t.Fatal(err)
	}
}

func (c *client) expectAgentReceived(option string) {
	c.t.Helper()
	frames, _ := c.readUntil(isTurnEnd)
	testutil.ExpectEqual(c.t, "the agent's answer", joinAgentText(frames), "permission: "+option)
}

// joinAsVoter joins a session with a client ID, so that permission policies count the client.
func (d *fixture) joinAsVoter(transport rawclient.Transport, s wire.Session, headers ...string) *client {
	d.T.Helper()
	opts := joinOptions{Headers: headers}
	if transport == rest {
		d.Post("/session/"+s.SessionID+"/resume", nil, &s)
		opts.ClientID = s.ClientID
	}
	return d.joinSession(transport, s, opts)
}

func TestPendingRequestReachesEveryClientAndAnyMayAnswer(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		s, asker := d.joinNewSession(transport)
		id := asker.startPermissionRequest()
		pastTheRequest := asker.cursor
		asker.Close()

		var clients []*client
		for _, other := range rawclient.Transports {
			for _, opts := range []joinOptions{{}, {After: &s.Cursor}, {After: &pastTheRequest}, {Load: true}} {
				c := d.joinSession(other, s, opts)
				testutil.ExpectEqual(t, fmt.Sprintf("the request on %s with %+v", other, opts), c.waitForEvent(wire.EventPermissionRequest).RequestID, id)
				clients = append(clients, c)
			}
		}
		d.joinSession(transport, s, joinOptions{}).sendVote(id, "always")
		for _, c := range clients {
			testutil.ExpectEqual(t, "the resolved request", c.waitForEvent(wire.EventPermissionResolved).RequestID, id)
			c.expectAgentReceived("always")
		}

		for _, other := range []rawclient.Transport{acpHTTP, webSocket} {
			history, _ := d.joinSession(other, s, joinOptions{Load: true}).readUntil(matchType(rawclient.Response))
			testutil.ExpectEqual(t, "requests in the history", len(filterFrames(history, matchType(wire.EventPermissionRequest))), 0)
		}
	})
}

func TestCancelResolvesPermissionAndLateVoteIsIgnored(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t)
		s, c := d.joinNewSession(transport)
		id := c.startPermissionRequest()
		testutil.RequireNoError(t, c.Cancel())
		testutil.ExpectEqual(t, "the end", c.waitForEvent(wire.EventTurnComplete).ResultCode, wire.StopCancelled)

		if err := c.Vote(id, "allow"); transport == rest {
			expectRejection(t, err, http.StatusNotFound, wire.CodePermissionNotFound)
		}
		testutil.ExpectEqual(t, "the outcome sent to a late voter", c.waitForEvent(wire.EventPermissionAlreadyResolved).Outcome, wire.OutcomeCancelled)
		testutil.ExpectEqual(t, "resolutions", len(filterFrames(d.ReadHistory(s.SessionID), matchType(wire.EventPermissionResolved))), 1)
	})
}

func TestUnansweredRequestTimesOut(t *testing.T) {
	t.Parallel()
	_, c := startDaemon(t, "--permission-timeout", "100ms").joinNewSession(rest)
	c.startPermissionRequest()
	testutil.ExpectEqual(t, "the reason", c.waitForEvent(wire.EventPermissionResolved).Reason, "timeout")
	c.expectAgentReceived(wire.OutcomeCancelled)
}

func TestDesignatedPolicyCountsOnlyThePromptsSender(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t, "--permission-policy", string(wire.PolicyDesignated))
		s := d.CreateSession()
		sender := d.joinAsVoter(transport, s)
		id := sender.startPermissionRequest()
		for _, other := range []*client{d.joinSession(rest, s, joinOptions{}), d.joinAsVoter(rest, s), d.joinAsVoter(acpHTTP, s), d.joinAsVoter(webSocket, s)} {
			for _, option := range []string{"allow", wire.OutcomeCancelled} {
				other.sendVote(id, option)
				testutil.ExpectEqual(t, "the rejection", sender.waitForEvent(wire.EventPermissionForbidden).Reason, "designated_mismatch")
			}
		}
		sender.sendVote(id, "reject")
		sender.expectAgentReceived("reject")
	})
}

func TestConsensusPolicyRequiresMajorityOfVoters(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "--permission-policy", string(wire.PolicyConsensus))
	s := d.CreateSession()
	first, second, third := d.joinSession(rest, s, joinOptions{ClientID: s.ClientID}), d.joinAsVoter(acpHTTP, s), d.joinAsVoter(webSocket, s)
	id := first.startPermissionRequest()

	first.sendVote(id, "allow")
	first.sendVote(id, "allow")
	first.waitForEvent(wire.EventPermissionPartialVote)
	second.sendVote(id, wire.OutcomeCancelled)
	testutil.ExpectEqual(t, "the event after a cancel vote", first.readFrame().Type, wire.EventPermissionPartialVote)
	third.sendVote(id, "allow")
	first.expectAgentReceived("allow")
}

func TestLocalOnlyPolicyTreatsProxiedRequestAsRemote(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t, "--permission-policy", string(wire.PolicyLocalOnly), "--allow-host", "shop.test")
		s, local := d.joinNewSession(transport)
		id := local.startPermissionRequest()
		proxyHeaders := [][]string{{"X-Forwarded-For", "127.0.0.1"}, {"Forwarded", "for=127.0.0.1"}, {"X-Real-IP", "127.0.0.1"}, {"Via", "1.1 proxy"}}
		if transport != webSocket { // The WebSocket library overrides the Host header.
			proxyHeaders = append(proxyHeaders, []string{"Host", "shop.test"})
		}
		for _, header := range proxyHeaders {
			d.joinAsVoter(transport, s, header...).sendVote(id, "allow")
			testutil.ExpectEqual(t, "the rejection with "+header[0], local.waitForEvent(wire.EventPermissionForbidden).Reason, "remote_not_allowed")
		}
		local.sendVote(id, "reject")
		local.expectAgentReceived("reject")
	})
}
