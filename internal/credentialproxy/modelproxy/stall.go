package modelproxy

import (
	"fmt"
	"sync"
	"time"
)

// stallTimer reports each multiple of timeout for which the model has sent nothing.
type stallTimer struct {
	timeout time.Duration
	report  func(Report)

	mu       sync.Mutex
	timer    *time.Timer
	duration time.Duration // The length of the stall when timer next fires; 0 while stopped.
}

func startStallTimer(timeout time.Duration, report func(Report)) *stallTimer {
	s := &stallTimer{timeout: timeout, report: report, duration: timeout}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(timeout, s.reportStall)
	return s
}

func (s *stallTimer) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.duration = s.timeout
	s.timer.Reset(s.timeout)
}

func (s *stallTimer) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.duration = 0
	s.timer.Stop()
}

// reportStall holds mu while it reports, so that no Stalled report follows the recovery.
func (s *stallTimer) reportStall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.duration == 0 {
		return
	}
	s.report(Report{Kind: Stalled, Message: fmt.Sprintf("has sent no data for %s", s.duration)})
	s.duration += s.timeout
	s.timer.Reset(s.timeout)
}
