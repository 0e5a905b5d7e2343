package session

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/activity"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/binding"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/modelcontext"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/memorylog"
)

const (
	testSessionID       = "5f0c5a9e-8a51-4c0e-9d5e-0c1a7c3f2b11"
	testCallTimeout     = time.Minute
	testTurnIdleTimeout = 30 * time.Minute
)

// memoryStore is a Store for one session.
type memoryStore struct {
	record atomic.Pointer[catalog.Record]
}

func (s *memoryStore) Read(string) (catalog.Record, error) {
	if record := s.record.Load(); record != nil {
		return *record, nil
	}
	return catalog.Record{}, fs.ErrNotExist
}

func (s *memoryStore) Write(record catalog.Record) error {
	s.record.Store(&record)
	return nil
}

func (s *memoryStore) Remove(string) error {
	s.record.Store(nil)
	return nil
}

// fixture is a Manager with one session, on an agent, a log and a store in memory.
type fixture struct {
	t       *testing.T
	agent   *fakeagent.Agent
	log     memorylog.Log
	store   memoryStore
	manager *Manager
	// isStartFailing makes each start of the agent fail.
	isStartFailing atomic.Bool
}

func runWithManager(t *testing.T, agentOptions fakeagent.Options, defaultMode string, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, agent: fakeagent.New(agentOptions)}
		logger, tasks := slog.New(slog.DiscardHandler), syncutil.NewTaskGroup()
		router := agent.NewRouter(agent.RouterOptions{Logger: logger})
		supervisor := agent.NewSupervisor(agent.SupervisorOptions{
			Factory: f.startAgent, Adapter: qwen.Adapter{}, Handler: router, Logger: logger, InitializeTimeout: time.Second, ProbeTimeout: testCallTimeout,
		})
		f.manager = NewManager(Config{
			Store:   &f.store,
			OpenLog: func(_ string, state eventlog.State) (journal.Log, error) { return f.log.Open(state), nil },
			Binding: binding.Shared{
				Connect: supervisor.Connect, Router: router, Closer: binding.NewCloser(tasks, func(agent.Session) {}, logger), CallTimeout: testCallTimeout,
			},
			Adapter: qwen.Adapter{}, Activity: activity.NewTracker(nil), Tasks: tasks, Logger: logger,
			ListTerminalCommands: func(string) []string { return nil },
			TurnLimits:           turn.Limits{CancelTimeout: 10 * time.Second},
			TurnIdleTimeout:      testTurnIdleTimeout, DefaultMode: defaultMode, MaxRebuildBytes: 1 << 20,
		})
		defer func() {
			testutil.RequireNoError(t, f.manager.Close())
			tasks.Cancel()
			supervisor.Stop(testutil.NewContext(t, time.Second))
			tasks.Wait()
		}()
		test(t, f)
	})
}

// runWithSession is runWithManager with the session created.
func runWithSession(t *testing.T, agentOptions fakeagent.Options, test func(*testing.T, *fixture)) {
	runWithManager(t, agentOptions, "", func(t *testing.T, f *fixture) {
		testutil.Must(f.createSession())
		test(t, f)
	})
}

func (f *fixture) startAgent() (agent.Channel, error) {
	if f.isStartFailing.Load() {
		return nil, errors.New("the agent is missing")
	}
	return f.agent.Start()
}

func (f *fixture) killAgent() {
	f.agent.Kill()
	synctest.Wait()
}

func (f *fixture) createSession() (*wire.Session, error) {
	ctx := f.t.Context()
	return f.manager.Create(ctx, testSessionID, &wire.CreateSessionParams{}, func(s *Session) (*wire.Session, error) { return s.Join(ctx, JoinOptions{}) })
}

func (f *fixture) useSession(use func(*Session)) {
	s, release, err := f.manager.Acquire(f.t.Context(), testSessionID)
	testutil.RequireNoError(f.t, err)
	use(s)
	release()
	synctest.Wait()
}

// submitPrompt submits a fake agent script, and waits until the agent is blocked or has finished.
func (f *fixture) submitPrompt(key, script string) {
	params := &wire.PromptParams{Prompt: []jsontext.Value{wire.TextBlock(script)}}
	params.Meta.Qwen.PromptID = key
	f.useSession(func(s *Session) {
		testutil.Must(s.Submit(testutil.Must(turn.New(params, wire.Caller{}, nil, memlimit.New().NewReservation()))))
	})
}

func (f *fixture) expectTurnEndsAfter(delay time.Duration, expected string) {
	f.t.Helper()
	synctest.Sleep(delay)
	testutil.ExpectEqual(f.t, "turn ends", f.log.FormatTurnEnds(), expected)
}

// expectContext checks the markers in the context of the latest prompt, and the codes of all notices.
func (f *fixture) expectContext(markers, noticeCodes string) {
	f.t.Helper()
	requests := f.agent.ListModelRequests()
	context := strings.Join(requests[len(requests)-1].Context, " ")
	testutil.ExpectEqual(f.t, "markers", strings.Join(regexp.MustCompile(`MARKER_\d`).FindAllString(context, -1), " "), markers)
	var codes []string
	for _, event := range f.log.ListEvents(wire.EventNotice) {
		codes = append(codes, wire.Payload[wire.Notice](&event).Code)
	}
	testutil.ExpectEqual(f.t, "notices", strings.Join(codes, " "), noticeCodes)
}

func TestFrozenAgentIsStoppedWithoutACancel(t *testing.T) {
	runWithSession(t, fakeagent.Options{}, func(_ *testing.T, f *fixture) {
		f.submitPrompt("a", "@wait")
		f.expectTurnEndsAfter(10*testCallTimeout, "") // A silent agent that answers probes keeps running.
		f.agent.Freeze()
		f.expectTurnEndsAfter(3*testCallTimeout, "a=agent_died")
		f.submitPrompt("b", "@nop")
		f.expectTurnEndsAfter(0, "a=agent_died b=end_turn")
	})
}

func TestIdleTimeoutFailsOnlyATurnThatMakesNoProgress(t *testing.T) {
	const runningTool = `@update {"sessionUpdate":"tool_call","toolCallId":"t","status":"in_progress"}` + "\n"
	const completedTool = `@update {"sessionUpdate":"tool_call_update","toolCallId":"t","status":"completed"}` + "\n"
	for script, expected := range map[string]string{
		"@wait":                               "a=" + wire.CodeTurnIdleTimeout,
		runningTool + completedTool + "@wait": "a=" + wire.CodeTurnIdleTimeout,
		runningTool + "@wait":                 "",
		"@ask":                                "",
		"@chunks 100 29m":                     "",
	} {
		t.Run(script, func(t *testing.T) {
			runWithSession(t, fakeagent.Options{}, func(_ *testing.T, f *fixture) {
				f.submitPrompt("a", script)
				f.expectTurnEndsAfter(testTurnIdleTimeout-time.Second, "")
				f.expectTurnEndsAfter(time.Second, expected)
				f.expectTurnEndsAfter(10*testTurnIdleTimeout, expected)
			})
		})
	}
}

func TestContextIsRebuiltForEveryTurnOutcome(t *testing.T) {
	for _, script := range []string{"@nop", "@fail", "@wait"} {
		t.Run(script, func(t *testing.T) {
			runWithSession(t, fakeagent.Options{NoResume: true, NoLoad: true}, func(_ *testing.T, f *fixture) {
				f.submitPrompt("a", "MARKER_1 "+script)
				f.killAgent()
				f.submitPrompt("b", "MARKER_2")
				f.submitPrompt("c", "@nop")
				f.expectContext("MARKER_1 MARKER_2", modelcontext.NoticeRebuilt)
			})
		})
	}
}

func TestRebuildIsRepeatedUntilTheAgentHasReceivedTheConversation(t *testing.T) {
	runWithSession(t, fakeagent.Options{NoResume: true, NoLoad: true}, func(_ *testing.T, f *fixture) {
		f.submitPrompt("a", "MARKER_1 @nop")
		f.killAgent()
		f.submitPrompt("b", "/status @nop")
		f.expectContext("", modelcontext.NoticeRebuildDeferred)
		f.submitPrompt("c", "MARKER_2 @fail")
		f.submitPrompt("d", "@nop")
		f.expectContext("MARKER_1 MARKER_2", "context_rebuild_deferred context_rebuilt context_rebuilt")
	})
}

func TestRecordingFailureCausesOneRebuildAtTheNextRestore(t *testing.T) {
	runWithSession(t, fakeagent.Options{}, func(_ *testing.T, f *fixture) {
		f.submitPrompt("a", "MARKER_1 @nop")
		f.agent.SetStorageFull(true)
		f.submitPrompt("b", "MARKER_2 @nop")
		f.agent.SetStorageFull(false)
		f.submitPrompt("c", "MARKER_3 @nop")
		for _, key := range []string{"d", "e"} {
			f.killAgent()
			f.submitPrompt(key, "@nop")
			f.expectContext("MARKER_1 MARKER_2 MARKER_3", "agent_recording_failed context_rebuilt")
		}
	})
}

func TestContextClearedByAnEarlierReleaseStaysCleared(t *testing.T) {
	const clearedUpdate = `{"update":{"sessionUpdate":"agent_message_chunk","_meta":{"source":"slash_command"},` +
		`"content":{"type":"text","text":"Context cleared. Previous messages are no longer in context."}}}`
	for source, expectedMarkers := range map[string]string{wire.SourceCommand: "MARKER_2", "": "MARKER_1 MARKER_2"} {
		runWithSession(t, fakeagent.Options{}, func(t *testing.T, f *fixture) {
			f.submitPrompt("a", "MARKER_1 @nop")
			f.useSession(func(s *Session) {
				s.Journal.Append(journal.NewEvent(wire.EventTurnStarted, wire.TurnStarted{Source: source}, "clear", ""),
					journal.NewEvent(wire.EventSessionUpdate, jsontext.Value(clearedUpdate), "clear", ""))
				s.Journal.AppendTurnEnd("clear", "", wire.TurnEnd{StopReason: wire.StopEndTurn})
				testutil.RequireNoError(t, s.Close(t.Context(), wire.ClosedByClient, wire.Caller{}))
			})
			record := *f.store.record.Load()
			record.Closed, record.IsDerived = false, true
			testutil.RequireNoError(t, f.store.Write(record))

			f.submitPrompt("b", "MARKER_2 @nop")
			f.killAgent()
			f.submitPrompt("c", "@nop")
			f.expectContext(expectedMarkers, "")
		})
	}
}

func TestFailedResumeLeavesAClosedSessionClosed(t *testing.T) {
	runWithSession(t, fakeagent.Options{}, func(t *testing.T, f *fixture) {
		f.useSession(func(s *Session) { testutil.RequireNoError(t, s.Close(t.Context(), wire.ClosedByClient, wire.Caller{})) })
		expectResume := func(mode string, isClosed bool) {
			t.Helper()
			f.useSession(func(s *Session) {
				_, err := s.Resume(t.Context(), &wire.RestoreParams{ApprovalMode: mode})
				testutil.ExpectEqual(t, fmt.Sprint("failed (", err, ")"), err != nil, isClosed)
			})
			testutil.ExpectEqual(t, "closed", f.store.record.Load().Closed, isClosed)
		}
		expectResume("no-such-mode", true)
		f.isStartFailing.Store(true)
		f.killAgent()
		expectResume("", true)
		f.isStartFailing.Store(false)
		expectResume("", false)
	})
}

func TestSessionStartsAndIsRestoredInTheConfiguredMode(t *testing.T) {
	runWithManager(t, fakeagent.Options{}, "plan", func(t *testing.T, f *fixture) {
		testutil.ExpectEqual(t, "initial mode", testutil.Must(f.createSession()).State.Modes.Current, "plan")
		f.submitPrompt("a", "@nop")
		f.killAgent()
		f.submitPrompt("b", "@nop")
		f.useSession(func(s *Session) { testutil.ExpectEqual(t, "restored mode", s.Settings.State().Modes.Current, "plan") })
		testutil.ExpectEqual(t, "logged mode changes", len(f.log.ListEvents(wire.EventApprovalModeChanged)), 0)
	})
}

func TestConfiguredModeThatTheAgentLacksIsAnError(t *testing.T) {
	runWithManager(t, fakeagent.Options{}, "no-such-mode", func(t *testing.T, f *fixture) {
		if _, err := f.createSession(); err == nil || !strings.Contains(err.Error(), `not the configured mode "no-such-mode"`) {
			t.Errorf("error = %v", err)
		}
		synctest.Wait()
		testutil.ExpectEqual(t, "sessions closed in the agent", len(f.agent.ListReceivedFrames(wire.CloseSession.Method)), 1)
		testutil.ExpectEqual(t, "stored record", f.store.record.Load(), nil)
	})
}
