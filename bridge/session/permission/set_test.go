package permission

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/presence"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/memorylog"
)

const testTimeout = 30 * time.Minute

// fakePresence lists the connected clients.
type fakePresence []string

func (p *fakePresence) ListVoters() (voters []presence.Voter) {
	for _, name := range *p {
		if voter := presence.GetVoter(parseCaller(name)); !slices.Contains(voters, voter) {
			voters = append(voters, voter)
		}
	}
	return voters
}

func (p *fakePresence) StreamCount() int                 { return len(*p) }
func (p *fakePresence) IsConnected(clientID string) bool { return slices.Contains(*p, clientID) }

// parseCaller returns the caller "CLIENT" of the workspace token, or the named caller "USER/CLIENT".
func parseCaller(name string) wire.Caller {
	if user, _, isNamed := strings.Cut(name, "/"); isNamed {
		return wire.Caller{User: user, ClientID: name}
	}
	return wire.Caller{User: wire.TokenUser, ClientID: name, Local: name == "local"}
}

type fixture struct {
	mu       sync.Mutex
	log      memorylog.Log
	presence fakePresence
	set      *Set
	replies  []string // The option or the outcome of each reply to the agent.
}

func newFixture(policy Policy) *fixture {
	f := &fixture{presence: fakePresence{"a", "b", "c"}}
	f.openSet(policy)
	return f
}

func (f *fixture) openSet(policy Policy) {
	f.set = NewSet(Config{Lock: &f.mu, Journal: f.log.OpenJournal(), Presence: &f.presence, Policy: policy, Timeout: testTimeout})
}

// addRequest adds a request with the options "yes" and "no", and returns the id of the latest logged request.
func (f *fixture) addRequest(promptID, originator string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	params := wire.PermissionRequest{ToolCall: jsontext.Value("{}"), Options: []wire.PermissionOption{{OptionID: "yes"}, {OptionID: "no"}}}
	f.set.Add(params, promptID, parseCaller(originator), func(ballot wire.Ballot) {
		f.replies = append(f.replies, cmp.Or(ballot.Outcome.OptionID, ballot.Outcome.Outcome))
	})
	requests := f.log.ListEvents(wire.EventPermissionRequest)
	return wire.Payload[wire.PermissionRequest](&requests[len(requests)-1]).RequestID
}

// runStep applies "+CLIENT" (connect), "-CLIENT" (depart) or "CLIENT:OPTION" (vote; no option cancels).
// It returns the error code of a rejected vote, else the reply to the agent, else "pending".
func (f *fixture) runStep(requestID, step string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch clientID, optionID, isVote := strings.Cut(step, ":"); {
	case isVote:
		ballot := CancelledBallot
		if optionID != "" {
			ballot = wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: optionID}}
		}
		if err := f.set.Vote(parseCaller(clientID), requestID, ballot); err != nil {
			return strings.TrimPrefix(wire.AsError(err).Code, "permission_")
		}
	case step[0] == '+':
		f.presence = append(f.presence, step[1:])
	default:
		f.presence = slices.DeleteFunc(f.presence, func(id string) bool { return id == step[1:] })
		f.set.Recount()
	}
	return cmp.Or(strings.Join(f.replies, ","), "pending")
}

func (f *fixture) listResolutionReasons() (reasons []string) {
	for _, event := range f.log.ListEvents(wire.EventPermissionResolved) {
		reasons = append(reasons, wire.Payload[wire.PermissionResolved](&event).Reason)
	}
	return reasons
}

func TestPolicyAndPresenceDecideWhichVotesCount(t *testing.T) {
	first, designated := Policy{Name: wire.PolicyFirstResponder}, Policy{Name: wire.PolicyDesignated}
	consensus, localOnly := Policy{Name: wire.PolicyConsensus}, Policy{Name: wire.PolicyLocalOnly}
	for name, c := range map[string]struct {
		policy                      Policy
		originator, steps, expected string
	}{
		"the first vote decides":                 {first, "a", ":yes b:no", "yes not_found"},
		"an unknown option is rejected":          {first, "a", "a:maybe a:no", "invalid_option_id no"},
		"only the originator votes":              {designated, "a", "b: :yes a:yes", "forbidden forbidden yes"},
		"anyone votes on an anonymous prompt":    {designated, "", "b:yes", "yes"},
		"anyone votes after the originator left": {designated, "a", "-a b:no", "pending no"},
		"a reconnected originator votes alone":   {designated, "a", "-a +a b:yes a:no", "pending pending forbidden no"},
		"a majority decides":                     {consensus, "a", ":yes a:yes a:yes b: c:yes", "forbidden pending pending pending yes"},
		"a split vote cancels":                   {consensus, "a", "a:yes b:no c:", "pending pending cancelled"},
		"the quorum is capped at the voters":     {Policy{Name: wire.PolicyConsensus, Quorum: 9}, "a", "a:yes b:yes c:yes", "pending pending yes"},
		"departures complete a majority":         {consensus, "a", "a:yes -b -c", "pending pending yes"},
		"a departure deadlocks a split vote":     {consensus, "a", "a:yes b:no -c", "pending pending cancelled"},
		"a new client raises the quorum":         {consensus, "a", "a:yes +d d:yes b:yes", "pending pending pending yes"},
		"a client with a new id counts once":     {consensus, "a", "a:yes -a +a2 a2:yes", "pending pending pending pending"},
		"nothing is decided with no voter":       {consensus, "a", "a:yes -a -b -c", "pending pending pending pending"},
		"a user's other client votes":            {designated, "ann/1", "+ann/1 bob/1:yes a:yes ann/2:no", "pending forbidden forbidden no"},
		"a disconnected user stays designated":   {designated, "ann/1", "bob/1:yes a:yes ann/:no", "forbidden forbidden no"},
		"two tabs are one vote":                  {consensus, "a", "-b -c +ann/1 +ann/2 ann/1:yes ann/2:yes a:yes", "pending pending pending pending pending pending yes"},
		"a user's vote survives a reconnect":     {consensus, "a", "-c +ann/1 ann/1:yes -ann/1 +ann/2 a:yes", "pending pending pending pending pending yes"},
		"only a local client votes":              {localOnly, "a", "a:yes a: local:yes", "forbidden forbidden yes"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(c.policy)
				requestID := f.addRequest("turn", c.originator)
				var results []string
				for step := range strings.FieldsSeq(c.steps) {
					results = append(results, f.runStep(requestID, step))
				}
				testutil.ExpectEqual(t, "results", strings.Join(results, " "), c.expected)
			})
		})
	}
}

func TestEachCauseOfCancellationIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(Policy{})
		f.addRequest("first", "a")
		synctest.Sleep(testTimeout)
		f.addRequest("second", "a")
		f.addRequest("third", "a")
		f.set.CancelForTurn("second")
		testutil.ExpectEqual(t, "pending requests", f.set.Count(), 1)
		f.set.CancelAll()
		f.addRequest("fourth", "a")
		f.openSet(Policy{})
		testutil.ExpectEqual(t, "reasons", strings.Join(f.listResolutionReasons(), " "), "timeout turn_ended cancelled daemon_restarted")
	})
}

func TestRequestIsCancelledImmediatelyOnlyIfNoClientCanEverVote(t *testing.T) {
	for name, expectedReasons := range map[wire.PermissionPolicy]string{wire.PolicyLocalOnly: "no_voter", wire.PolicyFirstResponder: ""} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(Policy{Name: name, NoLocalClients: true})
			f.addRequest("turn", "a")
			testutil.ExpectEqual(t, "reasons", strings.Join(f.listResolutionReasons(), " "), expectedReasons)
			var codes []string
			for _, event := range f.log.ListEvents(wire.EventNotice) {
				codes = append(codes, strings.TrimPrefix(wire.Payload[wire.Notice](&event).Code, "permission_"))
			}
			testutil.ExpectEqual(t, "notices", strings.Join(codes, " "), expectedReasons)
		})
	}
}

func TestRequestOverTheLimitIsCancelledWithoutAnEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(Policy{})
		for range MaxPending + 1 {
			f.addRequest("turn", "a")
		}
		testutil.ExpectEqual(t, "replies", strings.Join(f.replies, " "), wire.OutcomeCancelled)
		testutil.ExpectEqual(t, "events", len(f.log.ListEvents()), MaxPending)
	})
}

func TestOnlyTheOriginatorsDeclineResolvesARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(Policy{})
		requestID := f.addRequest("turn", "a")
		f.set.Decline(wire.Caller{ClientID: "b"}, requestID)
		testutil.ExpectEqual(t, "pending requests after another client's decline", f.set.Count(), 1)
		f.set.Decline(wire.Caller{ClientID: "a"}, requestID)
		testutil.ExpectEqual(t, "replies", strings.Join(f.replies, " "), wire.OutcomeCancelled)
	})
}
