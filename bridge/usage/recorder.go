package usage

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// Recorder attributes the agent's usage reports to turns and users.
type Recorder struct {
	monitor *BudgetMonitor
	users   *userStore

	mu    sync.Mutex
	turns map[turnKey]*wire.UserUsage
}

// NewRecorder returns a Recorder that stores the users' usage in stateDir, and takes the workspace's from monitor.
func NewRecorder(stateDir string, monitor *BudgetMonitor, log *slog.Logger) *Recorder {
	return &Recorder{monitor: monitor, users: openUserStore(stateDir, log), turns: map[turnKey]*wire.UserUsage{}}
}

// BuildHooks returns the hooks that add each turn's usage to its end event.
func (r *Recorder) BuildHooks() turn.Hooks { return turn.Hooks{OnStart: r.startTurn, OnEnd: r.endTurn} }

func (r *Recorder) startTurn(info turn.Info) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turns[turnKey{info.SessionID, info.PromptID}] = &wire.UserUsage{User: info.Actor.User}
}

// RecordUsage adds the agent's report on one model request to a turn. It ignores
// a report outside a running turn, such as one that a restored session replays.
func (r *Recorder) RecordUsage(sessionID, promptID string, usage wire.TokenUsage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if running := r.turns[turnKey{sessionID, promptID}]; running != nil {
		r.addToTurnLocked(running, usage)
	}
}

func (r *Recorder) addToTurnLocked(running *wire.UserUsage, usage wire.TokenUsage) {
	if usage.Sum() == 0 {
		return
	}
	// The turn is counted with its first report, so that a kill during the turn loses neither.
	r.users.addUsage(wire.UserUsage{User: running.User, Turns: 1 - running.Turns, TokenUsage: usage})
	running.Turns, running.TokenUsage = 1, running.Add(usage)
}

func (r *Recorder) endTurn(info turn.Info, end *wire.TurnEnd) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := turnKey{info.SessionID, info.PromptID}
	running := r.turns[key]
	if running == nil {
		return
	}
	delete(r.turns, key)
	if running.Turns == 0 {
		r.addToTurnLocked(running, agent.ParseUsage(jsonedit.Get(end.Result, "usage"))) // Standard ACP reports it in the result.
	}
	end.Usage = running.TokenUsage
}

// GetReport implements wire.GetUsage.
func (r *Recorder) GetReport(_ context.Context, params *wire.UsageParams) (*wire.UsageReport, error) {
	dayCount := params.Days
	if dayCount == 0 {
		dayCount = wire.DefaultUsageDays
	}
	if dayCount < 1 || dayCount > wire.MaxUsageDays {
		return nil, wire.Errorf(wire.CodeInvalidParams, "days must be from 1 to %d", wire.MaxUsageDays).With("field", "days")
	}
	now := time.Now()
	firstDate := tokencounter.FormatFirstDate(now, dayCount)
	snapshot, _ := r.monitor.GetSnapshot()
	return &wire.UsageReport{
		UsageSummary: snapshot.Summarize(now),
		Days:         slices.DeleteFunc(slices.Clone(snapshot.Days), func(day wire.DailyUsage) bool { return day.Date < firstDate }),
		Users:        r.users.sumByUser(firstDate),
	}, nil
}

// Close stores what has not been stored yet.
func (r *Recorder) Close() { r.users.saveFile() }
