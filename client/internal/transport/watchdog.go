package transport

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// maxMissedHeartbeats is the number of heartbeat intervals after which a read times out.
	maxMissedHeartbeats = 3
	// minReadTimeout prevents false timeouts on an overloaded machine.
	minReadTimeout = 2 * time.Second
	// defaultHeartbeatInterval is the interval of `qwen serve`, which does not advertise it.
	defaultHeartbeatInterval = 15 * time.Second
)

// watchdog detects a half-open connection. It measures only the time spent
// blocked in a read, so a slow consumer does not cause a timeout.
type watchdog struct {
	// readStart is the Unix time in nanoseconds at which the current read began, or 0.
	// It is wall-clock time, so that a read times out immediately after a system suspend.
	readStart atomic.Int64
}

func (w *watchdog) resetTimer() { w.readStart.Store(time.Now().UnixNano()) }
func (w *watchdog) stopTimer()  { w.readStart.Store(0) }

// monitorHeartbeats calls cancel when a read times out. It returns when ctx is done.
func (w *watchdog) monitorHeartbeats(ctx context.Context, interval time.Duration, cancel context.CancelCauseFunc) {
	if interval <= 0 {
		interval = defaultHeartbeatInterval
	}
	timeout := max(maxMissedHeartbeats*interval, minReadTimeout)
	for ticks := time.Tick(timeout / 10); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if start := w.readStart.Load(); start != 0 && time.Since(time.Unix(0, start)) > timeout {
			cancel(NewClosedError(fmt.Errorf("no heartbeat for %v", timeout)))
		}
	}
}

// monitoredReader runs the watchdog's timer during each read.
type monitoredReader struct {
	io.Reader
	watchdog *watchdog
}

func (r monitoredReader) Read(p []byte) (int, error) {
	r.watchdog.resetTimer()
	defer r.watchdog.stopTimer()
	return r.Reader.Read(p)
}
