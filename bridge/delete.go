package bridge

import (
	"context"
	"errors"
	"fmt"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
)

// maxDeleteBatchSize limits the sessions of one DeleteMany call.
const maxDeleteBatchSize = 100

// Delete permanently removes a session from the daemon's state and the agent's.
// As ACP specifies, it also succeeds if the session does not exist.
func (o *SessionOperations) Delete(ctx context.Context, params *wire.SessionRef) (*wire.None, error) {
	_, err := o.deleteSession(ctx, params.SessionID)
	return &wire.None{}, err
}

// DeleteMany is Delete for several sessions, with the outcome for each.
func (o *SessionOperations) DeleteMany(ctx context.Context, params *wire.DeleteSessionsParams) (*wire.DeleteSessionsResult, error) {
	if count := len(params.SessionIDs); count == 0 || count > maxDeleteBatchSize {
		return nil, wire.Errorf(wire.CodeInvalidParams, "sessionIds must have 1 to %d items, not %d", maxDeleteBatchSize, count).With("field", "sessionIds")
	}
	result := new(wire.DeleteSessionsResult)
	for _, id := range params.SessionIDs {
		switch existed, err := o.deleteSession(ctx, id); {
		case err != nil:
			result.Errors = append(result.Errors, wire.SessionError{SessionID: id, Error: err.Error()})
		case existed:
			result.Removed = append(result.Removed, id)
		default:
			result.NotFound = append(result.NotFound, id)
		}
	}
	return result, nil
}

func (o *SessionOperations) deleteSession(ctx context.Context, id string) (existed bool, err error) {
	if !catalog.IsSessionID(id) {
		return false, nil
	}
	existed, err = o.manager.Delete(ctx, id, func(agentSessionIDs []string) error { return o.deleteInAgent(ctx, agentSessionIDs) })
	if err != nil {
		return existed, err
	}
	return existed, o.checkpoints.DeleteSession(ctx, id)
}

// deleteInAgent deletes the agent's records of a session. It also removes the transcript files itself,
// because the agent may ignore a damaged transcript, and may be unable to start on a full volume.
func (o *SessionOperations) deleteInAgent(ctx context.Context, agentSessionIDs []string) error {
	ctx, cancel := agent.WithCallTimeout(ctx, o.options.CallTimeout)
	defer cancel()
	conn, connectErr := o.connectAgent(ctx)
	for _, id := range agentSessionIDs {
		agentErr := connectErr
		if agentErr == nil {
			agentErr = o.options.Adapter.DeleteSession(ctx, agent.Session{Conn: conn, ID: id})
		}
		if agent.GetRPCCode(agentErr) != 0 {
			// ACP has no error that means "already deleted", so a rejection must not make the session undeletable.
			o.options.Logger.Warn("The agent rejected the deletion of a session", "agentSession", id, "error", agentErr)
			agentErr = nil
		}
		isRemoved, fileErr := o.options.Adapter.RemoveTranscript(id)
		if isRemoved {
			agentErr = nil
		}
		if err := errors.Join(agentErr, fileErr); err != nil {
			return fmt.Errorf("deleting the agent's copy of the session: %w", err)
		}
	}
	return nil
}
