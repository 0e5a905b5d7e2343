package activity

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var target = Target{Workspace: types.NamespacedName{Namespace: "team", Name: "shop"}, Pod: "pod", Address: "daemon.test:4171"}

// fixture is a Poller whose HTTP transport is an in-memory daemon.
type fixture struct {
	*Poller
	t *testing.T
	// activity is the daemon's response. Nil fails the request.
	activity                     atomic.Pointer[wire.Activity]
	pollCount, notificationCount atomic.Int32
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	f.Poller = NewPoller(func(types.NamespacedName) { f.notificationCount.Add(1) })
	f.client.Transport = f
	f.activity.Store(&wire.Activity{})
	t.Cleanup(func() { f.RemoveWorkspace(target.Workspace) })
	return f
}

func (f *fixture) RoundTrip(*http.Request) (*http.Response, error) {
	f.pollCount.Add(1)
	activity := f.activity.Load()
	if activity == nil {
		return nil, errors.New("connection refused")
	}
	response := httptest.NewRecorder()
	err := json.NewEncoder(response).Encode(activity)
	return response.Result(), err
}

// expectCountsAfter advances the clock by duration, and checks the total numbers of polls and notifications.
func (f *fixture) expectCountsAfter(duration time.Duration, polls, notifications int32) {
	f.t.Helper()
	time.Sleep(duration)
	synctest.Wait()
	testutil.ExpectEqual(f.t, "polls and notifications", [2]int32{f.pollCount.Load(), f.notificationCount.Load()}, [2]int32{polls, notifications})
}

func TestScheduledPollRunsOnceAtTheEarliestDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.SchedulePoll(target, time.Hour)
		f.expectCountsAfter(0, 1, 1)
		for _, interval := range []time.Duration{time.Hour, time.Second, time.Minute} {
			f.SchedulePoll(target, interval)
		}
		f.expectCountsAfter(time.Second-1, 1, 1)
		f.expectCountsAfter(1, 2, 2)
		f.expectCountsAfter(2*time.Hour, 2, 2)
	})
}

func TestMonitorNotifiesOnlyOfAChangeOrAScheduledPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.SetMonitorInterval(target, time.Minute)
		f.expectCountsAfter(0, 1, 1)
		f.activity.Store(&wire.Activity{IdleMs: 5000})
		f.expectCountsAfter(3*time.Minute, 4, 1)

		f.activity.Store(&wire.Activity{VolumeExhausted: wire.VolumeInodes})
		f.expectCountsAfter(2*time.Minute, 6, 2)
		f.SchedulePoll(target, 90*time.Second)
		f.expectCountsAfter(time.Minute, 7, 2)
		f.expectCountsAfter(30*time.Second, 8, 3)

		f.activity.Store(nil)
		f.expectCountsAfter(2*time.Minute, 10, 4)
		f.SetMonitorInterval(target, 0)
		f.expectCountsAfter(time.Hour, 10, 4)
	})
}

func TestReadingIsDiscardedWithItsPodOrWorkspace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.SetMonitorInterval(target, time.Minute)
		f.expectCountsAfter(0, 1, 1)
		replacement := target
		replacement.Pod = "replacement"
		testutil.ExpectEqual(t, "reading of the pod is valid", f.GetReading(target).IsValid(), true)
		testutil.ExpectEqual(t, "reading of its replacement is valid", f.GetReading(replacement).IsValid(), false)

		f.RemoveWorkspace(target.Workspace)
		f.expectCountsAfter(time.Hour, 1, 1)
	})
}
