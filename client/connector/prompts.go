package connector

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector/pathmap"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

var cancelledResponse = response{result: jsontext.Value(`{"stopReason":"` + wire.StopCancelled + `"}`)}

// promptState is the part of a call that only prompts have.
type promptState struct {
	cancelled bool
	// blockerCount counts the file lookups and retry delays that must end before the prompt is sent.
	blockerCount int
	// retrier schedules the retries while the daemon rejects new turns.
	retrier *reconnect.Retrier
}

// promptManager orders, cancels and retries the editor's prompts.
type promptManager struct {
	calls         *callTable
	upstream      *upstream
	agentRequests *agentRequestTable
	retryPolicy   reconnect.Policy
	// runLocked runs a function under the relay's lock, and then sends the calls that became ready.
	runLocked func(func())
}

// preparePrompt adds an idempotency key to c, and translates or embeds its linked files.
func (m *promptManager) preparePrompt(c *call, paths pathmap.Map) {
	c.prompt = &promptState{retrier: reconnect.NewRetrier(m.retryPolicy)}
	c.promptID = cmp.Or(jsonedit.String(c.params, "_meta", "qwen", "promptId"), uuid.New().String())
	c.params = jsonedit.Set(c.params, wire.AppendString(nil, c.promptID), "_meta", "qwen", "promptId")
	c.onComplete = func(bool) {
		if !m.calls.hasCall(func(other *call) bool { return other.prompt != nil && other.sessionID == c.sessionID }) {
			m.agentRequests.withdrawAfterTurn(c.sessionID)
		}
	}
	var attachments []attachment
	c.params, attachments = translateLinks(c.params, paths)
	for _, file := range attachments {
		if file.remotePath == "" {
			m.embedAttachment(c, file)
			continue
		}
		c.prompt.blockerCount++
		m.calls.addRequest(&call{
			method: wire.StatFile.Method, params: wire.MustMarshal(wire.PathParams{Path: file.remotePath}),
			handleResponse: func(_ jsontext.Value, err error) {
				if c.prompt.blockerCount--; wire.HasCode(err, wire.CodePathNotFound) {
					m.embedAttachment(c, file)
				}
			},
		})
	}
}

// embedAttachment fails c if file is unreadable, because the prompt would have another meaning without it.
func (m *promptManager) embedAttachment(c *call, file attachment) {
	if !m.calls.hasCall(func(other *call) bool { return other == c }) {
		return
	}
	supportsResources := string(jsonedit.Get(m.upstream.daemon.Raw, "agentCapabilities", "promptCapabilities", "embeddedContext")) == "true"
	params, err := file.embedInPrompt(c.params, supportsResources)
	if err != nil {
		m.calls.failCall(c, wire.Errorf(wire.CodeInvalidParams, "an attached file is not in the workspace and cannot be embedded: %v", err))
		return
	}
	c.params = params
}

// sendPrompt sends c. ACP does not acknowledge a prompt, so a large prompt, which
// the daemon may reject for lack of memory, is followed by a heartbeat as a
// barrier: a rejection arrives before the heartbeat's response.
func (m *promptManager) sendPrompt(c *call) {
	if m.calls.sendCall(c) > wire.SmallBodyBytes {
		params := wire.MustMarshal(wire.SessionRef{SessionID: c.sessionID})
		m.calls.sendInternalRequest(c.sessionID, wire.Heartbeat.Method, params, func(jsontext.Value, error) {})
	}
}

// isBlocked reports whether c must wait for its own blockers, or for the barrier of an earlier prompt.
func (m *promptManager) isBlocked(c *call) bool {
	return c.prompt.blockerCount > 0 || m.calls.hasCall(func(other *call) bool {
		return other.method == wire.Heartbeat.Method && other.connectionScoped && other.sessionID == c.sessionID
	})
}

// retryRejectedPrompt requeues c with a backoff delay, after the daemon rejected it while draining or out of memory.
func (m *promptManager) retryRejectedPrompt(c *call, rejection error) {
	if c.prompt.cancelled {
		m.calls.completeCall(c, cancelledResponse)
		return
	}
	delay, err := c.prompt.retrier.RecordFailure(rejection)
	if err != nil {
		m.calls.failCall(c, wire.Errorf(wire.AsError(rejection).Code, "%v", err))
		return
	}
	// A draining daemon joins a known key, so its rejection proves that no earlier attempt ran.
	// At the memory limit the daemon does not read the key.
	c.sent, c.delivery.MayHaveRun = false, c.delivery.MayHaveRun && transport.IsMemoryLimit(rejection)
	c.prompt.blockerCount++
	time.AfterFunc(delay, func() { m.runLocked(func() { c.prompt.blockerCount-- }) })
}

// cancelSessionPrompts cancels the pending prompts of a session, and reports whether
// there were any. It starts with the last, so that no queued prompt begins to run.
func (m *promptManager) cancelSessionPrompts(sessionID string) (found bool) {
	for _, c := range slices.Backward(m.calls.listCalls()) {
		if c.prompt != nil && c.sessionID == sessionID {
			m.cancelPrompt(c)
			found = true
		}
	}
	return found
}

// cancelPrompt sends the cancel as a request with the prompt's key, so that a
// disconnect can neither lose the cancel nor apply it to the next turn.
func (m *promptManager) cancelPrompt(c *call) {
	if !c.sent && !c.delivery.MayHaveRun {
		m.calls.completeCall(c, cancelledResponse)
		return
	}
	c.prompt.cancelled = true
	m.calls.addRequest(&call{
		method: wire.Cancel.Method, sessionID: c.sessionID, promptID: c.promptID,
		params: wire.MustMarshal(wire.CancelParams{SessionID: c.sessionID, PromptID: c.promptID}),
	})
}

// handleTurnEnd completes a prompt whose turn ended while disconnected, at that point of the replay.
func (m *promptManager) handleTurnEnd(end *wire.TurnEnd) {
	switch c := m.calls.findCall(func(c *call) bool { return c.prompt != nil && c.promptID == end.PromptID }); {
	case c == nil:
	case end.Err() != nil:
		m.calls.failCall(c, end.Err())
	case end.Result != nil:
		m.calls.completeCall(c, response{result: end.Result})
	default:
		m.calls.completeCall(c, response{result: jsonedit.Set(nil, wire.AppendString(nil, end.StopReason), "stopReason")})
	}
}
