package workspace

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// channelResolver answers each lookup with the next address sent to it, or times out.
type channelResolver chan string

func (r channelResolver) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	select {
	case address := <-r:
		return []netip.Addr{netip.MustParseAddr(address)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestCachedAnswerIsRefreshedInTheBackgroundAndSurvivesAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resolver := make(channelResolver, 1)
		cache := newDNSCache(resolver)
		expectAnswerWithoutDelay := func(expected string) {
			t.Helper()
			start := time.Now()
			testutil.ExpectEqual(t, "answer", fmt.Sprint(cache.resolveHost(t.Context(), "proxy.test")), expected)
			testutil.ExpectEqual(t, "delay", time.Since(start), 0)
			synctest.Wait()
		}
		resolver <- "10.0.0.1"
		expectAnswerWithoutDelay("[10.0.0.1]")

		time.Sleep(dnsRefreshInterval)
		expectAnswerWithoutDelay("[10.0.0.1]")
		time.Sleep(dnsTimeout + shortRecheckInterval)
		resolver <- "10.0.0.2"
		expectAnswerWithoutDelay("[10.0.0.1]")
		expectAnswerWithoutDelay("[10.0.0.2]")
	})
}
