package task

import (
	"context"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/controllers/task/workflow"
)

// jobKind identifies the requests to a daemon that run in the background for one task.
type jobKind int

const (
	jobNone jobKind = iota
	jobPrepare
	jobRun
	// jobCancel ends the workflow of a task that has timed out.
	jobCancel
	// jobInspect waits until the workspace of an expired task has no unpushed work.
	jobInspect
)

// jobState is a snapshot of a job.
type jobState struct {
	kind     jobKind
	progress workflow.Progress
	isDone   bool
	// result is set if the job has finished the task.
	result *workflow.Result
}

// jobFunc does the work of a job. It returns nil unless that work finishes the task.
type jobFunc func(ctx context.Context, report func(workflow.Progress)) *workflow.Result

// job is a goroutine that calls a task's daemon, so that no reconciliation waits for a pod. A nil job is valid.
type job struct {
	// generation is the generation of the task's spec at the job's start.
	generation int64
	cancel     context.CancelFunc

	mu    sync.Mutex
	state jobState
}

// startJob calls notify after each change of the job's state.
func startJob(ctx context.Context, kind jobKind, generation int64, run jobFunc, notify func()) *job {
	ctx, cancel := context.WithCancel(ctx)
	j := &job{generation: generation, cancel: cancel, state: jobState{kind: kind}}
	updateState := func(update func(*jobState)) {
		j.mu.Lock()
		defer j.mu.Unlock()
		if previous := j.state; ctx.Err() == nil { // A cancelled job has no valid result.
			if update(&j.state); j.state != previous {
				notify()
			}
		}
	}
	go func() {
		defer cancel()
		result := run(ctx, func(progress workflow.Progress) { updateState(func(state *jobState) { state.progress = progress }) })
		updateState(func(state *jobState) { state.isDone, state.result = true, result })
	}()
	return j
}

func (j *job) getState() jobState {
	if j == nil {
		return jobState{}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state
}

func (j *job) stopJob() {
	if j != nil {
		j.cancel()
	}
}
