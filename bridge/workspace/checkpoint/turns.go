package checkpoint

import (
	"context"
	"fmt"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// NoticeFailed is the code of the notice that a turn has no checkpoint.
const NoticeFailed = "checkpoint_failed"

// Turn identifies a turn, and who started it.
type Turn struct {
	SessionID, PromptID string
	Actor               wire.Actor
}

type turnKey struct{ sessionID, promptID string }

func (t Turn) getKey() turnKey { return turnKey{t.SessionID, t.PromptID} }

// openTurn is a turn from BeginTurn until its changes are published.
type openTurn struct {
	// begun is closed when running is set, and finished when FinishTurn returns.
	begun, finished chan struct{}
	running         *runningTurn
	hasEnded        bool
}

// BeginTurn starts the checkpoint before turn, unless ctx is cancelled. It does not block. The channel
// that it returns, if not nil, is closed when the turn may change files. MarkTurnEnded must follow.
func (m *Manager) BeginTurn(ctx context.Context, turn Turn) (filesRead <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil { // The turn has ended, and MarkTurnEnded may have been called already.
		return nil
	}
	open, ready := &openTurn{begun: make(chan struct{}), finished: make(chan struct{})}, make(chan struct{})
	m.openTurns[turn.getKey()] = open
	// A cancelled turn does not interrupt the recording, which the next turn would have to repeat.
	m.config.Tasks.Go(func(ctx context.Context) {
		markReady := sync.OnceFunc(func() { close(ready) })
		defer markReady()
		defer close(open.begun)
		_ = m.runLocked(ctx, func(tree *WorkTree) error { // It fails only when the daemon stops.
			_, err := tree.recordSnapshot(ctx, recordOptions{onFilesRead: markReady})
			open.running = tree.addRunningTurn(turn)
			if err != nil {
				open.running.Failure = err.Error()
			}
			tree.saveState()
			return nil
		})
	})
	return ready
}

// MarkTurnEnded records that turn no longer changes files. If it had begun, FinishTurn must follow.
func (m *Manager) MarkTurnEnded(turn Turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if open := m.openTurns[turn.getKey()]; open != nil {
		open.hasEnded, m.lastTurnEnd = true, time.Now()
	}
}

// HasBegun reports whether turn is between BeginTurn and the end of FinishTurn.
func (m *Manager) HasBegun(turn Turn) bool { return m.findOpenTurn(turn) != nil }

func (m *Manager) findOpenTurn(turn Turn) *openTurn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.openTurns[turn.getKey()]
}

func (m *Manager) listEndingTurns() (finished []<-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, open := range m.openTurns {
		if open.hasEnded {
			finished = append(finished, open.finished)
		}
	}
	return finished
}

// FinishTurn records the checkpoint after turn, and publishes turn_changes or a
// notice. If ctx is cancelled, it leaves both to the next process.
func (m *Manager) FinishTurn(ctx context.Context, turn Turn) {
	open := m.findOpenTurn(turn)
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.openTurns, turn.getKey())
		close(open.finished)
	}()
	if syncutil.WaitForClose(ctx, open.begun) != nil || open.running == nil {
		return
	}
	_ = m.runLocked(ctx, func(tree *WorkTree) error {
		_, err := tree.recordSnapshot(ctx, recordOptions{})
		if ctx.Err() == nil {
			tree.finishTurn(ctx, open.running, err)
		}
		return nil
	})
}

// buildEvent returns the event that reports a finished turn, unless it would repeat the session's last notice.
func (m *Manager) buildEvent(turn *turnRecord) (event wire.Event, isNew bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case turn.Failure != "":
		isNew, m.lastFailures[turn.SessionID] = m.lastFailures[turn.SessionID] != turn.Failure, turn.Failure
		event = wire.NewEvent(wire.EventNotice, wire.Notice{
			SessionID: turn.SessionID, Level: wire.NoticeWarning, Source: wire.NoticeSourceWorkspace, Code: NoticeFailed,
			Message: fmt.Sprintf("The changes of turn %d were not recorded, so they have no diff and cannot be undone: %.500s", turn.Turn, turn.Failure),
		})
	case turn.Undoes != 0:
		event, isNew = wire.NewEvent(wire.EventTurnUndone, turn.TurnChanges), true
	default:
		delete(m.lastFailures, turn.SessionID)
		event, isNew = wire.NewEvent(wire.EventTurnChanges, turn.TurnChanges), true
	}
	event.PromptID = turn.PromptID
	return event, isNew
}
