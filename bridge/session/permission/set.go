// Package permission holds a session's pending permission requests, and resolves each by the votes of its clients.
package permission

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/presence"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

const (
	// MaxPending limits a session's pending requests.
	MaxPending = 64
	// maxResolutions is how many resolved requests a session can report to a late voter.
	maxResolutions = 512
)

// CancelledBallot answers a request without selecting an option.
var CancelledBallot = wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeCancelled}}

var noVoterNotice = wire.Notice{
	Level: wire.NoticeError, Source: wire.NoticeSourceWorkspace, Code: "permission_no_voter",
	Message: "No client can answer the agent's request, because the permission policy is local-only and no client counts as local, " +
		"not even through a port-forward. Set another spec.sessions.permissionPolicy (--permission-policy).",
}

var timeoutNotice = wire.Notice{
	Level: wire.NoticeWarning, Source: wire.NoticeSourceWorkspace, Code: "permission_timeout",
	Message: "Nobody answered in time, so the agent's request has expired.",
}

// Config holds the dependencies of a Set.
type Config struct {
	// Lock guards the Set. Timer callbacks acquire it.
	Lock     sync.Locker
	Journal  *journal.Journal
	Presence Presence
	Policy   Policy
	// Timeout cancels a request that is still pending. Zero means never.
	Timeout time.Duration
}

// Set holds a session's permission requests. Every method except Count requires Config.Lock.
type Set struct {
	config       Config
	pending      []*request
	pendingCount atomic.Int64
	resolutions  []wire.PermissionResolved // Oldest first.
}

// request is a permission request that waits for votes.
type request struct {
	params      wire.PermissionRequest
	event       wire.Event
	sender      wire.Caller // Of the turn's prompt.
	votes       []vote      // In order of arrival.
	reply       func(wire.Ballot)
	timeout     syncutil.GuardedTimer
	respondents respondents
}

// NewSet returns an empty Set, after cancelling the requests that a previous daemon process left pending in the log.
func NewSet(config Config) *Set {
	s := &Set{config: config}
	for _, id := range config.Journal.State.ListPendingPermissionIDs() {
		s.logResolution(wire.PermissionResolved{RequestID: id, Outcome: CancelledBallot.Outcome, Reason: wire.CodeDaemonRestarted}, "")
	}
	return s
}

// NewNotFoundError returns the error for a vote on a request that is not pending.
func NewNotFoundError(requestID string) *wire.Error {
	return wire.Errorf(wire.CodePermissionNotFound, "no permission request %.64q is pending", requestID).With("requestId", requestID)
}

// Add logs a request in the turn promptID, which sender started. It calls reply once, with the outcome.
func (s *Set) Add(params wire.PermissionRequest, promptID string, sender wire.Caller, reply func(wire.Ballot)) {
	if len(s.pending) >= MaxPending {
		s.config.Journal.Logger.Warn("Rejected a permission request over the limit", "limit", MaxPending)
		reply(CancelledBallot)
		return
	}
	params.RequestID = uuid.New().String()
	r := &request{params: params, sender: sender, reply: reply, event: journal.NewEvent(wire.EventPermissionRequest, params, promptID, sender.ClientID)}
	s.pending = append(s.pending, r)
	s.pendingCount.Add(1)
	r.event.ID, r.event.Time = s.config.Journal.Append(r.event), time.Now().UnixMilli()
	if policy := s.config.Policy; policy.Name == wire.PolicyLocalOnly && policy.NoLocalClients {
		s.config.Journal.AppendNotice(promptID, noVoterNotice)
		s.resolveUnanswered(r, "no_voter")
		return
	}
	r.timeout.Start(s.config.Lock, s.config.Timeout, func() {
		s.config.Journal.AppendNotice(promptID, timeoutNotice) // Qwen Code reports a timeout as the user's cancellation.
		s.resolveUnanswered(r, "timeout")
	})
	if len(params.Questions) > 0 {
		r.respondents.startedAt = time.Now()
		s.monitorRespondents(r)
	}
}

// Vote records caller's ballot, and resolves the request if the policy is satisfied. A repeated vote has no effect.
func (s *Set) Vote(caller wire.Caller, requestID string, ballot wire.Ballot) error {
	log := s.config.Journal
	r := s.findRequest(requestID)
	if r == nil {
		if resolution := s.findResolution(requestID); resolution != nil {
			log.Append(journal.NewEvent(wire.EventPermissionAlreadyResolved, resolution, "", caller.ClientID))
		}
		return NewNotFoundError(requestID).With("sessionId", log.SessionID)
	}
	optionID := ballot.Outcome.OptionID
	if optionID != "" && !slices.ContainsFunc(r.params.Options, func(option wire.PermissionOption) bool { return option.OptionID == optionID }) {
		return wire.Errorf(wire.CodeInvalidOptionID, "the agent did not offer the option %.100q", optionID).
			With("requestId", requestID).With("optionId", optionID)
	}
	policy := s.config.Policy
	voters := policy.listVoters(s.config.Presence, r.sender)
	if reason := policy.getRejectionReason(caller, voters); reason != "" {
		forbidden := wire.PermissionForbidden{RequestID: requestID, SessionID: log.SessionID, ClientID: caller.ClientID, Reason: reason, Actor: caller.Actor}
		log.Append(journal.NewEvent(wire.EventPermissionForbidden, forbidden, r.event.PromptID, caller.ClientID))
		return policy.newRejection(r.sender).
			With("requestId", requestID).With("sessionId", log.SessionID).With("reason", reason)
	}
	switch {
	case len(voters) <= 1:
		s.resolveRequest(r, vote{caller, ballot}, "")
	case r.findBallot(caller) == nil:
		r.votes = append(r.votes, vote{caller, ballot})
		s.applyTally(r, voters, caller)
	}
	return nil
}

// Decline records that caller cannot answer a request. That counts as a vote to
// leave it unanswered only if caller sent the turn's prompt.
func (s *Set) Decline(caller wire.Caller, requestID string) {
	if r := s.findRequest(requestID); r != nil && r.event.Originator == caller.ClientID {
		_ = s.Vote(caller, requestID, r.params.BuildUnansweredBallot()) // A rejected vote is logged.
	}
}

// Recount counts the votes on each request again, after a client has departed.
func (s *Set) Recount() {
	for _, r := range slices.Clone(s.pending) {
		if voters := s.config.Policy.listVoters(s.config.Presence, r.sender); len(r.votes) > 0 && len(voters) > 0 {
			s.applyTally(r, voters, wire.Caller{})
		}
	}
}

// applyTally resolves r if the votes of voters decide it, and otherwise logs the partial result.
func (s *Set) applyTally(r *request, voters []presence.Voter, lastVoter wire.Caller) {
	switch result := s.config.Policy.countVotes(r.votes, voters); {
	case result.decidingVote != nil:
		s.resolveRequest(r, *result.decidingVote, "")
	case result.isDeadlocked:
		s.resolveUnanswered(r, "no_quorum")
	default:
		result.RequestID, result.SessionID, result.Actor = r.params.RequestID, s.config.Journal.SessionID, lastVoter.Actor
		s.config.Journal.Append(journal.NewEvent(wire.EventPermissionPartialVote, result.PartialVote, r.event.PromptID, lastVoter.ClientID))
	}
}

// CancelAll cancels every pending request.
func (s *Set) CancelAll() {
	for len(s.pending) > 0 {
		s.cancelRequest(s.pending[0], wire.StopCancelled)
	}
}

// CancelForTurn cancels the pending requests of a turn that is ending.
func (s *Set) CancelForTurn(promptID string) {
	for _, r := range slices.Clone(s.pending) {
		if r.event.PromptID == promptID {
			s.cancelRequest(r, "turn_ended")
		}
	}
}

// Count returns the number of pending requests. It does not require the lock.
func (s *Set) Count() int { return int(s.pendingCount.Load()) }

// Contains reports whether a request is pending or was resolved recently.
func (s *Set) Contains(requestID string) bool {
	return s.findRequest(requestID) != nil || s.findResolution(requestID) != nil
}

// FindPending returns a copy of a pending request, whose slices are read-only, or nil.
func (s *Set) FindPending(requestID string) *wire.PermissionRequest {
	if r := s.findRequest(requestID); r != nil {
		return new(r.params)
	}
	return nil
}

// FindBallot returns the ballot that counts for caller on a pending request, or nil.
func (s *Set) FindBallot(caller wire.Caller, requestID string) *wire.Ballot {
	if r := s.findRequest(requestID); r != nil {
		return r.findBallot(caller)
	}
	return nil
}

func (r *request) findBallot(caller wire.Caller) *wire.Ballot {
	for _, v := range r.votes {
		if presence.GetVoter(v.caller) == presence.GetVoter(caller) {
			return &v.ballot
		}
	}
	return nil
}

// IsEventPending reports whether the request that was logged as eventID is pending.
func (s *Set) IsEventPending(eventID uint64) bool {
	return slices.ContainsFunc(s.pending, func(r *request) bool { return r.event.ID == eventID })
}

// ListControlFrames returns the pending requests that were logged up to lastEventID, as events without an id.
func (s *Set) ListControlFrames(lastEventID uint64) (frames []wire.Event) {
	for _, r := range s.pending {
		if frame := r.event; frame.ID <= lastEventID {
			frame.ID = 0
			frames = append(frames, frame)
		}
	}
	return frames
}

func (s *Set) findRequest(requestID string) *request {
	if index := slices.IndexFunc(s.pending, func(r *request) bool { return r.params.RequestID == requestID }); index >= 0 {
		return s.pending[index]
	}
	return nil
}

func (s *Set) findResolution(requestID string) *wire.PermissionResolved {
	if index := slices.IndexFunc(s.resolutions, func(r wire.PermissionResolved) bool { return r.RequestID == requestID }); index >= 0 {
		return &s.resolutions[index]
	}
	return nil
}

func (s *Set) cancelRequest(r *request, reason string) {
	s.resolveRequest(r, vote{ballot: CancelledBallot}, reason)
}

// resolveUnanswered cancels a permission request, but lets the turn continue after a question.
func (s *Set) resolveUnanswered(r *request, reason string) {
	s.resolveRequest(r, vote{ballot: r.params.BuildUnansweredBallot()}, reason)
}

func (s *Set) resolveRequest(r *request, decidingVote vote, reason string) {
	r.timeout.Stop()
	r.respondents.checkTimer.Stop()
	s.pending = slices.DeleteFunc(s.pending, func(other *request) bool { return other == r })
	s.pendingCount.Add(-1)
	s.logResolution(wire.PermissionResolved{
		RequestID: r.params.RequestID, Outcome: decidingVote.ballot.Outcome, Answers: decidingVote.ballot.Answers,
		Voter: decidingVote.caller.ClientID, Actor: decidingVote.caller.Actor, Reason: reason,
	}, r.event.PromptID)
	r.reply(decidingVote.ballot)
}

func (s *Set) logResolution(resolution wire.PermissionResolved, promptID string) {
	resolution.SessionID = s.config.Journal.SessionID
	s.resolutions = journal.AppendBounded(s.resolutions, resolution, maxResolutions)
	s.config.Journal.Append(journal.NewEvent(wire.EventPermissionResolved, resolution, promptID, resolution.Voter))
}
