package workspace

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"qwenworkspace.dev/qwen-workspaces/controllers/workspace/lifecycle"
)

// upgradeSlotTTL frees the slot of a workspace whose new pod does not become
// ready. A faulty release thus spreads slowly, and one faulty workspace blocks no other.
const upgradeSlotTTL = 10 * time.Minute

// upgradeLimiter limits the number of pods that are being replaced for a new operator or new defaults.
type upgradeLimiter struct {
	limit  int
	notify func(types.NamespacedName)

	mu sync.Mutex
	// slots maps each holder to the expiry time of its slot.
	slots  map[types.NamespacedName]time.Time
	queue  []types.NamespacedName
	queued sets.Set[types.NamespacedName]
}

// newUpgradeLimiter returns a limiter that calls notify for a queued workspace when a slot is free.
func newUpgradeLimiter(limit int, notify func(types.NamespacedName)) *upgradeLimiter {
	return &upgradeLimiter{limit: limit, notify: notify, slots: map[types.NamespacedName]time.Time{}, queued: sets.New[types.NamespacedName]()}
}

// isSlotAvailable reports whether workspace holds a slot or could acquire one.
func (l *upgradeLimiter) isSlotAvailable(workspace types.NamespacedName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, heldByOthers := time.Now(), 0
	for holder, expiry := range l.slots {
		if holder != workspace && now.Before(expiry) {
			heldByOthers++
		}
	}
	return heldByOthers < l.limit
}

// applyOperation executes operation for workspace. It returns false if SlotAcquire found no free slot.
func (l *upgradeLimiter) applyOperation(workspace types.NamespacedName, operation lifecycle.SlotOperation) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(l.slots, func(_ types.NamespacedName, expiry time.Time) bool { return !now.Before(expiry) })
	switch _, holdsSlot := l.slots[workspace]; {
	case operation == lifecycle.SlotAcquire && !holdsSlot:
		if len(l.slots) >= l.limit {
			return false
		}
		l.slots[workspace] = now.Add(upgradeSlotTTL)
	case operation == lifecycle.SlotWait && !l.queued.Has(workspace):
		l.queued.Insert(workspace)
		l.queue = append(l.queue, workspace)
	case operation == lifecycle.SlotRelease:
		delete(l.slots, workspace)
	}
	// Notify after every operation: a notified workspace that is busy leaves the slot to the next.
	if len(l.slots) < l.limit && len(l.queue) > 0 {
		go l.notify(l.queue[0])
		l.queued.Delete(l.queue[0])
		l.queue = l.queue[1:]
	}
	return true
}
