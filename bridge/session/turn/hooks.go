package turn

import (
	"context"
	"encoding/json/jsontext"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// Info identifies a turn to Hooks.
type Info struct {
	SessionID, PromptID string
	// Actor sent the prompt. It is zero for OnCancel, and in a turn that the agent started.
	Actor wire.Actor
	// Agent is the session in the agent. It is zero if no agent has the session.
	Agent agent.Session
	// Prompt holds the content blocks, for Before and OnStart only. They are read-only, and must not be retained.
	Prompt []jsontext.Value
	// IsCommand is true for a slash command, for Before and OnStart only.
	IsCommand bool
	// Notify logs a notice in this turn. It may be called from any goroutine, and from any hook.
	Notify func(wire.Notice)
	// Fail interrupts this turn with cause, asynchronously, unless it has ended. It may be called like Notify.
	Fail func(cause error)
}

// Step is asynchronous work before or after a turn.
type Step struct {
	// IsNeeded reports whether to run the step for a turn. Nil means always. It must not block.
	IsNeeded func(Info) bool
	// Run runs in a background goroutine. A Step with a nil Run is never needed.
	Run func(context.Context, Info) error
}

// Hooks extends every turn. All fields are optional.
//
// OnStart, OnCancel and OnEnd also run for the turns that the agent starts
// itself. They run under the session's lock, so they must neither block nor call the bridge.
type Hooks struct {
	// Before runs after turn_started is logged and before the prompt is sent.
	// Its context is cancelled if the turn ends. An error fails the turn.
	Before Step
	// BeforeFailure runs between the agent's error response and OnEnd. It must return soon, and its error is ignored.
	BeforeFailure Step
	// After runs after the end event is logged, so it does not delay the reply. It runs for every turn
	// that OnEnd does. The next turn and a planned stop wait for it. An error is written to the daemon's log.
	After Step
	// Commands are slash commands that never reach the agent. Their turns have no Before step and no OnStart.
	Commands []Command

	// OnStart runs just before the prompt is sent.
	OnStart func(Info)
	// OnCancel runs after session/cancel is sent.
	OnCancel func(Info)
	// OnEnd runs before the end event is logged, also for a turn that never started. It may change end's error and usage.
	OnEnd func(info Info, end *wire.TurnEnd)
}

// hookList runs several Hooks in order.
type hookList []Hooks

func (l hookList) listBeforeSteps(info Info) (steps []Step) {
	for i := range l {
		steps = appendIfNeeded(steps, l[i].Before, info)
	}
	return steps
}

func (l hookList) listFailureSteps(info Info) (steps []Step) {
	for i := range l {
		steps = appendIfNeeded(steps, l[i].BeforeFailure, info)
	}
	return steps
}

// listAfterSteps returns the steps in reverse order, so that they nest inside the Before steps.
func (l hookList) listAfterSteps(info Info) (steps []Step) {
	for i := range slices.Backward(l) {
		steps = appendIfNeeded(steps, l[i].After, info)
	}
	return steps
}

func appendIfNeeded(steps []Step, step Step, info Info) []Step {
	if step.Run != nil && (step.IsNeeded == nil || step.IsNeeded(info)) {
		return append(steps, step)
	}
	return steps
}

func (l hookList) runOnStart(info Info) {
	for i := range l {
		if hook := l[i].OnStart; hook != nil {
			hook(info)
		}
	}
}

func (l hookList) runOnCancel(info Info) {
	for i := range l {
		if hook := l[i].OnCancel; hook != nil {
			hook(info)
		}
	}
}

func (l hookList) runOnEnd(info Info, end *wire.TurnEnd) {
	for i := range l {
		if hook := l[i].OnEnd; hook != nil {
			hook(info, end)
		}
	}
}
