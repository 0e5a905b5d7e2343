package bridge

import (
	"context"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

// TurnOperations starts and cancels turns, and answers their permission requests.
type TurnOperations struct {
	manager *session.Manager
	budget  *memlimit.Budget
}

// Submit queues a turn that runs whether or not the session has a subscriber.
func (o *TurnOperations) Submit(ctx context.Context, params *wire.PromptParams) (*wire.PromptAccepted, error) {
	return o.SubmitWithWaiter(ctx, params, nil)
}

// SubmitWithWaiter queues a turn, or joins the turn with the same idempotency key. It does not wait for the agent.
func (o *TurnOperations) SubmitWithWaiter(ctx context.Context, params *wire.PromptParams, waiter *turn.Waiter) (*wire.PromptAccepted, error) {
	t, err := turn.New(params, wire.CallerFrom(ctx), waiter, o.budget.NewReservation())
	if err != nil {
		return nil, err
	}
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.PromptAccepted, error) { return s.Submit(t) })
}

// Cancel cancels the turn params.PromptID or, if that is empty, the running turn. The other queued prompts still run.
func (o *TurnOperations) Cancel(ctx context.Context, params *wire.CancelParams) (*wire.None, error) {
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.None, error) {
		s.Cancel(params.PromptID, wire.CallerFrom(ctx))
		return &wire.None{}, nil
	})
}

// WaitForEnd waits for a turn's end, as a subscriber, and returns the end and the id of its event.
func (o *TurnOperations) WaitForEnd(ctx context.Context, sessionID, promptID string) (*wire.TurnEnd, uint64, error) {
	sub, err := o.manager.Subscribe(ctx, sessionID, session.SubscribeOptions{})
	if err != nil {
		return nil, 0, err
	}
	defer sub.Close()
	for {
		events, readErr := sub.Read()
		if end, eventID, err := sub.GetTurnEnd(promptID); end != nil || err != nil {
			return end, eventID, err
		}
		if readErr != nil {
			return nil, 0, readErr
		}
		if len(events) == 0 {
			select {
			case <-sub.Ready():
			case <-ctx.Done():
				return nil, 0, ctx.Err()
			}
		}
	}
}

// Vote answers a permission request. If params.SessionID is empty, it searches all sessions in memory.
func (o *TurnOperations) Vote(ctx context.Context, params *wire.VoteParams) (*wire.None, error) {
	if outcome := &params.Outcome; outcome.Outcome == wire.OutcomeCancelled {
		outcome.OptionID = ""
	} else if outcome.Outcome != wire.OutcomeSelected || outcome.OptionID == "" {
		return nil, wire.Errorf(wire.CodeInvalidParams,
			`outcome must be {"outcome":"selected","optionId":"..."} or {"outcome":"cancelled"}`).With("field", "outcome")
	}
	sessionID := params.SessionID
	if sessionID == "" {
		if sessionID = o.findSessionByPermission(params.RequestID); sessionID == "" {
			return nil, permission.NewNotFoundError(params.RequestID)
		}
	}
	return o.manager.Run(ctx, sessionID, func(s *session.Session) (_ *wire.None, err error) {
		runVote(ctx, s, params.RequestID, params.Outcome, func(set *permission.Set) { err = set.Vote(wire.CallerFrom(ctx), params.RequestID, params.Ballot) })
		return &wire.None{}, err
	})
}

// DeclinePermission records that the caller cannot answer a permission request. See permission.Set.Decline.
func (o *TurnOperations) DeclinePermission(ctx context.Context, requestID string) {
	// An error means that the request is no longer pending.
	_, _ = o.manager.Run(ctx, o.findSessionByPermission(requestID), func(s *session.Session) (*wire.None, error) {
		runVote(ctx, s, requestID, wire.Outcome{Outcome: "declined"}, func(set *permission.Set) { set.Decline(wire.CallerFrom(ctx), requestID) })
		return &wire.None{}, nil
	})
}

// FindPendingPermission returns the pending permission request requestID of any session, or nil.
func (o *TurnOperations) FindPendingPermission(requestID string) (request *wire.PermissionRequest) {
	if s, isLoaded := o.manager.FindLoaded(o.findSessionByPermission(requestID)); isLoaded {
		s.UsePermissions(func(set *permission.Set) { request = set.FindPending(requestID) })
	}
	return request
}

// findSessionByPermission returns the id of the session that has the permission request requestID, or "".
func (o *TurnOperations) findSessionByPermission(requestID string) string {
	for _, s := range o.manager.ListLoaded() {
		var found bool
		if s.UsePermissions(func(set *permission.Set) { found = set.Contains(requestID) }); found {
			return s.ID()
		}
	}
	return ""
}
