package session

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const (
	testIdleTimeout = 30 * time.Minute
	// slowIODuration is how long each load and each close takes.
	slowIODuration = 2 * time.Second
)

type fakeSession struct {
	isBusy, isSessionClosed, isUnbound, hasClosedFiles atomic.Bool
}

func (s *fakeSession) isClosed() bool { return s.isSessionClosed.Load() }

func (s *fakeSession) tryUnbind() bool {
	s.isUnbound.Store(!s.isBusy.Load())
	return s.isUnbound.Load()
}

func (s *fakeSession) closeFiles() error {
	time.Sleep(slowIODuration)
	s.hasClosedFiles.Store(true)
	return nil
}

type cacheFixture struct {
	cache[*fakeSession]
	loadCount atomic.Int64
}

// runWithCache runs test in a synctest bubble, with a cache of two slots.
func runWithCache(t *testing.T, test func(*testing.T, *cacheFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &cacheFixture{cache: cache[*fakeSession]{maxSessions: 2, idleTimeout: testIdleTimeout, entries: map[string]*entry[*fakeSession]{}}}
		defer f.close()
		test(t, f)
	})
}

func (f *cacheFixture) acquireSession(id string) (*entry[*fakeSession], error) {
	return f.acquireEntry(context.Background(), id, func(reserveSlot func() error) (*fakeSession, error) {
		if err := reserveSlot(); err != nil {
			return nil, err
		}
		f.loadCount.Add(1)
		time.Sleep(slowIODuration)
		return new(fakeSession), nil
	})
}

// useSession acquires and releases a session.
func (f *cacheFixture) useSession(id string) *fakeSession {
	e := testutil.Must(f.acquireSession(id))
	f.releaseEntry(e)
	time.Sleep(time.Millisecond) // Orders the uses.
	return e.session
}

func (f *cacheFixture) expectLoaded(t *testing.T, expected string) {
	t.Helper()
	ids := slices.DeleteFunc([]string{"a", "b", "c", "d"}, func(id string) bool {
		_, found := f.findLoaded(id)
		return !found
	})
	testutil.ExpectEqual(t, "loaded sessions", strings.Join(ids, " "), expected)
}

func TestLeastRecentlyUsedIdleSessionIsEvicted(t *testing.T) {
	runWithCache(t, func(t *testing.T, f *cacheFixture) {
		a, b := f.useSession("a"), f.useSession("b")
		f.useSession("a")
		f.useSession("c")
		f.expectLoaded(t, "a c")
		testutil.ExpectEqual(t, "files of b closed", b.hasClosedFiles.Load(), true)

		a.isBusy.Store(true)
		f.useSession("d")
		f.expectLoaded(t, "a d")
	})
}

func TestLoadIsRejectedWhenEverySessionIsInUse(t *testing.T) {
	runWithCache(t, func(t *testing.T, f *cacheFixture) {
		f.useSession("a").isBusy.Store(true)
		b := testutil.Must(f.acquireSession("b"))
		_, err := f.acquireSession("c")
		testutil.ExpectEqual(t, "error code", wire.AsError(err).Code, wire.CodeSessionLimit)
		f.releaseEntry(b)
		f.useSession("c")
		f.expectLoaded(t, "a c")
	})
}

func TestSubscribedSessionIsDetachedAndUnloadedWithItsLastSubscriber(t *testing.T) {
	runWithCache(t, func(t *testing.T, f *cacheFixture) {
		a := testutil.Must(f.acquireSession("a"))
		unsubscribe := f.convertToSubscriber(a)
		f.useSession("b")
		f.useSession("c")
		f.expectLoaded(t, "a b c")
		testutil.ExpectEqual(t, "a unbound", a.session.isUnbound.Load(), true)

		f.useSession("a") // Takes the slot of b.
		f.expectLoaded(t, "a c")
		f.useSession("c")
		f.useSession("d")
		unsubscribe()
		f.expectLoaded(t, "c d")
	})
}

func TestIdleSessionIsUnloadedAfterItsLastUse(t *testing.T) {
	runWithCache(t, func(t *testing.T, f *cacheFixture) {
		f.useSession("a")
		b := f.useSession("b")
		b.isBusy.Store(true)
		synctest.Sleep(testIdleTimeout / 2)
		f.useSession("a")
		synctest.Sleep(testIdleTimeout - time.Second)
		f.expectLoaded(t, "a b")
		synctest.Sleep(time.Second)
		f.expectLoaded(t, "b")
		b.isBusy.Store(false)
		synctest.Sleep(testIdleTimeout)
		f.expectLoaded(t, "")
	})
}

func TestSlowCloseDelaysOnlyTheUsersOfThatSession(t *testing.T) {
	runWithCache(t, func(t *testing.T, f *cacheFixture) {
		f.useSession("a")
		b := testutil.Must(f.acquireSession("b"))
		b.session.isSessionClosed.Store(true)
		go f.releaseEntry(b)
		synctest.Wait()

		start := time.Now()
		f.releaseEntry(testutil.Must(f.acquireSession("a")))
		testutil.ExpectEqual(t, "delay of another session", time.Since(start), 0)
		reloaded := testutil.Must(f.acquireSession("b"))
		if reloaded.session == b.session || !b.session.hasClosedFiles.Load() {
			t.Error("the session was acquired before its previous instance had closed its files")
		}
	})
}

func TestConcurrentUsersShareOneSlowLoad(t *testing.T) {
	runWithCache(t, func(t *testing.T, f *cacheFixture) {
		f.useSession("a")
		var users sync.WaitGroup
		for range 3 {
			users.Go(func() { f.useSession("b") })
		}
		synctest.Wait()
		start := time.Now()
		f.releaseEntry(testutil.Must(f.acquireSession("a")))
		testutil.ExpectEqual(t, "delay of another session", time.Since(start), 0)
		users.Wait()
		testutil.ExpectEqual(t, "loads", f.loadCount.Load(), 2)
	})
}
