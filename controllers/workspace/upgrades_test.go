package workspace

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/controllers/workspace/lifecycle"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var first, second, third = types.NamespacedName{Name: "first"}, types.NamespacedName{Name: "second"}, types.NamespacedName{Name: "third"}

func TestFreeSlotIsOfferedInQueueOrderUntilItIsAcquired(t *testing.T) {
	notifications := make(chan types.NamespacedName, 2)
	limiter := newUpgradeLimiter(1, func(key types.NamespacedName) { notifications <- key })
	testutil.ExpectEqual(t, "first acquires", limiter.applyOperation(first, lifecycle.SlotAcquire), true)
	testutil.ExpectEqual(t, "first acquires again", limiter.applyOperation(first, lifecycle.SlotAcquire), true)
	testutil.ExpectEqual(t, "second acquires", limiter.applyOperation(second, lifecycle.SlotAcquire), false)
	limiter.applyOperation(second, lifecycle.SlotWait)
	limiter.applyOperation(third, lifecycle.SlotWait)

	limiter.applyOperation(first, lifecycle.SlotRelease)
	testutil.ExpectEqual(t, "notified after the release", <-notifications, second)
	limiter.applyOperation(second, lifecycle.SlotKeep)
	testutil.ExpectEqual(t, "notified after second declined", <-notifications, third)
}

func TestSlotExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newUpgradeLimiter(1, func(types.NamespacedName) {})
		limiter.applyOperation(first, lifecycle.SlotAcquire)
		time.Sleep(upgradeSlotTTL - time.Nanosecond)
		testutil.ExpectEqual(t, "available before the expiry", limiter.isSlotAvailable(second), false)
		time.Sleep(time.Nanosecond)
		testutil.ExpectEqual(t, "available at the expiry", limiter.isSlotAvailable(second), true)
		testutil.ExpectEqual(t, "second acquires", limiter.applyOperation(second, lifecycle.SlotAcquire), true)
	})
}
