// Package activity polls the /activity endpoint of the workspaces' daemons.
//
// The reconciler never blocks on a daemon: it uses the last reading, schedules
// the next poll, and is notified when that poll completes. Readings stay in
// memory, so polling causes no request to the API server.
package activity

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	requestTimeout     = 3 * time.Second
	maxConcurrentPolls = 128
	maxBodyBytes       = 64 << 10
)

// Target identifies the daemon of one pod.
type Target struct {
	Workspace types.NamespacedName
	Pod       types.UID
	// Address is the host and port of the daemon's admin server.
	Address string
}

// Poller stores the last reading of each workspace. It is safe for concurrent use.
type Poller struct {
	client    *http.Client
	notify    func(types.NamespacedName)
	semaphore chan struct{}

	mu      sync.Mutex
	entries map[types.NamespacedName]*entry
}

type entry struct {
	target      Target
	lastReading Reading
	// timer is set from when a poll is scheduled until its reading is stored.
	timer           *time.Timer
	monitorInterval time.Duration
	// requested is true from SchedulePoll until the first reading after requestDueTime.
	requested      bool
	requestDueTime time.Time
}

// NewPoller returns a Poller that calls notify when a workspace has a reading to process.
func NewPoller(notify func(types.NamespacedName)) *Poller {
	return &Poller{
		client: &http.Client{
			Timeout: requestTimeout,
			// Idle connections to thousands of pods would cost more memory than they save in handshakes.
			Transport:     &http.Transport{DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		notify:    notify,
		semaphore: make(chan struct{}, maxConcurrentPolls),
		entries:   map[types.NamespacedName]*entry{},
	}
}

// GetReading returns the last reading of target, or a zero Reading.
func (p *Poller) GetReading(target Target) Reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.entries[target.Workspace]; e != nil && e.target == target {
		return e.lastReading
	}
	return Reading{}
}

// SchedulePoll ensures a notification with a new reading of target, at most interval after the last reading.
func (p *Poller) SchedulePoll(target Target, interval time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.getEntryLocked(target)
	if dueTime := e.lastReading.Time.Add(interval); !e.requested || dueTime.Before(e.requestDueTime) {
		e.requested, e.requestDueTime = true, dueTime
		p.resetTimerLocked(e)
	}
}

// SetMonitorInterval polls target immediately and then at interval, or stops that if interval
// is 0. The periodic polls notify only if the daemon's health or kind of activity has changed.
func (p *Poller) SetMonitorInterval(target Target, interval time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.getEntryLocked(target); e.monitorInterval != interval {
		if e.monitorInterval == 0 {
			e.requested, e.requestDueTime = true, time.Now()
		}
		e.monitorInterval = interval
		p.resetTimerLocked(e)
	}
}

// getEntryLocked returns the entry of target, and replaces the entry of an earlier pod.
func (p *Poller) getEntryLocked(target Target) *entry {
	e := p.entries[target.Workspace]
	if e == nil || e.target != target {
		p.removeEntryLocked(target.Workspace)
		e = &entry{target: target}
		p.entries[target.Workspace] = e
	}
	return e
}

// resetTimerLocked schedules the next poll of e. A poll in progress does that when it completes.
func (p *Poller) resetTimerLocked(e *entry) {
	if e.timer != nil && !e.timer.Stop() {
		return
	}
	e.timer = nil
	dueTime := e.lastReading.Time.Add(e.monitorInterval)
	switch {
	case e.requested && (e.monitorInterval == 0 || e.requestDueTime.Before(dueTime)):
		dueTime = e.requestDueTime
	case e.monitorInterval == 0:
		return
	}
	e.timer = time.AfterFunc(max(time.Until(dueTime), 0), func() { p.pollDaemon(e) })
}

// RemoveWorkspace discards the reading of workspace and cancels its scheduled poll.
func (p *Poller) RemoveWorkspace(workspace types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeEntryLocked(workspace)
}

func (p *Poller) removeEntryLocked(workspace types.NamespacedName) {
	if e := p.entries[workspace]; e != nil && e.timer != nil {
		e.timer.Stop()
	}
	delete(p.entries, workspace)
}

func (p *Poller) pollDaemon(e *entry) {
	p.semaphore <- struct{}{}
	activity, err := p.fetchActivity(e.target.Address)
	<-p.semaphore

	if p.storeReading(e, Reading{Activity: activity, Err: err, Time: time.Now()}) {
		p.notify(e.target.Workspace)
	}
}

// storeReading schedules the next poll of e, and returns whether reading needs a notification.
func (p *Poller) storeReading(e *entry, reading Reading) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries[e.target.Workspace] != e {
		return false
	}
	changed, requestDue := reading.buildSummary() != e.lastReading.buildSummary(), e.requested && !reading.Time.Before(e.requestDueTime)
	e.lastReading, e.timer, e.requested = reading, nil, e.requested && !requestDue
	p.resetTimerLocked(e)
	return changed || requestDue
}

func (p *Poller) fetchActivity(address string) (activity wire.Activity, err error) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, "http://"+address+"/activity", nil)
	if err != nil {
		return activity, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return activity, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return activity, fmt.Errorf("GET /activity: %s", response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	if err != nil {
		return activity, err
	}
	err = wire.Unmarshal(body, &activity)
	return activity, err
}
