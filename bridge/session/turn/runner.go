package turn

import (
	"context"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// Agent is the session's binding to the agent. Every method except Connect and BuildPreamble is called with the lock held.
type Agent interface {
	// GetSession returns the session in the agent, or the zero value. isReady is
	// true if a prompt can be sent without a restore, a Preamble or a wait for a settings change.
	GetSession() (session agent.Session, isReady bool)
	// Connect waits until a prompt can be sent, and restores the session if necessary.
	Connect(ctx context.Context) (agent.Session, error)
	// BuildPreamble returns what must be sent before the prompt of the turn info, or the zero value.
	BuildPreamble(ctx context.Context, info Info) (Preamble, error)
	// SendPrompt has the contract of agent.Conn.SendRequest.
	SendPrompt(session agent.Session, request agent.Request, callback agent.Callback) (discard func(), err error)
	// Cancel sends session/cancel, and cancels the pending permission requests.
	Cancel()
	// ProbeLiveness checks an agent that has ignored a cancel.
	ProbeLiveness()
}

// Preamble is content that the agent receives with a prompt, and that is not logged as part of the prompt.
type Preamble struct {
	// Block is an ACP content block, or nil.
	Block jsontext.Value
	// OnSend, if not nil, runs with the lock held just before the prompt is sent.
	OnSend func()
}

// runner takes the turn at the head of the queue from phasePreparing to its end.
// Every method except prepareTurn requires config.Lock.
type runner struct {
	config *Config
	// onFinished is called when a turn's outcome is known.
	onFinished func(*Turn)
	failTurn   func(promptID string, cause error)
}

func (r *runner) buildInfo(promptID string, actor wire.Actor) Info {
	log := r.config.Journal
	session, _ := r.config.Agent.GetSession()
	return Info{
		SessionID: log.SessionID, PromptID: promptID, Actor: actor, Agent: session,
		Notify: func(notice wire.Notice) { log.AppendNotice(promptID, notice) },
		Fail: func(cause error) {
			r.config.Tasks.Go(func(context.Context) {
				r.config.Lock.Lock()
				defer r.config.Lock.Unlock()
				r.failTurn(promptID, cause)
			})
		},
	}
}

// startTurn logs the start of t, and sends its prompt now if nothing has to be waited for.
func (r *runner) startTurn(t *Turn) {
	t.phase = phasePreparing
	r.config.Journal.Append(t.buildStartEvents(r.config.Journal.SessionID)...)
	info := r.buildInfo(t.id, t.sender.Actor)
	info.Prompt, info.IsCommand = t.content.blocks, t.isCommand
	if command, args := hookList(r.config.Hooks).findCommand(t.content.text); command != nil {
		r.startCommand(t, info, command, args)
		return
	}
	if _, isReady := r.config.Agent.GetSession(); isReady && hookList(r.config.Hooks).listBeforeSteps(info) == nil {
		r.sendPrompt(t, info, Preamble{})
		return
	}
	r.runInBackground(t, func(ctx context.Context) (preamble Preamble, err error) {
		if info.Agent, err = r.prepareTurn(ctx, info); err != nil {
			return preamble, err
		}
		return r.config.Agent.BuildPreamble(ctx, info)
	}, func(preamble Preamble) { r.sendPrompt(t, info, preamble) })
}

// runInBackground runs work without the lock, until t is aborted. Unless t was interrupted,
// it then takes the lock and calls onSuccess, or fails t with the error of work.
func (r *runner) runInBackground[T any](t *Turn, work func(context.Context) (T, error), onSuccess func(T)) {
	ctx, cancel := context.WithCancel(r.config.Tasks.Context())
	t.abort = cancel
	r.config.Tasks.Go(func(context.Context) {
		defer cancel()
		result, err := work(ctx)

		r.config.Lock.Lock()
		defer r.config.Lock.Unlock()
		switch {
		case t.phase != phasePreparing: // The turn was interrupted.
		case err != nil:
			r.finishTurn(t, NewFailure(err))
		default:
			onSuccess(result)
		}
	})
}

// prepareTurn does the blocking work that precedes a prompt, and returns the session to send the prompt to.
func (r *runner) prepareTurn(ctx context.Context, info Info) (_ agent.Session, err error) {
	if info.Agent, err = r.config.Agent.Connect(ctx); err != nil {
		return agent.Session{}, err
	}
	steps := hookList(r.config.Hooks).listBeforeSteps(info)
	if steps == nil {
		return info.Agent, nil
	}
	for _, step := range steps {
		if err := step.Run(ctx, info); err != nil {
			return agent.Session{}, err
		}
	}
	return r.config.Agent.Connect(ctx) // The agent may have restarted during the steps.
}

func (r *runner) sendPrompt(t *Turn, info Info, preamble Preamble) {
	if preamble.OnSend != nil {
		preamble.OnSend()
	}
	hookList(r.config.Hooks).runOnStart(info)
	request := t.content.buildRequest(info.Agent.ID, preamble.Block)
	t.content.releaseMemory()
	discard, err := r.config.Agent.SendPrompt(info.Agent, request, func(result jsontext.Value, err error) {
		r.config.Lock.Lock()
		defer r.config.Lock.Unlock()
		if t.phase == phaseSent {
			r.handleResponse(t, parseResponse(result, err))
		}
	})
	if err != nil {
		r.finishTurn(t, NewFailure(err))
		return
	}
	t.phase, t.abort = phaseSent, discard
}

// handleResponse finishes t with the agent's response. An error waits for the BeforeFailure steps.
func (r *runner) handleResponse(t *Turn, end wire.TurnEnd) {
	if end.Code == "" || t.outcome != nil {
		r.finishTurn(t, end)
		return
	}
	info := r.buildInfo(t.id, t.sender.Actor)
	steps := hookList(r.config.Hooks).listFailureSteps(info)
	if steps == nil {
		r.finishTurn(t, end)
		return
	}
	t.setOutcome(end)
	r.config.Tasks.Go(func(ctx context.Context) {
		for _, step := range steps {
			_ = step.Run(ctx, info) // The turn has its outcome.
		}
		r.config.Lock.Lock()
		defer r.config.Lock.Unlock()
		if t.phase == phaseSent {
			r.finishTurn(t, end)
		}
	})
}

// interruptTurn ends a turn early, with end. If the agent has the prompt, the turn lasts until the
// agent responds, so that late updates stay in this turn and the next prompt finds the agent idle.
func (r *runner) interruptTurn(t *Turn, end wire.TurnEnd) {
	if t.outcome != nil {
		return
	}
	t.setOutcome(end)
	if t.phase != phaseSent {
		r.finishTurn(t, end)
		return
	}
	r.cancelInAgent(t.id)
	t.cancelTimer.Start(r.config.Lock, r.config.CancelTimeout, func() {
		r.config.Journal.Logger.Warn("The agent ignored a cancel", "prompt", t.id)
		r.config.Agent.ProbeLiveness()
		r.finishTurn(t, end)
	})
}

// cancelInAgent makes the agent stop the turn promptID, which may be empty if the agent has no turn.
func (r *runner) cancelInAgent(promptID string) {
	r.config.Agent.Cancel()
	if promptID != "" {
		hookList(r.config.Hooks).runOnCancel(r.buildInfo(promptID, wire.Actor{}))
	}
}

// finishTurn fixes the outcome of t, and calls onFinished.
func (r *runner) finishTurn(t *Turn, end wire.TurnEnd) {
	t.setOutcome(end)
	t.releaseResources()
	r.onFinished(t)
}

// startAfterSteps starts the After steps of a turn that has ended, and calls onDone with the lock held when they have run.
// It returns false, and does not call onDone, if the turn needs none.
func (r *runner) startAfterSteps(info Info, onDone func()) bool {
	steps := hookList(r.config.Hooks).listAfterSteps(info)
	if steps == nil {
		return false
	}
	r.config.Tasks.Go(func(ctx context.Context) {
		for _, step := range steps {
			if err := step.Run(ctx, info); err != nil {
				r.config.Journal.Logger.Error("A step after a turn failed", "prompt", info.PromptID, "error", err)
			}
		}
		r.config.Lock.Lock()
		defer r.config.Lock.Unlock()
		onDone()
	})
	return true
}
