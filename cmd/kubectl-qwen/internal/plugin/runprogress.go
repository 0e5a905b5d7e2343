package plugin

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/transcript"
)

// taskFollower displays a task's status and its session. The status alone decides the
// outcome, so a user who cannot reach the workspace still gets the result.
//
// Both sources become one sequence of events, so that no line interrupts a dialog.
type taskFollower struct {
	env          *cli.Env
	cluster      *cluster.Client
	remote       *target.Target
	showsSession bool

	events chan wire.Event
	// daemon is set before the first event of the session is sent.
	daemon atomic.Pointer[client.Client]
}

// followTask returns the finished task, and whether the agent's last turn has been displayed.
func (f *taskFollower) followTask(ctx context.Context, task *v1alpha1.QwenTask) (finished *v1alpha1.QwenTask, isSummaryShown bool, err error) {
	f.events = make(chan wire.Event)
	sourceCtx, stopSources := context.WithCancel(ctx)
	var sources sync.WaitGroup
	sources.Go(func() {
		defer stopSources()
		var lastState string
		isSessionPending := f.showsSession
		finished, err = f.cluster.WaitUntilTaskFinished(sourceCtx, task, f.remote.OutageLimit, func(task *v1alpha1.QwenTask) {
			if task.Status.Phase.IsFinished() {
				return
			}
			if isSessionPending && task.Status.SessionID != "" {
				isSessionPending, f.remote.Name = false, task.Status.WorkspaceName
				sources.Go(func() { f.followSession(sourceCtx, task.Status.SessionID) })
			}
			if state := describeTaskState(task); state != lastState {
				lastState = state
				f.sendNotice(sourceCtx, wire.NoticeInfo, state)
			}
		})
	})

	options := transcript.Options{
		Display: &transcript.Printer{Out: f.env.ErrOut, ErrOut: f.env.ErrOut}, ErrOut: f.env.ErrOut,
		SkipQuestions: true, // The daemon would wait for this client's answer until the task's timeout.
		Vote:          func(ctx context.Context, vote wire.VoteParams) error { return f.daemon.Load().VoteInSession(ctx, vote) },
	}
	if cli.IsTerminal(f.env.In) && cli.IsTerminal(f.env.ErrOut) {
		options.Terminal = f.env.In
	}
	live := func(yield func(wire.Event, error) bool) {
		for isOpen := true; isOpen; {
			select {
			case event := <-f.events:
				isOpen = yield(event, nil)
			case <-sourceCtx.Done():
				return
			}
		}
	}
	result, displayErr := transcript.FollowEvents(sourceCtx, options, nil, live)
	stopSources()
	if sources.Wait(); finished == nil && displayErr != nil {
		err = displayErr
	}
	return finished, result.LastTurnEnd != nil, err
}

func describeTaskState(task *v1alpha1.QwenTask) string {
	ready := getReadyCondition(task)
	switch {
	case ready.Reason == "":
		return "Waiting for the operator."
	case task.Status.Phase == v1alpha1.TaskWaitingForApproval:
		return fmt.Sprintf("%s: respond with `kubectl qwen attach -n %s %s`", ready.Reason, task.Namespace, task.Status.WorkspaceName)
	}
	return ready.Reason + ": " + ready.Message
}

// followSession sends the session's events, from its start, until ctx ends.
func (f *taskFollower) followSession(ctx context.Context, sessionID string) {
	err := f.remote.RunWithClient(ctx, func(daemon *client.Client) error {
		f.daemon.Store(daemon)
		session, err := daemon.LoadSession(ctx, wire.RestoreParams{SessionID: sessionID})
		if err != nil {
			return err
		}
		for _, event := range slices.Concat(session.CompactedReplay, session.LiveJournal) {
			f.sendEvent(ctx, event)
		}
		for event, err := range daemon.Events(ctx, sessionID, client.SubscribeOptions{Cursor: &session.Cursor}) {
			if err != nil {
				return err
			}
			f.sendEvent(ctx, event)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		f.sendNotice(ctx, wire.NoticeWarning, fmt.Sprintf("The agent's output cannot be shown, and the task continues: %v", err))
	}
}

func (f *taskFollower) sendNotice(ctx context.Context, level wire.NoticeLevel, message string) {
	f.sendEvent(ctx, wire.NewEvent(wire.EventNotice, wire.Notice{Level: level, Source: "task", Message: message}))
}

func (f *taskFollower) sendEvent(ctx context.Context, event wire.Event) {
	select {
	case f.events <- event:
	case <-ctx.Done():
	}
}
