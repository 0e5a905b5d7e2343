package workspace

import (
	"context"
	"net/netip"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	dnsTimeout = 2 * time.Second
	// dnsRefreshInterval is the age at which an answer is refreshed.
	dnsRefreshInterval = time.Minute
	// dnsEntryTTL evicts the answer for a host that no workspace uses.
	dnsEntryTTL = time.Hour
)

// Resolver resolves host names. *net.Resolver implements it.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// dnsCache blocks only on the first lookup of a host. It refreshes an answer in
// the background, so that DNS never delays a wake, and keeps the answer if the refresh fails.
type dnsCache struct {
	resolver Resolver
	entries  *cache.Expiring
	lookups  singleflight.Group
}

type dnsEntry struct {
	addresses   []netip.Addr
	refreshTime time.Time
}

func newDNSCache(resolver Resolver) *dnsCache {
	return &dnsCache{resolver: resolver, entries: cache.NewExpiring()}
}

// resolveHost returns nil if host has never been resolved.
func (c *dnsCache) resolveHost(ctx context.Context, host string) []netip.Addr {
	stored, found := c.entries.Get(host)
	entry, _ := stored.(dnsEntry)
	if found && time.Now().Before(entry.refreshTime) {
		return entry.addresses
	}
	result := c.lookups.DoChan(host, func() (any, error) { return c.refreshEntry(ctx, host, entry.addresses), nil })
	if found {
		return entry.addresses
	}
	return (<-result).Val.([]netip.Addr)
}

func (c *dnsCache) refreshEntry(ctx context.Context, host string, previous []netip.Addr) []netip.Addr {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dnsTimeout)
	defer cancel()
	addresses, err := c.resolver.LookupNetIP(ctx, "ip", host)
	entry := dnsEntry{addresses: addresses, refreshTime: time.Now().Add(dnsRefreshInterval)}
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot resolve the host of network.proxy for the NetworkPolicy", "host", host)
		entry = dnsEntry{addresses: previous, refreshTime: time.Now().Add(shortRecheckInterval)}
	}
	c.entries.Set(host, entry, dnsEntryTTL)
	return entry.addresses
}
