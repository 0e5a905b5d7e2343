package permission

import (
	"cmp"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/presence"
)

// Presence reports which clients are connected to the session.
type Presence interface {
	// ListVoters returns the voters that are connected or may be reconnecting.
	ListVoters() []presence.Voter
	IsConnected(clientID string) bool
	// StreamCount returns the number of developers' open event streams, including those of anonymous clients.
	StreamCount() int
}

// Policy decides whose votes resolve a request. A vote to reject counts like
// any other vote, so no client has a veto that the policy does not grant.
type Policy struct {
	Name wire.PermissionPolicy
	// Quorum replaces the simple majority of wire.PolicyConsensus. It is capped at the number of voters.
	Quorum int
	// NoLocalClients is true if no caller counts as local, so that wire.PolicyLocalOnly has no voter.
	NoLocalClients bool
}

// listVoters returns who may vote now on a request in sender's turn. If there is none, any caller may.
//
// A named user stays the designated voter while disconnected, and can vote from any client. A
// client of the workspace token may never return under its id, so it is designated only while connected.
func (p Policy) listVoters(clients Presence, sender wire.Caller) []presence.Voter {
	switch {
	case p.Name == wire.PolicyDesignated && (sender.IsNamed() || clients.IsConnected(sender.ClientID)):
		return []presence.Voter{presence.GetVoter(sender)}
	case p.Name == wire.PolicyConsensus:
		return clients.ListVoters()
	}
	return nil
}

// getRejectionReason returns why caller may not vote, or "".
func (p Policy) getRejectionReason(caller wire.Caller, voters []presence.Voter) string {
	switch {
	case p.Name == wire.PolicyLocalOnly && !caller.Local:
		return "remote_not_allowed"
	case len(voters) > 0 && !slices.Contains(voters, presence.GetVoter(caller)):
		return "designated_mismatch"
	}
	return ""
}

// newRejection returns the error for a rejected vote in sender's turn.
func (p Policy) newRejection(sender wire.Caller) *wire.Error {
	if p.Name == wire.PolicyDesignated && sender.IsNamed() {
		return wire.Errorf(wire.CodePermissionForbidden, "the designated policy lets only %q vote, who sent the prompt; any developer can cancel the turn", sender.DisplayName())
	}
	return wire.Errorf(wire.CodePermissionForbidden, "the %s policy does not let this client vote", p.Name)
}

// vote is one voter's ballot.
type vote struct {
	caller wire.Caller
	ballot wire.Ballot
}

// tally is the result of counting the votes on one request.
type tally struct {
	wire.PartialVote
	// decidingVote is the vote with which an option reached the quorum, or nil.
	decidingVote *vote
	// isDeadlocked is true if no option can reach the quorum.
	isDeadlocked bool
}

// countVotes counts the votes of voters, which must not be empty. The vote of an
// absent voter is ignored, so that a client that reconnects under a new id counts once.
func (p Policy) countVotes(votes []vote, voters []presence.Voter) tally {
	quorum := min(cmp.Or(p.Quorum, len(voters)/2+1), len(voters))
	result := tally{PartialVote: wire.PartialVote{VotesNeeded: quorum, Quorum: quorum, OptionTallies: map[string]int{}}}
	for _, v := range votes {
		if !slices.Contains(voters, presence.GetVoter(v.caller)) {
			continue
		}
		option := cmp.Or(v.ballot.Outcome.OptionID, wire.OutcomeCancelled)
		result.VotesReceived++
		result.OptionTallies[option]++
		if result.VotesNeeded = min(result.VotesNeeded, quorum-result.OptionTallies[option]); result.VotesNeeded == 0 {
			result.decidingVote = &v
			return result
		}
	}
	result.isDeadlocked = result.VotesNeeded > len(voters)-result.VotesReceived
	return result
}
