package activator

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Limits bound the requests that one replica holds. A request counts until its response begins.
type Limits struct {
	HoldTimeout                    time.Duration
	Requests, RequestsPerWorkspace int64
	Bytes, BytesPerWorkspace       int64
}

// DefaultLimits allow two prompts of the maximum size for each workspace.
var DefaultLimits = Limits{
	HoldTimeout: 2 * time.Minute,
	Requests:    4096, RequestsPerWorkspace: 256,
	Bytes: 8 * wire.MaxBodyBytes, BytesPerWorkspace: 2 * wire.MaxBodyBytes,
}

var errLimitExceeded = wire.Errorf(wire.CodeRequestLimit, "too many requests are waiting for the workspace to start")

// usage counts held requests and their buffered body bytes.
type usage struct{ requests, bytes int64 }

func (u usage) addUsage(delta usage) usage {
	return usage{u.requests + delta.requests, u.bytes + delta.bytes}
}

// holdRegistry enforces the limits on held requests, and notifies them when their workspace changes.
type holdRegistry struct {
	limits Limits

	mu     sync.Mutex
	total  usage
	groups map[types.NamespacedName]*holdGroup
}

// holdGroup is the state that the held requests of one workspace share. It is
// registered while it has a request, and guarded by holdRegistry.mu.
type holdGroup struct {
	usage usage
	// changed is closed and replaced when the workspace or its pod changes.
	changed chan struct{}
	// wakeVersion is the workspace's resource version at the last wake request.
	wakeVersion string
}

// reservation is one request's share of the limits. It is not safe for concurrent use.
type reservation struct {
	registry *holdRegistry
	key      types.NamespacedName
	group    *holdGroup
	usage    usage
}

func newHoldRegistry(limits Limits) *holdRegistry {
	return &holdRegistry{limits: limits, groups: map[types.NamespacedName]*holdGroup{}}
}

// reserveRequest counts one more held request for the workspace key.
func (r *holdRegistry) reserveRequest(key types.NamespacedName) (*reservation, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	group := r.groups[key]
	if group == nil {
		group = &holdGroup{changed: make(chan struct{})}
	}
	reserved := &reservation{registry: r, key: key, group: group}
	if err := r.adjustUsageLocked(reserved, usage{requests: 1}); err != nil {
		return nil, err
	}
	r.groups[key] = group
	return reserved, nil
}

// adjustUsageLocked adds delta to the usage of reserved, unless the result exceeds a limit.
func (r *holdRegistry) adjustUsageLocked(reserved *reservation, delta usage) error {
	total, group := r.total.addUsage(delta), reserved.group.usage.addUsage(delta)
	if total.requests > r.limits.Requests || group.requests > r.limits.RequestsPerWorkspace ||
		total.bytes > r.limits.Bytes || group.bytes > r.limits.BytesPerWorkspace {
		return errLimitExceeded
	}
	r.total, reserved.group.usage, reserved.usage = total, group, reserved.usage.addUsage(delta)
	heldRequestGauge.Set(float64(total.requests))
	return nil
}

func (r *holdRegistry) getTotalUsage() usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total
}

// notifyChange wakes the held requests of the workspace key.
func (r *holdRegistry) notifyChange(key types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if group := r.groups[key]; group != nil {
		close(group.changed)
		group.changed = make(chan struct{})
	}
}

func (r *reservation) addBytes(byteCount int64) error {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	return r.registry.adjustUsageLocked(r, usage{bytes: byteCount})
}

// release returns the reserved usage. Further calls have no effect.
func (r *reservation) release() {
	if r.usage.requests == 0 {
		return
	}
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	_ = r.registry.adjustUsageLocked(r, usage{-r.usage.requests, -r.usage.bytes}) // A decrease exceeds no limit.
	if r.group.usage.requests == 0 {
		delete(r.registry.groups, r.key)
	}
}

// watchChange returns a channel that is closed at the next change of the workspace or its pod.
func (r *reservation) watchChange() <-chan struct{} {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	return r.group.changed
}

// claimWake reports whether the caller is the first to wake the workspace at resourceVersion.
func (r *reservation) claimWake(resourceVersion string) bool {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	isFirst := r.group.wakeVersion != resourceVersion
	r.group.wakeVersion = resourceVersion
	return isFirst
}
