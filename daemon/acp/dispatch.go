package acp

import (
	"context"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// dispatchMessage schedules a message whose response, if any, is sent on a stream. It
// returns an error, and does not run the message, if the backlog is full.
func (e *Endpoint) dispatchMessage(r *request) error {
	c := r.conn
	switch {
	case r.IsResponse():
		if !handlePermissionResponse(r) {
			c.forwardedCalls.resolveCall(r.Frame)
		}
		return nil
	case r.Method == wire.MethodCancelRequest:
		handleCancelRequest(r)
		return nil
	}
	if err := c.backlog.checkLimits(e.connections.sumBacklogBytes); err != nil && r.op != wire.Cancel.Operation {
		return err
	}
	c.backlog.addMessage(r.Params)
	f := c.feeds.acquireFeed(r.SessionID)
	ctx, finish := newRequestContext(r)
	r.reservation = new(r.reservation.Transfer())
	run := func() {
		defer r.reservation.Release()
		defer c.backlog.removeMessage(r.Params)
		defer c.feeds.releaseFeed(f)
		defer finish()
		r.runHandler(ctx)
	}
	switch {
	case r.Method == wire.MethodSubscribe, r.Method == wire.MethodUnsubscribe:
		run()
	case r.op == wire.Cancel.Operation:
		cancelQueuedPrompt(r, &f.queue)
		f.queue.runCancel(run)
	case r.op == wire.Prompt.Operation:
		f.queue.enqueueJob(job{kind: jobPrompt, run: run, request: r})
	case r.op.Setting:
		f.queue.enqueueJob(job{kind: jobSetting, run: run})
	case r.op.Ordered, r.ID == nil:
		f.queue.enqueueJob(job{kind: jobOther, run: run})
	default:
		go run()
	}
	return nil
}

// newRequestContext returns the context of r, which $/cancel_request can end until finish is called.
func newRequestContext(r *request) (ctx context.Context, finish func()) {
	ctx = r.conn.ctx
	if r.op.Ordered && r.op != wire.LoadSession.Operation && r.op != wire.ResumeSession.Operation {
		// A prompt outlives its connection, so the mode change that precedes it must too.
		ctx = context.WithoutCancel(ctx)
	}
	if r.ID == nil || r.op == wire.Prompt.Operation {
		return ctx, func() {}
	}
	return r.conn.requests.startRequest(ctx, string(r.ID))
}

// cancelQueuedPrompt answers the prompt that the session/cancel request r is meant
// for, if that prompt is still queued behind a setting. A cancel with no prompt
// id is meant for the running turn if there is one, and otherwise for the next prompt.
func cancelQueuedPrompt(r *request, queue *serialQueue) {
	if !queue.hasPromptBehindSetting() {
		return
	}
	promptID := jsonedit.String(r.Params, "promptId")
	if promptID == "" {
		status, err := r.callOperation(wire.WithCaller(r.conn.ctx, r.caller), wire.GetSessionStatus, &wire.SessionRef{SessionID: r.SessionID})
		if err != nil || status.HasActivePrompt {
			return
		}
	}
	prompt, found := queue.removePrompt(func(queued *request) bool {
		return promptID == "" || promptID == jsonedit.String(queued.Params, "_meta", "qwen", "promptId")
	})
	if found {
		prompt.request.isCancelled = true
		prompt.run()
	}
}

// handleCancelRequest handles $/cancel_request, for a request in progress or an unanswered prompt.
func handleCancelRequest(r *request) {
	var params cancelRequestParams
	if wire.Unmarshal(r.Params, &params) != nil || r.conn.requests.cancelRequest(string(params.RequestID)) {
		return
	}
	if sessionID, promptID := r.conn.feeds.findUnansweredPrompt(params.RequestID); promptID != "" {
		// The prompt's response reports the outcome.
		_, _ = r.callOperation(wire.WithCaller(r.conn.ctx, r.caller), wire.Cancel, &wire.CancelParams{SessionID: sessionID, PromptID: promptID})
	}
}
