package client

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"iter"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// cancelTimeout bounds each step of cancelling a turn after its context is done.
const cancelTimeout = 10 * time.Second

// Text returns a prompt of plain text.
func Text(sessionID, text string) wire.PromptParams {
	return wire.PromptParams{SessionID: sessionID, Prompt: []jsontext.Value{wire.TextBlock(text)}}
}

// AgentText returns the text of event if it is a text chunk of the agent's response.
func AgentText(event wire.Event) (text string, ok bool) {
	var data struct {
		Update struct {
			Kind    string            `json:"sessionUpdate"`
			Content wire.ContentBlock `json:"content"`
		} `json:"update"`
	}
	if event.Type != wire.EventSessionUpdate || wire.Unmarshal(event.Data, &data) != nil ||
		data.Update.Kind != wire.UpdateAgentChunk || data.Update.Content.Type != "text" {
		return "", false
	}
	return data.Update.Content.Text, true
}

// Submit queues a turn and does not wait for it. It generates an idempotency key,
// params.Meta.Qwen.PromptID, if there is none. The same prompt with the same key
// joins the existing turn; another prompt with that key fails with
// wire.CodeIdempotencyKeyConflict.
func (c *Client) Submit(ctx context.Context, params wire.PromptParams) (wire.PromptAccepted, error) {
	return Call(ctx, c, wire.Prompt, ensurePromptID(params))
}

// Prompt runs a turn and returns its end. A failed turn also returns an error.
// If ctx is done first, the turn is cancelled.
func (c *Client) Prompt(ctx context.Context, params wire.PromptParams) (wire.TurnEnd, error) {
	return runTurn(ctx, c, params, func(wire.Event) bool { return true })
}

// Turn runs a turn and yields its events. The last event is the turn's end,
// followed by the error if the turn failed. If ctx is done first, the turn is
// cancelled; leaving the loop does not cancel it. A wire.EventResyncRequired means
// that events were lost, and that the following events may repeat earlier ones.
func (c *Client) Turn(ctx context.Context, params wire.PromptParams) iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) {
		_, err := runTurn(ctx, c, params, func(event wire.Event) bool { return yield(event, nil) })
		if err != nil && !errors.Is(err, errIterationStopped) {
			yield(wire.Event{}, err)
		}
	}
}

func ensurePromptID(params wire.PromptParams) wire.PromptParams {
	if !params.HasIdempotencyKey() {
		params.Meta.Qwen.PromptID = uuid.New().String()
	}
	return params
}

func runTurn(ctx context.Context, c *Client, params wire.PromptParams, yield func(wire.Event) bool) (wire.TurnEnd, error) {
	if ctx.Err() != nil {
		return wire.TurnEnd{}, context.Cause(ctx)
	}
	params = ensurePromptID(params)
	accepted, err := submitWithGracePeriod(ctx, c, params)
	if err != nil {
		if ctx.Err() != nil && !transport.IsUndelivered(err) {
			err = runCancellation(ctx, context.Cause(ctx), func(ctx context.Context) error { return cancelUnacknowledgedPrompt(ctx, c, params) })
		}
		return wire.TurnEnd{}, err
	}
	reader := turnReader{client: c, sessionID: params.SessionID, accepted: accepted, yield: yield}
	end, err := reader.readUntilEnd(ctx)
	if end.PromptID != "" || ctx.Err() == nil {
		return end, err
	}
	if !errors.Is(err, errIterationStopped) {
		err = context.Cause(ctx)
	}
	return end, runCancellation(ctx, err, func(ctx context.Context) error {
		return c.Cancel(ctx, wire.CancelParams{SessionID: params.SessionID, PromptID: accepted.PromptID})
	})
}

// submitWithGracePeriod lets an in-flight prompt complete after ctx is done,
// because a cancel that arrives before the prompt has no effect.
func submitWithGracePeriod(ctx context.Context, c *Client, params wire.PromptParams) (wire.PromptAccepted, error) {
	submitCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		if c.transport.Alive() {
			select {
			case <-time.After(cancelTimeout):
			case <-submitCtx.Done():
			}
		}
		cancel(context.Cause(ctx))
	})()
	return c.Submit(submitCtx, params)
}

// runCancellation calls cancelTurn although ctx is done. It returns cause, together with any error of cancelTurn.
func runCancellation(ctx context.Context, cause error, cancelTurn func(context.Context) error) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer stop()
	if err := cancelTurn(ctx); err != nil {
		return fmt.Errorf("%w, and the turn may still be running: %w", cause, err)
	}
	return cause
}

// cancelUnacknowledgedPrompt cancels a prompt that may not have arrived. It sends nothing
// to a server that ignores prompt keys, which would cancel another client's turn.
func cancelUnacknowledgedPrompt(ctx context.Context, c *Client, params wire.PromptParams) error {
	capabilities, err := c.GetCapabilities(ctx)
	if err != nil {
		return err
	}
	if !hasPromptKeyFeature(capabilities) {
		return errors.New("the server cannot cancel a prompt by its idempotency key")
	}
	return c.Cancel(ctx, wire.CancelParams{SessionID: params.SessionID, PromptID: params.Meta.Qwen.PromptID})
}
