package workspace

import (
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestDeletionAlwaysFollowsAFullNoticePeriod(t *testing.T) {
	const day, never = 24 * time.Hour, time.Duration(0)
	lastActiveTime := time.Unix(1e9, 0)
	toTime := func(offset time.Duration) time.Time {
		if offset == never {
			return time.Time{}
		}
		return lastActiveTime.Add(offset)
	}
	// Each value is the time since the last activity.
	for name, c := range map[string]struct{ deleteAfter, now, announced, expected time.Duration }{
		"before the notice":             {30 * day, 26 * day, never, never},
		"at the notice":                 {30 * day, 27 * day, never, 30*day + time.Second},
		"a short deleteAfter":           {2 * time.Hour, time.Hour, never, 2*time.Hour + time.Second},
		"at the announced time":         {30 * day, 30*day + time.Minute, 30 * day, 30 * day},
		"added after a long inactivity": {30 * day, 90 * day, never, 93*day + time.Second},
		"after an outage":               {30 * day, 31 * day, 30 * day, 34*day + time.Second},
		"shortened after the notice":    {day, 28 * day, 30 * day, 30 * day},
		"extended a little":             {31 * day, 29 * day, 30 * day, 32*day + time.Second},
		"extended beyond the notice":    {60 * day, 29 * day, 30 * day, never},
	} {
		actual, _ := computeDeletionTime(toTime(c.now), lastActiveTime, toTime(c.announced), c.deleteAfter)
		testutil.ExpectEqual(t, name, actual, toTime(c.expected))
	}
}
