package acp

import (
	"context"
	"encoding/json/jsontext"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// encodePermissionID returns the JSON-RPC id under which every connection receives a permission request.
func encodePermissionID(requestID string) jsontext.Value {
	return wire.AppendString(nil, wire.PermissionIDPrefix+requestID)
}

// buildPermissionRequest renders a permission request as session/request_permission.
func buildPermissionRequest(params wire.PermissionRequest) message {
	params.Meta.Qwen.RequestID, params.RequestID, params.Questions = params.RequestID, "", nil
	return message{id: encodePermissionID(params.Meta.Qwen.RequestID), method: wire.MethodRequestPermission, payload: wire.MustMarshal(params)}
}

// handlePermissionResponse counts r as a vote, and reports whether r answers a
// permission request. A response cannot be answered, so a rejected vote is only logged.
func handlePermissionResponse(r *request) (isVote bool) {
	path, isVote := strings.CutPrefix(jsonedit.String(r.ID), wire.PermissionIDPrefix)
	if !isVote {
		return false
	}
	requestID, _, _ := strings.Cut(path, selectionSeparator)
	err := submitVote(wire.WithCaller(r.conn.ctx, r.caller), r, requestID, path)
	if err != nil && !wire.HasCode(err, wire.CodePermissionNotFound) && !wire.HasCode(err, wire.CodeForbiddenRole) {
		r.conn.options.Logger.Warn("Rejected a vote", "request", requestID, "client", r.caller.ClientID, "error", err)
	}
	return true
}

func submitVote(ctx context.Context, r *request, requestID, path string) error {
	if err := operation.Authorize(ctx, wire.Vote.Operation, ""); err != nil {
		return err
	}
	params := &wire.VoteParams{RequestID: requestID}
	if r.Result == nil {
		// An error response means that the client cannot answer. That can decide the request, as a vote can.
		_, err := operation.Bind(wire.Vote, func(ctx context.Context, params *wire.VoteParams) (*wire.None, error) {
			r.conn.options.Bridge.Turns.DeclinePermission(ctx, params.RequestID)
			return &wire.None{}, nil
		}).Invoke(ctx, params)
		return err
	}
	if err := wire.Unmarshal(r.Result, &params.Ballot); err != nil {
		return err
	}
	if request := r.conn.options.Bridge.Turns.FindPendingPermission(requestID); request != nil && len(request.Questions) > 0 {
		isFinal, err := convertQuestionResponse(r, request, path, &params.Ballot)
		if err != nil || !isFinal {
			return err
		}
	}
	_, err := r.callOperation(ctx, wire.Vote, params)
	return err
}

// convertQuestionResponse replaces ballot, decoded from the response r to a question, with
// the ballot for the agent. If a question remains, it sends that instead, and isFinal is false.
func convertQuestionResponse(r *request, request *wire.PermissionRequest, path string, ballot *wire.Ballot) (isFinal bool, err error) {
	if ballot.Unknown["action"] != nil {
		*ballot, err = parseFormResponse(request, r.Result)
		return true, err
	}
	if len(ballot.Answers) > 0 { // The client has its own interface for the agent's questions.
		ballot.Outcome = request.BuildAnswerBallot(nil).Outcome
		return true, nil
	}
	series := newQuestionSeries(request)
	for _, optionID := range append(strings.Split(path, selectionSeparator)[1:], ballot.Outcome.OptionID) {
		if !series.selectOption(optionID) {
			return true, nil // The bridge validates a cancelled outcome or an option of the agent.
		}
	}
	if series.isComplete() {
		*ballot = request.BuildAnswerBallot(series.answers)
		return true, nil
	}
	r.conn.followUps.setPath(request.RequestID, series.path)
	f := r.conn.feeds.acquireFeed(request.SessionID)
	defer r.conn.feeds.releaseFeed(f)
	f.enqueueAgentRequest(series.buildRequest().appendTo(nil))
	return false, nil
}
