package connector

import (
	"context"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
	"qwenworkspace.dev/qwen-workspaces/internal/noticetext"
)

type syncOperation func(*syncclient.Client, context.Context) (syncclient.Report, error)

// syncJob is one operation, whose report is shown in a session.
type syncJob struct {
	sessionID string
	run       syncOperation
	// isPull is true for a pull, and afterTurn is its parameter.
	isPull, afterTurn bool
	// isCommand is true for /sync, which also reports success.
	isCommand bool
	// onDone runs under the relay's lock. It is nil if no request of the editor waits for the job.
	onDone func()
	// abortCause, once set, is the job's error.
	abortCause error
}

func newPullJob(sessionID string, afterTurn bool) *syncJob {
	return &syncJob{sessionID: sessionID, isPull: true, afterTurn: afterTurn, run: func(c *syncclient.Client, ctx context.Context) (syncclient.Report, error) {
		return c.PullChanges(ctx, afterTurn)
	}}
}

// syncWorker runs the jobs of one working directory in order, outside the relay's lock.
type syncWorker struct {
	manager *syncManager
	dir     string
	// client belongs to the running job. It is nil until dir has been opened.
	client *syncclient.Client

	// sessionID is the session that used dir last.
	sessionID string
	// lastPromptID is the last prompt whose response has requested a pull.
	lastPromptID     string
	lastPullDuration time.Duration
	messages         syncMessages
	// jobs starts with the running job.
	jobs []*syncJob
	// abort cancels the running job.
	abort context.CancelCauseFunc
}

// requestPull adds a pull, unless one that is queued will receive the same changes.
func (w *syncWorker) requestPull(afterTurn bool) {
	queued := w.jobs[min(1, len(w.jobs)):]
	if !slices.ContainsFunc(queued, func(job *syncJob) bool { return job.isPull && job.abortCause == nil && (afterTurn || !job.afterTurn) }) {
		w.addJob(newPullJob(w.sessionID, afterTurn))
	}
}

func (w *syncWorker) addJob(job *syncJob) {
	if w.jobs = append(w.jobs, job); len(w.jobs) == 1 {
		w.startJob()
	}
}

func (w *syncWorker) startJob() {
	job := w.jobs[0]
	ctx, abort := context.WithCancelCause(w.manager.ctx)
	if w.abort = abort; job.abortCause != nil {
		abort(job.abortCause)
	}
	w.manager.goroutines.Go(func() {
		defer abort(nil)
		startedAt := time.Now()
		report, err := w.runJob(ctx, job)
		isAborted := err != nil && ctx.Err() != nil
		if isAborted {
			err = context.Cause(ctx)
		}
		w.manager.runLocked(func() {
			if job.isPull {
				w.lastPullDuration = time.Since(startedAt)
			}
			if w.manager.ctx.Err() != nil {
				return
			}
			if isAborted && job.onDone == nil {
				err = nil // The next connection catches up.
			}
			w.finishJob(job, report, err)
			if w.jobs = w.jobs[1:]; len(w.jobs) > 0 {
				w.startJob()
			}
		})
	})
}

func (w *syncWorker) runJob(ctx context.Context, job *syncJob) (syncclient.Report, error) {
	if w.client == nil {
		client, err := syncclient.Open(ctx, w.dir, w.manager.callDaemon)
		if err != nil {
			return syncclient.Report{}, err
		}
		w.client = client
	}
	return job.run(w.client, ctx)
}

func (w *syncWorker) finishJob(job *syncJob, report syncclient.Report, err error) {
	for _, notice := range w.messages.buildNotices(report, err, job.isCommand) {
		w.manager.editor.writeAgentText(job.sessionID, noticetext.FormatMarkdown(notice))
	}
	if job.onDone != nil {
		job.onDone()
	}
}

// abortJobs cancels the running job, and ends the queued jobs without running them.
func (w *syncWorker) abortJobs(cause error) {
	if len(w.jobs) == 0 {
		return
	}
	w.abort(cause)
	for _, job := range w.jobs[1:] {
		job.abortCause = cause
	}
}
