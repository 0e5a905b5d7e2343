package audit

import (
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Limits on the lines for denied requests, so that a flood cannot rotate the other lines out of a container's log.
const (
	denialWindow = time.Minute
	// maxAnonymousDenials applies to all unauthenticated requests together.
	maxAnonymousDenials = 60
	maxDenialsPerActor  = 1000
)

// denialLimiter counts each actor's denials in a fixed window.
type denialLimiter struct {
	// reportOmitted is called at the end of a window, for each actor that has exceeded its limit.
	reportOmitted func(actor wire.Actor, count int)

	mu sync.Mutex
	// counts is nil between windows.
	counts map[wire.Actor]int
	timer  *time.Timer
}

func getDenialLimit(actor wire.Actor) int {
	if actor.User == "" {
		return maxAnonymousDenials
	}
	return maxDenialsPerActor
}

// countDenial counts a denial, and reports whether it gets a line.
func (d *denialLimiter) countDenial(actor wire.Actor) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.counts == nil {
		d.counts, d.timer = map[wire.Actor]int{}, time.AfterFunc(denialWindow, d.endWindow)
	}
	d.counts[actor]++
	return d.counts[actor] <= getDenialLimit(actor)
}

func (d *denialLimiter) endWindow() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.counts == nil {
		return
	}
	d.timer.Stop()
	for actor, count := range d.counts {
		if omittedCount := count - getDenialLimit(actor); omittedCount > 0 {
			d.reportOmitted(actor, omittedCount)
		}
	}
	d.counts = nil
}
