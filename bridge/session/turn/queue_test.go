package turn

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/activity"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/memorylog"
)

// fakeAgent records prompts, and responds to them when the test triggers it.
type fakeAgent struct {
	isReady                 bool
	connectErr              error
	requests                []string
	callback                agent.Callback
	cancelCount, probeCount int
}

func (a *fakeAgent) GetSession() (agent.Session, bool) { return agent.Session{ID: "agent"}, a.isReady }

func (a *fakeAgent) Connect(context.Context) (agent.Session, error) {
	return agent.Session{ID: "agent"}, a.connectErr
}

func (a *fakeAgent) BuildPreamble(context.Context, Info) (Preamble, error) { return Preamble{}, nil }

func (a *fakeAgent) SendPrompt(_ agent.Session, request agent.Request, callback agent.Callback) (func(), error) {
	a.requests, a.callback = append(a.requests, string(slices.Concat(request.Params...))), callback
	return func() {}, nil
}

func (a *fakeAgent) Cancel()        { a.cancelCount++ }
func (a *fakeAgent) ProbeLiveness() { a.probeCount++ }

type fixture struct {
	t        *testing.T
	mu       sync.Mutex
	log      *memorylog.Log
	agent    *fakeAgent
	activity *activity.Tracker
	queue    *Queue
}

var testLimits = Limits{MaxPendingPrompts: 3, GracePeriod: time.Minute, CancelTimeout: 10 * time.Second}

// runWithQueue runs test in a synctest bubble, with a queue whose agent is ready.
func runWithQueue(t *testing.T, test func(*testing.T, *fixture), hooks ...Hooks) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, log: new(memorylog.Log), agent: &fakeAgent{isReady: true}, activity: activity.NewTracker(nil)}
		f.openQueue(hooks...)
		test(t, f)
	})
}

func (f *fixture) openQueue(hooks ...Hooks) {
	tasks := syncutil.NewTaskGroup()
	f.t.Cleanup(tasks.Cancel)
	f.queue = NewQueue(Config{Limits: testLimits, Lock: &f.mu, Journal: f.log.OpenJournal(), Agent: f.agent, Admission: f.activity, Hooks: hooks, Tasks: tasks})
}

// runLocked runs action with the queue's lock held, and then waits for background work.
func (f *fixture) runLocked(action func()) {
	f.mu.Lock()
	action()
	f.mu.Unlock()
	synctest.Wait()
}

func buildParams(key, block string) *wire.PromptParams {
	params := &wire.PromptParams{Prompt: []jsontext.Value{jsontext.Value(block)}}
	params.Meta.Qwen.PromptID = key
	return params
}

func (f *fixture) trySubmit(params *wire.PromptParams, waiter *Waiter) (accepted *wire.PromptAccepted, err error) {
	t := testutil.Must(New(params, wire.Caller{ClientID: "client"}, waiter, memlimit.New().NewReservation()))
	f.runLocked(func() { accepted, err = f.queue.Submit(t) })
	return accepted, err
}

// submitPrompts submits one prompt for each idempotency key.
func (f *fixture) submitPrompts(keys ...string) {
	for _, key := range keys {
		testutil.Must(f.trySubmit(buildParams(key, string(wire.TextBlock(key))), nil))
	}
}

func (f *fixture) respondToPrompt() {
	f.agent.callback(jsontext.Value(`{"stopReason":"end_turn"}`), nil)
	synctest.Wait()
}

func (f *fixture) expectState(sentCount int, turnEnds string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	testutil.ExpectEqual(f.t, "prompts sent", len(f.agent.requests), sentCount)
	testutil.ExpectEqual(f.t, "turn ends", f.log.FormatTurnEnds(), turnEnds)
}

func TestPromptsRunOneAtATimeInOrder(t *testing.T) {
	runWithQueue(t, func(t *testing.T, f *fixture) {
		f.submitPrompts("a", "b", "c")
		f.expectState(1, "")
		f.respondToPrompt()
		f.expectState(2, "a=end_turn")
		f.agent.callback(nil, wire.Errorf(wire.CodeAgentError, "failed").WithRPCCode(wire.RPCInternalError))
		f.respondToPrompt()
		f.expectState(3, "a=end_turn b=-32603 c=end_turn")
		testutil.ExpectEqual(t, "counted turns", f.activity.GetActivity().Turns, 0)
	})
}

func TestPromptIsRejectedWhenTheQueueIsFullOrTheDaemonIsStopping(t *testing.T) {
	runWithQueue(t, func(t *testing.T, f *fixture) {
		f.submitPrompts("a", "b", "c")
		_, err := f.trySubmit(buildParams("d", `{"type":"text"}`), nil)
		testutil.ExpectEqual(t, "error code", wire.AsError(err).Code, wire.CodePromptQueueFull)

		f.activity.RequestStop("upgrade")
		for range 3 {
			f.respondToPrompt()
		}
		_, err = f.trySubmit(buildParams("d", `{"type":"text"}`), nil)
		testutil.ExpectEqual(t, "error code", wire.AsError(err).Code, wire.CodeDaemonDraining)
	})
}

func TestCancelledTurnEndsWhenTheAgentResponds(t *testing.T) {
	runWithQueue(t, func(t *testing.T, f *fixture) {
		f.submitPrompts("a", "b", "c")
		f.runLocked(func() { f.queue.Cancel("b", wire.Caller{}) })
		f.expectState(1, "b=cancelled")
		testutil.ExpectEqual(t, "cancels sent for a queued prompt", f.agent.cancelCount, 0)

		f.runLocked(func() { f.queue.Cancel("", wire.Caller{}) })
		f.expectState(1, "b=cancelled")
		f.respondToPrompt()
		f.expectState(2, "b=cancelled a=cancelled")
	})
}

func TestIgnoredCancelEndsTheTurnAndProbesTheAgent(t *testing.T) {
	runWithQueue(t, func(t *testing.T, f *fixture) {
		f.submitPrompts("a", "b")
		lateCallback := f.agent.callback
		f.runLocked(func() { f.queue.Cancel("", wire.Caller{}) })
		synctest.Sleep(testLimits.CancelTimeout)
		lateCallback(jsontext.Value("{}"), nil)
		f.expectState(2, "a=cancelled")
		testutil.ExpectEqual(t, "probes", f.agent.probeCount, 1)
	})
}

func TestDeadlineCountsFromAcceptance(t *testing.T) {
	runWithQueue(t, func(_ *testing.T, f *fixture) {
		f.submitPrompts("a")
		params := buildParams("b", `{"type":"text"}`)
		params.DeadlineMs = new(int64(1000))
		testutil.Must(f.trySubmit(params, nil))
		synctest.Sleep(time.Second)
		f.expectState(1, "b="+wire.CodePromptDeadline)
	})
}

func TestGracePeriodCancelsOnlyTurnsWithAWaiter(t *testing.T) {
	runWithQueue(t, func(_ *testing.T, f *fixture) {
		f.submitPrompts("rest")
		testutil.Must(f.trySubmit(buildParams("acp", `{"type":"text"}`), &Waiter{}))
		synctest.Sleep(testLimits.GracePeriod - time.Second)
		f.runLocked(func() { f.queue.SetHasSubscribers(true) })
		synctest.Sleep(time.Hour)
		f.expectState(1, "")

		f.runLocked(func() { f.queue.SetHasSubscribers(false) })
		synctest.Sleep(testLimits.GracePeriod)
		f.expectState(1, "acp=cancelled")
	})
}

func TestIdempotencyKeyJoinsOnlyAnEquivalentPrompt(t *testing.T) {
	runWithQueue(t, func(t *testing.T, f *fixture) {
		expectJoinAndConflict := func(state string) {
			for _, key := range []string{"a", "b"} {
				accepted, err := f.trySubmit(buildParams(key, fmt.Sprintf(`{ "text": "\u%04x", "type": "text" }`, key[0])), nil)
				if err != nil || !accepted.Joined {
					t.Errorf("%s: equivalent prompt %s = %+v, %v", state, key, accepted, err)
				}
				if _, err := f.trySubmit(buildParams(key, `{"type":"text","text":"other"}`), nil); !wire.HasCode(err, wire.CodeIdempotencyKeyConflict) {
					t.Errorf("%s: different prompt %s: error = %v", state, key, err)
				}
			}
		}
		f.submitPrompts("a", "b")
		expectJoinAndConflict("running and queued")
		f.openQueue()
		expectJoinAndConflict("after a restart")
		f.expectState(1, "a=daemon_restarted b=daemon_restarted")
	})
}

func TestPromptWithoutAKeyJoinsOnlyAnAbandonedTurn(t *testing.T) {
	for name, c := range map[string]struct {
		isDisconnected, isJoined bool
		delay                    time.Duration
	}{
		"connected waiter":       {},
		"disconnected waiter":    {isDisconnected: true, isJoined: true},
		"after the retry window": {isDisconnected: true, delay: retryWindow},
	} {
		t.Run(name, func(t *testing.T) {
			runWithQueue(t, func(t *testing.T, f *fixture) {
				disconnected := make(chan struct{})
				testutil.Must(f.trySubmit(buildParams("", `{"type":"text"}`), &Waiter{Disconnected: disconnected}))
				if c.isDisconnected {
					close(disconnected)
				}
				f.respondToPrompt()
				synctest.Sleep(c.delay)
				testutil.ExpectEqual(t, "joined", testutil.Must(f.trySubmit(buildParams("", `{"type":"text"}`), nil)).Joined, c.isJoined)
			})
		})
	}
}

func TestAgentExitFailsTheRunningAndQueuedTurns(t *testing.T) {
	runWithQueue(t, func(_ *testing.T, f *fixture) {
		f.submitPrompts("a", "b")
		f.runLocked(func() { f.queue.HandleAgentExit(wire.Errorf(wire.CodeAgentDied, "killed")) })
		f.expectState(1, "a=agent_died b=agent_died")

		f.agent.isReady, f.agent.connectErr = false, wire.Errorf(wire.CodeAgentUnavailable, "missing")
		f.submitPrompts("c")
		f.expectState(1, "a=agent_died b=agent_died c=agent_unavailable")
	})
}

func TestAgentTurnEndsOnlyByItsOwnSignal(t *testing.T) {
	runWithQueue(t, func(t *testing.T, f *fixture) {
		f.runLocked(func() {
			testutil.RequireNoError(t, f.queue.StartAgentTurn(agent.Signal{TurnID: "1"}, false))
			f.queue.HandleAgentTurnEnd(agent.Signal{TurnID: "2"})
			testutil.ExpectEqual(t, "active after another turn's end", f.queue.IsActive(), true)
			f.queue.HandleAgentTurnEnd(agent.Signal{TurnID: "1"})
			testutil.ExpectEqual(t, "active after its own end", f.queue.IsActive(), false)
		})
	})
}

// newSleepingStep returns a step that takes one second.
func newSleepingStep(err error) Step {
	return Step{Run: func(ctx context.Context, _ Info) error {
		syncutil.Sleep(ctx, time.Second)
		return cmp.Or(ctx.Err(), err)
	}}
}

func TestStepsDelayThePromptAndTheNextTurn(t *testing.T) {
	runWithQueue(t, func(_ *testing.T, f *fixture) {
		f.submitPrompts("a", "b")
		f.expectState(0, "")
		synctest.Sleep(time.Second)
		f.respondToPrompt()
		f.expectState(1, "a=end_turn")
		synctest.Sleep(1500 * time.Millisecond) // The After step of a, and half of the Before step of b.
		f.expectState(1, "a=end_turn")

		f.runLocked(func() { f.queue.Cancel("b", wire.Caller{}) })
		synctest.Sleep(time.Minute)
		f.expectState(1, "a=end_turn b=cancelled")
	}, Hooks{Before: newSleepingStep(nil), After: newSleepingStep(errors.New("only logged"))})
}

func TestFailedBeforeStepFailsTheTurn(t *testing.T) {
	runWithQueue(t, func(_ *testing.T, f *fixture) {
		f.submitPrompts("a")
		synctest.Sleep(time.Second)
		f.expectState(0, "a="+wire.CodeIOError)
	}, Hooks{Before: newSleepingStep(wire.Errorf(wire.CodeIOError, "failed"))})
}

func TestAgentsErrorWaitsForTheFailureStepAndSurvivesACancel(t *testing.T) {
	runWithQueue(t, func(_ *testing.T, f *fixture) {
		f.submitPrompts("a", "b")
		f.agent.callback(nil, wire.Errorf(wire.CodeAgentError, "failed"))
		f.runLocked(func() { f.queue.Cancel("a", wire.Caller{}) })
		f.expectState(1, "")
		synctest.Sleep(time.Second)
		f.expectState(2, "a="+wire.CodeAgentError)
		f.respondToPrompt()
		f.expectState(2, "a="+wire.CodeAgentError+" b=end_turn")
	}, Hooks{BeforeFailure: newSleepingStep(nil)})
}

func TestNextTurnWaitsForTheAfterStepOfAnAbortedTurn(t *testing.T) {
	runWithQueue(t, func(_ *testing.T, f *fixture) {
		f.submitPrompts("a")
		f.runLocked(func() { f.queue.HandleAgentExit(wire.Errorf(wire.CodeAgentDied, "killed")) })
		f.submitPrompts("b")
		f.expectState(1, "a=agent_died")
		synctest.Sleep(time.Second)
		f.expectState(2, "a=agent_died")
	}, Hooks{After: newSleepingStep(nil)})
}

func TestUnneededStepKeepsTheTurnOnTheCallersGoroutine(t *testing.T) {
	step := newSleepingStep(nil)
	step.IsNeeded = func(Info) bool { return false }
	runWithQueue(t, func(t *testing.T, f *fixture) {
		prompt := testutil.Must(New(buildParams("a", `{"type":"text"}`), wire.Caller{}, nil, memlimit.New().NewReservation()))
		f.runLocked(func() {
			testutil.Must(f.queue.Submit(prompt))
			testutil.ExpectEqual(t, "prompts sent before the lock is released", len(f.agent.requests), 1)
		})
		f.respondToPrompt()
		f.expectState(1, "a=end_turn")
	}, Hooks{Before: step, After: step})
}

// fakeDelegate answers every request with result, or is disconnected if result is nil.
type fakeDelegate struct{ result jsontext.Value }

func (fakeDelegate) SupportsMethod(string) bool { return true }
func (fakeDelegate) CanReconnect() bool         { return true }

func (d fakeDelegate) Call(context.Context, string, string, jsontext.Value) (jsontext.Value, error) {
	if d.result == nil {
		return nil, wire.Errorf(wire.CodeClientGone, "disconnected")
	}
	return d.result, nil
}

func TestForwardedRequestWaitsForTheDelegateToReconnect(t *testing.T) {
	for delay, expected := range map[time.Duration]string{reconnectTimeout - time.Second: "1", reconnectTimeout: ""} {
		runWithQueue(t, func(t *testing.T, f *fixture) {
			params := buildParams("a", `{"type":"text"}`)
			testutil.Must(f.trySubmit(params, &Waiter{Delegate: fakeDelegate{}}))
			var forwarder *Forwarder
			f.runLocked(func() {
				f.queue.SetHasSubscribers(true)
				forwarder = f.queue.FindForwarder("fs/read_text_file")
			})
			results := make(chan jsontext.Value, 1)
			go func() {
				result, _ := forwarder.Forward(t.Context(), nil)
				results <- result
			}()
			synctest.Sleep(delay)
			testutil.Must(f.trySubmit(params, &Waiter{Delegate: fakeDelegate{jsontext.Value("1")}}))
			testutil.ExpectEqual(t, "result after "+delay.String(), string(<-results), expected)
		})
	}
}

func TestOnlyASlashCommandIsACommand(t *testing.T) {
	for text, expected := range map[string]bool{"/clear": true, " /model large": true, "/usr/bin/env fails": false, "a /clear": false, "/": false} {
		testutil.ExpectEqual(t, text, commandPattern.MatchString(text), expected)
	}
}
