package fakeagent

import (
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// methodRecordingDegraded is Qwen Code's notification that it has stopped storing a session.
const methodRecordingDegraded = "qwen/notify/session/recording-degraded"

// Freeze stops the current run from reading and writing, as SIGSTOP would.
func (a *Agent) Freeze() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running != nil {
		a.running.process.isSuspended.Store(true)
	}
}

// SetModelError makes every turn fail with message at its next directive. An empty message ends the failure.
func (a *Agent) SetModelError(message string) {
	a.state.mu.Lock()
	defer a.state.mu.Unlock()
	a.state.modelError = message
}

// SetStorageFull makes storing a prompt fail. As in Qwen Code, a session then sends
// a notification and stores nothing more, so a later restore lacks those prompts.
func (a *Agent) SetStorageFull(isFull bool) { a.state.isStorageFull.Store(isFull) }

// ModelRequest is what a model would have received for one prompt.
type ModelRequest struct {
	// Context holds the session's earlier prompts, and then the text blocks that precede Prompt.
	Context []string
	// Prompt is the prompt's last text block.
	Prompt string
}

// ListModelRequests returns the requests of all runs, oldest first.
func (a *Agent) ListModelRequests() []ModelRequest {
	a.state.mu.Lock()
	defer a.state.mu.Unlock()
	return slices.Clone(a.state.modelRequests)
}

func (s *sharedState) getModelError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.modelError == "" {
		return nil
	}
	return newRPCError(wire.RPCInternalError, "%s", s.modelError)
}
