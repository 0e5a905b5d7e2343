package acp

import (
	"slices"
	"sync"
)

// serialQueue runs the ordered requests of one connection and session, one at a
// time and in arrival order. The zero value is ready for use.
type serialQueue struct {
	mu sync.Mutex
	// jobs[0] is running.
	jobs []job
}

type job struct {
	kind jobKind
	run  func()
	// request is set for a jobPrompt.
	request *request
}

type jobKind int

const (
	jobOther jobKind = iota
	// jobSetting may block on the agent for as long as a turn runs, so a cancel bypasses it.
	jobSetting
	// jobPrompt and jobCancel never wait for the agent, so they run on the
	// caller's goroutine if the queue is empty.
	jobPrompt
	jobCancel
)

func (q *serialQueue) enqueueJob(next job) {
	q.mu.Lock()
	q.jobs = append(q.jobs, next)
	isBusy := len(q.jobs) > 1
	q.mu.Unlock()
	if isBusy {
		return
	}
	run := next.run
	if next.kind == jobPrompt || next.kind == jobCancel {
		run()
		run = q.advanceQueue()
	}
	if run != nil {
		go func() {
			for ; run != nil; run = q.advanceQueue() {
				run()
			}
		}()
	}
}

// advanceQueue removes the finished job, and returns the function of the next job or nil.
func (q *serialQueue) advanceQueue() (run func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.jobs[0], q.jobs = (job{}), q.jobs[1:]; len(q.jobs) == 0 {
		return nil
	}
	return q.jobs[0].run
}

// runCancel calls run immediately if only settings, and prompts that wait for them,
// are ahead. Otherwise it enqueues run.
func (q *serialQueue) runCancel(run func()) {
	q.mu.Lock()
	canBypass := q.isBlockedOnSettingLocked()
	q.mu.Unlock()
	if canBypass {
		run()
	} else {
		q.enqueueJob(job{kind: jobCancel, run: run})
	}
}

func (q *serialQueue) isBlockedOnSettingLocked() bool {
	return len(q.jobs) > 0 && q.jobs[0].kind == jobSetting && !slices.ContainsFunc(q.jobs, func(j job) bool { return j.kind == jobOther })
}

func (q *serialQueue) hasPromptBehindSetting() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.isBlockedOnSettingLocked() && slices.ContainsFunc(q.jobs, func(j job) bool { return j.kind == jobPrompt })
}

// removePrompt removes and returns the first waiting prompt that satisfies match.
func (q *serialQueue) removePrompt(match func(*request) bool) (prompt job, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, queued := range q.jobs {
		if i > 0 && queued.kind == jobPrompt && match(queued.request) {
			q.jobs = slices.Delete(q.jobs, i, i+1)
			return queued, true
		}
	}
	return job{}, false
}
