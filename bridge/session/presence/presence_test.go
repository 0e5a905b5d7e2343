package presence

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

type fixture struct {
	t              *testing.T
	mu             sync.Mutex
	tracker        *Tracker
	departureCount int
}

// runWithTracker runs test in a synctest bubble, with the tracker's lock held except during expectPresentAfter.
func runWithTracker(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		f.tracker = NewTracker(&f.mu, func() { f.departureCount++ })
		f.mu.Lock()
		defer f.mu.Unlock()
		test(t, f)
	})
}

func (f *fixture) expectPresentAfter(delay time.Duration, expected string) {
	f.t.Helper()
	f.mu.Unlock()
	synctest.Sleep(delay)
	f.mu.Lock()
	var names []string
	for _, voter := range f.tracker.ListVoters() {
		names = append(names, voter.actor.User+voter.clientID)
	}
	testutil.ExpectEqual(f.t, "voters", strings.Join(names, " "), expected)
}

func TestClientWithoutAStreamExpiresAfterItsLastCall(t *testing.T) {
	runWithTracker(t, func(t *testing.T, f *fixture) {
		f.tracker.RecordCall(wire.Caller{ClientID: "a"})
		f.tracker.RecordCall(wire.Caller{ClientID: "b"})
		f.expectPresentAfter(Timeout-time.Second, "a b")
		f.tracker.RecordCall(wire.Caller{ClientID: "b"})
		f.expectPresentAfter(time.Second, "b")
		f.expectPresentAfter(Timeout-time.Second, "")
		testutil.ExpectEqual(t, "departures", f.departureCount, 2)
	})
}

func TestClientExpiresAfterItsLastStreamHasClosed(t *testing.T) {
	runWithTracker(t, func(t *testing.T, f *fixture) {
		closeFirst, closeSecond := f.tracker.OpenStream(wire.Caller{ClientID: "a"}), f.tracker.OpenStream(wire.Caller{ClientID: "a"})
		f.tracker.OpenStream(wire.Caller{})
		closeFirst()
		f.expectPresentAfter(time.Hour, "a")
		closeSecond()
		f.expectPresentAfter(Timeout-time.Second, "a")
		f.expectPresentAfter(time.Second, "")
		testutil.ExpectEqual(t, "streams", f.tracker.StreamCount(), 1)
	})
}

func TestAnonymousStreamKeepsOneClientWithoutItsOwnStreamPresent(t *testing.T) {
	runWithTracker(t, func(_ *testing.T, f *fixture) {
		f.tracker.RecordCall(wire.Caller{ClientID: "earlier"})
		f.expectPresentAfter(time.Second, "earlier")
		f.tracker.RecordCall(wire.Caller{ClientID: "later"})
		closeStream := f.tracker.OpenStream(wire.Caller{})
		f.tracker.OpenStream(wire.Caller{ClientID: "identified"})()
		f.expectPresentAfter(time.Hour, "later")
		closeStream()
		f.expectPresentAfter(Timeout-time.Second, "later")
		f.expectPresentAfter(time.Second, "")
	})
}

func TestReconnectWithinTheTimeoutPreventsExpiry(t *testing.T) {
	runWithTracker(t, func(t *testing.T, f *fixture) {
		f.tracker.OpenStream(wire.Caller{ClientID: "a"})()
		f.tracker.MarkDisconnected("a")
		f.expectPresentAfter(Timeout/2, "a")
		testutil.ExpectEqual(t, "connected clients", f.tracker.CountConnected(), 0)
		f.tracker.OpenStream(wire.Caller{ClientID: "a"})
		f.expectPresentAfter(time.Hour, "a")
		testutil.ExpectEqual(t, "connected", f.tracker.IsConnected("a"), true)
		testutil.ExpectEqual(t, "departures", f.departureCount, 0)
	})
}

func TestFloodOfClientIDsDoesNotDisplaceAClientWithAStream(t *testing.T) {
	runWithTracker(t, func(t *testing.T, f *fixture) {
		f.tracker.OpenStream(wire.Caller{ClientID: "a"})
		for i := range 2 * maxClients {
			f.tracker.RecordCall(wire.Caller{ClientID: strconv.Itoa(i)})
		}
		testutil.ExpectEqual(t, "clients", len(f.tracker.ListVoters()), maxClients)
		f.expectPresentAfter(Timeout, "a")
	})
}

func TestNamedUserIsOneVoterWithAnyNumberOfClients(t *testing.T) {
	runWithTracker(t, func(t *testing.T, f *fixture) {
		f.tracker.RecordCall(wire.Caller{User: "alice", ClientID: "first"})
		f.tracker.RecordCall(wire.Caller{User: "alice", ClientID: "second"})
		closeStream := f.tracker.OpenStream(wire.Caller{User: "alice"})
		testutil.ExpectEqual(t, "connected clients", f.tracker.CountConnected(), 2)
		f.tracker.Remove("")
		f.tracker.OpenStream(wire.Caller{User: wire.TokenUser})
		f.expectPresentAfter(time.Hour, "alice")
		testutil.ExpectEqual(t, "connected clients with only the stream", f.tracker.CountConnected(), 1)
		closeStream()
		f.expectPresentAfter(Timeout, "")
	})
}

func TestViewerIsNeverPresent(t *testing.T) {
	runWithTracker(t, func(t *testing.T, f *fixture) {
		viewer := wire.Caller{User: "vera", Role: wire.RoleViewer, ClientID: "a"}
		f.tracker.RecordCall(viewer)
		f.tracker.OpenStream(viewer)
		f.expectPresentAfter(0, "")
		testutil.ExpectEqual(t, "streams of developers", f.tracker.StreamCount(), 0)
		testutil.ExpectEqual(t, "streams of viewers", f.tracker.CountStreamsOfRole(viewer.Identity), 1)
	})
}
